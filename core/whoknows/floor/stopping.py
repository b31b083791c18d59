"""When a conversation is going nowhere, and what of a request may still be open."""

import re

from whoknows.fold.prose import own_words, words_of
from whoknows.fold.reader import is_idle
from whoknows.fold.turn import Turn

MOST_REFUSALS = 3
_IDLE_TURNS = 3
_MOST_PARTS = 8
_BETWEEN_PARTS = re.compile(
    r"[.!?;,:]\s+|[\n。！？；，]|\b(?:and|then|also|plus|afterwards?|after that|as well as)\b|然后|另外|并且",
    re.IGNORECASE,
)


def stall(turn: Turn) -> str | None:
    """Why the members are making no progress on the user's last message, if they are not."""
    if len(turn.refusals) >= MOST_REFUSALS or set(turn.refusals) == set(turn.members):
        return f"{', '.join(dict.fromkeys(turn.refusals))} refused the request"
    said = [message for message in turn.replies if not message.calls]
    latest = range(len(said) - _IDLE_TURNS, len(said))
    if latest.start >= 0 and all(is_idle(said[index], said[:index]) for index in reversed(latest)):
        return f"the last {_IDLE_TURNS} turns said nothing new"
    return None


def parts(request: str) -> list[str]:
    """The clauses of a request, each of which may be for another member. Many are joined into a few."""
    clauses = [clause.strip() for clause in _BETWEEN_PARTS.split(own_words(request))]
    clauses = [clause for clause in clauses if len(words_of(clause)) > 1]
    size = len(clauses) // _MOST_PARTS + 1
    return [", ".join(clauses[start : start + size]) for start in range(0, len(clauses), size)]
