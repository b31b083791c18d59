"""What is kept of the reasons for a decision."""

import json
import re
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple, Self

from whoknows.directory.assessment import Clue
from whoknows.directory.decision import Candidate, Decision, Reason
from whoknows.fold.transcript import clip
from whoknows.fold.turn import Form

_CANDIDATES = 12
_CHARACTERS = 300
_TURN_DIGITS = 10
_WITHHELD = "a plugin's reason"
_BUILT_IN_BIDS = frozenset({"addressed", "dissent", "quiet", "salience", "unanswered"})
_VETO = re.compile(r"(vetoed by .*?): .*", re.DOTALL)


class PastClue(NamedTuple):
    kinds: str
    """The traces on one earlier request, such as "pick+confirmation"."""
    similarity: float
    is_against: bool
    turn: str = ""
    """The start of that request's turn id, by which its evidence is found."""

    @classmethod
    def of(cls, clue: Clue) -> Self:
        return cls("+".join(clue.kinds), round(clue.similarity, 2), clue.weight < 0, clue.turn[:_TURN_DIGITS])


class PastCandidate(NamedTuple):
    name: str
    score: float
    excluded: str | None
    evidence: tuple[PastClue, ...]
    bids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Explanation:
    """What `print(decision)` showed."""

    candidates: tuple[PastCandidate, ...]
    """The best first. Of a large team, twelve: the chosen one, the best, and those with a bid or a veto."""
    others: int
    """How many members are left out."""
    notes: tuple[str, ...]
    caveat: str | None = None
    """Why the selector's pick stands on such a turn, whatever has been learned."""

    @classmethod
    def of(cls, decision: Decision, *, quoting: bool) -> Self:
        """A plugin's reason for a bid, a veto or a stop may quote a message, so only `quoting` keeps it."""
        bids = {bid.reason for each in decision.candidates for bid in each.bids}
        withheld = set() if quoting else bids - _BUILT_IN_BIDS
        notes = [*decision.notes]
        for reason in sorted(withheld, key=len, reverse=True):
            notes = [note.replace(f"({reason})", f"({_WITHHELD})") for note in notes]
        if decision.reason is Reason.RULE and decision.member is None and not quoting:
            notes = ["a plugin ended the conversation"]

        def past(each: Candidate) -> PastCandidate:
            excluded = each.excluded and (each.excluded if quoting else _VETO.sub(r"\1", each.excluded))
            return PastCandidate(
                each.name,
                round(each.score, 3),
                excluded and clip(excluded, _CHARACTERS),
                tuple(map(PastClue.of, each.evidence)),
                tuple(_WITHHELD if b.reason in withheld else clip(b.reason, _CHARACTERS) for b in each.bids),
            )

        kept = _telling(decision)
        return cls(
            tuple(map(past, kept)),
            len(decision.candidates) - len(kept),
            tuple(clip(note, _CHARACTERS) for note in notes),
            _caveat(decision, bids),
        )

    @classmethod
    def unpack(cls, packed: str) -> Self:
        notes, others, candidates, *caveat = json.loads(packed)
        return cls(
            tuple(
                PastCandidate(name, score, excluded, tuple(starmap(PastClue, evidence)), tuple(bids))
                for name, score, excluded, evidence, bids in candidates
            ),
            others,
            tuple(notes),
            *caveat,
        )

    @staticmethod
    def notes_in(packed: str) -> list[str]:
        """The notes alone, for a search that need not build the rest."""
        notes: list[str] = json.JSONDecoder().raw_decode(packed, 1)[0]
        return notes

    def pack(self) -> str:
        return json.dumps([self.notes, self.others, self.candidates, self.caveat], separators=(",", ":"))


def _caveat(decision: Decision, bids: set[str]) -> str | None:
    if not decision.turn:
        return None
    names_member = "addressed" in bids and decision.turn.form is Form.USER
    return decision.turn.caveat or ("the user named a member" if names_member else None)


def _telling(decision: Decision) -> list[Candidate]:
    def rank(place: int) -> tuple[bool, bool, bool]:
        each = decision.candidates[place]
        is_vetoed = (each.excluded or "").startswith("vetoed")
        strength = max((bid.strength for bid in each.bids), default=0)
        return each.name != decision.member, place >= _CANDIDATES // 2, not (is_vetoed or strength >= 1)

    places = sorted(range(len(decision.candidates)), key=rank)[:_CANDIDATES]
    return [decision.candidates[place] for place in sorted(places)]
