"""Finds a task by its id, and waits for it on a thread or in an event loop."""

import asyncio
import re
from contextlib import suppress

from whoknows.errors import UsageError
from whoknows.queue.dispatcher import Dispatcher
from whoknows.queue.keeper import Keeper
from whoknows.queue.states import Delegation


class Lookout:
    def __init__(self, dispatcher: Dispatcher, keeper: Keeper) -> None:
        self._dispatcher, self._keeper = dispatcher, keeper

    def find(self, prefix: str) -> Delegation | None:
        is_hex = re.fullmatch("[0-9a-f]{4,64}", prefix)
        found = self._dispatcher.tables.starting_with(prefix) if is_hex else []
        if len(found) > 1:
            raise UsageError(f"Several task ids start with {prefix}. Give more of the id.")
        return found[0] if found else None

    def require(self, prefix: str) -> Delegation:
        if task := self.find(prefix):
            return task
        raise UsageError(f"No task has the id {prefix!r:.80}. Refused requests and old tasks are not kept.")

    def wait(self, prefix: str, seconds: float | None, stop_for_approval: bool) -> Delegation:
        task_id = self._prepare(prefix)
        # Watch before looking, so that a change between the two is not missed.
        with self._dispatcher.waiters.watch(task_id, stop_for_approval) as future, suppress(TimeoutError):
            self._look_at(task_id)
            return future.result(seconds)
        return self.require(task_id)

    async def await_task(self, prefix: str, seconds: float | None, stop_for_approval: bool) -> Delegation:
        task_id = await asyncio.to_thread(self._prepare, prefix)
        with self._dispatcher.waiters.watch(task_id, stop_for_approval) as future, suppress(TimeoutError):
            await asyncio.to_thread(self._look_at, task_id)
            if future.done():
                return future.result()
            return await asyncio.wait_for(asyncio.wrap_future(future), seconds)
        return await asyncio.to_thread(self.require, task_id)

    def _prepare(self, prefix: str) -> str:
        """Start hearing of other processes' changes, and return the whole id."""
        self._keeper.start()
        return prefix if len(prefix) == 64 else self.require(prefix).task_id

    def _look_at(self, task_id: str) -> None:
        self._dispatcher.notice(self.require(task_id))
