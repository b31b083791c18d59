"""One team's evidence in a database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from whoknows.directory.features import Features
from whoknows.directory.table import Record
from whoknows.directory.wording import Wording
from whoknows.fold.traces import AGREEING, Entry, Kind, Series
from whoknows.fold.weights import Clock
from whoknows.store.database import Database, Row, Transaction
from whoknows.store.encoding import pack_features, pack_lesson, unpack_features, unpack_lesson
from whoknows.store.erasures import erasures_since, record_erasure
from whoknows.store.rosters import (
    HAS_DECISIONS,
    IS_PAUSED,
    Profile,
    add_wording,
    enrol_if_missing,
    wordings_in,
)

_ENTRY = "id, kind, member, left_by, turn, request, wording, sequence, place, needs_model, score"
_IS_VERDICT = "kind IN ('confirmation', 'rejection')"
_IS_RATING = "kind IN ('praise', 'complaint')"
_COUNTS = "picks, verdicts, sequence - picks - verdicts - opinions, opinions"
# As `Entry.series`. The horizon of each series follows, in its order.
_SERIES = f"""CASE WHEN kind = 'pick' AND left_by = '' THEN {Series.PICKS}
    WHEN {_IS_RATING} OR (kind = 'confirmation' AND left_by = '{AGREEING}')
    THEN {Series.OPINIONS}
    WHEN {_IS_VERDICT} OR kind = 'change' THEN {Series.VERDICTS} ELSE {Series.OTHERS} END"""
_TOO_OLD = f"place < CASE {_SERIES} {' '.join(f'WHEN {each} THEN CAST(? AS BIGINT)' for each in Series)} END"
# A request that is met again under another encoder takes the new vector.
_PUT_REQUEST = """INSERT INTO requests (team, id, conversation, shape, encoder, vectors)
    VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (team, id) DO UPDATE SET encoder = excluded.encoder, vectors = excluded.vectors
    WHERE excluded.encoder <> coalesce(requests.encoder, '')"""


@dataclass(frozen=True, slots=True)
class State:
    """How far a team's evidence has got. The default is that of a team which the store does not have."""

    epoch: int | None = None
    """Moves when anything but an addition has happened, so that readers start again."""
    clock: Clock = field(default_factory=Clock)
    profile: str = ""
    opened_at: float = 0
    is_paused: bool = False

    def continues(self, earlier: "State | None") -> bool:
        """Whether nothing but additions lie between `earlier` and this."""
        if earlier is None:
            return False
        return self.epoch == earlier.epoch and self.clock.sequence >= earlier.clock.sequence


@dataclass(frozen=True, slots=True)
class Erased:
    """How much `forget` has removed."""

    evidence: int
    """Picks, corrections, ratings and the like."""
    decisions: int

    def __str__(self) -> str:
        pieces = "piece" if self.evidence == 1 else "pieces"
        decisions = "decision" if self.decisions == 1 else "decisions"
        return f"{self.evidence:,} {pieces} of evidence and {self.decisions:,} {decisions}"


class Learned(NamedTuple):
    """A record on its way to the store, and when it was made."""

    record: Record
    at: float


class EvidenceStore:
    def __init__(self, database: Database, team: str, encoder: str) -> None:
        self._database, self._team, self._encoder = database, team, encoder

    def state(self) -> State:
        query = f"SELECT epoch, profile, opened_at, {IS_PAUSED}, {_COUNTS} FROM teams WHERE name = ?"
        for epoch, profile, opened_at, is_paused, *counts in self._database.read(query, [self._team] * 2):
            return State(epoch, Clock(tuple(counts)), profile, opened_at or 0, bool(is_paused))
        return State()

    def has_vectors(self) -> bool:
        """Whether any of the evidence was made with this encoder."""
        query = "SELECT 1 FROM requests WHERE team = ? AND encoder = ? LIMIT 1"
        return bool(self._database.read(query, [self._team, self._encoder]))

    def records(self, after: Clock, until: Clock) -> list[Record]:
        if after == until:
            return []
        rows = self._database.read(
            f"""SELECT e.{_ENTRY}, e.conversation, decision, shape, encoder, vectors, lesson, cues
                FROM entries e JOIN requests r ON r.team = e.team AND r.id = e.request
                WHERE e.team = ? AND sequence > ? AND sequence <= ? ORDER BY sequence""",
            [self._team, after.sequence, until.sequence],
        )
        wordings = wordings_in(self._database, self._team, after.sequence, until.sequence)
        return [self._record(row, wordings) for row in rows]

    def append(self, learned: Sequence[Learned], profile: Profile) -> None:
        """Give each new entry its place in the sequence, and evict what has then grown too old."""

        def work(tx: Transaction) -> None:
            erasures = erasures_since(tx, self._team, min((each.at for each in learned), default=0))
            enrol_if_missing(tx, profile)
            lock = f"UPDATE teams SET epoch = epoch WHERE name = ? RETURNING {_COUNTS}"
            before = clock = Clock(tx.execute(lock, [self._team])[0])
            wordings = (record.wording or profile.wording for record, _ in learned)
            for wording in {each.id: each for each in wordings}.values():
                add_wording(tx, self._team, wording)
            for record, at in learned:
                if any(each.covers(at, record.conversation, record.entry.member) for each in erasures):
                    self._new_epoch(tx)  # The replica that made it has counted it.
                elif self._insert(tx, record, at, after := clock.after(record.entry.series)):
                    clock = after
            picks, verdicts, _, opinions = clock.counts
            tx.execute_many(
                "UPDATE teams SET sequence = ?, picks = ?, verdicts = ?, opinions = ?, opened_at = ? "
                "WHERE name = ?",
                [(clock.sequence, picks, verdicts, opinions, tx.now(), self._team)],
            )
            if clock.steps != before.steps:
                self._delete(tx, _TOO_OLD, [*map(clock.horizon, Series)])

        self._database.write(work)

    def replace_features(self, features: Mapping[str, Features]) -> None:
        """For requests that were stored before the encoder was ready."""

        def work(tx: Transaction) -> None:
            self._new_epoch(tx)
            tx.execute_many(
                "UPDATE requests SET shape = ?, encoder = ?, vectors = ? WHERE team = ? AND id = ?",
                [(*pack_features(each, self._encoder), self._team, key) for key, each in features.items()],
            )

        self._database.write(work)

    def forget(self, member: str | None, conversation: str | None) -> Erased:
        given = {"member": member, "conversation": conversation}
        matches = {column: value for column, value in given.items() if value is not None}
        condition = " AND ".join(["team = ?", *(f"{column} = ?" for column in matches)])
        values = [self._team, *matches.values()]

        def work(tx: Transaction) -> Erased:
            tx.lock("SELECT 1 FROM teams WHERE name = ? FOR NO KEY UPDATE", [self._team])
            record_erasure(tx, self._team, conversation, member)
            [(evidence,)] = tx.execute(f"SELECT count(*) FROM entries WHERE {condition}", values)
            [(decisions,)] = tx.execute(f"SELECT count(*) FROM decisions WHERE {condition}", values)
            tx.execute(f"DELETE FROM decisions WHERE {condition}", values)
            self._delete(tx, condition, values)
            # Most conversations leave no evidence, and are no reason for every process to read it all again.
            if evidence or [*matches] != ["conversation"]:
                self._new_epoch(tx)
            if not matches:
                tx.execute("UPDATE teams SET imported_risks = '[]' WHERE name = ?", [self._team])
            if member is not None:  # Its words may be in the excerpt of a turn that went to anyone.
                tx.execute("UPDATE decisions SET excerpt = NULL WHERE team = ?", [self._team])
            return Erased(evidence, decisions)

        return self._database.write(work, erases=True)

    def withdraw(self, decision: str) -> None:
        """A verdict from before format 3 may name no decision, and then goes by its turn."""

        def work(tx: Transaction) -> None:
            self._new_epoch(tx)
            self._delete(tx, f"coalesce(nullif(decision, ''), turn) = ? AND {_IS_VERDICT}", [decision])

        self._database.write(work)

    def forget_ratings(self, member: str | None) -> Erased:
        condition = _IS_RATING if member is None else f"{_IS_RATING} AND member = ?"
        values = [] if member is None else [member]

        def work(tx: Transaction) -> Erased:
            self._new_epoch(tx)
            query = f"SELECT count(*) FROM entries WHERE team = ? AND {condition}"
            [(ratings,)] = tx.execute(query, [self._team, *values])
            self._delete(tx, condition, values)
            return Erased(ratings, decisions=0)

        return self._database.write(work)

    def _record(self, row: Row, wordings: Mapping[str, Wording]) -> Record:
        identity, kind, *fields, conversation, decision, shape, tag, vectors, lesson, cues = row
        entry = Entry(identity, Kind(kind), *fields)
        features = unpack_features(shape, tag, vectors, self._encoder)
        lesson = lesson and unpack_lesson(lesson, cues, tag if tag == self._encoder else None)
        return Record(entry, conversation, features, lesson, decision, wordings.get(entry.wording))

    def _new_epoch(self, tx: Transaction) -> None:
        tx.execute("UPDATE teams SET epoch = epoch + 1 WHERE name = ?", [self._team])

    def _insert(self, tx: Transaction, record: Record, at: float, clock: Clock) -> bool:
        entry, (shape, tag, vectors) = record.entry, pack_features(record.features, self._encoder)
        is_new = tx.execute(
            f"INSERT INTO entries (team, {_ENTRY}, conversation, lesson, cues, decision, at) "
            f"VALUES (?{', ?' * 16}) "
            "ON CONFLICT DO NOTHING RETURNING 1",
            [
                *(self._team, entry.id, entry.kind.value, entry.member, entry.by, entry.turn, entry.request),
                *(entry.wording, clock.sequence, clock.counts[entry.series]),
                *(int(entry.needs_model), entry.score, record.conversation),
                *pack_lesson(record.lesson, tag),
                *(record.decision, at),
            ],
        )
        if is_new:
            tx.execute_many(
                _PUT_REQUEST, [(self._team, entry.request, record.conversation, shape, tag, vectors)]
            )
        return bool(is_new)

    def _delete(self, tx: Transaction, condition: str, values: Sequence[object]) -> None:
        """Delete entries, and the requests, members and wordings that were kept only for them."""
        team = [self._team]
        tx.execute(f"DELETE FROM entries WHERE team = ? AND {condition}", [*team, *values])
        tx.execute(
            """DELETE FROM requests WHERE team = ? AND NOT EXISTS
               (SELECT 1 FROM entries e WHERE e.team = requests.team AND e.request = requests.id)""",
            team,
        )
        unused = "team = ? AND {} NOT IN (SELECT {} FROM entries WHERE team = ?)"
        tx.execute(f"DELETE FROM members WHERE place IS NULL AND {unused.format('name', 'member')}", team * 2)
        tx.execute(
            f"DELETE FROM wordings WHERE {unused.format('id', 'wording')} AND NOT {HAS_DECISIONS}", team * 2
        )
