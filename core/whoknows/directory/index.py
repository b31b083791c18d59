"""Evidence laid out in arrays, and the search for what is nearest to a request."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.features import CONTEXT, WORDS, Features, Vector
from whoknows.directory.products import dots, gram
from whoknows.fold.names import FINISH

Rows = NDArray[np.intp]

_NEIGHBOURS = 48  # More change the votes little, and the time to solve grows with the cube.
_NOISE = 0.3  # that of a row with the weight of one pick
_MEANING_SHARE = 0.7  # of a similarity. N-grams have the rest, since they catch names and jargon.

_FACTS = np.dtype(
    [
        *((name, "i4") for name in ("member", "speaker", "relation", "form", "source", "wording")),
        *((name, "i8") for name in ("sequence", "pick")),  # `pick` is its place among picks.
        *((name, "i8") for name in ("conversation", "prompt")),  # hashes
        *((name, "?") for name in ("is_outcome", "needs_model")),
        *((name, "f4") for name in ("weight", "earned", "lexical", "words_scale", "context_scale", "gram")),
    ]
)


class Source(IntEnum):
    """What stands behind a row."""

    PRIOR = 0
    CHOICE = 1
    """whoknows's own."""
    TRACE = 2
    VERDICT = 3
    """A person's. No change of wording outdates it."""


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
    """The rows nearest to a request."""

    similarity: Vector
    """Of every row in the index."""
    rows: Rows
    votes: Vector
    """Kernel ridge regression on those rows alone, so near copies share one vote between them."""
    kernel: Vector
    """How like each other those rows are."""

    @property
    def novelty(self) -> float:
        """The variance of the regression: 0 if the rows explain the request, and 1 if none is like it."""
        return float(np.clip(1 - self.votes @ self.similarity[self.rows], 0, 1))

    def only(self, kept: NDArray[np.bool_]) -> "Neighbours":
        return Neighbours(self.similarity, self.rows[kept], self.votes[kept], self.kernel[kept][:, kept])


class Index:
    """A row for each request and member. Nothing is fitted, so a row counts from when it has a weight."""

    def __init__(self) -> None:
        self.members: list[str] = []
        """By their numbers, those who have left included."""
        self._numbers: dict[str, int] = {}
        self._size, self._free = 0, list[int]()
        self._facts = np.zeros(0, _FACTS)
        # A byte for each bucket and row, and by bucket, so that a search reads only those a request fills.
        self._words, self._context = np.zeros((WORDS, 0), np.int8), np.zeros((CONTEXT, 0), np.int8)
        self._meaning: Vector = np.zeros((0, 0), np.float32)

    @property
    def facts(self) -> NDArray[Any]:
        return self._facts[: self._size]

    def number(self, member: str) -> int:
        if member not in self._numbers:
            self._numbers[member] = len(self.members)
            self.members.append(member)
        return self._numbers[member]

    def add(self, member: str, features: Features) -> int:
        """A new row, as yet with no weight."""
        self.reserve(1)
        row = self._free.pop() if self._free else self._size
        self._size = max(self._size, row + 1)
        if features.meaning is not None and not self._meaning.size:
            self._meaning = np.zeros((len(self._facts), len(features.meaning)), np.float32)
        self._meaning[row] = 0 if features.meaning is None else features.meaning
        facts = self._facts[row]  # All zeros, whether the row is new or was freed.
        self._words[:, row], facts["words_scale"] = _bytes(features.words)
        self._context[:, row], facts["context_scale"] = _bytes(features.context)
        facts["gram"] = _one_gram(features.words)
        facts["speaker"] = self.number(features.speakers[0]) if features.speakers else -1
        facts["member"], facts["relation"] = self.number(member), Relation.of(member, features.speakers)
        facts["form"], facts["lexical"] = features.form, _lexical(features.meaning)
        return row

    def remove(self, row: int) -> None:
        self._facts[row] = 0
        self._free.append(row)

    def reserve(self, rows: int) -> None:
        """Make room for that many more at once, since each move copies all the rest."""
        if (short := self._size - len(self._free) + rows - len(self._facts)) > 0:
            extra = short + self._size // 8 + 16
            self._facts = np.concatenate([self._facts, np.zeros(extra, _FACTS)])
            self._words = np.pad(self._words, ((0, 0), (0, extra)))
            self._context = np.pad(self._context, ((0, 0), (0, extra)))
            self._meaning = np.pad(self._meaning, ((0, extra), (0, 0)))

    def overlap(self, words: Vector) -> Vector:
        """How like each row's n-grams these are."""
        return np.asarray(self._products(self._words, words) * self.facts["words_scale"])

    def similarity(self, features: Features) -> Vector:
        """How like each row's request is, from about 0 to 1."""
        by_words = self.overlap(features.words)
        if features.meaning is None or not self._meaning.size:
            return np.asarray(by_words)
        by_words *= self.facts["lexical"] * _lexical(features.meaning)
        return np.asarray(_sharpen(dots(self._meaning[: self._size], features.meaning)) + by_words)

    def near_request(
        self,
        features: Features,
        similarity: Vector,
        weight: Vector,
        most: int = _NEIGHBOURS,
        also: int | None = None,
    ) -> Neighbours:
        """The `most` nearest rows that have a `weight`, and the row `also` however far it is."""

        def kernel(rows: Rows) -> Vector:
            words = self._words[:, rows] * self._facts["words_scale"][rows]
            if features.meaning is None or not self._meaning.size:
                return gram(words.T)
            return _sharpen(gram(self._meaning[rows])) + gram((words * self._facts["lexical"][rows]).T)

        rows = nearest_rows(similarity, weight, most)
        return _regress(similarity, rows if also is None else np.union1d(rows, [also]), weight, kernel)

    def near_context(self, features: Features, weight: Vector) -> Neighbours:
        """The rows whose requests came after like messages."""
        scale = self.facts["context_scale"]
        similarity = self._products(self._context, features.context) * scale
        rows = nearest_rows(similarity, weight, _NEIGHBOURS)
        return _regress(similarity, rows, weight, lambda at: gram((self._context[:, at] * scale[at]).T))

    def have(self, buckets: Rows, signs: Rows) -> NDArray[np.bool_]:
        """Which rows have nearly all of these n-grams. Another that shares a bucket can cancel one."""
        return np.asarray((self._words[buckets, : self._size] * signs[:, None] > 0).mean(axis=0) > 0.8)

    def holding(self, phrase: Vector, rows: Rows) -> NDArray[np.bool_]:
        """Which of `rows` have most of the n-grams of `phrase`, beyond what shared buckets give by chance."""
        filled, facts = np.flatnonzero(phrase), self._facts[rows]
        cosine = phrase[filled] @ self._words[np.ix_(filled, rows)] * facts["words_scale"]
        has_most = cosine * _one_gram(phrase) > 0.75 * facts["gram"]
        return np.asarray(has_most & (cosine > 4 / np.sqrt(WORDS)))  # four standard deviations

    def _products(self, buckets: NDArray[np.int8], vector: Vector) -> Vector:
        filled = np.flatnonzero(vector)
        return np.asarray(np.einsum("b,br->r", vector[filled], buckets[filled, : self._size]))


def nearest_rows(similarity: Vector, weight: Vector, most: int) -> Rows:
    """The `most` nearest of the rows that have a weight, in no order."""
    rows = np.flatnonzero(weight > 0)
    return rows[np.argpartition(similarity[rows], -most)[-most:]] if len(rows) > most else rows


def _regress(similarity: Vector, rows: Rows, weight: Vector, kernel: Callable[[Rows], Vector]) -> Neighbours:
    votes = np.linalg.solve((among := kernel(rows)) + np.diag(_NOISE / weight[rows]), similarity[rows])
    return Neighbours(similarity, rows, votes.astype(np.float32), among)


def _bytes(vector: Vector) -> tuple[Vector, float]:
    scale = float(np.abs(vector).max()) / 127 or 1.0
    return np.rint(vector / scale), scale


def _one_gram(words: Vector) -> float:
    """What a single n-gram adds to its bucket."""
    return float(np.abs(words).min(initial=1, where=words != 0))


def _sharpen(cosine: Vector) -> Vector:
    """Unrelated texts have a cosine of 0.1 or 0.2, which squaring brings close to nothing."""
    return np.square(cosine) * np.float32(_MEANING_SHARE)


def _lexical(meaning: Vector | None) -> float:
    """The scale of a request's n-grams. They make up for what the encoder could not read."""
    length = 0.0 if meaning is None else min(float(meaning @ meaning), 1.0)
    return float(np.sqrt(1 - _MEANING_SHARE * length**2))
