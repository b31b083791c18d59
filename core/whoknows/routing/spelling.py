"""Mends slips of the finger for the default encoder, to which "crad" is nothing like "card".

The n-grams of a request keep its words as they were typed, so a word that is mended by mistake still counts.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from string import ascii_lowercase

_WORD = re.compile(r"\b[A-Za-z][a-z]{2,19}\b(?!['’])")
_ENDING = re.compile(r"(?<=...)(?:s|es|ed|er|ers|ing|ly)$")
_SHORTEST_WITH_GAP = 5  # One more letter makes a common word of almost any shorter one.


class Speller:
    """`vocabulary` is a tokenizer's, in which the commoner words have the lower numbers."""

    def __init__(self, vocabulary: Mapping[str, int]) -> None:
        self._vocabulary, self._common = vocabulary, len(vocabulary) // 3
        self._mend_word = lru_cache(4096)(self._nearest)

    def mend(self, text: str) -> str:
        return _WORD.sub(lambda found: self._mend_word(found[0].lower()) or found[0], text)

    def _nearest(self, word: str) -> str | None:
        """The commonest word that one slip would turn into this one, unless this is a word itself."""
        if word in self._vocabulary or _ENDING.sub("", word) in self._vocabulary:
            return None
        meant = (each for each in _unslipped(word) if self._vocabulary.get(each, self._common) < self._common)
        return min(meant, key=self._vocabulary.__getitem__, default=None)


def _unslipped(word: str) -> Iterator[str]:
    """With two letters swapped back, a doubled one made single, or a dropped one put in."""
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        if len(tail) > 1:
            yield head + (tail[1:] if tail[0] == tail[1] else tail[1] + tail[0] + tail[2:])
        if len(word) >= _SHORTEST_WITH_GAP:
            yield from (head + letter + tail for letter in ascii_lowercase)
