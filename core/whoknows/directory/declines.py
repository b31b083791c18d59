"""Which declines still hold, and how often they are tested. A member that answers again undoes some."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from math import sqrt

from whoknows.directory.features import Vector
from whoknows.fold.traces import Entry

_OUTAGE = 4  # A member that declines this many in a row is likelier to be out of order than misdescribed.
_SAME_SUBJECT = 0.4  # a similarity
# The share of the requests that declines keep from a member which it is given all the same. Each trial that
# fails costs a user a turn, so there are few unless something says that the member may be back.
_TRIED, _TRIED_IF_BACK = 0.02, 0.2


@dataclass
class _Record:
    """One member's."""

    rows: dict[str, int] = field(default_factory=dict)
    """By turn, for each decline that stands."""
    in_a_row: set[str] = field(default_factory=set)
    """The turns that it has declined since its last answer."""
    has_passed_trial: bool = False
    """Since its last decline."""


class Declines:
    def __init__(self) -> None:
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self.undone: dict[tuple[str, str], int] = {}
        """By the turn and member of each, the sequence of the answer that undid it."""

    def add(self, member: str, turn: str, row: int) -> None:
        record = self._records[member]
        record.rows.setdefault(turn, row)
        record.in_a_row.add(turn)
        record.has_passed_trial = False
        self.undone.pop((turn, member), None)

    def end_run(self, answer: Entry) -> set[str]:
        """Undo the declines of an outage that this answer ends, and return their turns."""
        record = self._records[answer.member]
        turns, record.in_a_row = record.in_a_row, set()
        return self._undo(answer, turns if len(turns) >= _OUTAGE else set())

    def pass_trial(self, answer: Entry, similarity: Vector) -> set[str]:
        """Undo the declines of requests like one that the member answered on trial. Returns their turns."""
        record = self._records[answer.member]
        record.has_passed_trial = True
        alike = {turn for turn, row in record.rows.items() if similarity[row] > _SAME_SUBJECT}
        return self._undo(answer, alike)

    def has_any(self, member: str) -> bool:
        return bool(self._records[member].rows)

    def is_in_run(self, member: str) -> bool:
        return bool(self._records[member].in_a_row)

    def trial_chance(self, member: str) -> float:
        record = self._records[member]
        if len(record.in_a_row) >= _OUTAGE:  # The longer an outage has lasted, the less likely it ends now.
            return min(max(1 / sqrt(len(record.in_a_row)), _TRIED), _TRIED_IF_BACK)
        return _TRIED_IF_BACK if record.has_passed_trial else _TRIED

    def keep(self, kept: Container[tuple[str, str]]) -> None:
        """Drop all but the declines of these turns and members."""
        for member, record in self._records.items():
            record.rows = {turn: row for turn, row in record.rows.items() if (turn, member) in kept}
            record.in_a_row.intersection_update(record.rows)
        self.undone = {each: sequence for each, sequence in self.undone.items() if each in kept}

    def _undo(self, answer: Entry, turns: set[str]) -> set[str]:
        for turn in turns:
            self._records[answer.member].rows.pop(turn, None)
            self.undone[turn, answer.member] = answer.sequence
        return turns
