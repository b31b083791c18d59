"""What the directory makes of one turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from whoknows.fold.traces import Kind
from whoknows.fold.weights import Evidence

if TYPE_CHECKING:
    from whoknows.directory.features import Features, Vector

_CLUES = 3


@dataclass(frozen=True, slots=True)
class Clue:
    """One piece of evidence behind a member's score."""

    kinds: tuple[Kind, ...]
    weight: int
    """In thousandths of a fresh pick. Negative evidence speaks against the member."""
    similarity: float
    """How like this request the one behind the evidence was, from 0 to 1."""


@dataclass(frozen=True)
class Assessment:
    scores: Mapping[str, float]
    nearest: Sequence[tuple[Evidence, float]]
    """The evidence that counted, and how like the request each piece is, the nearest first."""
    leader: str
    risk: float
    """The wrong turns to expect from following the leader. A wrong start can cost several."""
    stake: float
    """How many turns a wrong start costs in this team's conversations."""
    owner: str | None
    """The member to whom like requests clearly went, even if it is not eligible now."""
    nearness: float
    """How like the request the leader's nearest evidence is."""
    doubt: str | None
    """Why the scores are not to be relied on, however high."""
    suspect: bool
    """Whether the selector has lately overruled the leader more than it should."""
    features: Features
    cues: Vector

    @cached_property
    def clues(self) -> Mapping[str, tuple[Clue, ...]]:
        clues: dict[str, tuple[Clue, ...]] = {}
        for evidence, similarity in self.nearest:
            if evidence.kinds and similarity > 0 and len(found := clues.get(evidence.member, ())) < _CLUES:
                clues[evidence.member] = (*found, Clue(evidence.kinds, evidence.weight, round(similarity, 3)))
        return clues


@dataclass(frozen=True, slots=True)
class Lesson:
    """What the directory thought just before a pick. Calibration learns from these."""

    by_words: Vector
    by_meaning: Vector | None
    choices: int
    leader: str
    closest: str
    """The member whose description was most like the request."""
    risk: float
