"""Turns cues into the chance that the selector would pick each member.

The model is a softmax over members with one weight for each cue, so it needs few picks and holds
for any roster. It is fitted to cues as they stood before the pick was known, and it allows for
how little it has seen.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.assessment import RIVALS, Lesson
from whoknows.directory.cues import CUES
from whoknows.directory.features import Occasion, Vector
from whoknows.directory.products import gram

_LESSONS = 1000  # the latest, since the cues grow more telling as evidence gathers
_SPREAD = 2.0  # how far a weight is expected to lie from its prior


class Calibration:
    def __init__(self, occasion: Occasion) -> None:
        self._lessons: deque[Lesson] = deque(maxlen=_LESSONS)
        self._unfitted = 0
        self._prior = np.array([worth[occasion] for worth in CUES.values()], float)
        self._weights = self._prior.copy()
        self._covariance: NDArray[np.floating] = np.eye(len(CUES)) * _SPREAD**2

    def chances(self, cues: Vector) -> NDArray[np.float64]:
        if self._unfitted > len(self._lessons) // 40:
            self._fit()
        chances, _ = self._predict(cues[None], np.ones((1, len(cues)), np.float32))
        return np.asarray(chances[0], float)

    def add(self, lesson: Lesson) -> None:
        if lesson.choices > 1:
            self._lessons.append(lesson)
            self._unfitted += 1

    def _predict(self, cues: Vector, members: Vector) -> tuple[Vector, Vector]:
        """For each turn its chances, and how much of each lead is left once uncertainty is allowed for.

        `members` says how many each row of cues stands for.
        """
        scores = np.where(members > 0, cues @ self._weights.astype(np.float32), -np.inf)
        leaders = np.arange(len(cues)), scores.argmax(axis=1)
        gaps = cues - cues[leaders][:, None]
        variance = np.einsum("tmc,tmc->tm", gaps @ self._covariance.astype(np.float32), gaps)
        kept = 1 / np.sqrt(1 + np.float32(np.pi / 8) * variance)  # the probit approximation
        odds = members * np.exp((scores - scores[leaders][:, None]) * kept)
        return odds / odds.sum(axis=1, keepdims=True), kept

    def _fit(self) -> None:
        """Variational Newton steps from the last fit.

        The steps use chances that allow for uncertainty. With plain ones, a team whose picks are
        all easy would stop learning as soon as it got them right, and never grow sure.
        """
        choices = np.array([lesson.choices for lesson in self._lessons])
        present = np.arange(min(choices.max(), RIVALS)) < choices[:, None]
        cues = np.zeros((*present.shape, len(CUES)), np.float32)
        cues[present] = np.concatenate([lesson.cues for lesson in self._lessons])
        members = present.astype(np.float32)
        members[:, -1] += np.maximum(choices - RIVALS, 0)
        for _ in range(30):
            chances, kept = self._predict(cues, members)
            gaps = cues - chances[:, None, :] @ cues
            spread = (gaps * np.sqrt(chances * kept)[..., None]).reshape(-1, len(CUES))
            # Half steps: a sure fit sees no errors and so no curvature, and full ones would swing for ever.
            curvature = gram(spread.T).astype(np.float64) + np.eye(len(CUES)) / _SPREAD**2
            self._covariance = np.linalg.inv((np.linalg.inv(self._covariance) + curvature) / 2)
            step = (
                self._covariance @ (gaps[:, 0].sum(axis=0) - (self._weights - self._prior) / _SPREAD**2) / 2
            )
            self._weights += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 0.1 and abs(np.trace(self._covariance @ curvature) - len(CUES)) < 0.2:
                break
        self._unfitted = 0
