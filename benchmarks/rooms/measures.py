"""Runs an arm, and measures it against others on the same rooms."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from .arms import Arm, seated, warm_up
from .cases import Setting
from .room import TURNS, Outcome, play


@dataclass(frozen=True)
class Run:
    outcomes: Sequence[Outcome]
    correlations: Sequence[float]
    """For each room, between the members' credit on its request afterwards and their turns in it."""

    def right(self, budget: int = TURNS) -> list[bool]:
        return [outcome.is_right(budget) for outcome in self.outcomes]

    def turns(self, budget: int = TURNS) -> float:
        return fmean(min(len(outcome.speakers), budget) for outcome in self.outcomes)

    def turns_to_match(self, other: "Run") -> float | None:
        """The turns spent under the smallest budget at which this arm is right as often as `other`."""
        rooms = min(len(self.outcomes), len(other.outcomes))
        budgets = (b for b in range(1, TURNS + 1) if sum(self.right(b)[:rooms]) >= sum(other.right()[:rooms]))
        return next(map(self.turns, budgets), None)


def run(arm: Arm, setting: Setting, rooms: int, *, warm: bool, seed: str) -> Run:
    outcomes, correlations = [], []
    with seated(arm, setting, seed) as (team, protocol):
        for number in range(warm_up(setting) if warm else 0):
            play(team, setting.members, setting.case(f"{seed} warm-up {number}"), protocol)
        for number in range(rooms):
            if not warm:
                team.forget()
            case = setting.case(f"{seed} {number}")
            outcomes.append(outcome := play(team, setting.members, case, protocol))
            if arm.learns:
                credit = team.standing.credit(case.task)
                weights = _ranks([credit[name] for name in setting.members])
                speech = _ranks([outcome.speakers.count(name) for name in setting.members])
                if weights.std() and speech.std():
                    correlations.append(float(np.corrcoef(weights, speech)[0, 1]))
    return Run(outcomes, correlations)


def _ranks(values: Sequence[float]) -> NDArray[np.float64]:
    """Equal values share a rank."""
    return np.array([sum((other < value) + (other == value) / 2 for other in values) for value in values])
