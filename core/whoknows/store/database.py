"""The one interface to a database, and how a `store=` argument becomes one."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from whoknows.errors import StoreError

Row = tuple[Any, ...]
T = TypeVar("T")


class Transaction(Protocol):
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one statement, whose placeholders are `?`, and return its rows."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run one statement once for each row of values."""


class Database(Protocol):
    """Safe to share between threads. Whatever goes wrong in the database is a `StoreError`."""

    def read(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one query on what has been committed."""

    def write(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` atomically, and return its result once that is on disk."""

    def close(self) -> None: ...


def open_database(store: str | os.PathLike[str] | None) -> Database:
    """Open `store`, or else the one in `WHOKNOWS_STORE`, or else `.whoknows/` in the working folder."""
    from whoknows.store.sqlite import SQLite

    return SQLite(os.fspath(store or os.environ.get("WHOKNOWS_STORE") or _default_path()))


def _default_path() -> Path:
    folder = Path(".whoknows").resolve()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"The store folder {folder} cannot be written: {error}") from error
    return folder / "store.db"
