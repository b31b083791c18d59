"""A store in one SQLite file."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import apsw

from whoknows.errors import StoreError
from whoknows.store.database import Row, T, Transaction
from whoknows.store.doorbell import Doorbell, is_abandoned, ring
from whoknows.store.group_commit import GroupCommit, Write
from whoknows.store.sqlite_file import MEMORY, connect, open_file

log = logging.getLogger("whoknows")


class Session:
    """One connection, for whoever holds its lock."""

    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection
        self.lock = threading.RLock()
        self.notified = False

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        return self.connection.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self.connection.executemany(sql, rows)

    def now(self) -> float:
        return time.time()

    def notify(self) -> None:
        self.notified = True


class SQLite:
    def __init__(self, path: str) -> None:
        self._path = path if path == MEMORY else str(Path(path).expanduser().absolute())
        self._group = GroupCommit()
        self._syncing = True
        self._doorbell: Doorbell | None = None
        try:
            self._writer = Session(open_file(self._path))
            # With a connection of its own, a read never waits for a sync to disk.
            self._reader = self._writer if path == MEMORY else Session(connect(self._path))
        except (apsw.Error, OSError) as error:
            raise self._failure(error) from error

    def read(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        try:
            with self._reader.lock:
                return self._reader.execute(sql, values)
        except apsw.Error as error:
            raise self._failure(error) from error

    def write(self, work: Callable[[Transaction], T], *, sync: bool = True) -> T:
        write = Write(work, sync)
        self._group.join(write, self._commit)
        if isinstance(write.error, apsw.Error):
            raise self._failure(write.error) from write.error
        if write.error:
            raise write.error
        return cast(T, write.result)

    def listen(self, wake: Callable[[], None]) -> None:
        if self._path == MEMORY:
            return
        try:
            self._doorbell = doorbell = self._doorbell or Doorbell(wake)
        except OSError as error:
            log.warning("Without loopback (%s), other processes' work is noticed only by looking", error)
            return

        def enlist(transaction: Transaction) -> None:
            gone = [row for row in transaction.execute("SELECT port FROM listeners") if is_abandoned(*row)]
            transaction.execute_many("DELETE FROM listeners WHERE port = ?", gone)
            transaction.execute("INSERT INTO listeners VALUES (?) ON CONFLICT DO NOTHING", [doorbell.port])

        self.write(enlist)

    def close(self) -> None:
        doorbell, self._doorbell = self._doorbell, None
        if doorbell:
            with suppress(StoreError):  # The next listener clears away what is left.
                self.write(lambda tx: tx.execute("DELETE FROM listeners WHERE port = ?", [doorbell.port]))
            doorbell.close()
        for session in (self._reader, self._writer):
            with session.lock:
                session.connection.close()

    def _commit(self, batch: list[Write]) -> None:
        with self._writer.lock:
            try:
                listeners = self._transact(batch)
            except BaseException as error:
                with suppress(apsw.Error):  # SQLite may have rolled back already.
                    self._writer.execute("ROLLBACK")
                ours = isinstance(error, apsw.Error)
                for write in batch:
                    write.error = error if ours else StoreError(f"A write to {self._path} was interrupted.")
                if not ours:
                    raise
                return
        if listeners:
            ring(listeners)

    def _transact(self, batch: list[Write]) -> list[int]:
        """Commit the batch, and return the ports of those who should hear of it."""
        session = self._writer
        session.notified = False
        if (sync := any(write.sync for write in batch)) != self._syncing:
            session.connection.pragma("synchronous", "full" if sync else "normal")
            self._syncing = sync
        session.execute("BEGIN IMMEDIATE")
        for write in batch:
            session.execute("SAVEPOINT work")
            try:
                write.result = write.work(session)
            except Exception as error:
                if not session.connection.in_transaction:  # A full disk, say, ends the whole batch.
                    raise
                write.error = error
                session.execute("ROLLBACK TO work")
            session.execute("RELEASE work")
        own = self._doorbell.port if self._doorbell else 0
        rows = (
            session.execute("SELECT port FROM listeners WHERE port <> ?", [own]) if session.notified else []
        )
        session.execute("COMMIT")
        return [port for (port,) in rows]

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            return StoreError(f"The store {self._path} is damaged ({error}). Restore it, or move it away.")
        if isinstance(error, apsw.ConnectionClosedError):
            return StoreError(f"The store {self._path} is closed.")
        return StoreError(f"The store {self._path} failed: {error}")
