"""Threads for jobs, as many as are needed and used again while work keeps coming.

Not a `ThreadPoolExecutor`: the interpreter waits for its threads, and work that never returns must
not keep the process alive.
"""

import threading
from collections.abc import Callable

LINGER = 1.0

Jobs = list[Callable[[], object]]


class Threads:
    def __init__(self) -> None:
        self._own = threading.local()
        # Each idle thread's jobs, by the lock that it sleeps on. Whoever removes an entry decides its fate.
        self._idle: dict[threading.Lock, Jobs] = {}

    def run(self, job: Callable[[], object]) -> None:
        """Start `job` now. Raises `RuntimeError` if the process is out of threads, or exiting."""
        try:
            bell, jobs = self._idle.popitem()
        except KeyError:
            threading.Thread(target=self._serve, args=([job],), name="whoknows-job", daemon=True).start()
        else:
            jobs.append(job)
            bell.release()

    def run_next(self, job: Callable[[], object]) -> None:
        """As `run`, for a caller whose own job is about to end. Its thread takes one, and wakes no other."""
        if getattr(self._own, "jobs", None) == []:
            self._own.jobs.append(job)
        else:
            self.run(job)

    def _serve(self, jobs: Jobs) -> None:
        self._own.jobs, bell = jobs, threading.Lock()
        bell.acquire()
        while True:
            while jobs:
                jobs.pop()()
            self._idle[bell] = jobs
            if not bell.acquire(timeout=LINGER):
                if self._idle.pop(bell, None) is not None:
                    return
                bell.acquire()  # A job is on its way.
