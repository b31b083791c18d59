"""Keeps the rows of an index equal to the fold of a team's entries."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whoknows.directory.assessment import Lesson
from whoknows.directory.features import Features
from whoknows.directory.index import Index, Rows, Source
from whoknows.directory.priors import NOBODY
from whoknows.directory.wording import Wording
from whoknows.fold.traces import VERDICTS, Entry, Kind
from whoknows.fold.weights import LEAST, ONE, Clock, Evidence, fold

_PRIOR = 700  # A model's example is right less often than its pick on a real request.
_MOST_COPIES = 6  # of one request, so that sending it again and again crowds nothing out
_CHOICES = 128  # how many of whoknows's own latest choices are remembered


@dataclass(frozen=True, slots=True)
class Record:
    """An entry with all that is stored beside it."""

    entry: Entry
    conversation: str
    features: Features
    lesson: Lesson | None = None
    decision: str = ""


class Table:
    def __init__(self, wording: Wording, priors: Mapping[str, Sequence[Features]]) -> None:
        self.index, self._wording = Index(), wording
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        """By turn."""
        self._rows: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By request and member."""
        self._evidence: dict[int, Evidence] = {}
        self._copies: defaultdict[int, list[int]] = defaultdict(list)
        self._crowded_out: set[int] = set()
        self._choices: deque[int] = deque()
        self._changes: dict[str, int] = {}
        """The sequence of each member's last change."""
        self._wordings = {wording.id: 0}
        self._redescribed: list[set[str] | None] = [set()]
        """For each wording, who has been described anew since. None if the instructions have changed."""
        self._steps = Clock().steps
        self.index.reserve(sum(map(len, priors.values())))
        self.priors = {name: [self._add_prior(name, each) for each in priors[name]] for name in priors}

    def entries(self, turn: str) -> Sequence[Entry]:
        return self._entries.get(turn, ())

    def add(self, records: Sequence[Record], now: Clock, wordings: Iterable[Wording]) -> list[bool]:
        """Take in new records, oldest first. Returns for each whether it is more than yet another copy."""
        for each in wordings:
            if self._wordings.setdefault(each.id, len(self._redescribed)) == len(self._redescribed):
                self._redescribed.append(self._wording.changed_since(each))
        self.index.reserve(len(records))
        is_news = [self._add(record.entry, record.features) for record in records]
        if now.steps == self._steps:
            self._weigh({record.entry.turn for record in records}, now)
        else:
            self._steps = now.steps
            self._age(now)
        return is_news

    def add_choice(self, member: str, features: Features) -> None:
        """A row with no weight: whoknows's own choice is no evidence, and only shows what recurs."""
        if len(self._choices) == _CHOICES:
            self.index.remove(self._choices.popleft())
        self._choices.append(row := self.index.add(member, features))
        self.index.facts["source"][row] = Source.CHOICE

    def evidence(self) -> Mapping[int, Evidence]:
        """By row."""
        return self._evidence

    def describe(self, row: int) -> tuple[str, tuple[Kind, ...], int]:
        """A row's member, kinds and weight."""
        if evidence := self._evidence.get(row):
            return _owner(evidence.latest), evidence.kinds, evidence.weight
        return self.index.members[self.index.facts["member"][row]], (Kind.PRIOR,), _PRIOR

    def outcomes(self, row: int) -> Iterator[tuple[str, str | None, bool]]:
        """Who was wrong for the request of a row, who was right if that is known, and if a person said so."""
        own = self._evidence[row]
        for each in [own] if own.weight < 0 else filter(_is_replaced, self._on(own.request)):
            yield each.member, own.member if own.weight > 0 else None, each.latest.kind in VERDICTS

    def outdated(self, suitors: set[str]) -> NDArray[np.bool_]:
        """Which rows date from other instructions, or from before their member or a suitor had changed."""
        facts, members = self.index.facts, self.index.members
        if len(self._redescribed) == 1 and not self._changes:
            return np.zeros(len(facts), bool)
        by_wording = np.zeros((len(self._redescribed), len(members)), bool)
        for number, changed in enumerate(self._redescribed):
            is_void = changed is None or not changed.isdisjoint(suitors)
            by_wording[number, slice(None) if is_void else [*map(self.index.number, changed or ())]] = True
        since = np.array([self._changes.get(name, 0) for name in members])
        is_old = by_wording[facts["wording"], facts["member"]] | (facts["sequence"] < since[facts["member"]])
        return np.asarray(is_old & (facts["source"] == Source.TRACE))

    def rows_with(self, kinds: frozenset[Kind], member: str) -> Rows:
        own = ((row, each) for row, each in self._evidence.items() if each.member == member)
        return np.fromiter((row for row, each in own if not kinds.isdisjoint(each.kinds)), np.intp)

    def _add_prior(self, name: str, features: Features) -> int:
        row = self.index.add(name, features)
        self.index.facts[["form", "weight"]][row] = 0, _PRIOR / ONE
        return row

    def _add(self, entry: Entry, features: Features) -> bool:
        self._entries[entry.turn].append(entry)
        if entry.kind is Kind.CHANGE:
            self._changes[entry.member] = entry.sequence
            return False
        if (member := _owner(entry)) not in (rows := self._rows[entry.request]):
            rows[member] = self.index.add(member, features)
        same = features.words.tobytes(), features.context.tobytes(), features.speakers, entry.series
        (copies := self._copies[hash(same)]).append(rows[member])
        self._crowded_out.discard(rows[member])
        if len(copies) <= _MOST_COPIES:
            return True
        if (oldest := copies.pop(0)) not in copies and self.index.facts["source"][oldest] != Source.VERDICT:
            self._crowded_out.add(oldest)
            self.index.facts["weight"][oldest] = 0
        return False

    def _on(self, request: str) -> list[Evidence]:
        return [self._evidence[row] for row in self._rows[request].values() if row in self._evidence]

    def _weigh(self, turns: Iterable[str], now: Clock) -> None:
        folded = fold((entry for turn in turns for entry in self._entries[turn]), now)
        self._evidence |= {self._rows[each.request][_owner(each.latest)]: each for each in folded}
        facts = self.index.facts[["source", "wording", "sequence", "is_outcome", "weight", "earned"]]
        for request in {each.request for each in folded}:
            on_request = self._on(request)
            heirs = [each for each in on_request if each.weight > 0] * any(map(_is_replaced, on_request))
            heir = max(
                heirs, key=lambda each: (each.latest.kind in VERDICTS, each.latest.sequence), default=None
            )
            for each in on_request:
                row, is_verdict = self._rows[request][_owner(each.latest)], each.latest.kind in VERDICTS
                facts[row] = (
                    Source.VERDICT if is_verdict else Source.TRACE,
                    self._wordings.get(each.latest.wording, 0),  # None was stored before format 2.
                    each.latest.sequence,
                    # One row speaks for each outcome: the heir's, or with no heir the one against the member.
                    each is heir or (each.weight < 0 and not (heir and _is_replaced(each))),
                    each.weight / ONE * (is_verdict or row not in self._crowded_out),
                    each.earned / ONE,
                )

    def _age(self, now: Clock) -> None:
        """Weigh everything again, and free the rows whose entries have all grown too old."""
        kept = {turn: [*filter(now.strength, entries)] for turn, entries in self._entries.items()}
        self._entries = defaultdict(list, {turn: entries for turn, entries in kept.items() if entries})
        needed = {(entry.request, _owner(entry)) for entries in kept.values() for entry in entries}
        held = [
            (request, member, row) for request, rows in self._rows.items() for member, row in rows.items()
        ]
        self._rows, freed = defaultdict(dict), set()
        for request, member, row in held:
            if (request, member) in needed:
                self._rows[request][member] = row
                self.index.facts[["weight", "earned"]][row] = 0, 0
            else:
                self.index.remove(row)
                freed.add(row)
        self._crowded_out -= freed
        copies = {key: [row for row in rows if row not in freed] for key, rows in self._copies.items()}
        self._copies = defaultdict(list, {key: rows for key, rows in copies.items() if rows})
        self._evidence.clear()
        self._weigh(self._entries, now)


def _owner(entry: Entry) -> str:
    return NOBODY if entry.kind is Kind.DEFERRING_REPLY else entry.member


def _is_replaced(evidence: Evidence) -> bool:
    """Whether the member declined or was corrected, so that another who took the request is its heir."""
    return evidence.weight < LEAST
