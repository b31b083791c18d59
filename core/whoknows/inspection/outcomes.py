"""What became of a team's turns, as its evidence tells it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from whoknows.fold.traces import Kind
from whoknows.store.database import Database

_CHOSEN = (Kind.PICK, Kind.CONFIRMATION)


class Sign(NamedTuple):
    kind: Kind
    member: str
    by: str
    turn: str
    request: str
    conversation: str


class Outcome(NamedTuple):
    """How a decision turned out."""

    kind: Literal["confirmed", "corrected", "declined"]
    instead: str | None = None
    """Whose work it turned out to be, if that is known."""


Outcomes = dict[tuple[str, str], Outcome]
"""By turn and member."""


def read_entries(database: Database, team: str) -> list[Sign]:
    """The oldest first."""
    query = "SELECT kind, member, left_by, turn, request, conversation FROM entries WHERE team = ?"
    return [Sign(Kind(kind), *rest) for kind, *rest in database.read(f"{query} ORDER BY sequence", [team])]


def outcomes_of(entries: Sequence[Sign]) -> Outcomes:
    """Where a member has several on one turn, a person's word outranks a decline, and the latest stands."""
    conversations, turns = defaultdict(list), defaultdict(list)
    for entry in entries:
        if entry.kind in (*_CHOSEN, Kind.DEFERRAL):
            conversations[entry.conversation].append(entry)
        if entry.kind in _CHOSEN:
            turns[entry.turn].append(entry)

    outcomes: Outcomes = {}
    for own in conversations.values():
        for place, entry in enumerate(own):
            if entry.kind is Kind.DEFERRAL:  # Whoever was chosen next took the work over.
                heirs = (later.member for later in own[place:] if later.kind in _CHOSEN)
                heir = next((name for name in heirs if name != entry.member), None)
                outcomes[entry.turn, entry.member] = Outcome("declined", heir)
    for entry in entries:
        if entry.kind is Kind.CONFIRMATION:
            outcomes[entry.turn, entry.member] = Outcome("confirmed")
        elif entry.kind is Kind.REJECTION:
            named = (other.member for other in reversed(turns[entry.turn]) if other.member != entry.member)
            outcomes[entry.turn, entry.member] = Outcome("corrected", next(named, None))
    return outcomes
