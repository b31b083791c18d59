"""A plugin in a package of its own. No member named in `ON_LEAVE` is given a turn.

pip install ./examples/plugin
ON_LEAVE=billing,dev python your_program.py
"""

import os

from whoknows import hookimpl


@hookimpl
def whoknows_veto(member: str) -> str | None:
    """A hook takes only those of its arguments that it needs."""
    away = {name.strip() for name in os.environ.get("ON_LEAVE", "").split(",")}
    return "on leave" if member in away else None
