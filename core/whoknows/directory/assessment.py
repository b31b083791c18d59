"""What the directory makes of one turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from whoknows.fold.traces import Kind
from whoknows.lazy import lazy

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
    turn: str = ""
    """The id of the turn on which the evidence fell. A description or an example has none."""


@dataclass(frozen=True, slots=True)
class Overruled:
    """Outcomes on like requests show that a member is the wrong one."""

    heir: str | None
    """Who was right instead, if that is known and the member is eligible now."""
    by_person: bool
    is_clear: bool
    """Whether that far outvotes all that speaks for the member. If not, only a pick of it gives way."""


@dataclass(frozen=True, slots=True)
class Lesson:
    """What the directory thought just before a pick. Calibration learns from these."""

    cues: Vector
    """Of the member picked, and then of its strongest rivals."""
    choices: int
    sure_of: str = ""
    """On an audit or a surprise, whom the directory would have chosen."""


@dataclass(frozen=True)
class Assessment:
    scores: Mapping[str, float]
    leader: str
    risk: float
    """The wrong turns to expect from following the leader, beyond those of asking the selector."""
    doubt: str | None
    """Why the scores are not to be relied on, however high."""
    needs_audit: bool
    """Whether the selector should hear this turn even if the leader is sure."""
    overruled: Mapping[str, Overruled]
    owner: str | None
    """The member to whom like requests clearly went, even if it is not eligible now."""
    nearest: Sequence[tuple[str, tuple[Kind, ...], int, float]]
    """The member, kinds, weight and similarity of the rows that counted, the nearest first."""
    features: Features
    cues: Vector
    """A row for each of `scores`."""

    @lazy
    def clues(self) -> Mapping[str, tuple[Clue, ...]]:
        clues: dict[str, tuple[Clue, ...]] = {}
        for member, kinds, weight, similarity in self.nearest:
            if similarity > 0 and len(found := clues.get(member, ())) < _CLUES:
                clues[member] = (*found, Clue(kinds, weight, round(min(similarity, 1), 3)))
        return clues

    def nearness(self, member: str) -> float:
        """How like the request the nearest evidence for `member` is."""
        return next((near for name, _, weight, near in self.nearest if name == member and weight > 0), 0.0)

    def lesson(self, picked: str, sure_of: str = "") -> Lesson:
        """What there is to learn if the selector picks `picked`."""
        scores, place = [*self.scores.values()], [*self.scores].index(picked)
        cues = self.cues[sorted(range(len(scores)), key=lambda each: (each != place, -scores[each]))]
        cues[RIVALS - 1 : RIVALS] = cues[RIVALS - 1 :].sum(axis=0) / max(len(cues) - RIVALS + 1, 1)
        return Lesson(cues[:RIVALS].copy(), len(cues), sure_of)


RIVALS = 16
"""How many rows a lesson holds. In a larger team the last is the mean of all the weakest members."""
