"""Which turns a person should label first. Nothing here does I/O.

A label is worth the chance that the turn went wrong, times the traffic that its correction would put right:
the like turns that went to the same member, and that no label or decline speaks for yet.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whoknows.directory.features import Features, Vector
from whoknows.inspection.decisions import PastDecision
from whoknows.store.cases import Case

_MEANING_SHARE = 0.7
_UNLIKE, _ALIKE = 0.3, 0.7  # The similarities at which two requests share no subject, and surely share one.
_MISRATED = 0.1  # The share of ratings that are taken to be the wrong way round.
_USUALLY_WRONG = 0.1  # How often a turn is taken to be wrong although the directory had no doubt.
_PRIOR_WEIGHT = 1.0  # In ratings.


class Seen(NamedTuple):
    """What is known of a recent turn."""

    id: str
    member: str
    features: Features
    score: float
    """The directory's, for the member."""
    rating: str | None
    outcome: str | None

    @classmethod
    def of(cls, case: Case, past: PastDecision) -> "Seen":
        score = past.candidates.get(case.member) or 0.0
        outcome = past.outcome.kind if past.outcome else None
        return cls(case.id, case.member, case.features, score, past.rating, outcome)


@dataclass(frozen=True, slots=True)
class Worth:
    """Why a turn is worth labelling."""

    id: str
    """The decision's."""
    like: int
    """How many other recent turns it stands for."""
    complaints: int
    """The poor ratings of it and of those."""


def rank(traffic: Sequence[Seen], offered: Collection[str], count: int) -> list[Worth]:
    """Up to `count` of the `offered` turns, the most telling first. Each counts only what it adds."""
    places = [place for place, turn in enumerate(traffic) if turn.id in offered]
    if not places:
        return []
    likeness = _likeness(traffic)
    is_judged = np.array([turn.outcome in ("confirmed", "corrected") for turn in traffic])
    unchecked = 1 - likeness[is_judged].max(axis=0, initial=0)
    like, wrong = likeness[places], _chances_of_error(traffic, likeness)[places]
    complaints = np.array([turn.rating == "poor" for turn in traffic])

    ranked: list[Worth] = []
    is_left = np.ones(len(places), bool)
    while is_left.any() and len(ranked) < count:
        best = int(np.where(is_left, wrong * (like @ unchecked), -1).argmax())
        is_like = like[best] >= 0.5
        is_like[places[best]] = False
        own = traffic[places[best]]
        others = int(np.count_nonzero(is_like & (unchecked >= 0.5)))
        ranked.append(Worth(own.id, others, int(complaints[places[best]] + complaints[is_like].sum())))
        is_left[best], unchecked = False, unchecked * (1 - like[best])
    return ranked


def similarity(requests: Sequence[Features], others: Sequence[Features]) -> Vector:
    """A row for each of `requests`. Where either has no vector from the encoder, the words alone count."""
    both = [*requests, *others]
    words = np.stack([each.words for each in both])
    size = max(0 if each.meaning is None else len(each.meaning) for each in both)
    meaning = np.stack(
        [np.zeros(size, np.float32) if each.meaning is None else each.meaning for each in both]
    )
    share = np.where(meaning.any(axis=1), _MEANING_SHARE, 0).astype(np.float32)
    rows, columns = slice(len(requests)), slice(len(requests), None)
    shares = np.minimum.outer(share[rows], share[columns])
    by_meaning, by_words = meaning[rows] @ meaning[columns].T, words[rows] @ words[columns].T
    mixed: Vector = shares * by_meaning + (1 - shares) * by_words
    return mixed


def _likeness(traffic: Sequence[Seen]) -> Vector:
    """How far a verdict on one turn is one on another, from 0 to 1."""
    features = [turn.features for turn in traffic]
    _, members = np.unique([turn.member for turn in traffic], return_inverse=True)
    near = np.clip((similarity(features, features) - _UNLIKE) / (_ALIKE - _UNLIKE), 0, 1)
    likeness: Vector = near**2 * (members[:, None] == members)
    return likeness


def _chances_of_error(traffic: Sequence[Seen], likeness: Vector) -> Vector:
    """From the directory's own doubt, then from how like turns fared, and last from the turn's own fate."""
    is_declined = np.array([turn.outcome == "declined" for turn in traffic])
    bad = np.array([turn.rating == "poor" for turn in traffic]) + is_declined
    good = np.array([turn.rating == "good" for turn in traffic], float)
    prior = _USUALLY_WRONG + (1 - np.array([turn.score for turn in traffic])) / 3
    bad_nearby, good_nearby = likeness @ bad - bad, likeness @ good - good
    odds = (_PRIOR_WEIGHT * prior + bad_nearby) / (_PRIOR_WEIGHT * (1 - prior) + good_nearby)
    odds *= (1 / _MISRATED - 1) ** np.sign(bad - good)
    chances: Vector = odds / (1 + odds)
    return chances
