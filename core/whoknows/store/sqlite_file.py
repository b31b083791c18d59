"""Opens a SQLite file as a store: private, durable, sound, and at the current schema version."""

import time
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import apsw

from whoknows.errors import StoreError
from whoknows.store.migrations import VERSIONS, is_current, scripts_after
from whoknows.store.tally import Tally

MEMORY = ":memory:"
APPLICATION_ID = int.from_bytes(b"whok")
BUSY_SECONDS = 10

# A larger store would open slowly, so its damage is reported when a damaged page is read.
CHECKED_PAGES = 8192

# By device and inode, the connection that checked each file. While it is open, no other repeats the check.
_checked_by: WeakValueDictionary[tuple[int, int], apsw.Connection] = WeakValueDictionary()


def connect(path: str) -> apsw.Connection:
    connection = apsw.Connection(path)
    connection.set_busy_timeout(BUSY_SECONDS * 1000)
    # Otherwise a query with `LIMIT ?` is compiled again each time it runs.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    return connection


def open_file(path: str) -> tuple[apsw.Connection, Tally | None]:
    """A connection to write with, and the file's tally. A file that is refused is left as it was."""
    tally = None if path == MEMORY else _prepare(Path(path))
    connection = connect(path)
    try:
        version = _version(connection, path)
        current = is_current(version, path)
        if tally:
            _check(connection, Path(path))
            tally.check(_commits(connection) if version else 0)
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON").fetchall()
        if not current:
            _migrate(connection, path)
        if tally:
            tally.record(_commits(connection))
    except BaseException:
        # Closing would otherwise fold the log into the file, and delete what could still be rescued.
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        connection.close()
        raise
    return connection, tally


def _prepare(path: Path) -> Tally:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # Deleting the file is the way to start again.
        Tally(str(path)).discard()
        # Never open an existing file here: closing it would drop this process's locks on it.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    tally = Tally(str(path))
    if not path.stat().st_size:  # Before SQLite sees it, and deletes its log.
        tally.check(0)
    return tally


def _commits(connection: apsw.Connection) -> int:
    return int(connection.execute("SELECT count FROM commits").get)


def _version(connection: apsw.Connection, path: str) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).get
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(f"The file {path} is another program's database. Give whoknows a file of its own.")
    return int(version)


def _check(connection: apsw.Connection, path: Path) -> None:
    file = (stat := path.stat()).st_dev, stat.st_ino
    if _checked_by.get(file) or connection.pragma("page_count") > CHECKED_PAGES:  # A closed one is false.
        return
    verdict = connection.pragma("quick_check", 1)
    if verdict != "ok":
        raise apsw.CorruptError(" ".join(verdict.split()))
    _checked_by[file] = connection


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
    version = _version(connection, path)  # Again, under the lock: another process may just have done this.
    if not is_current(version, path):
        for script in scripts_after(version, "sqlite"):
            connection.execute(script).fetchall()
        connection.pragma("application_id", APPLICATION_ID)
        connection.pragma("user_version", len(VERSIONS))
    connection.execute("COMMIT")
