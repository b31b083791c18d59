"""A thread that does chores one at a time, and lives only while it has some."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from whoknows.errors import StoreError

log = logging.getLogger("whoknows")

Chore = Callable[[], object]
"""Never runs a user's code, which could hold up all the chores behind it. Equal chores are one chore."""


@dataclass
class _Run:
    due: float
    done: threading.Event = field(default_factory=threading.Event)


class Chores:
    """Safe to share between threads. Times are on the monotonic clock."""

    def __init__(self, job: str, *, delays_exit: bool = False) -> None:
        self._job, self._delays_exit = job, delays_exit
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._runs: dict[Chore, _Run] = {}
        self._intervals: dict[Chore, float] = {}
        self._complaints: dict[Chore, str] = {}
        self._current: Chore | None = None
        self._busy_since = 0.0

    def soon(self, chore: Chore, delay: float = 0) -> None:
        """Do `chore` within `delay` seconds. Requests that come before it has begun share one run."""
        with self._changed:
            self._plan(chore, delay)

    def wait_for(self, chore: Chore, patience: float) -> None:
        """Do `chore` now, and wait up to `patience` seconds, less what the chore under way has taken."""
        with self._changed:
            run = self._plan(chore, 0)
            has_thread = self._thread is not None
            if not has_thread:  # None could be started, so the caller does the chore.
                del self._runs[chore]
            elif self._current:
                patience -= time.monotonic() - self._busy_since
        if has_thread:
            run.done.wait(patience)
        else:
            self._do(chore)

    def repeat(self, chore: Chore, seconds: float) -> None:
        """Do `chore` now, and at this interval until it is cancelled, even if it raises."""
        with self._changed:
            self._intervals[chore] = seconds
            self._plan(chore, 0)

    def cancel(self, chore: Chore) -> None:
        """Drop `chore`, and wait for it if it is under way."""
        with self._changed:
            self._intervals.pop(chore, None)
            if run := self._runs.pop(chore, None):
                run.done.set()
            self._changed.notify_all()
            if self._thread is not threading.current_thread():
                self._changed.wait_for(lambda: self._current != chore)
            self._complaints.pop(chore, None)

    def _plan(self, chore: Chore, delay: float) -> _Run:
        due = time.monotonic() + delay
        run = self._runs.setdefault(chore, _Run(float("inf")))
        if due < run.due:
            run.due = due
            self._changed.notify_all()
        self._thread = self._thread or self._start()
        return run

    def _start(self) -> threading.Thread | None:
        thread = threading.Thread(target=self._work, name=f"whoknows-{self._job}")
        thread.daemon = not self._delays_exit
        try:
            thread.start()
        except RuntimeError:  # The interpreter is shutting down, or is out of threads.
            return None
        return thread

    def _work(self) -> None:
        while self._do_next():
            pass

    def _do_next(self) -> bool:
        """Wait for the next chore and do it. False if none is left."""
        with self._changed:
            if not self._runs:
                self._thread = None
                return False
            chore = min(self._runs, key=lambda each: self._runs[each].due)
            if (early := self._runs[chore].due - time.monotonic()) > 0:
                self._changed.wait(early)
                return True
            run = self._runs.pop(chore)
            self._current, self._busy_since = chore, time.monotonic()
            if chore in self._intervals:
                self._plan(chore, self._intervals[chore])
        self._do(chore)
        with self._changed:
            self._current = None
            self._changed.notify_all()
        run.done.set()
        return True

    def _do(self, chore: Chore) -> None:
        try:
            chore()
        except StoreError as error:
            if self._complaints.get(chore) != str(error):  # Once an outage, and not on every try.
                log.warning("The store's %s failed, and will try again. %s", self._job, error)
            self._complaints[chore] = str(error)
        except Exception:
            log.exception("The store's %s failed", self._job)
        else:
            self._complaints.pop(chore, None)
