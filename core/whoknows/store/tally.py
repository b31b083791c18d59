"""A count of a SQLite store's commits, kept outside it.

SQLite takes an emptied file for a new database, and a damaged write-ahead log for a shorter one.
Only something outside can tell that commits are missing. The tally is written after a commit and
never synced, so it may be behind the store but is never ahead of it.
"""

import os
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from whoknows.errors import StoreError


class Tally:
    def __init__(self, store: str) -> None:
        self._store, self._path = store, Path(f"{store}-tally")
        self._closing = ExitStack()
        weakref.finalize(self, self._closing.close).atexit = False
        self._descriptor: int | None = None
        self._expected = 0
        with suppress(FileNotFoundError, ValueError):
            self._expected = int(self._path.read_bytes())

    def check(self, commits: int) -> None:
        """Refuse a store that has fewer commits than it had when this object was made."""
        if commits < self._expected:
            loss = f"has lost its last {self._expected - commits} commits" if commits else "has been emptied"
            raise StoreError(
                f"The store {self._store} is damaged: it {loss}. "
                f"Restore it, or delete {self._path} to use it as it is."
            )

    def record(self, commits: int) -> None:
        # The commit has succeeded whatever happens here. A fixed width lets it be overwritten in place.
        with suppress(OSError):
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
                self._closing.callback(os.close, self._descriptor)
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, b"%20d" % commits)

    def close(self) -> None:
        self._closing.close()

    def discard(self) -> None:
        self._expected = 0
        self._path.unlink(missing_ok=True)
