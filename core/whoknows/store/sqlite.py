"""A store in one SQLite file."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import apsw

from whoknows.errors import StoreError
from whoknows.store.database import Row, T


class SQLite:
    def __init__(self, path: str) -> None:
        self._path, self._lock = path, threading.RLock()
        with self._guarded():
            if path != ":memory:":
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).touch(mode=0o600)
            self._connection = apsw.Connection(path)
            self._connection.set_busy_timeout(5000)
            self._connection.pragma("journal_mode", "wal")
            self._connection.pragma("synchronous", "full")
            for script in files("whoknows.store").joinpath("schema").iterdir():
                self._connection.execute(script.read_text())

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()  # type: ignore[arg-type]

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)  # type: ignore[arg-type]

    def read(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        with self._guarded():
            return self.execute(sql, values)

    def write(self, work: Callable[["SQLite"], T]) -> T:
        with self._guarded():
            self._connection.transaction_mode = "IMMEDIATE"
            with self._connection:
                return work(self)

    def close(self) -> None:
        with self._guarded():
            self._connection.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (apsw.Error, OSError) as error:
                raise StoreError(f"The store {self._path} failed: {error}") from error
