"""Opens a SQLite file as a store: private, durable, sound, and at the current schema version.

Every page of a file of up to 32 MiB is checked. SQLite takes an emptied file or a damaged log for a sound
one, so commits are also counted in a file beside the store, `store.db-tally`.
"""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import apsw

from whoknows.errors import StoreError
from whoknows.fold.transcript import digest
from whoknows.store import backend
from whoknows.store.backend import Inaccessible
from whoknows.store.migrations import VERSIONS, is_current, scripts_after

log = logging.getLogger("whoknows")

MEMORY = ":memory:"
DEFAULT_PATH = Path(".whoknows/store.db")
APPLICATION_ID = int.from_bytes(b"whok")
BUSY_SECONDS = 10
FAULTS = (apsw.Error, OSError, UnicodeEncodeError)

# A larger store would open slowly, so its damage is reported when a damaged page is read.
CHECKED_PAGES = 8192
# A store may be opened for each web request, so above this size a process checks it only the first time.
_ALWAYS_CHECKED_PAGES = 256
_checked: set[tuple[int, int]] = set()

_WIDTH = 20  # of a field in the count of commits
_NO_ACCESS = (OSError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError, apsw.IOError, apsw.BusyError)


class CommitCount:
    """A count of a SQLite store's commits, kept in a file beside it.

    SQLite takes an emptied file for a new database, a damaged write-ahead log for a shorter one, and a
    restored backup for the real thing. Only something outside can tell that commits are missing. The count
    is written after a commit and never synced, so it may be behind the store but is never ahead of it.

    The file has two fields of a fixed width: the count and, once a store was found to lack commits, how
    many. The second stays until a person deletes the file.
    """

    def __init__(self, store: Path) -> None:
        self.path = Path(f"{store}-tally")

    def expected(self) -> int:
        """How many commits the store has had at least."""
        return self._field(0)

    def missing(self) -> int:
        """How many commits it was found to lack."""
        return self._field(1)

    def record(self, commits: int) -> None:
        with suppress(OSError):  # The commit has succeeded whatever happens here.
            self._write(b"%*d" % (_WIDTH, commits), sync=False)

    def record_loss(self, commits: int, missing: int) -> None:
        """Synced, because new commits will soon hide the loss."""
        self._write(b"%*d%*d" % (_WIDTH, commits, _WIDTH, missing), sync=True)

    def _field(self, place: int) -> int:
        try:
            return int(self.path.read_bytes()[place * _WIDTH :][:_WIDTH])
        except (FileNotFoundError, ValueError):
            return 0

    def _write(self, fields: bytes, *, sync: bool) -> None:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, fields)
            if sync:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


def find(path: Path, *, create: bool) -> tuple[int, int]:
    """The file's device and inode, which tell it from an earlier file of the same name."""
    try:
        try:
            found = path.stat()
        except FileNotFoundError:
            if not create:
                raise StoreError(f"There is no store at {path}, and none is made read-only.") from None
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            ignore = path.with_name(".gitignore")
            if path.parent.name == DEFAULT_PATH.parent.name and not ignore.exists():
                ignore.write_text("*\n")
            CommitCount(path).path.unlink(missing_ok=True)  # Deleting the file is the way to start again.
            # Never open an existing file here: closing it would drop this process's locks on it.
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
            found = path.stat()
    except OSError as error:
        raise failure(error, str(path)) from error
    return found.st_dev, found.st_ino


def is_replaced(path: Path, file: tuple[int, int] | None) -> bool:
    """Whether `path` no longer leads to the `file` that was opened there, if one was."""
    try:
        return file is not None and find(path, create=False) != file
    except StoreError:
        return True


def connect(name: str, flags: int = apsw.SQLITE_OPEN_READWRITE) -> apsw.Connection:
    connection = apsw.Connection(name, flags)
    connection.set_busy_timeout(BUSY_SECONDS * 1000)
    # Otherwise a query with `LIMIT ?` is compiled again each time it runs.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    return connection


def discard(connection: apsw.Connection) -> None:
    """Close without folding the write-ahead log into the file, or deleting it."""
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    connection.close()


def prepare(path: Path) -> tuple[apsw.Connection, bool]:
    """A connection to the checked file, and whether an older store had to be migrated.

    A file that is refused is left as it was.
    """
    count, had_log = CommitCount(path), log_size(path) > 0
    expected = count.expected()
    if expected and not path.stat().st_size:  # Before SQLite sees it, and deletes its log.
        raise _damaged(path, "has been emptied")
    connection = connect(str(path))
    try:
        version = read_version(connection, str(path))
        current = is_current(version, str(path))
        check_pages(connection)
        commits = _commits(connection) if version else 0
        if (missing := expected - commits) > 0:
            if had_log or not commits:  # Writing would overwrite what could still be rescued.
                raise _damaged(
                    path, f"has lost its last {missing} commits" if commits else "has been emptied"
                )
            count.record_loss(commits, missing)
            log.warning("%s", restored(path, missing))
        _use_write_ahead_log(connection)
        if not current:
            migrate(connection, str(path))
        count.record(_commits(connection))
    except BaseException:
        discard(connection)
        raise
    return connection, bool(version) and not current


def read_version(connection: apsw.Connection, name: str) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).get
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(f"The file {name} is another program's database. Give whoknows a file of its own.")
    return int(version)


def check_pages(connection: apsw.Connection) -> None:
    file = find(Path(connection.filename), create=False)
    if connection.pragma("page_count") > (_ALWAYS_CHECKED_PAGES if file in _checked else CHECKED_PAGES):
        return
    if (verdict := connection.pragma("quick_check", 1)) != "ok":
        raise apsw.CorruptError(" ".join(verdict.split()))
    _checked.add(file)


def migrate(connection: apsw.Connection, name: str, to: int | None = None) -> None:
    """Bring the schema to a version, by default the current one."""
    connection.execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; BEGIN IMMEDIATE").fetchall()
    version = read_version(connection, name)  # Under the lock: another process may just have done this.
    if not is_current(version, name):
        for script in scripts_after(version, "sqlite", to):
            connection.execute(script).fetchall()
        connection.pragma("application_id", APPLICATION_ID)
        connection.pragma("user_version", to or len(VERSIONS))
    connection.execute("COMMIT")


def log_size(path: Path) -> int:
    """The bytes in the file's write-ahead log."""
    try:
        return Path(f"{path.resolve()}-wal").stat().st_size
    except FileNotFoundError:
        return 0


def note_use(path: Path, team: str) -> None:
    """As the time of an empty file beside the store, so that the store's own bytes stay as they are."""
    with suppress(OSError):  # On a read-only mount, nothing can be told.
        (mark := _use_mark(path, team)).parent.mkdir(mode=0o700, exist_ok=True)
        mark.touch()


def noted_use(path: Path, team: str) -> float | None:
    try:
        return _use_mark(path, team).stat().st_mtime
    except FileNotFoundError:
        return None
    except OSError as error:
        raise failure(error, str(path)) from error


def _use_mark(path: Path, team: str) -> Path:
    return Path(f"{path.resolve()}-used", digest(team))


def failure(error: Exception, name: str) -> StoreError:
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return StoreError(f"The store {name} is damaged ({error}). Restore it, or move it away.")
    kind = Inaccessible if isinstance(error, _NO_ACCESS) else StoreError
    return kind(f"The store {name} failed: {error}")


def restored(path: Path, missing: int) -> StoreError:
    return backend.restored(f"{path} is {missing} commits behind", f"delete {CommitCount(path).path}")


def _damaged(path: Path, loss: str) -> StoreError:
    return StoreError(
        f"The store {path} is damaged: it {loss}. "
        f"Restore it, or delete {CommitCount(path).path} to use it as it is."
    )


def _commits(connection: apsw.Connection) -> int:
    return int(connection.execute("SELECT count FROM commits").get)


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
