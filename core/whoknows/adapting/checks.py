"""The checks that every adapter makes of its arguments, and of a decision."""

from collections.abc import Iterable
from types import UnionType
from typing import TypeVar

from whoknows.directory.decision import Decision, Reason
from whoknows.errors import UsageError, WhoknowsError
from whoknows.team import TeamOptions

T = TypeVar("T")


def check_options(options: Iterable[str], also: Iterable[str] = ()) -> None:
    """Check the names of an adapter's keyword arguments.

    Raises:
        UsageError: One of `options` is neither in `TeamOptions` nor among the adapter's own, `also`.
    """
    known = [*TeamOptions.__annotations__, *also]
    if unknown := sorted({*options} - {*known, "selector"}):
        raise UsageError(f"There is no option {unknown[0]!r}. Use {', '.join(known)}.")


def checked_agents(agents: Iterable[T], kind: type | UnionType, plural: str) -> list[T]:
    """`agents` as a list.

    Raises:
        UsageError: They are not several instances of `kind`, which the message calls `plural`.
    """
    if not isinstance(agents, Iterable) or (kind is not object and isinstance(agents, kind)):
        raise UsageError(f"Pass a list of {plural}; got one {type(agents).__name__}.")
    roster = list(agents)
    if strangers := [type(each) for each in roster if not isinstance(each, kind)]:
        raise UsageError(f"Pass a list of {plural}; got {strangers[0]} in it.")
    return roster


def id_to_rate(decision: Decision | None) -> str | None:
    """The id for a host's result. None if only one member could act, since the store keeps no such turn."""
    return decision.id if decision and decision.reason not in (Reason.ONLY, Reason.TOOL) else None


def next_speaker(decision: Decision) -> str:
    """The member of `decision`, for a host whose router cannot end a chat.

    Raises:
        WhoknowsError: There is none. The message says why each member is out.
    """
    if decision.member is None:
        raise WhoknowsError(f"No member may speak next, and this router cannot end a chat: {decision}")
    return decision.member
