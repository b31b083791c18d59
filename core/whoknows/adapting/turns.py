"""What an adapter may ask about a turn. Nothing is learned or recorded.

These would crowd `Team`'s own methods, so this is the one module that reads its private parts.
"""

from collections.abc import Sequence

from whoknows.fold.prose import read_prose
from whoknows.fold.transcript import MESSAGE_LIMIT, clip
from whoknows.fold.turn import Turn
from whoknows.routing.stopping import stall
from whoknows.team import Team


def turn_after(team: Team, messages: Sequence[object], *, conversation: str | None = None) -> Turn:
    """The turn that follows `messages`, as a `Decision` of `team` holds it.

    Raises:
        UsageError: `messages` is not a list of messages.
    """
    return team._intake.read(messages, conversation)


def briefing_after(
    team: Team, messages: Sequence[object], member: str, *, conversation: str | None = None
) -> str:
    """What the plugins of `team` want `member` shown if it answers `messages`. It may be empty."""
    if not team._router.plugins.implement("whoknows_brief"):
        return ""
    return team._router.reporter.briefing(team._intake.read(messages, conversation), member)[0]


def why_stalled(team: Team, messages: Sequence[object]) -> str | None:
    """Why the conversation in `messages` is making no progress, or None if it is."""
    turn = team._intake.read(messages, "")
    why = stall(turn)
    ruling = team._router.ruling(turn, None) if why and turn.refusals else None
    return None if ruling and ruling.member not in (None, *turn.refusals) else why


def can_veto(team: Team) -> bool:
    """Whether a plugin of `team` may veto members. A host's own selector would not be bound by that."""
    return team._router.plugins.implement("whoknows_veto")


def defers(reply: str) -> bool:
    """Whether a member's `reply` declines the work beyond doubt, with the `!defer` marker."""
    return read_prose(clip(reply, MESSAGE_LIMIT)).defers


def has_fallback(team: Team) -> bool:
    return team._router._fallback is not None


def ignores_system(team: Team) -> bool:
    return team._intake.ignores_system
