"""What a team knows, for the rest of routing: it reads and writes a replica in terms of turns."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whoknows.directory.assessment import Assessment, Lesson
from whoknows.directory.features import Request
from whoknows.directory.lines import find_topics, write_lines
from whoknows.directory.priors import own_texts
from whoknows.directory.table import Record
from whoknows.errors import UsageError
from whoknows.fold.traces import Entry, Kind
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Turn
from whoknows.fold.weights import BACKING
from whoknows.lazy import lazy
from whoknows.routing.replica import Replica
from whoknows.store.database import Database


@dataclass(frozen=True)
class Draft:
    """An entry before it is written."""

    kind: Kind
    member: str
    turn: Turn
    source: str = ""
    """What tells it from other entries of its kind on the turn, such as the message that left it."""
    by: str = ""
    topic: str = ""
    lesson: Lesson | None = None

    @classmethod
    def pick(cls, turn: Turn, member: str, lesson: Lesson, by: str = "selector") -> "Draft":
        # With no id for the conversation, a request that comes again is a new request, and its pick is news.
        occasion = turn.messages[-1].key if turn.is_identified and turn.messages else uuid.uuid4().hex
        return cls(Kind.PICK, member, turn, f"{by} {occasion}", lesson=lesson)

    @lazy
    def request(self) -> Request:
        return Request.about(self.topic, self.turn.id) if self.topic else Request.of(self.turn)

    @lazy
    def entry(self) -> Entry:
        key = self.request.key
        # A pick's id leaves out the member, so a turn that is replayed cannot be learned twice.
        identity = digest(key, self.kind, self.by, self.source, "" if self.lesson else self.member)
        return Entry(identity, self.kind, self.member, self.by, self.turn.id, key)


class Memory:
    """Safe to share between threads. It is the `Standing` that hooks see."""

    def __init__(self, database: Database, replica: Replica) -> None:
        self.database, self.replica = database, replica
        self._members = replica.profile.members
        self._names = [member.name for member in self._members]

    @property
    def is_frozen(self) -> bool:
        return self.database.read_only

    @property
    def faults(self) -> tuple[str, ...]:
        """What is wrong with the store or the encoder just now. Neither stops a turn."""
        return tuple(filter(None, (self.replica.store_fault, self.replica.encoder_fault)))

    def refresh(self) -> None:
        self.replica.refresh(self.database)

    def assess(self, request: Request, choices: Sequence[str]) -> Assessment:
        features = self.replica.features(request)
        with self.replica.directory() as directory:
            return directory.assess(features, choices)

    def recall(self, turn: Turn) -> Turn:
        """`turn`, with the replies marked that the selector has taken for declines."""
        if not (replies := [each for each in turn.replies if each.role == "member"]):
            return turn
        with self.replica.directory() as directory:
            found = ((each.number, directory.entries(turn.id_after(each))) for each in replies)
            return turn.with_declines(
                {at for at, on in found if any(e.kind is Kind.DEFERRING_REPLY for e in on)}
            )

    def misses(self, member: str) -> int:
        with self.replica.directory() as directory:
            return len(directory.misses.get(member, ()))

    def note_turn(self, assessment: Assessment, *, is_unchecked: bool) -> None:
        """Count a turn's risk against the tolerance, and remember a choice that no selector saw."""
        with self.replica.directory() as directory:
            self.replica.allowance.note(assessment.risk)
            if is_unchecked:
                directory.note_choice(assessment.leader, assessment.features)

    def learn(self, drafts: Sequence[Draft]) -> None:
        """Take in what a turn showed. This never fails, and waits for the store only briefly."""
        if not self.is_frozen and (records := self._records(drafts)):
            self.replica.learn(self.database, records)

    def write(self, drafts: Sequence[Draft]) -> None:
        """As `learn`, for what a caller asked to have recorded: it is stored, or this raises."""
        self.check_writable()
        if records := self._records(drafts):
            self.replica.change(
                self.database, lambda store: store.append(records, self.replica.profile.wording)
            )

    def forget(self, member: str | None, conversation: str | None) -> None:
        self.check_writable()
        key = None if conversation is None else digest(conversation)
        self.replica.change(self.database, lambda store: store.forget(member, key))

    def withdraw(self, turn: Turn) -> None:
        self.check_writable()
        self.replica.change(self.database, lambda store: store.withdraw(turn.id))

    def check_writable(self) -> None:
        if self.is_frozen:
            raise UsageError("This team was opened with frozen=True, so what it knows cannot be changed.")

    def credit(self, request: str) -> dict[str, float]:
        self.refresh()
        features = self.replica.features(Request.about(request))
        with self.replica.directory() as directory:
            return directory.credit(features, self._names)

    def chance(self, member: str, request: str) -> float:
        self.refresh()
        features = self.replica.features(Request.about(request))
        with self.replica.directory() as directory:
            return directory.chance(features, member)

    def topics(self) -> dict[str, list[str]]:
        self.refresh()
        written = self.replica.examples
        texts = [text for each in self._members for text in own_texts(each, written.get(each.name, ()))]
        with self.replica.directory() as directory:
            return find_topics(directory.table, self._names, texts)

    def lines(self) -> list[str]:
        topics = self.topics()
        with self.replica.directory() as directory:
            return write_lines(self._members, topics, directory.table.evidence().values())

    def _records(self, drafts: Sequence[Draft]) -> list[Record]:
        """Those of `drafts` that are new and count."""
        entries = {draft.entry.id: draft for draft in drafts}
        with self.replica.directory() as directory:
            known = [each for turn in {draft.turn.id for draft in drafts} for each in directory.entries(turn)]
        backed = {(e.turn, e.member) for e in (*known, *(d.entry for d in drafts)) if e.kind in BACKING}
        for entry in known:
            entries.pop(entry.id, None)
        records = []
        for draft in entries.values():
            if draft.kind is not Kind.CLAIM or (draft.turn.id, draft.member) in backed:
                features = self.replica.features(draft.request)
                if features.meaning is None and self.replica.encoder_fault:
                    self.replica.encode_later(draft.request)
                entry = replace(draft.entry, wording=self.replica.profile.wording.id)
                records.append(Record(entry, digest(draft.turn.conversation), features, draft.lesson))
        return records
