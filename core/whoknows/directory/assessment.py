"""What the directory makes of one turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from whoknows.fold.traces import Kind
from whoknows.lazy import lazy

if TYPE_CHECKING:
    from whoknows.directory.charges import Charge
    from whoknows.directory.features import Features, Vector

_CLUES = 3
PARAPHRASE = 0.65
"""The similarity from which two requests say the same in other words."""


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


class Forecast(NamedTuple):
    """Whom the directory expected the selector to pick, and how that came out."""

    leader: str
    agreement: float
    novelty: float
    risk: float
    missed: bool = False
    slipped: bool | None = None
    """If the selector picked another and was asked again: whether it then changed its answer."""
    is_familiar: bool = True
    """Whether the leader's own evidence had much of the vote."""


@dataclass(frozen=True, slots=True)
class Lesson:
    """What the directory thought just before a pick. Calibration learns from these."""

    cues: Vector
    """Of the member picked, and then of its strongest rivals."""
    choices: int
    forecast: Forecast | None = None
    """None where it rested on unchecked evidence, whose misses say nothing of the rest."""


@dataclass(frozen=True)
class Assessment:
    scores: Mapping[str, float]
    leader: str
    charge: Charge
    """What following the leader would put on the ledger."""
    doubt: str | None
    """Why the scores are not to be relied on, however high."""
    is_suspect: bool
    """Whether the selector has lately disagreed with the leader far more often than the risks foretold."""
    recurs: bool
    """Whether whoknows has taken much the same request before, with no pick near it."""
    trial_chance: float
    """With which the declines behind `overruled` are set aside, to see whether they still hold."""
    forecast: Forecast | None
    overruled: Mapping[str, Overruled]
    owner: str | None
    """The member to whom like requests clearly went, even if it is not eligible now."""
    best_described: str
    """The member whose description is most like the request."""
    nearest: Sequence[tuple[str, tuple[Kind, ...], int, str, float]]
    """The member, kinds, weight, turn and similarity of the rows that counted, the nearest first."""
    features: Features
    cues: Vector
    """A row for each of `scores`."""

    @property
    def risk(self) -> float:
        """The chance that asking the selector would end with another member than the leader."""
        assert self.charge.risk is not None
        return self.charge.risk

    @lazy
    def clues(self) -> Mapping[str, tuple[Clue, ...]]:
        clues: dict[str, tuple[Clue, ...]] = {}
        for member, kinds, weight, turn, similarity in self.nearest:
            if similarity > 0 and len(found := clues.get(member, ())) < _CLUES:
                clues[member] = (*found, Clue(kinds, weight, round(min(similarity, 1), 3), turn))
        return clues

    def nearness(self, member: str) -> float:
        """How like the request the nearest evidence for `member` is."""
        return next((near for name, _, weight, _, near in self.nearest if name == member and weight > 0), 0.0)

    def is_vouched_for(self, member: str) -> bool:
        """Whether a person has said that `member` is right for such a request."""
        is_heir = any(each.by_person and each.heir == member for each in self.overruled.values())
        return is_heir or any(
            name == member and Kind.CONFIRMATION in kinds and weight > 0 and near > PARAPHRASE
            for name, kinds, weight, _, near in self.nearest
        )

    def lesson(self, picked: str, slipped: bool | None = None) -> Lesson:
        """What there is to learn if the selector picks `picked`."""
        scores, place = [*self.scores.values()], [*self.scores].index(picked)
        cues = self.cues[sorted(range(len(scores)), key=lambda each: (each != place, -scores[each]))]
        cues[RIVALS - 1 : RIVALS] = cues[RIVALS - 1 :].sum(axis=0) / max(len(cues) - RIVALS + 1, 1)
        forecast = self.forecast and self.forecast._replace(missed=picked != self.leader, slipped=slipped)
        return Lesson(cues[:RIVALS].copy(), len(cues), forecast)


RIVALS = 16
"""How many rows a lesson holds. In a larger team the last is the mean of all the weakest members."""
