"""Where ratings show that a member steadily fails a kind of request, and who is worth trying instead.

A rating says nothing of whom the selector would pick, so it is kept apart from the votes. Each member has a
regression of its scores on the requests that were rated. Like a decline, a rating stops counting when the
instructions, descriptions or prompt change.
"""

from collections.abc import Mapping
from math import sqrt

import numpy as np

from whoknows.directory.features import Features, Vector
from whoknows.directory.index import Index
from whoknows.directory.table import Record
from whoknows.directory.wording import Wording
from whoknows.fold.traces import Entry
from whoknows.fold.weights import ONE, Clock

RETRIED = 0.03
"""The share of such requests that go to the failing member all the same, since it may have got better."""
_FAILING = 0.45  # It fails more often than not, with a margin for the noise of thumbs.
_STEADILY = 4  # conversations that complain of like requests
_NEIGHBOURS, _WEIGHT = 32, 0.5
# A member may be better than its scores say, on this subject or on all. Finding that out is worth something.
_HOPE_HERE, _HOPE_ANYWHERE = 0.1, 0.3
_PRIOR_RATINGS = 6  # A mean starts from as many made-up scores.
_USUAL, _USUAL_IN_ANOTHERS_PLACE = 0.8, 0.3


class Ratings:
    def __init__(self, wording: Wording) -> None:
        self._wording, self._index = wording, Index()
        self._rated: dict[str, tuple[int, Entry]] = {}
        """For each decision, the row and entry of its latest rating."""
        self._ids: dict[str, Entry] = {}

    def __bool__(self) -> bool:
        return bool(self._rated)

    def has(self, entry: Entry) -> bool:
        return entry.id in self._ids

    def add(self, record: Record) -> None:
        self._ids[record.entry.id] = entry = record.entry
        if earlier := self._rated.pop(record.decision, None):
            self._index.remove(earlier[0])
        if self._wording.is_reworded_since(wording := record.wording or self._wording):
            return
        row = self._index.add(entry.member, record.features)
        facts = self._index.facts[row]
        facts["weight"], facts["earned"] = _WEIGHT, entry.score / ONE
        facts["conversation"], facts["prompt"] = hash(record.conversation), hash(wording.prompt)
        facts["is_outcome"] = bool(entry.by)  # The member was tried in another's place.
        self._rated[record.decision] = row, entry

    def age(self, now: Clock) -> None:
        self._ids = {key: entry for key, entry in self._ids.items() if now.strength(entry)}
        for decision, (row, entry) in [*self._rated.items()]:
            if not now.strength(entry):
                self._index.remove(row)
                del self._rated[decision]

    def stand_in(
        self, features: Features, member: str, others: Mapping[str, float], prompt: str, *, may_try: bool
    ) -> str | None:
        """The most promising of `others` if `member` fails such requests. Their scores break ties.

        Unless it `may_try` one, only a member who is expected to succeed takes the request.
        """
        facts, similarity = self._index.facts, self._index.similarity(features)
        is_rated, in_place = (facts["weight"] > 0) & (facts["prompt"] == hash(prompt)), facts["is_outcome"]
        usual = _mean(facts["earned"][is_rated & ~in_place], _USUAL)
        own = (facts["member"] == self._index.number(member)) & is_rated
        expected, _, complaining = self._expect(features, similarity, own, _mean(facts["earned"][own], usual))
        if expected >= _FAILING or complaining < _STEADILY:
            return None

        promise = {}
        for name, score in others.items():
            own = (facts["member"] == self._index.number(name)) & is_rated
            tries = facts["earned"][own & in_place]
            prior = _mean(tries, _USUAL_IN_ANOTHERS_PLACE)
            mean, novelty, _ = self._expect(features, similarity, own, prior)
            hope = novelty * (_HOPE_HERE + _HOPE_ANYWHERE / sqrt(len(tries) + _PRIOR_RATINGS))
            if may_try or mean >= _FAILING:
                promise[name] = mean + hope, score
        best = max(promise, key=promise.__getitem__, default=None)
        return best if best and promise[best][0] > expected else None

    def _expect(
        self, features: Features, similarity: Vector, rows: np.ndarray, prior: float
    ) -> tuple[float, float, int]:
        """The score to expect, how little is known of it, and how many conversations have complained."""
        facts = self._index.facts
        if not rows.any():
            return prior, 1, 0
        # Each conversation has one voice, however often it is rated.
        _, voice, counts = np.unique(facts["conversation"][rows], return_inverse=True, return_counts=True)
        weight = np.zeros(len(facts), np.float32)
        weight[rows] = _WEIGHT / counts[voice]
        near = self._index.near_request(features, similarity, weight, _NEIGHBOURS)
        rated = facts[near.rows]
        complaints = rated[(rated["earned"] < _FAILING) & (near.votes > 1 / _NEIGHBOURS)]
        mean = prior + float(near.votes @ (rated["earned"] - prior))
        return mean, near.novelty, len(set(complaints["conversation"].tolist()))


def _mean(scores: Vector, prior: float) -> float:
    return float((scores.sum() + prior * _PRIOR_RATINGS) / (len(scores) + _PRIOR_RATINGS))
