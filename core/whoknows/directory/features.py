"""A request as numbers: all that is kept of what people write."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from itertools import islice, pairwise, takewhile
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from whoknows.fold.masks import mask
from whoknows.fold.prose import words_of
from whoknows.fold.transcript import MESSAGE_LIMIT, clip, digest
from whoknows.fold.turn import Form, Turn
from whoknows.lazy import lazy

Vector = NDArray[np.float32]

WORDS, CONTEXT = 1024, 512
"""How many buckets the n-grams of a request, and of the messages before it, are hashed into."""
_CHARACTERS = 1000
_CONTEXT_MESSAGES = 6
_MARKS = r"""\.!?,;:|<>{}\[\]"\n。！？，；："""
_PHRASE = re.compile(rf"(?=.)[{_MARKS}\s]*[^{_MARKS}]*[{_MARKS}\s]*", re.DOTALL)


class Occasion(IntEnum):
    """Turns that are chosen on such different grounds that each kind is calibrated apart."""

    OPENING = 0
    """No member has spoken."""
    REPLY = 1
    """A user has answered a member."""
    RELAY = 2
    """A member, or its tool, spoke last."""


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    words: Vector
    context: Vector
    meaning: Vector | None = None
    """The encoder's vector, if it was run."""
    form: Form = Form.USER
    speakers: tuple[str, ...] = ()
    """The members who had spoken, the latest first."""
    answers_question: bool = False

    @property
    def occasion(self) -> Occasion:
        if not self.speakers:
            return Occasion.OPENING
        return Occasion.REPLY if self.form is Form.USER else Occasion.RELAY

    def is_new_subject(self, member: str) -> bool:
        """Whether a user's request would go to a member that is not already talking with them."""
        return self.form is Form.USER and self.speakers[:1] != (member,)


@dataclass(frozen=True)
class Request:
    """What features are made from: a turn, or a text that stands alone. The text is masked."""

    key: str
    whole: str
    turn: Turn | None = None

    @classmethod
    def of(cls, turn: Turn) -> "Request":
        return cls(turn.id, _masked(turn.request.text if turn.request else ""), turn)

    @classmethod
    def about(cls, text: str, within: str = "") -> "Request":
        return cls(digest(within, _masked(text)), _masked(text))

    @lazy
    def text(self) -> str:
        """As much of it as counts."""
        return clip(self.whole, _CHARACTERS)

    def stripped(self, strip: Callable[[str], str]) -> "Request":
        """A user's request without its fixed text. If that is all of it, the user's message before it."""
        if not self.turn or self.turn.form is not Form.USER:
            return self
        by_user = takewhile(lambda message: message.role == "user", reversed(self.turn.history))
        unanswered = [*islice(by_user, _CONTEXT_MESSAGES)]
        if len(unanswered) == 1 and len(phrases_of(self.whole)) < 2:
            return self
        for message in unanswered:
            if words_of(own := strip(_masked(message.text))):
                return self if own == self.whole else replace(self, whole=own)
        return self

    @lazy
    def features(self) -> Features:
        words = ngrams(self.text)
        if not (turn := self.turn):
            return Features(words, _context(words, ()))
        earlier = [message.text for message in turn.history[-2 : -2 - _CONTEXT_MESSAGES : -1]]
        return Features(
            words, _context(words, earlier), None, turn.form, turn.speakers[:12], turn.answers_question
        )


@lru_cache(maxsize=256)
def ngrams(text: str) -> Vector:
    """Words, pairs of words and runs of 3 to 5 characters, hashed with a sign so that collisions cancel."""
    words = words_of(text) + ["?"] * ("?" in text)
    grams = {crc32(f"{first} {second}".encode()) for first, second in pairwise(words)}
    grams.update(*map(_word_grams, set(words)))
    hashes = np.fromiter(grams, np.int64, len(grams))
    return unit(np.bincount(hashes % WORDS, (hashes >> 31) * 2 - 1, WORDS))


def phrases_of(text: str) -> list[str]:
    """Each has the marks that follow it, so together they are the text."""
    return _PHRASE.findall(text)


def buckets_of(word: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where `word` leaves its mark in the n-grams of any text that has it, and with which signs."""
    hashes = np.array(_word_grams(word))
    return hashes % WORDS, (hashes >> 31) * 2 - 1


def unit(vector: NDArray[np.number]) -> Vector:
    floats = vector.astype(np.float32)
    return floats / np.float32(max(float(floats @ floats), 1e-18) ** 0.5)


@lru_cache(maxsize=8192)
def _word_grams(word: str) -> tuple[int, ...]:
    padded = f" {word[:24]} "
    runs = (padded[start : start + size] for size in (3, 4, 5) for start in range(len(padded) - size + 1))
    return tuple(crc32(gram.encode()) for gram in (word, *runs))


def _masked(text: str) -> str:
    return mask(clip(text, MESSAGE_LIMIT))


def _context(request: Vector, latest_first: Sequence[str]) -> Vector:
    """With the request itself in it, an opening request is a match for the context of later turns."""
    total = request * np.float32(0.5)
    for distance, text in enumerate(latest_first):
        total += ngrams(clip(_masked(text), _CHARACTERS)) * np.float32(0.75**distance)
    return unit(total[:CONTEXT] + total[CONTEXT:])
