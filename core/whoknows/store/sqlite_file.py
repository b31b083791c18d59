"""Opens a SQLite file as a store: private, durable, sound, and at the current schema version."""

import time
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import apsw

from whoknows.errors import StoreError

MEMORY = ":memory:"
APPLICATION_ID = int.from_bytes(b"whok")
BUSY_SECONDS = 10

# The scripts that lead to each version, from 1 on. A released entry never changes.
VERSIONS = (("evidence.sql", "queue.sql", "listeners.sql"),)

# A larger store would open slowly, so its damage is reported when a damaged page is read.
CHECKED_PAGES = 8192


def connect(path: str) -> apsw.Connection:
    connection = apsw.Connection(path)
    connection.set_busy_timeout(BUSY_SECONDS * 1000)
    return connection


def open_file(path: str) -> apsw.Connection:
    """A connection to write with. A file that is refused is left as it was."""
    if path != MEMORY:
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open an existing file here: closing it would drop this process's locks on it.
        with suppress(FileExistsError):
            Path(path).touch(mode=0o600, exist_ok=False)
    connection = connect(path)
    try:
        version = _version(connection, path)
        _check(connection)
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON").fetchall()
        if version < len(VERSIONS):
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _version(connection: apsw.Connection, path: str) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).get
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(f"The file {path} is another program's database. Give whoknows a file of its own.")
    if version > len(VERSIONS):
        raise StoreError(
            f"The store {path} has schema version {version}, and this release reads up to "
            f"{len(VERSIONS)}. Upgrade whoknows."
        )
    return int(version)


def _check(connection: apsw.Connection) -> None:
    if connection.pragma("page_count") <= CHECKED_PAGES:
        verdict = connection.pragma("quick_check", 1)
        if verdict != "ok":
            raise apsw.CorruptError(" ".join(verdict.split()))


def _use_write_ahead_log(connection: apsw.Connection) -> None:
    # SQLite does not apply its busy timeout when two processes make this change at once.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.pragma("journal_mode", "wal")
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)
        else:
            return


def _migrate(connection: apsw.Connection, path: str) -> None:
    connection.execute("BEGIN IMMEDIATE")
    # Read again under the lock: another process may just have done this.
    for scripts in VERSIONS[_version(connection, path) :]:
        for script in scripts:
            connection.execute((files("whoknows.store") / "schema" / script).read_text("utf-8")).fetchall()
    connection.pragma("application_id", APPLICATION_ID)
    connection.pragma("user_version", len(VERSIONS))
    connection.execute("COMMIT")
