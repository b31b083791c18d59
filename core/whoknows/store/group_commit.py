"""Lets concurrent writers share one commit, and so one sync to disk.

No thread is set aside for it. A writer that finds no commit under way makes one for everybody who
is waiting, so a lone writer never waits for company.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from whoknows.store.database import Transaction


@dataclass(slots=True)
class Write:
    work: Callable[[Transaction], Any]
    sync: bool = True
    result: Any = None
    error: BaseException | None = None
    done: bool = False


class GroupCommit:
    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._waiting: list[Write] = []
        self._committing = False

    def join(self, write: Write, commit: Callable[[list[Write]], None]) -> None:
        """Return once `write` has been through `commit`, on this thread or another."""
        with self._turn:
            self._waiting.append(write)
            while self._committing and not write.done:
                self._turn.wait()
            if write.done:
                return
            batch, self._waiting, self._committing = self._waiting, [], True
        try:
            commit(batch)
        finally:
            with self._turn:
                for each in batch:
                    each.done = True
                self._committing = False
                self._turn.notify_all()
