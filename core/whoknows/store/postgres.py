"""A store in PostgreSQL, which many machines can share.

The server lets commits that wake workers through one at a time. If a sync takes 1 ms, we estimate that this
allows 1,000 a second.
"""

import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

import apsw
import psycopg

from whoknows.errors import StoreError
from whoknows.store import forks, postgres_schema, sqlite_file
from whoknows.store.backend import Inaccessible, Row, Statement, T, Transaction, restored
from whoknows.store.postgres_pipeline import Connection
from whoknows.store.postgres_pool import Pool, Server, has_session, settings

CHANNEL = "whoknows"
_PAUSE = 0.5  # Between a listener's tries to connect, and its looks at whether it should stop.
_POLL = 0.1  # Between wake-ups behind a pooler, where LISTEN would stay on a connection that others use.

_BEGIN: Statement = "BEGIN ISOLATION LEVEL READ COMMITTED", ()
_NOW: Statement = "SELECT date_part('epoch', clock_timestamp()), is_restored()", ()
_NO_SYNC: Statement = "SET LOCAL synchronous_commit = off", ()


class PostgresTransaction:
    """Holds statements back until some result is needed, because round trips are most of the cost."""

    def __init__(self, connection: Connection, sync: bool) -> None:
        self._connection = connection
        self._unsent = [_BEGIN, _NOW, *settings(connection), *([] if sync else [_NO_SYNC])]
        self._now: float | None = None
        self._is_restored = self._notifies = False

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        return self.execute_all([(sql, values)])[0]

    def execute_all(self, statements: Sequence[Statement]) -> list[list[Row]]:
        earlier, self._unsent = self._unsent, []
        results = self._connection.exchange([*earlier, *statements])
        if self._now is None:
            [(self._now, self._is_restored)] = results[earlier.index(_NOW)]
        return results[len(earlier) :]

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._unsent += [(sql, row) for row in rows]

    def lock(self, sql: str, values: Sequence[object]) -> None:
        self._unsent.append((sql, values))

    def now(self) -> float:
        while self._now is None:
            self.execute_all([])
        return self._now

    def uptime(self) -> float:
        return float(self.execute("SELECT date_part('epoch', now() - pg_postmaster_start_time())")[0][0])

    def is_restored(self) -> bool:
        self.now()
        return self._is_restored

    def notify(self) -> None:
        self._notifies = True

    def mark_erasing(self) -> None:
        pass  # A client cannot reach the server's log.

    def commit(self, sender: str) -> None:
        notice = [(f"NOTIFY {CHANNEL}, '{sender}'", ())] * self._notifies
        self.execute_all([*notice, ("COMMIT", ())])


class Postgres:
    def __init__(self, url: str, read_only: bool) -> None:
        self._server = Server(url)
        self.name = self._server.name
        self._pool, self._read_only = Pool(self._server), read_only
        self._is_prepared = False
        self._copy: apsw.Connection | None = None
        """Stands in for a store of an older format that may not be migrated."""
        self._reading_copy = forks.lock_held_across_forks()
        self._sender = secrets.token_hex(8)

    def is_replaced(self) -> bool:
        return False  # The same connections reach whatever the database holds now.

    def drop_inherited(self) -> None:
        self._pool.drop_inherited()
        self._sender = secrets.token_hex(8)

    def prepare(self) -> None:
        if self._is_prepared:
            return
        if self._read_only:
            self._copy = self._pool.use(partial(postgres_schema.copy_if_old, store=self.name))
        else:
            self._pool.use(partial(postgres_schema.prepare, store=self.name))
        self._is_prepared = True

    def read(self, sql: str, values: Sequence[object]) -> list[Row]:
        if not self._copy:
            return self._pool.use(
                lambda connection: connection.exchange([*settings(connection), (sql, values)])
            )[-1]
        try:
            with self._reading_copy:
                return self._copy.execute(sql, values).fetchall()
        except sqlite_file.FAULTS as error:
            raise sqlite_file.failure(error, self.name) from error

    def write(self, work: Callable[[Transaction], T], sync: bool) -> T:
        def transact(connection: Connection) -> T:
            transaction = PostgresTransaction(connection, sync)
            result = work(transaction)
            transaction.now()  # A connection that died while idle shows it here, where a new try is safe.
            try:
                transaction.commit(self._sender)
            except psycopg.Error as error:
                if connection.closed:  # It may have succeeded, so the pool must not try again.
                    raise Inaccessible(f"{self._server.failure(error)}, during a commit") from error
                raise
            return result

        return self._pool.use(transact)

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        stopped = threading.Event()
        arguments = (self._server, self._sender, stopped, wake)
        threading.Thread(target=_listen, args=arguments, name="whoknows-listener", daemon=True).start()
        return stopped.set

    def check_history(self) -> None:
        if not self._read_only and self.write(lambda tx: tx.is_restored(), sync=False):
            raise restored(f"{self.name} is a copy", "run `SELECT whoknows.accept_restore()` in its database")

    def note_use(self, team: str) -> None:
        with suppress(StoreError):  # A standby takes no write, and an older format has no such function.
            self.read("SELECT note_use(?)", [team])

    def noted_use(self, team: str) -> float | None:
        return None

    def close(self) -> None:
        self._pool.close()


def _listen(server: Server, own: str, stopped: threading.Event, wake: Callable[[], None]) -> None:
    while not stopped.is_set():
        with suppress(StoreError, psycopg.Error), server.connect() as connection:
            if not has_session(connection):
                break
            connection.execute(f"LISTEN {CHANNEL}")
            wake()  # For whatever happened while nobody listened.
            while not stopped.is_set():
                for notice in connection.notifies(timeout=_PAUSE):
                    if notice.payload != own:
                        wake()
        stopped.wait(_PAUSE)
    while not stopped.wait(_POLL):
        wake()
