"""Callers that wait for a task, whether on a thread or in an event loop."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from whoknows.errors import StoreError
from whoknows.queue.states import Delegation, Status


class Waiters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_task: dict[str, dict[Future[Delegation], bool]] = {}
        self._closed = False

    def task_ids(self) -> list[str]:
        with self._lock:
            return list(self._by_task)

    @contextmanager
    def watch(self, task_id: str, stop_for_approval: bool) -> Iterator[Future[Delegation]]:
        future: Future[Delegation] = Future()
        future.set_running_or_notify_cancel()  # So that only this class settles it.
        with self._lock:
            if self._closed:
                raise _closed_before(task_id)
            self._by_task.setdefault(task_id, {})[future] = stop_for_approval
        try:
            yield future
        finally:
            with self._lock:
                del self._by_task[task_id][future]
                if not self._by_task[task_id]:
                    del self._by_task[task_id]

    def tell(self, task: Delegation) -> None:
        """Release those who wait for `task` to be as it now is."""
        over, held = task.state != "queued", task.status is Status.AWAITING_APPROVAL
        with self._lock:
            for future, stop_for_approval in self._by_task.get(task.task_id, {}).items():
                if (over or (held and stop_for_approval)) and not future.done():
                    future.set_result(task)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for task_id, futures in self._by_task.items():
                for future in (future for future in futures if not future.done()):
                    future.set_exception(_closed_before(task_id))


def _closed_before(task_id: str) -> StoreError:
    return StoreError(f"The queue closed before task {task_id} had finished.")
