"""One process's copy of what a team knows, kept in step with a store that others write to as well.

What a turn learns counts here at once, and the store's writer takes it from there. The store's reader
fetches what others have written, and the turn that asked takes it in. So routing goes on, and loses
nothing, while the store is locked or away, and the user's encoder runs only on the user's own threads.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from math import inf

from whoknows.directory.assessment import Assessment
from whoknows.directory.credit import chance, credit
from whoknows.directory.directory import Directory
from whoknows.directory.features import Features, Request
from whoknows.directory.lines import find_topics, write_lines
from whoknows.directory.priors import own_texts, prior_texts
from whoknows.directory.table import Record
from whoknows.directory.wording import Wording
from whoknows.errors import StoreError, UsageError
from whoknows.fold.traces import Entry, Kind
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Turn
from whoknows.fold.weights import BACKING, Clock
from whoknows.hooks import Encoder
from whoknows.routing.batches import current_examples
from whoknows.routing.drafts import Draft
from whoknows.routing.meanings import Meanings
from whoknows.routing.spending import Spending
from whoknows.store.cases import Cases
from whoknows.store.database import Database, T
from whoknows.store.evidence import Erased, EvidenceStore, Learned, State
from whoknows.store.examples import Examples, ExampleStore
from whoknows.store.forks import PerProcess, lock_held_across_forks
from whoknows.store.journal import Journal
from whoknows.store.rosters import Profile, enrol, enrol_if_missing
from whoknows.store.writer import Sink

log = logging.getLogger("whoknows")

_FRESH = 0.1  # seconds for which other processes' writes may go unseen
_PATIENCE, _PATIENCE_TO_LOAD = 1.0, 10.0
_DAY = 86_400


@dataclass(frozen=True)
class _News:
    """What the reader found in the store: all of the team's evidence, or only what has been added."""

    asked_at: float
    state: State
    records: Sequence[Record] = ()
    examples: dict[str, Examples] | None = None
    """By batch. None unless this is all of the evidence."""


class _LocalWrites:
    """When this process last changed a team, so that its replicas of the team look at once."""

    def __init__(self) -> None:
        self._at: dict[int, float] = {}
        """By the `id` of the replica that made the change, and so has it already. `id(None)` if none has."""

    def note(self, known_to: "Replica | None" = None) -> None:
        self._at[id(known_to)] = time.monotonic()

    def latest_unknown_to(self, replica: "Replica") -> float:
        return max((at for who, at in self._at.copy().items() if who != id(replica)), default=-inf)


class Replica:
    """Safe to share between threads. It is the `Standing` that hooks see.

    Its lock guards the directory. Whoever holds it waits for neither the store nor the encoder.
    """

    @classmethod
    def shared(cls, database: Database, profile: Profile, encoder: Encoder) -> "Replica":
        """All `Team` objects of a process that are opened alike share one replica."""
        key = "replica", profile.name, profile.id, database.read_only
        replica = database.owner.part(key, lambda: cls(database, profile, encoder), lingers=True)
        replica._meanings.encoder, replica._read_at = encoder, -inf
        return replica

    def __init__(self, database: Database, profile: Profile, encoder: Encoder) -> None:
        self.database, self.profile = database.borrow(), profile
        self.examples: Examples = {}
        self.warm_up_at = -inf
        """On the monotonic clock, as is `_read_at`."""
        self._owner, self._names = database.owner, [member.name for member in profile.members]
        self._evidence = EvidenceStore(self.database, profile.name, encoder.name)
        self._journal = Journal(self.database, profile.name)
        self.spending = Spending(self._journal)
        self._meanings = Meanings(encoder)
        self._local_writes = self._owner.part(("writes", profile.name), _LocalWrites)

        self._lock = lock_held_across_forks()
        self._directory: Directory | None = None
        self._clock = Clock()

        self._taking_in = PerProcess(threading.RLock)
        self._news: list[_News] = []
        """The reader's latest, until a turn takes it."""
        self._stored: State | None = None
        """How far the directory has read the store. None if it must start again."""
        self._batches: set[str] = set()
        self._read_at = self._use_noted_at = -inf
        self._read_fault: str | None = None
        self._is_paused = False

    @property
    def encoder(self) -> Encoder:
        return self._meanings.encoder

    @property
    def is_frozen(self) -> bool:
        return self.database.read_only

    @property
    def is_paused(self) -> bool:
        """Whether a person has told the team to follow its own router, as of the last `refresh`."""
        return self._is_paused

    @property
    def store_fault(self) -> str | None:
        fault = self._read_fault or self._owner.writer.fault(self._store_learned)
        return fault and f"the store is behind: {fault}"

    @property
    def faults(self) -> tuple[str, ...]:
        """What is wrong with the store or the encoder just now. Neither stops a turn."""
        return tuple(filter(None, (self.store_fault, self._meanings.fault)))

    # What the team knows

    @contextmanager
    def directory(self) -> Iterator[Directory]:
        """The directory, for this thread alone. If nothing could be read yet, it has only the priors."""
        new = None if self._directory else self._new_directory(self.examples)
        with self._lock:
            self._directory = self._directory or new
            assert self._directory
            yield self._directory

    def stripped(self, request: Request) -> Request:
        """Without the text that the team's requests share."""
        with self.directory() as directory:
            return request.stripped(directory.without_fixed_text)

    def features(self, request: Request) -> Features:
        """With n-grams alone if the encoder fails."""
        return self._meanings.features(self.stripped(request))

    def features_as_written(self, request: Request) -> Features:
        """As `features`, for a text that is no request of this team, and so shares nothing with them."""
        return self._meanings.features(request)

    def features_to_keep(self, request: Request) -> Features:
        """As `features`. If the encoder fails, the request is encoded later."""
        return self._meanings.features_to_keep(self.stripped(request))

    def wording(self, turn: Turn, withheld: Sequence[str] = ()) -> Wording:
        if turn.conditions.is_digested and not self.is_frozen:
            raise UsageError("Only a frozen team takes a prompt's digest. To learn, it needs the prompt.")
        return self.profile.wording.under(turn.conditions, withheld)

    def assess(self, request: Request, choices: Sequence[str], within: Turn | None = None) -> Assessment:
        """`within` is the turn of a request that is only a part of its text."""
        if self.is_frozen:
            self._note_use()
        features, turn = self.features(request), request.turn or within
        wording, conversation = (self.wording(turn), digest(turn.conversation)) if turn else (None, "")
        with self.directory() as directory:
            return directory.assess(features, choices, wording, conversation)

    def supposing(self, records: Sequence[Record]) -> Directory:
        """A copy of the directory that has also learned `records`."""
        with self.directory() as directory:
            copy, clock = deepcopy(directory), self._clock
        _place(copy, records, clock)
        return copy

    def cases(self) -> Cases:
        """The recent decisions of all processes, with their features."""
        self._journal.write()
        return Cases(self.database, self.profile, self.encoder.name)

    def recall(self, turn: Turn) -> Turn:
        """`turn`, with the replies marked that the selector has taken for declines."""
        replies = [each for each in turn.replies if each.role == "member"]
        if not replies:
            return turn
        with self.directory() as directory:
            declined = {
                reply.number
                for reply in replies
                for entry in directory.entries(turn.id_after(reply))
                if entry.kind is Kind.DEFERRING_REPLY
            }
        return turn.with_declines(declined)

    def credit(self, request: str) -> dict[str, float]:
        self.refresh()
        features = self.features(Request.about(request))
        with self.directory() as directory:
            return credit(directory.table, features, self._names)

    def chance(self, member: str, request: str) -> float:
        self.refresh()
        features = self.features(Request.about(request))
        with self.directory() as directory:
            return chance(directory.table, features, member)

    def topics(self) -> dict[str, list[str]]:
        self.refresh()
        members, written = self.profile.members, self.examples
        texts = [text for each in members for text in own_texts(each, written.get(each.name, ()))]
        with self.directory() as directory:
            return find_topics(directory.table, self._names, texts)

    def lines(self) -> list[str]:
        topics = self.topics()
        with self.directory() as directory:
            return write_lines(self.profile.members, topics, directory.table.evidence().values())

    # What a turn shows. This never fails, and waits for the store only briefly.

    def open(self) -> None:
        """Record the roster, unless the store has it already. Evidence is first read when it is needed."""
        self._write_behind(self._store_roster, [self.profile])
        if self._stored:  # The store may have been made anew since.
            self.refresh()

    def learn(self, drafts: Sequence[Draft]) -> None:
        """Count `drafts` at once, and have them stored as soon as that can be done."""
        if self.is_frozen or not (learned := self._learned(drafts)):
            return
        self._owner.writer.add(self._store_learned, learned)
        with self.directory() as directory:
            self._apply(directory, learned)
        self._owner.writer.hurry(self._store_learned, _PATIENCE)

    # What a caller asks to have changed. It is stored, or `StoreError` is raised.

    def write(self, drafts: Sequence[Draft]) -> None:
        self.check_writable()
        if learned := self._learned(drafts):
            self.change(lambda store: store.append(learned, self.profile))

    def write_records(self, records: Sequence[Record]) -> None:
        learned = [Learned(record, time.time()) for record in records]
        self.change(lambda store: store.append(learned, self.profile))

    def forget(self, member: str | None, conversation: str | None) -> Erased:
        self.check_writable()
        key = None if conversation is None else digest(conversation)
        self._journal.write()
        return self.change(lambda store: store.forget(member, key))

    def withdraw(self, decision_id: str) -> None:
        self.check_writable()
        self.change(lambda store: store.withdraw(decision_id))

    def change(self, write: Callable[[EvidenceStore], T], *, load: bool = True) -> T:
        """Make a write on this thread, after all that waits. With `load`, the directory then shows it."""
        self._owner.writer.flush(self._store_roster)
        self._owner.writer.flush(self._store_learned)
        result = write(self._evidence)
        self._local_writes.note()
        self._read_fault = None
        if load and self._directory:
            self.refresh(_PATIENCE_TO_LOAD)
        return result

    def check_writable(self) -> None:
        if self.is_frozen:
            raise UsageError("This team was opened with frozen=True, so what it knows cannot be changed.")

    # From the store to the directory, on the caller's thread

    def refresh(self, patience: float = _PATIENCE) -> None:
        """Take in what others have written, if the store answers soon."""
        if not self._directory:
            patience = _PATIENCE_TO_LOAD
        elif self._read_fault:
            patience = 0
        self._mend_meanings()
        stale_at = max(time.monotonic() - _FRESH, self._local_writes.latest_unknown_to(self))
        if self._stored and self._read_at > stale_at:
            return
        self._owner.reader.wait_for(self._fetch, patience)
        taking_in = self._taking_in.get()
        if taking_in.acquire(timeout=patience):  # Or another turn is building the directory anew.
            try:
                while self._news:
                    self._take_in(self._news.pop())
            except Exception as error:  # The turn goes on with what was known before.
                self._read_fault = f"its evidence could not be used ({type(error).__name__})"
                log.exception("The evidence of %s could not be used", self.profile.name)
            finally:
                taking_in.release()

    def _take_in(self, news: _News) -> None:
        if news.state.continues(self._stored):
            with self.directory() as directory:
                self._extend(directory, news)
        elif news.examples is not None:
            self._rebuild(news, news.examples)
        else:  # The directory was dropped while these additions to it were being read.
            return
        self._read_at, self._is_paused = news.asked_at, news.state.is_paused
        if news.state.epoch is None and not self.is_frozen:
            self._owner.writer.add(self._restore_roster, [self.profile])

    def _extend(self, directory: Directory, news: _News) -> None:
        if news.records:
            self._clock = Clock(tuple(map(max, self._clock.counts, news.state.clock.counts)))
            unseen = [each for each in news.records if not directory.has(each.entry)]
            directory.learn(unseen, self._clock)
        self._stored = news.state

    def _rebuild(self, news: _News, batches: dict[str, Examples]) -> None:
        """Other turns go on with the old directory meanwhile."""
        examples = current_examples(self.profile, batches)
        directory = self._new_directory(examples)
        directory.learn(news.records, news.state.clock)
        waiting = self._owner.writer.waiting(self._store_learned)
        with self._lock:
            self._clock, self._stored = news.state.clock, news.state
            self._apply(directory, waiting)
            self._directory, self.examples = directory, examples
        if not self._batches.issubset(batches):  # The store has lost what the last warm-up wrote.
            self.warm_up_at = -inf
        self._batches = set(batches)

    def _new_directory(self, examples: Examples) -> Directory:
        texts = prior_texts(self.profile.members, self.profile.instructions, examples)
        priors = {
            name: [self._meanings.features_to_keep(Request.about(text)) for text in texts[name]]
            for name in texts
        }
        return Directory(self.profile.wording, priors)

    def _apply(self, directory: Directory, learned: Sequence[Learned]) -> None:
        self._clock = _place(directory, [record for record, _ in learned], self._clock)

    def _learned(self, drafts: Sequence[Draft]) -> list[Learned]:
        """Those of `drafts` that are new and count."""
        turns = {draft.turn.id for draft in drafts}
        with self.directory() as directory:
            known = [entry for turn in turns for entry in directory.entries(turn)]
        entries = [*known, *(draft.entry for draft in drafts)]
        backed = {(entry.turn, entry.member) for entry in entries if entry.kind in BACKING}
        new = {draft.entry.id: draft for draft in drafts}
        for entry in known:
            new.pop(entry.id, None)
        counting = (
            draft
            for draft in new.values()
            if draft.kind is not Kind.CLAIM or (draft.turn.id, draft.member) in backed
        )
        return [Learned(self._record(draft, known), time.time()) for draft in counting]

    def _record(self, draft: Draft, known: Sequence[Entry]) -> Record:
        wording, request = self.wording(draft.turn, draft.withheld), draft.request
        # With no id for the conversation, the same words are the same turn. Under other conditions they are
        # another request, or each pick would displace the last.
        picks = (
            each for each in known if each.kind is draft.kind is Kind.PICK and each.request == request.key
        )
        if any(each.member == draft.member and each.wording != wording.id for each in picks):
            request = replace(request, key=digest(request.key, wording.id))
        entry = replace(draft.entry, wording=wording.id, request=request.key)
        features = self.features_to_keep(request)
        return Record(entry, digest(draft.turn.conversation), features, draft.lesson, wording=wording)

    def _mend_meanings(self) -> None:
        """Once the encoder works again, start anew with the vectors that the directory went without."""
        if self.store_fault or not (mended := self._meanings.mend(_PATIENCE)):
            return
        if not self.is_frozen:
            self._write_behind(self._store_features, [*mended.items()])
        self._stored = None

    def _write_behind(self, sink: Sink[T], items: Sequence[T]) -> None:
        self._owner.writer.add(sink, items)
        self._owner.writer.hurry(sink, _PATIENCE)

    def _note_use(self) -> None:
        """A frozen team leaves no decisions, and would otherwise be pruned as unused."""
        last_use = max(self._use_noted_at, self._stored.opened_at if self._stored else inf)
        if last_use < time.time() - _DAY:
            self._use_noted_at = time.time()
            self._owner.reader.wait_for(lambda: self.database.note_use(self.profile.name), _PATIENCE)

    # On the reader's thread

    def _fetch(self) -> None:
        try:
            self._news[:], self._read_fault = [self._read_news()], None
        except Exception as error:
            self._read_fault = str(error) if isinstance(error, StoreError) else type(error).__name__
            raise

    def _read_news(self) -> _News:
        asked_at, before = time.monotonic(), self._stored
        state = self._evidence.state()
        if before and state.continues(before):
            self.spending.read(anew=False)
            return _News(asked_at, state, self._evidence.records(before.clock, state.clock))
        self._journal.read_costs()
        self.spending.read(anew=True)
        examples = ExampleStore(self.database, self.profile.name).written()
        return _News(asked_at, state, self._evidence.records(Clock(), state.clock), examples)

    # On the writer's thread

    def _store_learned(self, learned: list[Learned]) -> None:
        self._evidence.append(learned, self.profile)
        self._local_writes.note(known_to=self)

    def _store_features(self, mended: list[tuple[str, Features]]) -> None:
        self._evidence.replace_features(dict(mended))
        self._local_writes.note()

    def _store_roster(self, _: list[Profile]) -> None:
        state = self._evidence.state()
        if state.profile != self.profile.id or state.opened_at < time.time() - _DAY:
            self.database.write(lambda tx: enrol(tx, self.profile), sync=False)

    def _restore_roster(self, _: list[Profile]) -> None:
        self.database.write(lambda tx: enrol_if_missing(tx, self.profile), sync=False)


def _place(directory: Directory, records: Sequence[Record], clock: Clock) -> Clock:
    """Learn `records`, with the places that the store will give them unless another process writes first."""
    placed = []
    for record in records:
        if not directory.has(record.entry):
            series = record.entry.series
            clock = clock.after(series)
            entry = replace(record.entry, sequence=clock.sequence, place=clock.counts[series])
            placed.append(replace(record, entry=entry))
    directory.learn(placed, clock)
    return clock
