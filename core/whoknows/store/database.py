"""The one interface to a database, and how a `store=` argument becomes one."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from whoknows.errors import StoreError
from whoknows.store.backend import Backend, Inaccessible, Row, T, Transaction
from whoknows.store.owner import Owner, catch_up

__all__ = ["Database", "Row", "T", "Transaction", "open_database"]

log = logging.getLogger("whoknows")

_FORMS = "Pass a file's path, ':memory:', or a postgresql:// URL as text."
# A URL that has been through `Path`, or libpq's other form. A file of that name would show the password.
_MISTAKEN_FOR_A_PATH = re.compile(r"\bpostgres(ql)?:[/\\]|(^|\s)(host|dbname|password)=")


class Database:
    """One user's hold on a store. Safe to share between threads, and to use on both sides of a fork.

    All who open the same store in a process share its owner's connections, which close with the last of them.
    Whatever goes wrong in the database is a `StoreError`. A lost connection is made again on the next call.
    """

    def __init__(self, owner: Owner, read_only: bool) -> None:
        self.owner, self.read_only = owner, read_only
        backend = owner.hold(self, read_only)
        self._backend: Backend | None = backend
        self.name = backend.name
        """Tells this store from others, and may be shown: a file's path, or a URL without its password."""

    def share(self) -> "Database":
        """Another hold on the same store, which stays open when this one closes."""
        return Database(self.owner, self.read_only)

    def borrow(self) -> "Database":
        """For a part that outlives its users. It holds the store only during a call, and is never closed."""
        borrowed = _Borrowed(self.owner, self.read_only)
        borrowed.close()
        return borrowed

    def read(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one query on what has been committed."""
        return self._use(lambda backend: backend.read(sql, values))

    def write(self, work: Callable[[Transaction], T], *, sync: bool = True, erases: bool = False) -> T:
        """Run `work` atomically, and return its result once that is on disk.

        Args:
            work: Must be brief, and must not call `write` or use the owner. It runs again if it lost a race
                with another machine.
            sync: Without it, a power cut or a server's crash may undo the write.
            erases: Also clear what it deletes or overwrites from SQLite's write-ahead log, which takes a
                few more syncs to disk. If a long read is in the way, that is done as soon as it has ended.

        Raises:
            StoreError: The write has then been committed either whole or not at all.
        """
        if self.read_only:
            raise StoreError(f"The store {self.name} was opened read-only.")
        return self._use(lambda backend: backend.write(partial(_erasing, work) if erases else work, sync))

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        """Call `wake` when another process notifies, until the function that this returns is called.

        A call can be lost, so also look now and then.
        """
        return self._use(lambda backend: backend.listen(wake))

    def check_history(self) -> None:
        """Raise `StoreError` if the store is known to have gone back in time, as a restored backup has."""
        self._use(lambda backend: backend.check_history())

    def note_use(self, team: str) -> None:
        """Leave word that a team is in use, if that can be done without the right to change the store."""
        self._use(lambda backend: backend.note_use(team))

    def noted_use(self, team: str) -> float | None:
        """The time of the last `note_use`, if that is not kept in the team's own row."""
        return self._use(lambda backend: backend.noted_use(team))

    def close(self) -> None:
        """Give up this hold. The last one to do so closes the connections."""
        backend, self._backend = self._backend, None
        if backend:
            self.owner.release(self, self.read_only)

    def _use(self, call: Callable[[Backend], T]) -> T:
        catch_up()
        if (backend := self._backend) is None:
            raise StoreError(f"The store {self.name} is closed.")
        backend.prepare()
        return call(backend)


class _Borrowed(Database):
    def _use(self, call: Callable[[Backend], T]) -> T:
        with self.owner.held(self.read_only) as backend:
            backend.prepare()
            return call(backend)


def open_database(
    store: str | os.PathLike[str] | None, *, read_only: bool = False, may_be_away: bool = False
) -> Database:
    """Open a store, making or migrating it if need be. One that is open already costs microseconds.

    Those who spell a store alike share its connections. A fork's child has its own, and a private copy of
    a store in memory.

    Args:
        store: A path, `":memory:"` or a PostgreSQL URL. By default `WHOKNOWS_STORE`, or else `.whoknows/`
            in the working folder.
        read_only: Write nothing, and need no right to. A store of an older format is then read from a
            migrated copy in memory.
        may_be_away: If the store is locked or away, only log that. It is tried again on every use.

    Raises:
        Inaccessible: The store cannot be reached for now.
        StoreError: It is damaged, foreign or too new, or there is none to open read-only.
    """
    database = Database(_owner_of(os.fspath(store or os.environ.get("WHOKNOWS_STORE") or "")), read_only)
    try:
        database._use(lambda _: None)
    except BaseException as error:
        if not (may_be_away and isinstance(error, Inaccessible)):
            database.close()
            raise
        log.warning("The store cannot be opened yet: %s", error)
    return database


def _owner_of(location: str) -> Owner:
    scheme, is_url, _ = location.partition("://")  # The rest may hold a password, and is never shown.
    if is_url and scheme in ("postgresql", "postgres"):
        if not (find_spec("psycopg") and find_spec("psycopg_pool")):
            raise StoreError("A PostgreSQL store needs psycopg. Install whoknows with its `postgres` extra.")
        from whoknows.store.postgres import Postgres

        return Owner.of(location, lambda _, read_only: Postgres(location, read_only))
    if is_url:
        raise StoreError(f"A {scheme}:// store is not supported. {_FORMS}")
    if _MISTAKEN_FOR_A_PATH.search(location):
        raise StoreError(f"The store looks like a server's address, but is not a URL. {_FORMS}")
    from whoknows.store.sqlite import SQLite
    from whoknows.store.sqlite_file import DEFAULT_PATH, MEMORY
    from whoknows.store.sqlite_read_only import ReadOnlySQLite

    if location == MEMORY:
        in_memory = SQLite(None, lambda chore, delay: None)
        return Owner(lambda *_: in_memory, can_be_reopened=False)
    path = Path(location or DEFAULT_PATH).expanduser().absolute()

    def connect(owner: Owner, read_only: bool) -> Backend:
        if read_only:
            return ReadOnlySQLite(path)
        return SQLite(path, lambda chore, delay: owner.upkeep.soon(chore, delay))

    return Owner.of(path, connect)


def _erasing(work: Callable[[Transaction], T], transaction: Transaction) -> T:
    transaction.mark_erasing()
    return work(transaction)
