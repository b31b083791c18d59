"""What became of a team's turns, as its evidence tells it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from whoknows.fold.traces import VERDICTS, Kind
from whoknows.store.database import Database

_CHOSEN = (Kind.PICK, Kind.CONFIRMATION)
Rating = Literal["good", "poor"]
_RATINGS: dict[Kind, Rating] = {Kind.PRAISE: "good", Kind.COMPLAINT: "poor"}


class Sign(NamedTuple):
    """One stored piece of evidence, without its features."""

    kind: Kind
    member: str
    turn: str
    request: str
    conversation: str
    decision: str
    at: float | None


class Outcome(NamedTuple):
    """How a decision turned out."""

    kind: Literal["confirmed", "corrected", "declined"]
    instead: str | None = None
    """Whose work it turned out to be, if that is known."""


@dataclass(frozen=True, slots=True)
class Correction:
    """A person's latest word on a decision. It outlasts the decision."""

    id: str
    """The decision's, by which it can be withdrawn."""
    at: float | None
    """In seconds since the epoch. None if a release before 0.4 stored it."""
    wrong: str | None
    """Who should not have acted. None if the decision was confirmed."""
    right: str | None
    """Who should have, if anyone was named."""


class Outcomes:
    """A team's evidence, arranged for looking up. `signs` are the oldest first."""

    def __init__(self, signs: Sequence[Sign]) -> None:
        self.signs = signs
        self.corrections = _corrections(signs)
        self.ratings = {sign.decision: _RATINGS[sign.kind] for sign in signs if sign.kind in _RATINGS}
        """Each decision's latest."""
        self._declines = _declines(signs)

    @classmethod
    def read(cls, database: Database, team: str) -> "Outcomes":
        query = """SELECT kind, member, turn, request, conversation, decision, at FROM entries
            WHERE team = ? ORDER BY sequence"""
        return cls([Sign(Kind(kind), *rest) for kind, *rest in database.read(query, [team])])

    def of(self, decision: str, turn: str, member: str) -> Outcome | None:
        """A person's word outranks a decline."""
        if correction := self.corrections.get(decision):
            return Outcome("corrected", correction.right) if correction.wrong else Outcome("confirmed")
        return self._declines.get((turn, member))

    def behind(self, turn: str, member: str, kinds: Collection[str]) -> list[Sign]:
        """The signs that make up one clue, of whose turn's id a decision keeps the start."""
        own = (sign for sign in self.signs if sign.member == member and sign.kind in kinds)
        return [sign for sign in own if sign.turn.startswith(turn)]

    def shown_wrong(self) -> set[tuple[str | None, str | None]]:
        """Each member whom a standing correction or decline speaks against, with whose work it was."""
        corrected = {(each.wrong, each.right) for each in self.corrections.values()}
        return corrected | {(member, each.instead) for (_, member), each in self._declines.items()}


def _corrections(signs: Sequence[Sign]) -> dict[str, Correction]:
    """A correction is a rejection, which a confirmation of somebody else may follow."""
    corrections: dict[str, Correction] = {}
    for sign in signs:
        if sign.kind not in VERDICTS:
            continue
        key = sign.decision or sign.turn  # Older releases did not say which decision.
        earlier = corrections.pop(key, None)
        if sign.kind is Kind.REJECTION:
            corrections[key] = Correction(key, sign.at, wrong=sign.member, right=None)
        elif earlier and earlier.wrong != sign.member:
            corrections[key] = replace(earlier, at=sign.at, right=sign.member)
        else:
            corrections[key] = Correction(key, sign.at, wrong=None, right=sign.member)
    return corrections


def _declines(signs: Sequence[Sign]) -> dict[tuple[str, str], Outcome]:
    """By turn and member. Whoever was chosen next in the conversation took the work over."""
    conversations = defaultdict(list)
    for sign in signs:
        if sign.kind in (*_CHOSEN, Kind.DEFERRAL):
            conversations[sign.conversation].append(sign)
    declines = {}
    for own in conversations.values():
        for place, sign in enumerate(own):
            if sign.kind is Kind.DEFERRAL:
                heirs = (later.member for later in own[place:] if later.kind in _CHOSEN)
                heir = next((name for name in heirs if name != sign.member), None)
                declines[sign.turn, sign.member] = Outcome("declined", heir)
    return declines
