"""Keeps the rows of an index equal to the fold of a team's entries."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whoknows.directory.assessment import Lesson
from whoknows.directory.declines import Declines
from whoknows.directory.features import Features
from whoknows.directory.index import Index, Rows, Source
from whoknows.directory.priors import NOBODY
from whoknows.directory.validity import Wordings
from whoknows.directory.wording import Wording
from whoknows.fold.traces import VERDICTS, Entry, Kind, Series
from whoknows.fold.weights import LEAST, ONE, WEIGHTLESS, Clock, Evidence, fold

_PRIOR = 700  # A model's example is right less often than its pick on a real request.
_MOST_COPIES = 6  # of one request, so that sending it again and again crowds nothing out
_CHOICES = 128  # how many of whoknows's own latest choices are remembered
_FOLDED = ["source", "wording", "sequence", "pick", "is_outcome", "needs_model", "weight", "earned"]


@dataclass(frozen=True, slots=True)
class Record:
    """An entry with all that is stored beside it."""

    entry: Entry
    conversation: str
    features: Features
    lesson: Lesson | None = None
    decision: str = ""
    """The id of the decision that a verdict or a rating is about."""
    wording: Wording | None = None
    """The one that the entry names. None stands for the team's own."""


class Table:
    def __init__(self, wording: Wording, priors: Mapping[str, Sequence[Features]]) -> None:
        self.index, self.wordings = Index(), Wordings(wording)
        self.declines = Declines()
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        """By turn."""
        self._rows: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By request and member."""
        self._evidence: dict[int, Evidence] = {}
        self._copies: defaultdict[int, list[int]] = defaultdict(list)
        self._crowded_out: set[int] = set()
        self._choices: deque[int] = deque()
        self.steps = Clock().steps
        """Those of the clock when everything was last weighed."""
        self.index.reserve(sum(map(len, priors.values())))
        self.priors = {name: [self._add_prior(name, each) for each in priors[name]] for name in priors}

    def entries(self, turn: str) -> Sequence[Entry]:
        return self._entries.get(turn, ())

    def is_on_trial(self, member: str, turn: str) -> bool:
        return any(each.kind is Kind.TRIAL and each.member == member for each in self.entries(turn))

    def add(self, records: Sequence[Record], now: Clock) -> list[bool]:
        """Take in new records, oldest first. Returns for each whether it is more than yet another copy."""
        self.index.reserve(len(records))
        is_news, turns = [], set()
        for record in records:
            entry = record.entry
            self._entries[entry.turn].append(entry)
            turns.add(entry.turn)
            if entry.kind is Kind.CHANGE:
                self.wordings.note_change(entry.member, entry.sequence)
            elif entry.kind is Kind.ANSWER:
                turns |= self.declines.end_run(entry)
                if self.is_on_trial(entry.member, entry.turn):
                    turns |= self.declines.pass_trial(entry, self.index.similarity(record.features))
            is_news.append(entry.kind not in WEIGHTLESS and self._add_row(record))
        if now.steps == self.steps:
            self._weigh(turns, now)
        else:
            self.steps = now.steps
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

    def describe(self, row: int) -> tuple[str, tuple[Kind, ...], int, str]:
        """A row's member, kinds, weight and turn."""
        if evidence := self._evidence.get(row):
            return _owner(evidence.latest), evidence.kinds, evidence.weight, evidence.latest.turn
        return self.index.members[self.index.facts["member"][row]], (Kind.PRIOR,), _PRIOR, ""

    def outcomes(self, row: int) -> Iterator[tuple[str, str | None, bool]]:
        """Who was wrong for the request of a row, who was right if that is known, and if a person said so."""
        own = self._evidence[row]
        if own.weight < 0:
            yield own.member, None, own.latest.kind in VERDICTS
            return
        for each in filter(_is_replaced, self._on(own.request)):
            yield each.member, own.member, each.latest.kind in VERDICTS

    def rows_with(self, kinds: frozenset[Kind], member: str) -> Rows:
        own = ((row, each) for row, each in self._evidence.items() if each.member == member)
        return np.fromiter((row for row, each in own if not kinds.isdisjoint(each.kinds)), np.intp)

    def _add_prior(self, name: str, features: Features) -> int:
        row = self.index.add(name, features)
        self.index.facts[["form", "weight"]][row] = 0, _PRIOR / ONE
        return row

    def _add_row(self, record: Record) -> bool:
        entry, features = record.entry, record.features
        if (member := _owner(entry)) not in (rows := self._rows[entry.request]):
            rows[member] = self.index.add(member, features)
            self.index.facts["conversation"][rows[member]] = hash(record.conversation)
        if entry.kind is Kind.DEFERRAL:
            self.declines.add(member, entry.turn, rows[member])
        elif entry.series is Series.PICKS:
            self.wordings.note_pick(entry.wording)
        same = features.words.tobytes(), features.context.tobytes(), features.speakers, entry.series
        (copies := self._copies[hash((*same, entry.wording))]).append(rows[member])
        self._crowded_out.discard(rows[member])
        if len(copies) <= _MOST_COPIES:
            return True
        if (oldest := copies.pop(0)) not in copies and self.index.facts["source"][oldest] != Source.VERDICT:
            self._crowded_out.add(oldest)
            self.index.facts["weight"][oldest] = 0
        return False

    def _on(self, request: str) -> list[Evidence]:
        return [self._evidence[row] for row in self._rows[request].values() if row in self._evidence]

    def _standing(self, turn: str) -> list[Entry]:
        """A turn's entries, without a decline that is undone and all that came while it stood.

        Later ones count: with no id for the conversation, the same words are the same turn.
        """
        entries = self._entries[turn]
        voided = [
            range(each.sequence, self.declines.undone[turn, each.member])
            for each in entries
            if each.kind is Kind.DEFERRAL and (turn, each.member) in self.declines.undone
        ]
        return [
            each
            for each in entries
            if each.kind in VERDICTS or not any(each.sequence in span for span in voided)
        ]

    def _weigh(self, turns: Collection[str], now: Clock) -> None:
        facts, entries = self.index.facts[_FOLDED], [each for turn in turns for each in self._standing(turn)]
        requests = {each.request for turn in turns for each in self._entries[turn]} & self._rows.keys()
        for row in (row for request in requests for row in self._rows[request].values()):
            self._evidence.pop(row, None)
            facts[row] = 0
        folded = fold(entries, now)
        self._evidence |= {self._rows[each.request][_owner(each.latest)]: each for each in folded}
        picks = {(each.request, each.member): each for each in entries if each.series is Series.PICKS}
        for request in {each.request for each in folded}:
            on_request = self._on(request)
            heir = _heir(on_request)
            for each in on_request:
                row, is_verdict = self._rows[request][_owner(each.latest)], each.latest.kind in VERDICTS
                pick = picks.get((request, each.member))
                # What a member went on to do bears out a pick, and was done later in the conversation.
                made = pick if pick and each.weight > 0 and not is_verdict else each.latest
                facts[row] = (
                    Source.VERDICT if is_verdict else Source.TRACE,
                    self.wordings.number(made.wording),
                    each.latest.sequence,
                    pick.place if pick else 0,
                    # One row speaks for each outcome: the heir's, or with no heir the one against the member.
                    each is heir or (each.weight < 0 and not (heir and _is_replaced(each))),
                    bool(pick and pick.needs_model),
                    each.weight / ONE if is_verdict or row not in self._crowded_out else 0,
                    each.earned / ONE,
                )

    def _age(self, now: Clock) -> None:
        """Weigh everything again, and free the rows whose entries have all grown too old."""
        kept = [entry for entries in self._entries.values() for entry in entries if now.strength(entry)]
        self._entries = defaultdict(list)
        for entry in kept:
            self._entries[entry.turn].append(entry)
        self.declines.keep({(entry.turn, entry.member) for entry in kept if entry.kind is Kind.DEFERRAL})
        self.wordings.keep({entry.wording for entry in kept})
        needed = {(entry.request, _owner(entry)) for entry in kept}
        held = [
            (request, member, row) for request, rows in self._rows.items() for member, row in rows.items()
        ]
        self._rows, freed = defaultdict(dict), set()
        for request, member, row in held:
            if (request, member) in needed:
                self._rows[request][member] = row
            else:
                self.index.remove(row)
                freed.add(row)
        self._crowded_out -= freed
        copies = {key: [row for row in rows if row not in freed] for key, rows in self._copies.items()}
        self._copies = defaultdict(list, {key: rows for key, rows in copies.items() if rows})
        self._evidence.clear()
        self._weigh([*self._entries], now)


def _owner(entry: Entry) -> str:
    return NOBODY if entry.kind is Kind.DEFERRING_REPLY else entry.member


def _is_replaced(evidence: Evidence) -> bool:
    """Whether the member declined or was corrected, so that another who took the request is its heir."""
    return evidence.weight < LEAST


def _heir(on_request: Sequence[Evidence]) -> Evidence | None:
    """Who took the request from a member that was replaced: whom a person named, or else the latest."""
    if not any(map(_is_replaced, on_request)):
        return None
    takers = (each for each in on_request if each.weight > 0)
    return max(takers, key=lambda each: (each.latest.kind in VERDICTS, each.latest.sequence), default=None)
