"""When a conversation is going nowhere."""

from whoknows.fold.reader import is_idle
from whoknows.fold.turn import Turn

_MOST_DECLINES = 3
_IDLE_TURNS = 3


def stall(turn: Turn) -> str | None:
    """Why the members are making no progress on the user's last message, if they are not."""
    if len(turn.refusals) >= _MOST_DECLINES or set(turn.refusals) == set(turn.members):
        return f"{', '.join(dict.fromkeys(turn.refusals))} declined the request"
    said = turn.replies
    latest = [index for index, message in enumerate(said) if not message.calls][-_IDLE_TURNS:]
    if len(latest) == _IDLE_TURNS and all(is_idle(said[at], said[:at]) for at in range(latest[0], len(said))):
        return f"the last {_IDLE_TURNS} turns said nothing new"
    return None
