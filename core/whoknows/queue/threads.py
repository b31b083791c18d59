"""Threads for jobs, as many as are needed and used again while work keeps coming.

Not a `ThreadPoolExecutor`: the interpreter waits for its threads, and work that never returns must
not keep the process alive.
"""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

LINGER = 1.0


class Threads:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        """The threads that wait for a job and have not been promised one."""

    def run(self, job: Callable[[], object]) -> None:
        """Start `job` now. Raises `RuntimeError` if the process is out of threads, or exiting."""
        if not self._take_idle():
            threading.Thread(target=self._serve, name="whoknows-job", daemon=True).start()
        self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=LINGER)
            except Empty:
                if self._take_idle():
                    return
            else:
                job()
                with self._lock:
                    self._idle += 1

    def _take_idle(self) -> bool:
        with self._lock:
            if self._idle:
                self._idle -= 1
                return True
            return False
