"""Choices that meaning was sure of, kept so that n-grams can make the next like them without the encoder.

Echoes are a cache, and are never stored. They lie on the shelf as evidence of no kind.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.features import Features, Vector, unit
from whoknows.directory.shelf import Shelf
from whoknows.fold.weights import ONE, Evidence

_MOST = 2048
_AKIN = 0.5  # the cosine from which new evidence bears on an echo
_SAME = 0.98  # that of a text with itself, allowing for rounding


class Echoes:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._rows: deque[int] = deque()
        """The oldest first."""
        self._inherited: set[int] = set()

    def add(self, member: str, features: Features) -> None:
        if features.meaning is None or features.meaning @ features.meaning < _SAME:
            return  # Of a text that the encoder could not wholly read, it cannot tell what is akin.
        row = self._rows.popleft() if len(self._rows) == _MOST else len(self._shelf.evidence)
        self._shelf.put_at(row, Evidence("", member, ONE, ()), features)
        self._rows.append(row)
        self._inherited.discard(row)

    def inherit(self, other: "Echoes") -> None:
        """An echo is handed down only once, or it would outlive the evidence behind it."""
        for row in other._rows:
            if other._shelf.facts["weight"][row] and row not in other._inherited:
                self.add(other._shelf.evidence[row].member, other._shelf.features(row))
        self._inherited = set(self._rows)

    def drop_against(self, evidence: Evidence, features: Features) -> None:
        """Or they would outvote it, and a correction would not be heard."""
        if self._rows:
            facts = self._shelf.facts
            agree = (facts["member"] == self._shelf.number(evidence.member)) == (evidence.weight > 0)
            facts["weight"][self._near(features, _AKIN) & ~agree] = 0

    def of(self, features: Features) -> NDArray[np.bool_]:
        """Which rows are echoes of this very request."""
        return self._near(features, _SAME)

    def weights(self, features: Features) -> Vector:
        """What each row counts for in a search. Meaning never hears its own echoes."""
        facts = self._shelf.facts
        return facts["weight"] if features.meaning is None else np.asarray(facts["weight"] * ~facts["echo"])

    def _near(self, features: Features, cosine: float) -> NDArray[np.bool_]:
        is_echo = self._shelf.facts["echo"]
        if features.meaning is None or not self._rows:  # With no vector to go by, any may be near.
            return np.asarray(is_echo.copy())
        return np.asarray(is_echo & (self._shelf.cosines(unit(features.meaning)) > cosine))
