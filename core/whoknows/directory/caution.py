"""Spends the tolerated share of wrong picks on the turns where it saves the most calls."""

from collections import deque
from collections.abc import Iterable

import numpy as np

RECENT = 400
"""How many of the latest turns share one allowance."""
_MARGIN = 2 / 3  # Risks are estimates, so only this much of the tolerance is spent.
_AMONG_TAKEN = 4  # Turns that were asked lend the others no more than this many times their share.
_MOST_RISK = 0.35


class Caution:
    def __init__(self, tolerance: float, risks: Iterable[float] = ()) -> None:
        self.aim = tolerance * _MARGIN
        self._risks = deque(risks, maxlen=RECENT)

    def allows(self, risk: float) -> bool:
        """Whether taking every recent turn that was no riskier would have stayed within the tolerance."""
        if risk > _MOST_RISK or not self.aim:
            return False
        if risk <= self.aim:
            return True
        recent = np.array([*self._risks, risk])
        taken = recent[recent <= risk]
        return bool(taken.sum() <= self.aim * min(len(recent), _AMONG_TAKEN * len(taken)))

    def note(self, risk: float) -> None:
        self._risks.append(risk)
