"""The queue as its users see it."""

import asyncio
import logging
import os
import re
import secrets
import time
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any, ParamSpec, Self, TypeVar

from whoknows.errors import StoreError, UsageError
from whoknows.plugins import Plugins
from whoknows.queue.admission import Limits, is_too_large, new_task, objection, read_request
from whoknows.queue.backlog import Backlog
from whoknows.queue.dispatcher import Dispatcher, Origin
from whoknows.queue.keeper import Keeper
from whoknows.queue.ledger import Ledger
from whoknows.queue.request import Request, SourceTurn, check_name, identify
from whoknows.queue.states import UNNAMED, Delegation, Event, Reason, Receipt, Status, allows
from whoknows.queue.tables import Reads
from whoknows.queue.target import Target
from whoknows.store import open_database

log = logging.getLogger("whoknows")

P = ParamSpec("P")
T = TypeVar("T")
Chooser = Callable[[], str | None]

# Not the loop's own pool: a chooser may wait for a selector, which needs that pool to resolve a host.
_OFFLOAD = ThreadPoolExecutor(32, "whoknows-offload")
_CALLERS_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("whoknows_loop", default=None)


class Queue:
    """A durable queue of one-hop delegations. Safe to share between threads and event loops.

    Queues with the same `name` and store share their targets and work, across processes and
    restarts. Without a name, the targets are this object's alone, and waiting work dies with it.
    Nothing runs here before `start()` or a `with` block.
    """

    def __init__(
        self,
        targets: Iterable[Target] = (),
        *,
        name: str | None = None,
        store: str | os.PathLike[str] | None = None,
        limits: Limits | None = None,
        plugins: Iterable[object] = (),
    ) -> None:
        if name is not None:
            check_name(name, "A queue's name")
        self.name, self.limits = name, limits or Limits()
        self._scope = name or UNNAMED + secrets.token_hex(8)
        hooks = Plugins(plugins)
        self._dispatcher = Dispatcher(open_database(store), self._scope, hooks, self.limits)
        self._keeper = Keeper(self._dispatcher)
        self._commit, self._tables = self._dispatcher.commit, self._dispatcher.tables
        self._backlog = Backlog(self.limits.backlog)
        self._closed = False
        self.register(*targets)

    # Targets and dispatch

    def register(self, *targets: Target) -> None:
        """Offer to run these targets' work in this process."""
        names = list(self._dispatcher.targets)
        for target in targets:
            if not isinstance(target, Target):
                raise UsageError(f"Pass each target as Target(name, run); got {type(target).__name__}.")
            if target.name in names:
                raise UsageError(f"The target {target.name!r} is already registered with this queue.")
            names.append(target.name)

        if targets:
            lease = None if self.name else self.limits.lease
            self._commit(lambda ledger: ledger.register(self._scope, targets, lease))
            self._dispatcher.targets.update({target.name: target for target in targets})
            self._keeper.look()

    def unregister(self, name: str) -> None:
        """Withdraw a target for every process. Work that waits for it fails as `target_missing`."""
        self._dispatcher.targets.pop(name, None)
        self._commit(lambda ledger: ledger.retire(self._scope, name, Event.LOSE_TARGET))

    def start(self, thread: str | None = None) -> Self:
        """Run the registered targets' work from now on, beginning with what is waiting.

        With a `thread`, this queue leaves other threads' work to other processes, and goes on doing so.
        """
        if thread is not None:
            check_name(thread, "A thread")
            self._dispatcher.only_thread = thread
        if not self._dispatcher.claiming:
            self._keeper.start()
            self._dispatcher.claiming = True
            self._keeper.look()
        return self

    def recover(self) -> None:
        """Settle what dead processes left and what is too old. A queue in use does this by itself."""
        self._keeper.recover()

    def close(self, grace: float = 10) -> None:
        """Take no more work, and give running work `grace` seconds before it is treated as in a crash."""
        if self._closed:
            return
        self._closed = True
        try:
            self._dispatcher.drain(time.monotonic() + grace)
        finally:
            self._keeper.stop()
            try:
                self._dispatcher.leave()
            except StoreError as error:
                log.warning("The queue's work will be settled when its leases run out. %s", error)
            self._dispatcher.database.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._dispatcher.loop = asyncio.get_running_loop()
        return await asyncio.to_thread(self.start)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    # Delegating

    def delegate(
        self,
        to: str | Chooser,
        task: str,
        *,
        turn: SourceTurn,
        context: str | None = None,
        then: Iterable[tuple[str, str]] = (),
        options: Mapping[str, Any] | None = None,
        depth: object = None,
        ticket: str | None = None,
    ) -> Receipt:
        """Store work for a target, and return once it is on disk. A refusal is a `failed` receipt.

        `to` is a target's name, or a function that picks one and is not called for a duplicate.
        `then` lists further `(target, task)` steps, each given the result of the one before.
        `options` are JSON values for the target. `depth` can add to the hops that are known.
        With a `ticket`, the source's requests with the same one are duplicates until `collect`.
        """
        if not isinstance(turn, SourceTurn):
            raise UsageError(
                "Pass turn=SourceTurn(source), and use one SourceTurn for all that a source asks in a turn."
            )
        if ticket is not None:
            check_name(ticket, "A ticket")
        request = read_request("" if callable(to) else to, task, context, then, options)
        if is_too_large(request, self.limits):
            return self._refused(Receipt("failed", identify(self.name, turn, None), reason=Reason.TOO_LARGE))
        task_id = identify(self.name, turn, request)
        reason = objection(turn, request, depth)
        try:
            if callable(to) and not reason:
                asked = new_task(task_id, self._scope, turn, request, self.limits, time.time())
                if known := self._tables.get(task_id) or self._tables.holder(asked._replace(ticket=ticket)):
                    return known.receipt(duplicate=True)
                request = replace(
                    request, steps=(request.steps[0]._replace(to=to() or ""), *request.steps[1:])
                )
                reason = objection(turn, request, depth)
            receipt = (
                Receipt("failed", task_id, reason=reason)
                if reason
                else self._admit(task_id, turn, request, ticket)
            )
        except StoreError as error:
            log.error("Task %.12s could not be stored. %s", task_id, error)
            receipt = Receipt("failed", task_id, reason=Reason.QUEUE_PERSIST_FAILED)
        return self._refused(receipt) if receipt.state == "failed" and not receipt.duplicate else receipt

    async def adelegate(self, to: str | Chooser, task: str, *, turn: SourceTurn, **details: Any) -> Receipt:
        """`delegate`, without blocking. Async targets then run in the caller's event loop."""
        return await self.offload(self.delegate, to, task, turn=turn, **details)

    async def offload(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function that delegates on a thread, as if it had delegated from this event loop."""
        self._dispatcher.loop = loop = asyncio.get_running_loop()

        def call() -> T:
            _CALLERS_LOOP.set(loop)
            return function(*args, **kwargs)

        return await loop.run_in_executor(_OFFLOAD, copy_context().run, call)

    def wait(
        self, task_id: str, timeout: float | None = None, *, stop_for_approval: bool = False
    ) -> Delegation:
        """The task once it has finished, or as it stands after `timeout` seconds. It goes on regardless."""
        task_id = self._prepare_to_wait(task_id)
        # Watch before looking, so that a change between the two is not missed.
        with self._dispatcher.waiters.watch(task_id, stop_for_approval) as future, suppress(TimeoutError):
            self._look_at(task_id)
            return future.result(timeout)
        return self._require(task_id)

    async def await_task(
        self,
        task_id: str,
        timeout: float | None = None,  # noqa: ASYNC109 - it returns the task, and does not raise
        *,
        stop_for_approval: bool = False,
    ) -> Delegation:
        """`wait`, without blocking."""
        task_id = await asyncio.to_thread(self._prepare_to_wait, task_id)
        with self._dispatcher.waiters.watch(task_id, stop_for_approval) as future, suppress(TimeoutError):
            await asyncio.to_thread(self._look_at, task_id)
            return (
                future.result()
                if future.done()
                else await asyncio.wait_for(asyncio.wrap_future(future), timeout)
            )
        return await asyncio.to_thread(self._require, task_id)

    def is_busy(self, target: str) -> bool:
        """Whether a target has no room now or, for an inbox, holds work that it has not reported."""
        terms = self._tables.terms(self._scope, target)
        is_full = terms and len(self._tables.slots((self._scope, target, ""))) >= terms.capacity
        return bool(is_full or self.taken(target))

    # Outcomes that the source collects later

    def uncollected(
        self, source: str, thread: str, *, skip: Container[str] = (), limit: int | None = None
    ) -> list[Delegation]:
        """The source's finished tasks that still have their ticket, oldest first.

        Tasks whose id is in `skip`, and those beyond `limit`, are not read.
        """
        ids = [each for each in self._tables.uncollected(self._scope, source, thread) if each not in skip]
        tasks = map(self._tables.get, ids[:limit])
        return [task for task in tasks if task and task.state != "queued"]  # Not erased or retried meanwhile.

    def collect(self, task_id: str) -> Delegation | None:
        """Give up a finished task's ticket. Of all callers in all processes, one gets the task."""
        whole_id = self._require(task_id).task_id
        return self._commit(lambda ledger: ledger.collect(whole_id))

    # Inboxes

    def take(self, inbox: str) -> Delegation | None:
        """The next task that waits for an inbox, now running. Each is given to one caller."""
        self._check_inbox(inbox)

        def take(ledger: Ledger) -> Delegation | None:
            for lane in ledger.tables.waiting_lanes(self._scope, inbox):
                while waiting := ledger.tables.next_in_line(lane, 1):
                    if (task := ledger.take(*waiting)).status is Status.RUNNING:
                        return task
            return None

        return self._commit(take)

    def taken(self, inbox: str) -> list[Delegation]:
        """What an inbox has taken and not yet reported, oldest first."""
        return self._tables.taken(self._scope, inbox)

    def report(self, task_id: str, result: str, *, inbox: str) -> Delegation:
        """Store an inbox's result. Only the inbox that has the task may, and only once."""
        self._check_inbox(inbox)
        if not isinstance(result, str) or len(result) > self.limits.size:
            raise UsageError(f"A result must be text of up to {self.limits.size:,} characters.")
        seen = self._require(task_id)

        def report(ledger: Ledger) -> Delegation:
            task = ledger.tables.get(seen.task_id) or seen
            if (task.scope, task.target) != (self._scope, inbox):
                raise UsageError(f"Cannot report task {task.task_id[:12]}: it is not with {inbox}.")
            if reported := ledger.report(task, result):
                return reported
            raise UsageError(f"Cannot report task {task.task_id[:12]}: its status is {task.status}.")

        return self._commit(report)

    # Looking and deciding. These reach every task in the store, whichever queue it belongs to.

    def get(self, task_id: str) -> Delegation | None:
        """The task with this id, or with the only id that starts so."""
        found = self._tables.starting_with(task_id) if re.fullmatch("[0-9a-f]{4,64}", task_id) else []
        if len(found) > 1:
            raise UsageError(f"Several task ids start with {task_id}. Give more of the id.")
        return found[0] if found else None

    def tasks(
        self, *, name: str | None = None, status: str | None = None, limit: int | None = 100
    ) -> list[Delegation]:
        """The newest tasks first, optionally of one named queue or in one status."""
        if status is not None and status not in list(Status):
            raise UsageError(f"The status must be one of {', '.join(Status)}; got {status!r}.")
        return self._tables.newest(limit, scope=name, status=status)

    def approve(self, task_id: str, *, step: int | None = None) -> Delegation:
        """Say yes to held work. Pass the `step` that was shown, and the yes cannot land on a later one."""
        return self._decide(task_id, Event.APPROVE, step)

    def deny(self, task_id: str) -> Delegation:
        """Say no to held work, for good."""
        return self._decide(task_id, Event.DENY)

    def cancel(self, task_id: str) -> Delegation:
        """Fail a task as `cancelled`, and tell its target to stop. A finished task stays as it is."""
        return self._decide(task_id, Event.CANCEL)

    def retry(self, task_id: str) -> Delegation:
        """Run a failed task again, from the step that failed. This is for a person: it may repeat effects."""
        return self._decide(task_id, Event.RETRY)

    def export(self) -> dict[str, Any]:
        """Every task in the store, text included, as an `openmaus.delegations.v2` document."""
        from whoknows.queue.document import write_document

        return write_document(self._tables.newest(None)[::-1])

    def load(self, document: object) -> int:
        """Import a document whole or not at all, and return how many of its tasks were new."""
        from whoknows.queue.document import read_document

        tasks = read_document(document, self.name, self.limits, time.time())
        return self._commit(lambda ledger: sum(map(ledger.adopt, tasks)))

    def _admit(self, task_id: str, turn: SourceTurn, request: Request, ticket: str | None) -> Receipt:
        origin = Origin(copy_context(), _CALLERS_LOOP.get())

        def admit(ledger: Ledger) -> Receipt:
            task = new_task(task_id, self._scope, turn, request, self.limits, ledger.now)
            receipt = ledger.admit(task._replace(ticket=ticket) if ticket else task, self._backlog)
            if ledger.changes and not self.name:
                self._dispatcher.origins[task_id] = origin
            return receipt

        if not self.name:  # Its work lasts only as long as it is seen to be alive.
            self._keeper.start()
            self._keeper.renew()
        return self._commit(admit, reads=Reads(request=(task_id, turn.run_id)))

    def _check_inbox(self, name: str) -> None:
        target = self._dispatcher.targets.get(name)
        if target is None or target.run:
            raise UsageError(f"{name!r} is not an inbox of this queue.")

    def _refused(self, receipt: Receipt) -> Receipt:
        self._dispatcher.plugins.emit("delegation.status", receipt.to_json() | {"status": "refused"})
        return receipt

    def _prepare_to_wait(self, task_id: str) -> str:
        """Returns the whole id."""
        self._keeper.start()
        return task_id if len(task_id) == 64 else self._require(task_id).task_id

    def _look_at(self, task_id: str) -> None:
        self._dispatcher.notice(self._require(task_id))

    def _require(self, task_id: str) -> Delegation:
        if task := self.get(task_id):
            return task
        raise UsageError(f"No task has the id {task_id!r:.80}. Refused requests and old tasks are not kept.")

    def _decide(self, task_id: str, event: Event, step: int | None = None) -> Delegation:
        seen = self._require(task_id)

        def decide(ledger: Ledger) -> Delegation:
            task = ledger.tables.get(seen.task_id) or seen
            if event is Event.CANCEL and not allows(task, event):
                return task
            if obstacle := _obstacle(ledger, task, event, step):
                raise UsageError(f"Cannot {event.name.lower()} task {task.task_id[:12]}: {obstacle}.")
            return ledger.apply(task, event)

        return self._commit(decide)


def _obstacle(ledger: Ledger, task: Delegation, event: Event, step: int | None) -> str | None:
    if not allows(task, event):
        return f"its status is {task.status}" + (f" ({task.reason})" if task.state == "failed" else "")
    if step not in (None, task.step):
        return "it has moved on to another step"
    if event is Event.RETRY:
        if task.slot is not None:
            return "its last attempt has not stopped yet"
        if not task.request.steps[0].task:
            return "it was imported without its text"
        if not ledger.tables.terms(task.scope, task.target):
            return f"its target {task.target} is gone"
    return None
