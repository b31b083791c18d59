"""Reads a SQLite store without writing a byte, beside it or in it.

SQLite shares a write-ahead log through an index file, which it cannot make on a read-only mount. So
how the store is read depends on what lies beside it:

- A log and its index: as usual, in step with whoever writes.
- No log, so nobody is writing: without locks, and opened again whenever the files are seen to change.
- A log alone, as in a copy of a live store: the same, with an index in this process's memory.

A store of an older format is copied into memory and migrated there, once.
"""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import apsw

from whoknows.errors import StoreError
from whoknows.store import forks, sqlite_file
from whoknows.store.backend import Row, T, Transaction
from whoknows.store.migrations import is_current
from whoknows.store.sqlite_file import FAULTS, MEMORY, failure

log = logging.getLogger("whoknows")

_Stamps = tuple[tuple[int, int] | None, ...]


class ReadOnlySQLite:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path.resolve()  # The log lies beside the file itself, not beside a link to it.
        self._files = [f"{self._path}{suffix}" for suffix in ("", "-wal", "-shm")]
        self._lock = forks.lock_held_across_forks()
        self._connection: apsw.Connection | None = None
        self._read_from: _Stamps | None = None
        """How the files stood when they were opened, if a change to them would spoil what is read."""
        self._is_closed = False
        self._file: tuple[int, int] | None = None

    def is_replaced(self) -> bool:
        return sqlite_file.is_replaced(Path(self.name), self._file)

    def drop_inherited(self) -> None:
        self._disconnect()

    def prepare(self) -> None:
        if not self._connection:
            self.read("SELECT 1", ())

    def read(self, sql: str, values: Sequence[object]) -> list[Row]:
        with self._lock:
            while True:
                try:
                    self._connection = self._connection or self._connect()
                    rows = self._connection.execute(sql, values).fetchall()
                    if not self._is_outdated():
                        return rows
                except FAULTS as error:
                    if not self._is_outdated():
                        raise failure(error, self.name) from error
                self._disconnect()

    def write(self, work: Callable[[Transaction], T], sync: bool) -> T:
        raise StoreError(f"The store {self.name} was opened read-only.")

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        return lambda: None

    def check_history(self) -> None:
        pass  # No task can run from here.

    def note_use(self, team: str) -> None:
        sqlite_file.note_use(Path(self.name), team)

    def noted_use(self, team: str) -> float | None:
        return sqlite_file.noted_use(Path(self.name), team)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def _connect(self) -> apsw.Connection:
        if self._is_closed:
            raise StoreError(f"The store {self.name} is closed.")
        self._file = sqlite_file.find(Path(self.name), create=False)
        self._read_from = _, wal, index = self._stamps()
        # With a folder that can be written, SQLite makes the index itself, and a writer may come to share it.
        if wal and (index or os.access(self._path.parent, os.W_OK)):
            connection, self._read_from = self._open("mode=ro"), None
        elif wal:
            connection = self._open("mode=ro&vfs=" + ("win32-none" if os.name == "nt" else "unix-none"))
            connection.pragma("locking_mode", "exclusive")
        else:
            connection = self._open("immutable=1")
        try:
            if not (version := sqlite_file.read_version(connection, self.name)):
                raise StoreError(f"The store {self.name} is empty, and none is made read-only.")
            sqlite_file.check_pages(connection)
            if is_current(version, self.name):
                return connection
        except BaseException:
            sqlite_file.discard(connection)
            raise
        with closing(connection):
            copy = _migrated_copy(connection, self.name)
        if not self._is_outdated():
            self._read_from = None
        return copy

    def _open(self, options: str) -> apsw.Connection:
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        return sqlite_file.connect(f"{self._path.as_uri()}?{options}", flags)

    def _disconnect(self) -> None:
        if self._connection:
            sqlite_file.discard(self._connection)
        self._connection = None

    def _is_outdated(self) -> bool:
        return self._read_from is not None and self._read_from[:2] != self._stamps()[:2]

    def _stamps(self) -> _Stamps:
        return tuple(map(_stamp, self._files))


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        found = os.stat(file)  # noqa: PTH116 - after every read, where a Path costs more than the query
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


def _migrated_copy(source: apsw.Connection, name: str) -> apsw.Connection:
    log.info("The store %s has an older format, so it is read from a copy in memory", name)
    copy = sqlite_file.connect(MEMORY)
    with copy.backup("main", source, "main") as backup:
        backup.step()
    sqlite_file.migrate(copy, name)
    return copy
