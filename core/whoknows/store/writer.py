"""Stores things a moment late, so that no turn waits for a store that is locked or away.

Decisions, evidence, rosters and budgets all go this way. What cannot be stored yet waits for as long as the
process runs, whether or not its team is still open. The interpreter waits for one last try.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any

from whoknows.errors import StoreError
from whoknows.store.backend import Inaccessible, T
from whoknows.store.chores import Chores

log = logging.getLogger("whoknows")

DELAY = 0.25
MOST_WAITING = 10_000
"""Of one kind for one team. The oldest are dropped, as the store itself would drop them."""
_TRIES_WHEN_REJECTED = 40  # A store that answers and still fails is given ten seconds to be mended.

Sink = Callable[[list[T]], object]
"""Writes a batch in one transaction. It may be given items again, if a commit's outcome was not known."""


@dataclass
class _Batch:
    due: float
    items: deque[Any] = field(default_factory=lambda: deque(maxlen=MOST_WAITING))
    in_flight: list[Any] = field(default_factory=list)
    writing: threading.Lock = field(default_factory=threading.Lock)
    rejection: str | None = None
    rejections: int = 0


class Writer:
    """Safe to share between threads. `hold` keeps the store's connections open while anything waits."""

    def __init__(self, hold: Callable[[], AbstractContextManager[object]]) -> None:
        self._hold, self._held = hold, ExitStack()
        self._chores = Chores("writer", delays_exit=True)
        self._lock = threading.Lock()
        self._batches: dict[Sink[Any], _Batch] = {}
        self._outage: str | None = None

    def add(self, sink: Sink[T], items: Iterable[T]) -> None:
        """Have `items` written shortly. This never waits."""
        with self._lock:
            if not self._batches:
                self._held.enter_context(self._hold())
            if sink not in self._batches:
                self._batches[sink] = _Batch(time.monotonic() + DELAY)
            self._batches[sink].items.extend(items)
        self._chores.soon(self._write_due, DELAY)

    def hurry(self, sink: Sink[T], patience: float) -> None:
        """Have what waits for `sink` written now, and wait for that unless the store is slow or away."""
        if (batch := self._batches.get(sink)) and not self._outage:
            batch.due = -inf
            self._chores.wait_for(self._write_due, patience)

    def flush(self, sink: Sink[T]) -> None:
        """Write what waits for `sink` on this thread, however long that takes.

        Raises:
            StoreError: It still waits.
        """
        if batch := self._batches.get(sink):
            with batch.writing:
                self._write(sink, batch)

    def waiting(self, sink: Sink[T]) -> list[T]:
        with self._lock:
            batch = self._batches.get(sink)
            return [*batch.in_flight, *batch.items] if batch else []

    def fault(self, sink: Sink[T]) -> str | None:
        """Why something still waits for `sink`, if a try has failed."""
        batch = self._batches.get(sink)
        return (self._outage or batch.rejection) if batch else None

    def _write_due(self) -> None:
        is_ending = not threading.main_thread().is_alive()
        until = inf if is_ending else time.monotonic()
        with self._lock:
            due = [sink for sink, batch in self._batches.items() if batch.due <= until]
        with suppress(Inaccessible):  # One wait for a lock tells about them all.
            for sink in due:
                self._try(sink)
        with self._lock:
            if not self._batches:
                return
            next_due = min(batch.due for batch in self._batches.values())
            fault = next(filter(None, map(self.fault, self._batches)), None)
        if fault and is_ending:
            log.warning("The last writes are lost, because the program is ending. %s", fault)
        else:
            self._chores.soon(self._write_due, DELAY if self._outage else next_due - time.monotonic())

    def _try(self, sink: Sink[T]) -> None:
        """Raises only if the store is out of reach. One team's fault must not hold up the others."""
        if not (batch := self._batches.get(sink)):
            return
        with batch.writing:
            try:
                self._write(sink, batch)
            except Inaccessible:
                raise
            except Exception as error:
                batch.rejections += 1
                batch.due = time.monotonic() + DELAY
                if batch.rejections >= _TRIES_WHEN_REJECTED or not isinstance(error, StoreError):
                    log.exception("%d writes were given up", len(batch.items))
                    batch.items.clear()
                    self._forget_if_empty(sink, batch)

    def _write(self, sink: Sink[T], batch: _Batch) -> None:
        with self._lock:
            batch.in_flight = [*batch.items]
            batch.items.clear()
            batch.due = time.monotonic() + DELAY
        try:
            if batch.in_flight:
                sink(batch.in_flight)
                self._outage, batch.rejection, batch.rejections = None, None, 0
        except BaseException as error:
            self._note_failure(batch, error)
            raise
        batch.in_flight = []
        self._forget_if_empty(sink, batch)

    def _note_failure(self, batch: _Batch, error: BaseException) -> None:
        with self._lock:
            batch.items = deque([*batch.in_flight, *batch.items], MOST_WAITING)
            batch.in_flight = []
        if isinstance(error, StoreError):
            if not (self._outage or batch.rejection):  # Once an outage, and not four times a second.
                log.warning("Writes cannot be stored yet, and will be tried again. %s", error)
            if isinstance(error, Inaccessible):
                self._outage, batch.rejection = str(error), None
            else:
                self._outage, batch.rejection = None, str(error)

    def _forget_if_empty(self, sink: Sink[T], batch: _Batch) -> None:
        """With the last batch goes the hold on the store. That is released outside the lock."""
        with ExitStack() as release, self._lock:
            if not batch.items and self._batches.get(sink) is batch:
                del self._batches[sink]
            if not self._batches:
                release.push(self._held.pop_all())
