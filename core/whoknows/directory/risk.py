"""The chance that the selector would not agree with the directory's leader, learned from a team's picks."""

from collections import deque
from itertools import islice
from math import exp, log

import numpy as np

from whoknows.directory.assessment import Forecast

_FORECASTS = 600  # the latest, since the directory grows better as evidence gathers
# The inputs are a constant, the log odds of a miss by the scores, and how unlike the evidence a request is.
# Before any pick, a clear lead is trusted less than the scores say, since they were fitted to close calls.
# Few picks fall on safe turns, so a loose prior would let the curve wander just where it matters.
_PRIOR, _SPREAD = np.array([0, 0.85, 1]), np.array([0.5, 0.1, 1])
_LATELY = 100  # picks
FEWEST_PICKS = 8
"""With fewer on a kind of turn, the curve there is little more than its prior."""


class RiskCurve:
    """A logistic regression of misses on what the directory thought just before each pick."""

    def __init__(self) -> None:
        self._forecasts: deque[Forecast] = deque(maxlen=_FORECASTS)
        self._unfitted = 0
        self._weights = _PRIOR

    def add(self, forecast: Forecast) -> None:
        self._forecasts.append(forecast)
        self._unfitted += 1

    def risk(self, agreement: float, novelty: float) -> float:
        """`agreement` is the leader's score."""
        if self._unfitted > len(self._forecasts) // 100:
            self._fit()
        return 1 / (1 + exp(-(self._weights @ _inputs(agreement, novelty))))

    def takes_the_unfamiliar(self, member: str) -> bool:
        """Whether the member has lately been right for requests unlike its evidence, as a front desk is."""
        lately = islice(reversed(self._forecasts), _LATELY)
        missed = [each.missed for each in lately if each.leader == member and not each.is_familiar]
        return missed.count(False) - missed.count(True) >= FEWEST_PICKS

    def _fit(self) -> None:
        """Newton's method. It starts from the prior, so the curve depends only on the forecasts."""
        inputs = np.array([_inputs(each.agreement, each.novelty) for each in self._forecasts])
        missed = np.array([each.missed for each in self._forecasts])
        weights = _PRIOR
        for _ in range(20):
            risks = 1 / (1 + np.exp(-inputs @ weights))
            curvature = (inputs.T * risks * (1 - risks)) @ inputs + np.diag(_SPREAD**-2)
            step = np.linalg.solve(curvature, (missed - risks) @ inputs - (weights - _PRIOR) / _SPREAD**2)
            weights = weights + step / max(1, np.abs(step).max())
            if np.abs(step).max() < 0.01:
                break
        self._weights, self._unfitted = weights, 0


def _inputs(agreement: float, novelty: float) -> tuple[float, float, float]:
    agreement = min(max(agreement, 1e-5), 1 - 1e-5)
    return 1, log((1 - agreement) / agreement), novelty - 0.5
