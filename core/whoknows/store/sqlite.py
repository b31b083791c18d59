"""A store in one SQLite file, or in memory."""

import logging
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import inf
from pathlib import Path

import apsw

from whoknows.errors import StoreError
from whoknows.store import forks, sqlite_file
from whoknows.store.backend import Inaccessible, Row, Statement, T, Transaction
from whoknows.store.chores import Chore
from whoknows.store.sqlite_file import BUSY_SECONDS, FAULTS, MEMORY, CommitCount, failure
from whoknows.store.wakeups import Listener, is_abandoned, wake_up

log = logging.getLogger("whoknows")

_COUNT = "UPDATE commits SET count = count + 1;"
_COMMIT = "SELECT count, port FROM commits LEFT JOIN listeners; COMMIT"
_WAIT_FOR_READERS_MS = 100  # Clearing the log keeps other writers out, so it must not wait for long.
_WAIT_FOR_READERS_AT_CLOSE_MS = 2000
_CLEAR_AGAIN_SECONDS = 1.0


class SQLiteTransaction:
    def __init__(self, connection: apsw.Connection, is_restored: Callable[[], bool]) -> None:
        self._connection, self._is_restored = connection, is_restored
        self.notifies = self.erases = False

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        return self._connection.execute(_without_row_locks(sql), values).fetchall()

    def execute_all(self, statements: Sequence[Statement]) -> list[list[Row]]:
        return [self.execute(*statement) for statement in statements]

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def lock(self, sql: str, values: Sequence[object]) -> None:
        pass  # The writer holds the whole file.

    def now(self) -> float:
        return time.time()

    def uptime(self) -> float:
        return inf

    def is_restored(self) -> bool:
        return self._is_restored()

    def notify(self) -> None:
        self.notifies = True

    def mark_erasing(self) -> None:
        self.erases = True


class SQLite:
    """One connection writes and another reads, so that a read never waits for a sync to disk."""

    def __init__(self, path: Path | None, later: Callable[[Chore, float], None]) -> None:
        """`later` has a chore done after so many seconds."""
        self.name = str(path or f"{MEMORY}{secrets.token_hex(4)}")
        self._path, self._count = path, path and CommitCount(path)
        self._writing = forks.lock_held_across_forks()
        self._reading = forks.lock_held_across_forks() if path else self._writing
        self._writer: apsw.Connection | None = None
        self._reader: apsw.Connection | None = None
        self._syncs: bool | None = None
        self._own_ports: set[int] = set()
        self._later = later
        self._file: tuple[int, int] | None = None
        self._is_prepared = self._is_closed = self._was_restored = self._log_has_erased_text = False

    def is_replaced(self) -> bool:
        return self._path is not None and sqlite_file.is_replaced(self._path, self._file)

    def drop_inherited(self) -> None:
        """Close the parent's connections, without touching its files.

        A child inherits SQLite's record of the process's file locks, but not the locks. While that record
        lasts, even a new connection takes none, and the parent deletes the log under it when it closes.
        """
        self._own_ports, self._log_has_erased_text = set(), False
        if self._path:
            for connection in filter(None, (self._reader, self._writer)):
                sqlite_file.discard(connection)
            self._reader = self._writer = self._syncs = None

    def prepare(self) -> None:
        if self._is_prepared:
            return
        self._await_turn_to_write()
        try:
            if self._is_prepared or self._is_closed:
                return
            if self._path:
                file = sqlite_file.find(self._path, create=True)
                self._writer, was_migrated = sqlite_file.prepare(self._path)
                self._file, self._was_restored = file, bool(CommitCount(self._path).missing())
                if was_migrated:  # A migration may erase what an older release kept.
                    self._clear_log()
            else:
                self._reader = self._writer = sqlite_file.connect(MEMORY)
                sqlite_file.migrate(self._writer, self.name)
            self._is_prepared = True
        except FAULTS as error:
            raise failure(error, self.name) from error
        finally:
            self._writing.release()

    def read(self, sql: str, values: Sequence[object]) -> list[Row]:
        try:
            with self._reading:
                self._reader = self._reader or self._connect()
                return self._reader.execute(sql, values).fetchall()
        except FAULTS as error:
            raise failure(error, self.name) from error

    def write(self, work: Callable[[Transaction], T], sync: bool) -> T:
        self._await_turn_to_write()
        try:
            return self._transact(work, sync)
        except FAULTS as error:
            raise failure(error, self.name) from error
        finally:
            self._writing.release()

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        if not self._path:
            return lambda: None
        try:
            listener = Listener(wake)
        except OSError as error:
            log.warning("Without loopback (%s), other processes' work is noticed only by looking", error)
            return lambda: None
        self._own_ports.add(listener.port)
        try:
            self.write(partial(_add_listener, listener.port), sync=False)
        except BaseException:
            self._own_ports.discard(listener.port)
            listener.close()
            raise
        return partial(self._stop, listener)

    def check_history(self) -> None:
        if self._path and (missing := CommitCount(self._path).missing()):
            raise sqlite_file.restored(self._path, missing)

    def note_use(self, team: str) -> None:
        sqlite_file.note_use(Path(self.name), team)

    def noted_use(self, team: str) -> float | None:
        return sqlite_file.noted_use(Path(self.name), team)

    def close(self) -> None:
        with self._writing, self._reading:
            if self._log_has_erased_text:  # The last chance, for a command that erases and then ends.
                self._clear_log(_WAIT_FOR_READERS_AT_CLOSE_MS)
            self._is_closed = True
            for connection in filter(None, (self._reader, self._writer)):
                connection.close()
            self._reader = self._writer = None

    def _is_restored(self) -> bool:
        """A restore is found out on opening, so the count is read again only until it has been accepted."""
        self._was_restored = self._was_restored and bool(self._count and self._count.missing())
        return self._was_restored

    def _connect(self) -> apsw.Connection:
        if self._is_closed:
            raise StoreError(f"The store {self.name} is closed.")
        return sqlite_file.connect(self.name)

    def _await_turn_to_write(self) -> None:
        # Without a timeout, threads would queue up behind a locked file, and their waits would add up.
        if not self._writing.acquire(timeout=BUSY_SECONDS):
            raise Inaccessible(f"The store {self.name} failed: database is locked")

    def _transact(self, work: Callable[[Transaction], T], sync: bool) -> T:
        connection = self._writer = self._writer or self._connect()
        transaction, changes = SQLiteTransaction(connection, self._is_restored), connection.total_changes()
        if sync != self._syncs:
            transaction.execute(f"PRAGMA secure_delete = ON; PRAGMA synchronous = {2 if sync else 1}")
            self._syncs = sync
        try:
            transaction.execute("BEGIN IMMEDIATE")
            result = work(transaction)
            has_changes = connection.total_changes() != changes
            rows = transaction.execute(_COUNT + _COMMIT if sync and has_changes else _COMMIT)
        except BaseException:
            with suppress(apsw.Error):  # SQLite may have rolled back already.
                transaction.execute("ROLLBACK")
            raise
        others = {port for _, port in rows if port} - self._own_ports
        if transaction.notifies and others:
            wake_up(others)
        if self._count and sync and has_changes:
            self._count.record(rows[0][0])
        if self._path and transaction.erases:
            self._clear_log()
        return result

    def _clear_log(self, wait_ms: int = _WAIT_FOR_READERS_MS) -> None:
        """Empty the write-ahead log, which has old copies of pages. While a read needs it, keep trying."""
        with self._writing:
            if not (connection := self._writer):
                return
            connection.set_busy_timeout(wait_ms)
            try:
                connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            except apsw.Error as error:
                log.info("Erased text stays in the log of %s for now: %s", self.name, error)
                self._log_has_erased_text = True
                self._later(self._clear_log, _CLEAR_AGAIN_SECONDS)
            else:
                self._log_has_erased_text = False
            finally:
                connection.set_busy_timeout(BUSY_SECONDS * 1000)

    def _stop(self, listener: Listener) -> None:
        with suppress(StoreError):  # The next listener clears away what is left.
            self.write(lambda tx: tx.execute("DELETE FROM listeners WHERE port = ?", [listener.port]), False)
        self._own_ports.discard(listener.port)
        listener.close()


def _add_listener(port: int, transaction: Transaction) -> None:
    gone = [row for row in transaction.execute("SELECT port FROM listeners") if is_abandoned(*row)]
    transaction.execute_many("DELETE FROM listeners WHERE port = ?", gone)
    transaction.execute("INSERT INTO listeners VALUES (?) ON CONFLICT DO NOTHING", [port])


@lru_cache(256)
def _without_row_locks(sql: str) -> str:
    return re.sub(r" FOR (UPDATE|NO KEY UPDATE|KEY SHARE)( SKIP LOCKED)?\b", "", sql)
