"""The connections to one PostgreSQL server: a small pool, made again whenever the server is lost."""

import re
import sys
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import PGconn, Ping
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from whoknows.errors import StoreError
from whoknows.store.backend import Inaccessible, Statement, T
from whoknows.store.postgres_pipeline import Connection

SCHEMA = "whoknows"

# A URL can override these. They bound the wait for a server that has vanished without a word.
_OPTIONS = {
    "application_name": "whoknows",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SETTINGS = {
    "search_path": f"'{SCHEMA}'",
    "synchronous_commit": "replace(current_setting('synchronous_commit'), 'off', 'on')",
    # A process that is paused inside a transaction must let go well before others' leases run out.
    "idle_in_transaction_session_timeout": "'5s'",
    "lock_timeout": "'10s'",
    # Every query is written for an index, and a line grows faster than statistics are gathered.
    "enable_seqscan": "'off'",
    "enable_bitmapscan": "'off'",
    "jit": "'off'",
    "plan_cache_mode": "'force_generic_plan'",
}
_SET = "SELECT " + ", ".join(f"set_config('{name}', {value}, ?)" for name, value in _SETTINGS.items())
_SET_FOR_THE_SESSION: Statement = _SET, [False] * len(_SETTINGS)
_SET_FOR_THE_TRANSACTION: Statement = _SET, [True] * len(_SETTINGS)

SIZE = 4
_WAIT_SECONDS = 10
_TRIES = 5
_LOST_RACE = (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected)
# A failure to connect has no error code. This one passes, unlike a wrong password.
_IS_FULL = re.compile("too many (clients|connections)|connection slots|max_client_conn")
_PLAIN: dict[str, Any] = {"autocommit": True, "prepare_threshold": None}

# A child must neither use nor close its parent's connections, and freeing their pool would take its locks.
_inherited: list[object] = []


class Server:
    """Where a store is. Its `name` leaves out the password."""

    def __init__(self, url: str) -> None:
        options = _parse(url)
        self.conninfo = make_conninfo("", **{**_OPTIONS, **options, "client_encoding": "utf8"})
        host = ":".join(str(options[key]) for key in ("host", "port") if key in options)
        self.name = f"postgresql://{host}/{options.get('dbname', '')}"
        self._outage, self._outage_until = "", 0.0

    def connect(self) -> Connection:
        """A connection outside the pool, or an error that says why there is none."""
        started = time.monotonic()
        if started < self._outage_until:
            raise Inaccessible(self._outage)
        try:
            return Connection.connect(self.conninfo, **_PLAIN)
        except psycopg.Error as error:
            answer = Ping.NO_RESPONSE if isinstance(error, psycopg.errors.ConnectionTimeout) else self._ping()
            if answer == Ping.NO_ATTEMPT:
                raise StoreError(f"The store's URL is not valid: {_gist(error)}") from None
            if answer == Ping.OK and not _IS_FULL.search(str(error)):
                raise StoreError(f"The store {self.name} refused the connection: {_gist(error)}") from None
            # Callers fail at once for a while, or each in turn would wait as long as this one did.
            self._outage = f"The store {self.name} cannot be reached: {_gist(error)}"
            self._outage_until = time.monotonic() + 2 * (time.monotonic() - started)
            raise Inaccessible(self._outage) from None  # The cause holds the connection's parameters.

    def failure(self, error: psycopg.Error) -> StoreError:
        damage = psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted | psycopg.errors.UndefinedTable
        if isinstance(error, damage):
            return StoreError(f"The store {self.name} is damaged ({_gist(error)}). Restore it.")
        no_access = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
        is_ours = isinstance(error, psycopg.errors.ProgramLimitExceeded) or not isinstance(error, no_access)
        return (StoreError if is_ours else Inaccessible)(f"The store {self.name} failed: {_gist(error)}")

    def _ping(self) -> int:
        return PGconn.ping(self.conninfo.encode())


class _ConnectionPool(ConnectionPool[Connection]):
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # It would wait ten seconds for threads that can no longer run.
            super().__del__()


class Pool:
    """psycopg's pool connects in the background, where nobody learns why that failed, and backs off.

    So it is opened only once a caller has reached the server, and is dropped when a connection is lost.
    The next caller then gets either the real error at once, or a working pool.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._pool: _ConnectionPool | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def drop_inherited(self) -> None:
        _inherited.append(self._pool)
        self._pool, self._lock = None, threading.Lock()

    def use(self, work: Callable[[Connection], T]) -> T:
        """Run `work`, and again if it raises because it lost a race or the connection."""
        tries = count(1)
        while True:
            pool, connection = self._borrow()
            try:
                return work(connection)
            except psycopg.Error as error:
                may_pass = connection.closed or isinstance(error, _LOST_RACE)
                if next(tries) == _TRIES or not may_pass:
                    raise self._server.failure(error) from error
            except UnicodeEncodeError as error:
                raise StoreError(f"The store {self._server.name} failed: {error}") from error
            finally:
                connection.abort()
                if connection.closed:
                    pool.close()
                pool.putconn(connection)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._pool:
                self._pool.close()

    def _borrow(self) -> tuple[_ConnectionPool, Connection]:
        while True:
            pool = None
            try:
                pool = self._opened()
                return pool, pool.getconn()
            except PoolClosed:
                continue
            except PoolTimeout:
                if pool:
                    pool.close()
                name = self._server.name
                raise Inaccessible(f"The store {name} gave no connection in {_WAIT_SECONDS} s.") from None

    def _opened(self) -> _ConnectionPool:
        with self._lock:
            if self._is_closed:
                raise StoreError(f"The store {self._server.name} is closed.")
            if self._pool is None or self._pool.closed:
                self._server.connect().close()
                self._pool = _ConnectionPool(
                    self._server.conninfo,
                    connection_class=Connection,
                    kwargs=_PLAIN,
                    configure=_configure,
                    name="whoknows-pool",
                    min_size=1,
                    max_size=SIZE,
                    timeout=_WAIT_SECONDS,
                    num_workers=1,
                    open=True,
                )
                self._pool.wait(_WAIT_SECONDS)  # Or the first caller would have it make a second connection.
            return self._pool


def has_session(connection: Connection) -> bool:
    """Whether the server itself is at the other end. A pooler gives its clients a made-up process id."""
    [[(process,)]] = connection.exchange([("SELECT pg_backend_pid()", ())])
    return bool(process == connection.pgconn.backend_pid)


def settings(connection: Connection) -> list[Statement]:
    """What each transaction must start with. Behind a pooler, nothing may outlast one."""
    return [] if connection.has_session else [_SET_FOR_THE_TRANSACTION]


def _configure(connection: Connection) -> None:
    if has_session(connection):
        connection.exchange([_SET_FOR_THE_SESSION])
        connection.has_session = True


def _parse(url: str) -> dict[str, Any]:
    # libpq would take part of such a password for the host or the port, and quote it in its errors.
    credentials = url.partition("://")[2].rpartition("@")[0]
    try:
        if not re.search("[@/?]", credentials):
            options = conninfo_to_dict(url)
            if re.fullmatch("[0-9,]*", str(options.get("port", ""))):
                return options
    except (psycopg.Error, UnicodeError):
        pass  # Its message quotes the URL, so it must not become the context of ours.
    raise StoreError(
        "The store's URL is not valid. Write postgresql://user:password@host:port/database, "
        "and percent-encode any @ / ? or % in its parts."
    )


def _gist(error: psycopg.Error) -> str:
    """The first line only: the detail after it may quote a row."""
    return str(error).strip().partition("\n")[0]
