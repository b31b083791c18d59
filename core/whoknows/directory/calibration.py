"""Turns cues into the chance that the selector would pick each member.

The model is a softmax over members with one weight for each cue, so it needs few picks and holds
for any roster. It is fitted to cues as they stood before the pick was known, and it allows for
two things that a plain fit forgets: how little it has seen, and that the selector itself errs.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.cues import CUES
from whoknows.directory.features import Vector

RIVALS = 16
"""How many members an example holds: the one picked, then its strongest rivals."""
_EXAMPLES = 1000
_PRIOR = np.array(list(CUES.values()))
_PRECISION = np.eye(len(CUES)) / 3.0**2
_MOST_NOISE = 0.15


class Calibration:
    def __init__(self) -> None:
        self.noise = 0.01
        """The share of its picks that the selector seems to make at random."""
        self._examples: deque[tuple[Vector, int]] = deque(maxlen=_EXAMPLES)
        self._unfitted = 0
        self._weights, self._covariance = _PRIOR.copy(), np.linalg.inv(_PRECISION)

    def __len__(self) -> int:
        return len(self._examples)

    def chances(self, cues: Vector) -> NDArray[np.float64]:
        if self._unfitted > len(self) // 40:
            self._fit()
        scores = cues @ self._weights
        gaps = cues - cues[scores.argmax()]
        # A lead counts for less while the weights behind it are uncertain (the probit approximation).
        variance = ((gaps @ self._covariance) * gaps).sum(axis=1)
        odds = np.exp((scores - scores.max()) / np.sqrt(1 + np.pi * variance / 8))
        return np.asarray(odds / odds.sum())

    def example(self, cues: Vector, picked: int) -> Vector:
        scores = cues @ self._weights
        scores[picked] = np.inf
        return cues[np.argsort(-scores, kind="stable")[:RIVALS]]

    def add(self, example: Vector, choices: int) -> None:
        if choices > 1:
            self._examples.append((example, choices))
            self._unfitted += 1

    def _fit(self) -> None:
        """Newton steps from the last fit, each after a fresh guess at which picks were noise."""
        choices = np.array([choices for _, choices in self._examples])
        present = np.arange(min(choices.max(), RIVALS)) < choices[:, None]
        cues = np.zeros((*present.shape, len(CUES)), np.float32)
        cues[present] = np.concatenate([example for example, _ in self._examples])
        for _ in range(12):
            scores = np.where(present, cues @ self._weights.astype(np.float32), -np.inf)
            chances = np.exp(scores - scores.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            meant = (1 - self.noise) * chances[:, 0] + 1e-12
            meant /= meant + self.noise * (1 - chances[:, 0]) / (choices - 1)
            self.noise = min(float((1 - meant).sum() + 0.2) / (len(meant) + 30), _MOST_NOISE)

            gaps = cues - chances[:, None, :] @ cues
            spread = (gaps * np.sqrt(chances * meant[:, None], dtype=np.float32)[..., None]).reshape(
                -1, len(CUES)
            )
            self._covariance = np.linalg.inv(spread.T @ spread + _PRECISION)
            step = self._covariance @ (meant @ gaps[:, 0] - _PRECISION @ (self._weights - _PRIOR))
            self._weights += step / max(1, np.abs(step).max() / 2)
            if np.abs(step).max() < 0.3:
                break
        self._unfitted = 0
