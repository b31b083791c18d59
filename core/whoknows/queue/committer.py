"""Commits writes in batches, and finds out which of them took effect when a commit fails."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from whoknows.errors import StoreError
from whoknows.queue.attempt import Attempt
from whoknows.queue.group_commit import GroupCommit
from whoknows.queue.ledger import Ledger
from whoknows.queue.states import Delegation
from whoknows.queue.tables import CommittedTables, Reads
from whoknows.store import Database, Transaction
from whoknows.store.access import Inaccessible


@dataclass(slots=True)
class Write:
    """One caller's part of a transaction, and what that caller must set off afterwards."""

    work: Callable[[Ledger], Any]
    sync: bool
    reads: Reads
    frees_thread: bool
    """Whether the caller is a job that ends with this write."""
    result: Any = None
    error: Exception | None = None
    committed: bool = False
    changes: list[Delegation] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)


class Committer:
    def __init__(
        self,
        database: Database,
        transact: Callable[[list[Write], Transaction], None],
        enlist: Callable[[list[Attempt]], None],
    ) -> None:
        """`transact` does a batch's work. `enlist` hears of its claims before the next commit begins."""
        self._database, self._transact, self._enlist = database, transact, enlist
        self._group: GroupCommit[Write] = GroupCommit()
        self._committing = threading.Lock()
        self._in_doubt: list[list[Write]] = []

    def commit(self, write: Write) -> None:
        try:
            self._group.join(write, self._commit)
        except BaseException:  # The caller was interrupted, but another thread may be committing its write.
            write.frees_thread = False
            self._in_doubt.append([write])
            raise
        if not write.committed:
            raise write.error or StoreError("A write to the queue was interrupted.")

    def await_commit(self) -> None:
        with self._committing:
            pass

    def landed_after_all(self) -> Iterator[Write]:
        """The writes that succeeded although their callers got an error, each once."""
        while self._in_doubt:
            self.await_commit()
            has_landed = self._has_landed(self._in_doubt[0])
            batch = self._in_doubt.pop(0)
            if has_landed:
                self._confirm(batch)
                yield from batch

    def _commit(self, batch: list[Write]) -> None:
        written = False

        def transact(transaction: Transaction) -> None:
            nonlocal written
            self._transact(batch, transaction)
            written = True

        try:
            with self._committing:
                self._database.write(transact, sync=any(write.sync for write in batch))
                self._confirm(batch)
        except Exception as error:
            for write in batch:
                write.error = error
            if written:
                self._doubt(batch)
            elif len(batch) > 1 and not isinstance(error, Inaccessible):
                for write in batch:  # Each alone, so that only the one that is at fault fails.
                    self._commit([write])

    def _confirm(self, batch: list[Write]) -> None:
        if attempts := [attempt for write in batch for attempt in write.attempts]:
            self._enlist(attempts)
        for write in batch:
            write.committed = True

    def _doubt(self, batch: list[Write]) -> None:
        """A commit can succeed and still report an error. Only the store knows, once it can be read."""
        with suppress(StoreError):
            if self._has_landed(batch):
                self._confirm(batch)
                return
        if any(write.changes for write in batch):  # Copies, because their callers are about to get an error.
            self._in_doubt.append([replace(write, frees_thread=False) for write in batch])

    def _has_landed(self, batch: list[Write]) -> bool:
        witness = next((task for write in batch for task in write.changes), None)
        if witness is None or (stored := CommittedTables(self._database).get(witness.task_id)) is None:
            return False
        return stored.timeline[: len(witness.timeline)] == witness.timeline
