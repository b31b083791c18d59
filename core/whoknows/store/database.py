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

    def now(self) -> float:
        """Seconds since the epoch on the database's clock, which all who share the store agree on."""

    def notify(self) -> None:
        """Wake the store's other listeners once this transaction is committed."""


class Database(Protocol):
    """Safe to share between threads. Whatever goes wrong in the database is a `StoreError`."""

    def read(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one query on what has been committed."""

    def write(self, work: Callable[[Transaction], T], *, sync: bool = True) -> T:
        """Run `work` atomically, and return its result once that is on disk.

        Concurrent writes share a commit, so `work` may run on another caller's thread. It must be
        brief, and must not call `write`. Without `sync`, a power cut (but not a crash) may undo it.
        """

    def listen(self, wake: Callable[[], None]) -> None:
        """Call `wake` when another connection notifies. A call can be lost, so also look now and then."""

    def close(self) -> None: ...


def open_database(store: str | os.PathLike[str] | None) -> Database:
    """Open `store`, or else the one in `WHOKNOWS_STORE`, or else `.whoknows/` in the working folder."""
    from whoknows.store.sqlite import SQLite

    location = os.fspath(store or os.environ.get("WHOKNOWS_STORE") or _default_path())
    scheme, is_url, _ = location.partition("://")
    if is_url:  # The rest of a URL may hold a password.
        raise StoreError(f"A {scheme}:// store is not supported. Pass a file's path or ':memory:'.")
    return SQLite(location)


def _default_path() -> Path:
    folder = Path(".whoknows").resolve()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"The store folder {folder} cannot be written: {error}") from error
    return folder / "store.db"
