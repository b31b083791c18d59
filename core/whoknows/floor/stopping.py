"""When a conversation is going nowhere."""

from whoknows.fold.reader import is_idle
from whoknows.fold.turn import Turn

MOST_REFUSALS = 3
_IDLE_TURNS = 3


def stall(turn: Turn) -> str | None:
    """Why the members are making no progress on the user's last message, if they are not."""
    if len(turn.refusals) >= MOST_REFUSALS or set(turn.refusals) == set(turn.members):
        return f"{', '.join(dict.fromkeys(turn.refusals))} refused the request"
    said = [message for message in turn.replies if not message.calls]
    latest = range(len(said) - _IDLE_TURNS, len(said))
    if latest.start >= 0 and all(is_idle(said[index], said[:index]) for index in reversed(latest)):
        return f"the last {_IDLE_TURNS} turns said nothing new"
    return None
