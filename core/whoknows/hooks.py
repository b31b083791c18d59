"""The hooks that a plugin may implement. whoknows's own behaviour is written on the same ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("whoknows")
hookimpl = pluggy.HookimplMarker("whoknows")


class EventHooks:
    @hookspec
    def whoknows_event(self, name: str, data: Mapping[str, Any]) -> None:
        """Observe what happened. `data` holds ids, names, reasons and numbers, never a message's text."""
