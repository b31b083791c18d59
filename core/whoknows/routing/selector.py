"""Waits for a selector, sync or async, from sync or async code, and never for longer than it is told to.

A sync selector runs in a thread of its own. Python cannot end a thread, so a team whose calls hang is
refused further ones until some return.

Async code runs an async selector on its own loop. For sync code, all teams share one loop, because a
client's connections belong to the loop that opened them and teams may share a client. Only while a selector
blocks that loop do other teams use a spare one.
"""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count

from whoknows import steps
from whoknows.directory.decision import Reply
from whoknows.store.forks import PerProcess

Selector = Callable[[str], str | Reply | Awaitable[str | Reply]]

MOST_HUNG = 32
"""How many of a team's calls may still be running after their time is up."""
BLOCKED_AFTER = 1.0
"""Seconds without an await, after which a selector counts as blocking its loop."""
_EARLY = 0.05
"""Seconds by which a timer may fire early, on a coarse clock."""


def reply_or_error(selector: Selector, prompt: str, seconds: float, team: str) -> steps.Steps[object]:
    """As `call` or `acall`, but an error is returned."""
    try:
        return (yield from steps.call(call, acall, selector, prompt, seconds, team))
    except Exception as error:
        return error


def call(selector: Selector, prompt: str, seconds: float, team: str = "") -> object:
    """The selector's reply, its error or a `TimeoutError`. Calls are limited by the name of their `team`."""
    deadline = time.monotonic() + seconds

    def ask() -> object:
        reply = selector(prompt)
        return _CALLS.get().wait_for(reply, team, deadline) if inspect.isawaitable(reply) else reply

    with _explained(seconds, deadline):
        return _CALLS.get().start(ask, team, deadline).result(seconds)


async def acall(selector: Selector, prompt: str, seconds: float, team: str = "") -> object:
    """As `call`, on the running loop."""
    deadline = time.monotonic() + seconds
    with _explained(seconds, deadline):
        async with asyncio.timeout(seconds):
            if inspect.iscoroutinefunction(selector):
                return await selector(prompt)
            reply = await asyncio.wrap_future(_CALLS.get().start(lambda: selector(prompt), team, deadline))
            return await reply if inspect.isawaitable(reply) else reply


@contextmanager
def _explained(seconds: float, deadline: float) -> Iterator[None]:
    """Python's own `TimeoutError` has no message. One that the selector raised passes as it is."""
    try:
        yield
    except TimeoutError as error:
        if error.args or time.monotonic() < deadline - _EARLY:
            raise
        raise TimeoutError(
            f"The selector's model did not reply within {seconds:g} seconds, which is the team's `timeout`."
        ) from None


class _Loop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._ping: tuple[threading.Event, float] | None = None
        threading.Thread(target=self.loop.run_forever, name="whoknows selectors", daemon=True).start()

    def blocker(self) -> str | None:
        """The name of the task that blocks this loop, if one does."""
        if not self._ping or self._ping[0].is_set():
            self._ping = (answered := threading.Event()), time.monotonic() + BLOCKED_AFTER
            self.loop.call_soon_threadsafe(answered.set)
        answered, due = self._ping
        task = None if answered.wait(max(due - time.monotonic(), 0)) else asyncio.current_task(self.loop)
        return task.get_name() if task else None


class _Calls:
    """The threads and loops in which this process runs selectors."""

    def __init__(self) -> None:
        self._loops: list[_Loop] = []
        self._never_await: set[str] = set()
        """Teams whose selector is async in name only. It has no connections on a loop, so it shares none."""
        self._lock = threading.Lock()
        self._running: dict[Future[object], tuple[str, float]] = {}

    def start(self, work: Callable[[], object], team: str, deadline: float) -> Future[object]:
        """In a daemon thread, because a pool's would keep the program alive if the selector hung."""
        if self._hung(team) >= MOST_HUNG:
            raise TimeoutError(f"{MOST_HUNG} calls to the selector still hang. Give its client a timeout.")
        future: Future[object] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            with self._lock:
                self._running[future] = team, deadline
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
            finally:
                with self._lock:
                    self._running.pop(future, None)

        threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
        return future

    def wait_for(self, reply: Awaitable[object], team: str, deadline: float) -> object:
        if team in self._never_await:
            return asyncio.run(self._watch(reply, team, deadline))
        loop = self._free_loop(team)
        return asyncio.run_coroutine_threadsafe(self._watch(reply, team, deadline), loop).result()

    async def _watch(self, reply: Awaitable[object], team: str, deadline: float) -> object:
        if task := asyncio.current_task():
            task.set_name(team)
        has_awaited, started = threading.Event(), time.monotonic()
        asyncio.get_running_loop().call_soon(has_awaited.set)
        try:
            async with asyncio.timeout(deadline - started):
                return await reply
        finally:
            if has_awaited.is_set():
                self._never_await.discard(team)
            elif time.monotonic() - started > BLOCKED_AFTER / 4:
                self._never_await.add(team)

    def _free_loop(self, team: str) -> asyncio.AbstractEventLoop:
        """The first that is not blocked. A team waits behind its own selector, unless that has hung."""
        for index in count():
            with self._lock:
                if index == len(self._loops):
                    self._loops.append(_Loop())
            blocker = self._loops[index].blocker()
            if blocker is None or (blocker == team and not self._hung(team)):
                break
        return self._loops[index].loop

    def _hung(self, team: str) -> int:
        now = time.monotonic()
        with self._lock:
            return sum(owner == team and deadline <= now for owner, deadline in self._running.values())


_CALLS = PerProcess(_Calls)
