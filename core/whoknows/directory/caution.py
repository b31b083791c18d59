"""Spends the tolerated share of wrong picks on the turns where it saves the most calls."""

import threading
from collections import deque
from collections.abc import Iterable

import numpy as np

from whoknows.directory.assessment import Assessment

RECENT = 400
"""How many of the latest turns share one allowance."""
_MARGIN = 2 / 3  # Risks are estimates, so only this much of the tolerance is spent.
_AMONG_TAKEN = 4  # Turns that were asked lend the others no more than this many times their share.
_MOST_RISK = 0.35
_BY_WORDS = 4  # times the aim: the most risk that is taken without running the encoder


class Caution:
    def __init__(self, tolerance: float, risks: Iterable[float] = ()) -> None:
        self._aim = tolerance * _MARGIN
        self._risks = deque(risks, maxlen=RECENT)
        self._lock = threading.Lock()

    def allows(self, risk: float) -> bool:
        """Whether taking every recent turn that was no riskier would have stayed within the tolerance."""
        if risk > _MOST_RISK or not self._aim:
            return False
        if risk <= self._aim:
            return True
        with self._lock:
            recent = np.array([*self._risks, risk])
        taken = recent[recent <= risk]
        return bool(taken.sum() <= self._aim * min(len(recent), _AMONG_TAKEN * len(taken)))

    def allows_by_words(self, assessment: Assessment) -> bool:
        """Whether the n-grams are so sure that the encoder could add little."""
        is_slight = assessment.risk * assessment.stake <= _BY_WORDS * self._aim
        return not assessment.doubt and is_slight and self.allows(assessment.risk)

    def note(self, risk: float) -> None:
        with self._lock:
            self._risks.append(risk)
