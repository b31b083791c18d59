"""Lets concurrent writers share one transaction, and so one sync to disk.

No thread is set aside for it. A writer that finds no commit under way makes one for everybody who
is waiting, so a lone writer never waits for company.
"""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

W = TypeVar("W")


class GroupCommit(Generic[W]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Each writer sleeps on a lock of its own, so none is woken only to sleep again.
        self._waiting: dict[threading.Lock, W] = {}
        self._leader: threading.Lock | None = None
        self._was_shared = False

    def join(self, write: W, commit: Callable[[list[W]], None]) -> None:
        """Return once `write` has been through `commit`, on this thread or another."""
        turn, batch = threading.Lock(), {}
        turn.acquire()
        try:
            with self._lock:
                self._waiting[turn] = write
                has_company = self._was_shared or self._leader is not None
                if self._leader is None:
                    self._pass_on()
            turn.acquire()
            if self._leader is turn:
                if has_company:  # Those whom the last commit released may be on their way back.
                    time.sleep(0)
                with self._lock:
                    batch, self._waiting = self._waiting, {}
                    self._was_shared = len(batch) > 1
                commit(list(batch.values()))
        finally:  # Also after an interrupt, which must not strand the others.
            with self._lock:
                self._waiting.pop(turn, None)
                for other in batch:
                    other.release()
                if self._leader is turn:
                    self._pass_on()

    def _pass_on(self) -> None:
        self._leader = next(iter(self._waiting), None)
        if self._leader:
            self._leader.release()
