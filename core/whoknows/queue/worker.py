"""One queue as the runner knows it, and its attempts at work. Nothing here reads or writes the store."""

import asyncio
import inspect
import logging
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import Context
from dataclasses import dataclass
from enum import IntEnum, auto
from math import inf
from typing import NamedTuple, cast

from anyio import from_thread
from anyio.lowlevel import EventLoopToken

from whoknows.plugins import Plugins
from whoknows.queue.request import HOPS, MAX_DEPTH, Limits
from whoknows.queue.states import UNNAMED, UNSCREENED, Delegation, Event, success
from whoknows.queue.tables import Demand, Lane
from whoknows.queue.target import Job, NotSubmitted, Target
from whoknows.queue.threads import Errands
from whoknows.store import Database

log = logging.getLogger("whoknows")


class Phase(IntEnum):
    OPEN = auto()
    STARTED = auto()
    CLOSING = auto()
    CLOSED = auto()


class Origin(NamedTuple):
    """Where work was asked for. An unnamed queue runs it there, as a direct call would."""

    context: Context
    loop: EventLoopToken | None


@dataclass(slots=True)
class Offer:
    """What a queue's user has set up. The child of a fork keeps it."""

    database: Database
    """Keeps the store open for a started queue that its user no longer refers to."""
    name: str | None
    is_guest: bool
    limits: Limits
    plugins: Plugins
    vetoers: Plugins
    targets: Mapping[str, Target]
    """Replaced and never changed, so that reading needs no lock."""
    only_thread: str | None = None
    was_started: bool = False


class Worker:
    """What a queue has under way in this process. The child of a fork gets a new one."""

    def __init__(self, offer: Offer, errands: Errands) -> None:
        self.offer, self.errands = offer, errands
        self.scope = offer.name or UNNAMED + secrets.token_hex(8)
        # A child that took a named queue's work unasked might exit in the middle of it, so it must start the
        # queue itself. An unnamed queue becomes a new one, which only the child feeds.
        self.phase = Phase.STARTED if offer.was_started and not offer.name else Phase.OPEN
        self.loop: EventLoopToken | None = None
        """Where async targets run, unless their work has an origin."""
        self.origins: dict[str, Origin] = {}
        """By task id."""
        self.attempts: dict[str | None, Attempt] = {}
        """By claim."""
        self.reserved: dict[str | None, Delegation] = {}
        """The tasks that it is screening or has put to its approvers, by claim."""
        self.registered_at = 0.0
        self.has_approvers = offer.plugins.implement("whoknows_approve")
        self.has_observers = offer.plugins.implement("whoknows_event")

    @property
    def lease(self) -> float:
        return self.offer.limits.lease

    def demand(self, lane: Lane) -> Demand | None:
        """What it would claim from a lane of its scope, if anything."""
        target = self.offer.targets.get(lane.target)
        if self.phase is Phase.STARTED and target and target.run:
            return Demand(lane, target.capacity, self.offer.only_thread)
        return None

    def screens(self, task: Delegation) -> bool:
        """Whether the task waits to be screened, and this worker can do that."""
        return task.lane == UNSCREENED and task.scope == self.scope and task.target in self.offer.targets

    def drop_reservations(self, tasks: Iterable[Delegation]) -> None:
        """Stop renewing them. Those that were not let in are screened again when their leases run out."""
        for task in tasks:
            self.reserved.pop(task.claim, None)

    def announce(self, task: Delegation) -> None:
        if self.has_observers:
            self.offer.plugins.emit("delegation.status", task.redacted())


class Outcome(NamedTuple):
    event: Event
    output: str | None = None
    error_type: str | None = None


class Attempt:
    """One try at claimed work: submit it, have it marked as accepted, and run it."""

    def __init__(self, worker: Worker, target: Target, history: list[Delegation]) -> None:
        """`history` has the task as it stood after each change that its claim made."""
        self.worker, self.target, self._history = worker, target, history
        self.claimed = history[-1]
        self.job = Job(self.claimed)
        self.origin = worker.origins.get(self.job.task_id) or Origin(Context(), worker.loop)
        self.deadline = time.monotonic() + (target.timeout or inf)
        self.is_in_doubt = False
        """The claim's commit seemed to fail, so its lease may have run out unwatched."""
        self.has_returned = False
        self.hold: Database | None = None
        """Keeps the store open for a late result, if the attempt outlives its queue."""

    def run(self, accept: Callable[[], object]) -> Outcome:
        """`accept` stores that the target has the work, and says whether it is still wanted."""
        try:
            return self._work(accept)
        except BaseException as error:  # A target that calls sys.exit() has only failed its own task.
            return self._after(error)
        finally:
            self.has_returned = True

    def report(self, error: BaseException) -> None:
        job, plugins = self.job, self.worker.offer.plugins
        # The error's text may quote the task, so it is logged only for those who ask for detail.
        log.warning("%s failed task %.12s with %s", job.target, job.task_id, type(error).__name__)
        log.debug("Task %.12s failed", job.task_id, exc_info=error)
        plugins.tell("whoknows_dispatch_error", task_id=job.task_id, target=job.target, error=error)

    def _work(self, accept: Callable[[], object]) -> Outcome:
        job, target, offer = self.job, self.target, self.worker.offer
        assert target.run, "An inbox's work is never claimed."
        for task in self._history:
            self.worker.announce(task)
        if target.submit and not job.cancelled:
            job.handle = self._call(target.submit)
            if not accept():
                job.cancel()
        if job.cancelled:
            return Outcome(Event.CANCEL)
        offer.plugins.tell("whoknows_dispatch_accepted", task_id=job.task_id, target=job.target)
        output = self._call(target.run)
        if not isinstance(output, str):
            raise TypeError(f"The target {target.name} returned {type(output).__name__}, not text.")
        if len(output) > offer.limits.size:
            return Outcome(Event.OVERFLOW)
        return Outcome(success(self.claimed), output)

    def _after(self, error: BaseException) -> Outcome:
        job = self.job
        if job.cancelled:
            return Outcome(Event.FAIL)
        self.report(error)
        if not isinstance(error, NotSubmitted):
            job.cancel()  # Whatever `submit` started must not run on unwatched.
            return Outcome(Event.FAIL, error_type=type(error).__name__)
        if job.attempt < self.claimed.max_attempts:
            # The slot is kept through the pause, so later work cannot overtake.
            cancelled = threading.Event()
            job.on_cancel(cancelled.set)
            cancelled.wait(self.worker.offer.limits.backoff * 2 ** (job.attempt - 1))
        return Outcome(Event.REQUEUE, error_type=type(error).__name__)

    def _call(self, function: Callable[[Job], object]) -> object:
        # Only the target is a hop away. This thread goes on to call hooks and start other work.
        hop = HOPS.set(MAX_DEPTH)
        try:
            value = function(self.job)
            return self._wait_for(value) if inspect.isawaitable(value) else value
        finally:
            HOPS.reset(hop)

    def _wait_for(self, value: Awaitable[object]) -> object:
        """In the origin's event loop if that still runs, since an async client is tied to its loop."""
        loop = self.origin.loop
        if loop and cast(asyncio.AbstractEventLoop, loop.native_token).is_running():
            result = from_thread.run(self._await, value, token=loop)
        else:
            result = asyncio.run(self._await(value))
        if isinstance(result, BaseException):
            raise result
        return result

    async def _await(self, value: Awaitable[object]) -> object:
        """Errors come back as values, because a SystemExit would stop the caller's event loop."""
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        # Not a cancel scope, which would also cancel whatever the target awaits as it tidies up.
        self.job.on_cancel(lambda: task.done() or loop.call_soon_threadsafe(task.cancel))
        try:
            return await value
        except BaseException as error:
            return error
