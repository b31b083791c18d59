"""Keeps numpy's linear algebra on one thread while the directory works.

Its matrices are small. A BLAS thread pool gains nothing on them, and on a busy machine its threads
spin while they wait for each other, which makes a decision ten times slower.
"""

import threading
from contextlib import ExitStack

from threadpoolctl import ThreadpoolController

from whoknows.lazy import lazy
from whoknows.store.forks import restart_after_fork


class _OneThread:
    """The limit holds for the whole process, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._limit = ExitStack()
        self.after_fork()
        restart_after_fork(self)

    def after_fork(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit.close()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._pools.limit(limits=1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()

    @lazy
    def _pools(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")


ONE_THREAD = _OneThread()
