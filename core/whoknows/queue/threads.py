"""How the runner uses threads. Nothing here knows about tasks."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

log = logging.getLogger("whoknows")

LINGER = 1.0

W = TypeVar("W")
Errand = Callable[[], object]


class Threads:
    """As many threads as are needed, used again while work keeps coming.

    A `ThreadPoolExecutor` will not do. The interpreter waits for its threads, and a target that never
    returns must not keep the process alive.
    """

    def __init__(self) -> None:
        self._own = threading.local()
        self._idle: dict[threading.Lock, list[Errand]] = {}
        """By the lock that each sleeps on. To remove a thread from here is to give it work, or to end it."""

    def run(self, errand: Errand, *, after_mine: bool = False) -> None:
        """Raises `RuntimeError` if the process is out of threads, or exiting.

        With `after_mine`, the caller's own errand is about to end, so its thread can take this one.
        """
        if after_mine and getattr(self._own, "errands", None) == []:
            self._own.errands.append(errand)
            return
        try:
            alarm, errands = self._idle.popitem()
        except KeyError:
            threading.Thread(target=self._serve, args=([errand],), name="whoknows-job", daemon=True).start()
        else:
            errands.append(errand)
            alarm.release()

    def _serve(self, errands: list[Errand]) -> None:
        self._own.errands = errands
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            while errands:
                errands.pop()()
            self._idle[alarm] = errands
            if not alarm.acquire(timeout=LINGER):
                if self._idle.pop(alarm, None) is not None:
                    return
                alarm.acquire()  # An errand is on its way.


class Errands:
    """What one queue has running on the runner's threads. Users' code runs here, and may take any time."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._changed = threading.Condition()
        self._count = 0
        self._waiting: dict[Hashable, deque[Errand]] = {}
        """For each series that has a thread, the errands that have not begun."""
        self._own = threading.local()

    def run(self, errand: Errand, *, after_mine: bool = False) -> None:
        """As `Threads.run`."""
        with self._changed:
            self._threads.run(partial(self._run, errand), after_mine=after_mine)
            self._count += 1

    def run_in_series(self, series: Hashable, errand: Errand) -> None:
        """Run `errand` after the earlier ones of the same series."""
        with self._changed:
            if series not in self._waiting:
                self.run(partial(self._run_series, series))
            self._waiting.setdefault(series, deque()).append(errand)

    def has_waiting(self, series: Hashable) -> bool:
        return bool(self._waiting.get(series))

    def wait_for_series(self, series: Hashable) -> None:
        """Wait for the errands that are in the series now, unless the caller is one of them."""
        if getattr(self._own, "series", None) != series:
            done = threading.Event()
            self.run_in_series(series, done.set)
            done.wait()

    def wait(self, timeout: float, more_to_come: Callable[[], object]) -> None:
        """Wait until no errand runs, and there are no `more_to_come`."""
        with self._changed:
            self._changed.wait_for(lambda: not self._count and not more_to_come(), timeout)

    def _run(self, errand: Errand) -> None:
        _contain(errand)
        with self._changed:
            self._count -= 1
            self._changed.notify_all()

    def _run_series(self, series: Hashable) -> None:
        self._own.series = series
        while True:
            with self._changed:
                if not self._waiting[series]:
                    del self._waiting[series], self._own.series
                    return
                errand = self._waiting[series].popleft()
            _contain(errand)


def _contain(errand: Errand) -> None:
    try:
        errand()
    except BaseException:  # Even a hook that calls sys.exit() must not cost the errands after it.
        log.exception("A thread of the queue failed")


class GroupCommit(Generic[W]):
    """Lets concurrent writers share one transaction, and so one sync to disk.

    No thread is set aside for it. A writer that finds no commit under way makes one for everybody who is
    waiting, so a lone writer never waits for company.
    """

    def __init__(self, commit: Callable[[list[W]], None]) -> None:
        self._commit = commit
        self._lock = threading.Lock()
        self._waiting: dict[threading.Lock, W] = {}
        """Each writer sleeps on a lock of its own, so none is woken only to sleep again."""
        self._leader: threading.Lock | None = None
        self._was_shared = False

    def join(self, write: W) -> None:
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
                self._commit(list(batch.values()))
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
