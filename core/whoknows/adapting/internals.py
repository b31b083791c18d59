"""Reads what a host offers in no public way."""

from dataclasses import dataclass
from typing import Any

from whoknows.errors import WhoknowsError


@dataclass(frozen=True)
class Internals:
    """A host's private attributes. If a later release takes one away, that fails by name."""

    release: str
    """The host's name and version."""
    instead: str
    """The release to install in its place, as in "an earlier CrewAI"."""

    def read(self, owner: object, name: str) -> Any:
        """The attribute `name` of `owner`.

        Raises:
            WhoknowsError: It has none.
        """
        try:
            return getattr(owner, name)
        except AttributeError:
            raise self.changed(f"{type(owner).__name__} has no {name}") from None

    def changed(self, what: str) -> WhoknowsError:
        """The error to raise where the host is not as the adapter expects."""
        return WhoknowsError(
            f"whoknows cannot work with {self.release}: {what}. Install {self.instead}, or a newer whoknows."
        )
