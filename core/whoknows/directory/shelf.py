"""Evidence laid out in arrays, and the search for what is nearest to a request."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.features import CONTEXT, WORDS, Features, Vector
from whoknows.fold.traces import Kind
from whoknows.fold.weights import ONE, Evidence
from whoknows.names import FINISH

Rows = NDArray[np.intp]

_NEIGHBOURS = 48
_RIDGE = 0.2
_MEANING_SHARE = 0.7

_FACTS = np.dtype(
    [
        ("member", "i4"),
        ("speaker", "i4"),
        ("relation", "i4"),
        ("form", "i4"),
        ("weight", "f4"),
        ("lexical", "f4"),
        ("echo", "?"),
    ]
)


class Relation(IntEnum):
    """Where a member stands in a conversation. What is learned of this holds for any roster."""

    LAST = 0
    PREVIOUS = 1
    EARLIER = 2
    UNHEARD = 3
    OPENS = 4
    FINISHES = 5

    @classmethod
    def of(cls, member: str, speakers: tuple[str, ...]) -> "Relation":
        if not speakers:
            return cls.OPENS
        if member in speakers:
            return cls(min(speakers.index(member), cls.EARLIER))
        return cls.FINISHES if member == FINISH else cls.UNHEARD


@dataclass(frozen=True, slots=True)
class Neighbours:
    """The evidence nearest to a request."""

    similarity: Vector
    """Of every row on the shelf."""
    rows: Rows
    votes: Vector
    """Kernel ridge regression on the nearest rows alone, so near copies share one vote between them."""


class Shelf:
    """One row for each request and member. Nothing is fitted, so a row counts from when it is put."""

    def __init__(self) -> None:
        self.evidence: list[Evidence] = []
        self.members: list[str] = []
        """By their numbers, those who have left included."""
        self._rows: dict[tuple[str, str], int] = {}
        self._numbers: dict[str, int] = {}
        self._facts = np.zeros(0, _FACTS)
        self._words: Vector = np.zeros((0, WORDS), np.float32)
        self._postings: Vector = np.zeros((WORDS, 0), np.float32)
        """The same by bucket, so that a search reads only the few buckets that a request fills."""
        self._unposted: list[int] = []
        """Rows to copy there before the next search. A column at a time is slow."""
        self._searched: tuple[Vector, Vector] | None = None
        self._context: Vector = np.zeros((0, CONTEXT), np.float32)
        self._meaning: Vector = np.zeros((0, 0), np.float32)

    @property
    def facts(self) -> NDArray[Any]:
        return self._facts[: len(self.evidence)]

    def number(self, member: str) -> int:
        if member not in self._numbers:
            self._numbers[member] = len(self.members)
            self.members.append(member)
        return self._numbers[member]

    def row(self, request: str, member: str) -> int | None:
        return self._rows.get((request, member))

    def put(self, evidence: Evidence, features: Features) -> int:
        row = self._rows.setdefault((evidence.request, evidence.member), len(self.evidence))
        self.put_at(row, evidence, features)
        return row

    def put_at(self, row: int, evidence: Evidence, features: Features) -> None:
        """Overwrite a row, or add the next."""
        self.evidence[row : row + 1] = [evidence]
        self.make_room(len(self.evidence), 0 if features.meaning is None else len(features.meaning))
        self._words[row], self._context[row] = features.words, features.context
        self._unposted.append(row)
        if features.meaning is not None:
            self._meaning[row] = features.meaning
        self._facts[row] = (
            self.number(evidence.member),
            self.number(features.speakers[0]) if features.speakers else -1,
            Relation.of(evidence.member, features.speakers),
            0 if Kind.PRIOR in evidence.kinds else features.form,
            evidence.weight / ONE,
            _lexical(features.meaning),
            not evidence.kinds,
        )

    def features(self, row: int) -> Features:
        return Features(self._words[row], self._context[row], self._meaning[row])

    def cosines(self, meaning: Vector) -> Vector:
        return self._meaning[: len(self.evidence)] @ meaning

    def near_request(self, features: Features, weight: Vector) -> Neighbours:
        """Search by n-grams, and by meaning too if the request has it."""
        size = len(self.evidence)
        words, by_words = self._words[:size], self._by_words(features.words)
        if features.meaning is None or not self._meaning.size:
            return _nearest(by_words, weight, lambda rows: _gram(words[rows]))
        meaning, lexical = self._meaning[:size], self.facts["lexical"]

        def kernel(rows: Rows) -> Vector:
            return _sharpen(_gram(meaning[rows])) + _gram(words[rows] * lexical[rows, None])

        by_words = by_words * (lexical * _lexical(features.meaning))
        return _nearest(_sharpen(self.cosines(features.meaning)) + by_words, weight, kernel)

    def near_context(self, features: Features, weight: Vector) -> Neighbours:
        context = self._context[: len(self.evidence)]
        return _nearest(context @ features.context, weight, lambda rows: _gram(context[rows]))

    def _by_words(self, words: Vector) -> Vector:
        """The likeness of each row's n-grams. A turn asks up to four times, so the last answer is kept."""
        if self._unposted:
            self._postings[:, self._unposted] = self._words[self._unposted].T
            self._unposted, self._searched = [], None
        if not self._searched or self._searched[0] is not words:
            filled = np.flatnonzero(words)
            self._searched = words, words[filled] @ self._postings[filled, : len(self.evidence)]
        return self._searched[1]

    def make_room(self, rows: int, dimensions: int = 0) -> None:
        if extra := (rows + rows // 8 + 64 - len(self._facts) if rows > len(self._facts) else 0):
            self._facts = np.concatenate([self._facts, np.zeros(extra, _FACTS)])
            self._words, self._context, self._meaning = (
                np.pad(matrix, ((0, extra), (0, 0))) for matrix in (self._words, self._context, self._meaning)
            )
            self._postings = np.pad(self._postings, ((0, 0), (0, extra)))
        if dimensions > self._meaning.shape[1]:
            self._meaning = np.zeros((len(self._facts), dimensions), np.float32)


def _nearest(similarity: Vector, weight: Vector, kernel: Callable[[Rows], Vector]) -> Neighbours:
    rows = np.flatnonzero(weight > 0)
    if len(rows) > _NEIGHBOURS:
        rows = rows[np.argpartition(similarity[rows], -_NEIGHBOURS)[-_NEIGHBOURS:]]
    # The lighter a piece of evidence, the noisier it is taken to be.
    votes = np.linalg.solve(kernel(rows) + np.diag(_RIDGE / weight[rows]), similarity[rows])
    return Neighbours(similarity, rows, votes.astype(np.float32))


def _gram(vectors: Vector) -> Vector:
    return vectors @ vectors.T


def _sharpen(cosine: Vector) -> Vector:
    return np.square(cosine) * np.float32(_MEANING_SHARE)


def _lexical(meaning: Vector | None) -> float:
    """The scale of a request's n-grams. They make up for what the encoder could not read."""
    length = 0.0 if meaning is None else min(float(meaning @ meaning), 1.0)
    return float(np.sqrt(1 - _MEANING_SHARE * length**2))
