"""Which declines still hold. A member that answers again undoes some of its own."""

from collections import defaultdict
from collections.abc import Container
from math import sqrt

import numpy as np

from whoknows.directory.features import Features
from whoknows.directory.index import Index

_OUTAGE = (
    4  # A member that declines this many in a row is likelier to be out of order than to be misdescribed.
)
_SAME_SUBJECT = 0.4  # a similarity
_TRIED = 0.02  # of the requests that declines keep from a member who still answers others
_MOST_TRIED = 0.2


class Declines:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._standing: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """For each member, the row of each turn that it declined."""
        self._since_answer: defaultdict[str, set[str]] = defaultdict(set)
        self.undone: set[tuple[str, str]] = set()
        """The turn and member of each."""

    def add(self, member: str, turn: str, row: int) -> None:
        self._standing[member].setdefault(turn, row)
        self._since_answer[member].add(turn)
        self.undone.discard((turn, member))

    def answer(self, member: str, features: Features) -> set[str]:
        """Undo the declines of like requests, and those of an outage that is over. Returns their turns."""
        in_a_row = self._since_answer.pop(member, set())
        turns = self._like(member, features) | (in_a_row if len(in_a_row) >= _OUTAGE else set())
        for turn in turns:
            self._standing[member].pop(turn, None)
            self.undone.add((turn, member))
        return turns

    def awaits_answer(self, member: str, features: Features) -> bool:
        """Whether an answer to this request would change anything."""
        return bool(self._since_answer.get(member) or self._like(member, features))

    def has_any(self, member: str) -> bool:
        return bool(self._standing.get(member))

    def trial_chance(self, member: str) -> float:
        """During an outage the member is tried often at first, and less as it lasts."""
        in_a_row = len(self._since_answer.get(member, ()))
        return min(max(1 / sqrt(in_a_row), _TRIED), _MOST_TRIED) if in_a_row >= _OUTAGE else _TRIED

    def keep(self, kept: Container[tuple[str, str]]) -> None:
        """Drop all but those of these turns and members."""
        for member, rows in self._standing.items():
            self._standing[member] = {turn: row for turn, row in rows.items() if (turn, member) in kept}
            self._since_answer[member].intersection_update(self._standing[member])
        self.undone = {each for each in self.undone if each in kept}

    def _like(self, member: str, features: Features) -> set[str]:
        if not (declined := self._standing.get(member)):
            return set()
        similarity = self._index.similarity(features)[np.array([*declined.values()])]
        return {turn for turn, each in zip(declined, similarity, strict=True) if each > _SAME_SUBJECT}
