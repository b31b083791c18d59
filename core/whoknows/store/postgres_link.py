"""One connection to a PostgreSQL server, made again whenever it is lost."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import PGconn, Ping

from whoknows.errors import StoreError
from whoknows.store.access import Inaccessible
from whoknows.store.database import Row, T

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
_SETTINGS = f"""
    SET search_path = {SCHEMA};
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    -- A process that is paused inside a transaction must let go well before others' leases run out.
    SET idle_in_transaction_session_timeout = '5s';
    SET lock_timeout = '10s';
    -- Every query is written for an index, and a line grows faster than statistics are gathered.
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan
"""
_TRIES = 5
_LOST_RACE = (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected)


class Server:
    """Where a store is. Its `name` leaves out the password."""

    def __init__(self, url: str) -> None:
        options = _parse(url)
        self._conninfo = make_conninfo("", **{**_OPTIONS, **options, "client_encoding": "utf8"})
        host = ":".join(str(options[key]) for key in ("host", "port") if key in options)
        self.name = f"postgresql://{host}/{options.get('dbname', '')}"
        self._outage, self._outage_until = "", 0.0

    def connect(self) -> psycopg.Connection[Row]:
        started = time.monotonic()
        if started < self._outage_until:
            raise Inaccessible(self._outage)
        try:
            connection = psycopg.connect(self._conninfo, autocommit=True, cursor_factory=psycopg.RawCursor)
        except psycopg.Error as error:
            answer = Ping.NO_RESPONSE if isinstance(error, psycopg.errors.ConnectionTimeout) else self._ping()
            if answer == Ping.NO_ATTEMPT:
                raise StoreError(f"The store's URL is not valid: {_gist(error)}") from None
            if answer == Ping.OK:
                raise StoreError(f"The store {self.name} refused the connection: {_gist(error)}") from None
            # Callers fail at once for a while, or each in turn would wait as long as this one did.
            self._outage = f"The store {self.name} cannot be reached: {_gist(error)}"
            self._outage_until = time.monotonic() + 2 * (time.monotonic() - started)
            raise Inaccessible(self._outage) from None  # The cause holds the connection's parameters.
        try:
            connection.execute(_SETTINGS)
        except psycopg.Error as error:
            connection.close()
            raise self.failure(error) from error
        return connection

    def failure(self, error: psycopg.Error) -> StoreError:
        damage = psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted | psycopg.errors.UndefinedTable
        if isinstance(error, damage):
            return StoreError(f"The store {self.name} is damaged ({_gist(error)}). Restore it.")
        no_access = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
        is_ours = isinstance(error, psycopg.errors.ProgramLimitExceeded) or not isinstance(error, no_access)
        return (StoreError if is_ours else Inaccessible)(f"The store {self.name} failed: {_gist(error)}")

    def _ping(self) -> int:
        return PGconn.ping(self._conninfo.encode())


class Link:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._cursor: psycopg.Cursor[Row] | None = None
        self._closed = False

    def use(self, work: Callable[[psycopg.Cursor[Row]], T]) -> T:
        """Run `work`, and again if it raises because it lost a race or the connection."""
        with self._lock:
            tries = count(1)
            while True:
                cursor = self._connected()
                try:
                    return work(cursor)
                except psycopg.Error as error:
                    may_pass = cursor.connection.closed or isinstance(error, _LOST_RACE)
                    if next(tries) == _TRIES or not may_pass:
                        raise self._server.failure(error) from error
                except UnicodeEncodeError as error:
                    raise StoreError(f"The store {self._server.name} failed: {error}") from error
                finally:
                    _roll_back(cursor.connection)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._cursor:
                self._cursor.connection.close()

    def _connected(self) -> psycopg.Cursor[Row]:
        if self._closed:
            raise StoreError(f"The store {self._server.name} is closed.")
        if not self._cursor or self._cursor.connection.closed:
            self._cursor = self._server.connect().cursor()
        return self._cursor


def query(cursor: psycopg.Cursor[Row], sql: str, values: Sequence[object] = ()) -> list[Row]:
    cursor.execute(numbered(sql), values)
    return [] if cursor.rownumber is None else cursor.fetchall()


@lru_cache(256)
def numbered(sql: str) -> bytes:
    """`sql` with PostgreSQL's own placeholders. A `?` in quotes or in a comment is not one."""
    numbers = count(1)
    return re.sub(r"('[^']*'|--.*)|\?", lambda match: match[1] or f"${next(numbers)}", sql).encode()


def _roll_back(connection: psycopg.Connection[Row]) -> None:
    if not connection.closed and connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
        try:
            connection.rollback()
        except psycopg.Error:
            connection.close()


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
