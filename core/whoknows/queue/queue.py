"""The queue as its users see it. Each method checks its arguments, and leaves changes to the runner."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import EventLoopToken, RunVar, current_token

from whoknows.errors import StoreError, UsageError
from whoknows.plugins import Plugins, listed
from whoknows.queue import admission, changes
from whoknows.queue.request import Limits, SourceTurn, TaskRequest, check_name, identify, read_request
from whoknows.queue.runner import Runner
from whoknows.queue.states import Delegation, Event, Receipt, Status, TaskReason
from whoknows.queue.tables import Lane, OpenTables, Tables
from whoknows.queue.target import Target
from whoknows.queue.worker import Offer, Origin, Worker
from whoknows.store import open_database
from whoknows.store.forks import PerProcess

log = logging.getLogger("whoknows")

P = ParamSpec("P")
T = TypeVar("T")
PickTarget = Callable[[], str | None]
WriteNotes = Callable[[str], str]

_CALLERS_LOOP: ContextVar[EventLoopToken | None] = ContextVar("whoknows_loop", default=None)
"""On a thread that delegates for an event loop, that loop."""
_OFFLOADED: RunVar[CapacityLimiter] = RunVar("whoknows_offloaded")
"""Bounds those threads. A loop's default bound will not do: they may wait for a selector that needs it."""


class Queue:
    """A durable queue of one-hop delegations. Safe to share between threads and event loops.

    Nothing runs in this process before `start()` or a `with` block. Wherever a method takes a `task_id`,
    its first four or more digits will do. Unless a method says otherwise, it raises `StoreError` if the
    store cannot be used or the queue is closed.

    In the child of a fork, a named queue runs tasks only after a new `start()`, so that a short-lived child
    cannot exit in the middle of one. An unnamed queue becomes a separate queue with the same targets.

    Args:
        targets: Those whose work this process offers to run.
        name: Queues with the same name and store share their targets and work, across processes and
            restarts. Without a name, the targets are this object's alone, and waiting work dies with it.
        store: A SQLite file's path, `":memory:"` or a PostgreSQL URL. By default `WHOKNOWS_STORE`, or else
            `.whoknows/` in the working folder.
        limits: Bounds on attempts, age and size, in place of the defaults.
        plugins: Objects with hooks, such as approvers and observers.
        guest: What this queue delegates must also pass the limits, vetoes and approvers of a queue that
            has the target.

    Raises:
        UsageError: An argument or a plugin is not valid.
        StoreError: The store cannot be opened.
    """

    def __init__(
        self,
        targets: Iterable[Target] = (),
        *,
        name: str | None = None,
        store: str | os.PathLike[str] | None = None,
        limits: Limits | None = None,
        plugins: Iterable[object] = (),
        guest: bool = False,
    ) -> None:
        if name is not None:
            check_name(name, "A queue's name")
        elif guest:
            raise UsageError("A guest needs the name of the queue that it delegates to.")
        self.name, self.limits = name, limits or Limits()
        given = listed(plugins)
        self._heeded = {id(plugin): plugin for plugin in given}
        self._plugins = Plugins(given)  # Before the store is opened, since it may refuse one.
        self._database = open_database(store)
        self._offer = Offer(
            self._database, name, guest, self.limits, self._plugins, vetoers=self._plugins, targets={}
        )
        self._tables = Tables(self._database.read)
        self._here = PerProcess(partial(_join, self._offer))
        self._is_closing = False
        self.register(*targets)
        self._plugins.tell("whoknows_queue_opened", queue=self)

    # Targets and dispatch

    def register(self, *targets: Target) -> None:
        """Offer to run these targets' work in this process.

        Raises:
            UsageError: One is not a `Target`, or its name is registered with this queue already.
        """
        names = set(self._offer.targets)
        for target in targets:
            if not isinstance(target, Target):
                raise UsageError(f"Pass each target as Target(name, run); got {type(target).__name__}.")
            if target.name in names:
                raise UsageError(f"The target {target.name!r} is already registered with this queue.")
            names.add(target.name)
        if targets:
            self._runner.register(self._worker, targets)

    def unregister(self, name: str) -> None:
        """Withdraw the target `name` for every process. Work that waits for it fails as `target_missing`."""
        self._runner.unregister(self._worker, name)

    def heed(self, plugins: Iterable[object]) -> None:
        """Put guests' work to the vetoes of these `plugins` too. A veto sees a task as a user's message.

        A `Delegator` does this with its team's plugins, so make it before you start the queue.
        """
        heeded = self._heeded | {id(plugin): plugin for plugin in plugins}
        if len(heeded) > len(self._heeded):
            self._offer.vetoers = Plugins(heeded.values())
            self._heeded = heeded

    def start(self, thread: str | None = None) -> Self:
        """Run the registered targets' work from now on, beginning with what is waiting.

        Args:
            thread: Run only this conversation's work, and leave the rest to other processes from now on.

        Returns:
            The queue itself.

        Raises:
            StoreError: Also if the store was restored from a backup, and no person has accepted that yet.
        """
        if thread is not None:
            check_name(thread, "A thread")
            self._offer.only_thread = thread
        self._runner.start(self._worker)
        return self

    def recover(self) -> None:
        """Settle what dead processes left and what is too old. A queue in use does this by itself."""
        self._runner.recover(self._worker)

    def close(self, grace: float = 10) -> None:
        """Take no more work, and let go of the store. It raises nothing, and a second call does nothing.

        Args:
            grace: The seconds that running work has to finish. After that it is treated as in a crash,
                and whatever it still returns is kept as the task's `late_result`.
        """
        if not self._is_closing:
            self._is_closing = True
            with closing(self._database):
                self._runner.close(self._worker, grace)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._worker.loop = current_token()
        return await asyncio.to_thread(self.start)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    # Delegating

    def delegate(
        self,
        to: str | PickTarget,
        task: str,
        *,
        turn: SourceTurn,
        context: str | None = None,
        then: Iterable[tuple[str, str]] = (),
        options: Mapping[str, Any] | None = None,
        depth: object = None,
        ticket: str | None = None,
        notes: WriteNotes | None = None,
    ) -> Receipt:
        """Store work for a target, and return once it is on disk.

        Args:
            to: A target's name, or a function that picks one. That is not called for a duplicate.
            task: What the target should do.
            turn: Who asks, and in which turn. An equal request in the same turn is a duplicate.
            context: Background for every step.
            then: Further `(target, task)` steps, each given the result of the one before.
            options: JSON values for the target.
            depth: The hops already made, if that is more than whoknows can see for itself.
            ticket: Until the outcome is collected, the source's requests with the same ticket in the same
                thread are duplicates, whatever their turn.
            notes: Takes the first target's name, and returns text to store at the end of the context.
                A repeated request is a duplicate even if that text has changed.

        Returns:
            The receipt. A refusal is a `failed` receipt, and so is a store that cannot be written.

        Raises:
            UsageError: An argument has the wrong type, or the task is empty.
        """
        if not isinstance(turn, SourceTurn):
            raise UsageError(
                "Pass turn=SourceTurn(source), and use one SourceTurn for all that a source asks in a turn."
            )
        if ticket is not None:
            check_name(ticket, "A ticket")
        first, pick = ("", to) if callable(to) else (to, None)
        request = read_request(first, task, context, then, options)
        receipt = self._receive(turn, request, pick, notes, depth, ticket)
        if receipt.state == "failed" and not receipt.duplicate:
            self._plugins.emit("delegation.status", receipt.to_json() | {"status": "refused"})
        return receipt

    async def adelegate(
        self, to: str | PickTarget, task: str, *, turn: SourceTurn, **details: Any
    ) -> Receipt:
        """`delegate`, without blocking. Async targets then run in the caller's event loop."""
        return await self.offload(self.delegate, to, task, turn=turn, **details)

    async def offload(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a `function` that delegates on a thread, as if it had delegated from this event loop.

        Returns:
            What the function returns. What it raises is raised here.
        """
        self._worker.loop = loop = current_token()
        if not _OFFLOADED.get(None):
            _OFFLOADED.set(CapacityLimiter(32))

        def call() -> T:
            _CALLERS_LOOP.set(loop)
            return function(*args, **kwargs)

        return await to_thread.run_sync(call, abandon_on_cancel=True, limiter=_OFFLOADED.get())

    def wait(
        self, task_id: str, timeout: float | None = None, *, stop_for_approval: bool = False
    ) -> Delegation:
        """Wait for a task to end. The task goes on whether or not anybody waits.

        Args:
            task_id: From its receipt.
            timeout: The most seconds to wait. By default there is no limit.
            stop_for_approval: Also return when the task needs a person's answer.

        Returns:
            The task as it then stands.

        Raises:
            UsageError: No task has this id.
        """
        task_id = self._whole_id(task_id)
        # Watch before looking, so that a change between the two is not missed.
        with self._watch(task_id, stop_for_approval) as future, suppress(TimeoutError):
            self._runner.notice(self._require(task_id))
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
        whole_id = await asyncio.to_thread(self._whole_id, task_id)
        with self._watch(whole_id, stop_for_approval) as future, suppress(TimeoutError):
            await asyncio.to_thread(lambda: self._runner.notice(self._require(whole_id)))
            if future.done():
                return future.result()
            return await asyncio.wait_for(asyncio.wrap_future(future), timeout)
        return await asyncio.to_thread(self._require, whole_id)

    def is_busy(self, target: str) -> bool:
        """Whether `target` has no room now or, for an inbox, holds work that it has not reported."""
        scope = self._worker.scope
        terms = self._tables.terms(scope, target)
        is_full = terms and self._tables.slots_taken(Lane(scope, target, "")) >= terms.capacity
        return bool(is_full or self._tables.taken(scope, target, limit=1))

    def delay(self, target: str, thread: str = "") -> float:
        """For how many seconds the next task in a target's line has waited, whichever process sent it.

        Args:
            target: Its name.
            thread: Picks the line of a target that has one for each conversation.

        Returns:
            0 if nothing waits, or if this queue is closed.
        """
        if self._is_closing:
            return 0
        lanes = {Lane(self._worker.scope, target, name) for name in ("", thread)}
        now = time.time()
        joined = filter(None, map(self._tables.waiting_since, lanes))
        return max(now - min(joined, default=now), 0)

    # Outcomes that the source collects later

    def uncollected(
        self, source: str, thread: str, *, skip: Container[str] = (), limit: int | None = None
    ) -> list[Delegation]:
        """The finished tasks that still have their ticket, oldest first.

        Args:
            source: Who asked for them.
            thread: In which conversation.
            skip: The ids of tasks to leave out.
            limit: The most to return.
        """
        owed = self._tables.uncollected(self._worker.scope, source, thread)
        ids = [task_id for task_id in owed if task_id not in skip]
        tasks = map(self._tables.get, ids[:limit])
        return [task for task in tasks if task and task.state != "queued"]  # Not erased or retried meanwhile.

    def collect(self, task_id: str) -> Delegation | None:
        """Give up a finished task's ticket.

        If this raises `StoreError`, the ticket may have been given up all the same, so read the task with
        `get`. A task that a person retries can be collected again.

        Returns:
            The task, to one of all the callers in all processes. None to the others, and until it has ended.

        Raises:
            UsageError: No task has this id.
        """
        whole_id = self._require(task_id).task_id
        return self._commit(changes.collect, whole_id)

    # Inboxes

    def take(self, inbox: str) -> Delegation | None:
        """Fetch the next task that waits for `inbox`. Each is given to one caller.

        A taken task survives a restart, and fails only at the `age` limit.

        Returns:
            The task, now running, or None if there is none.

        Raises:
            UsageError: This queue has no such inbox.
        """
        self._open_inbox(inbox)
        return self._commit(changes.take, self._worker.scope, inbox)

    def taken(self, inbox: str) -> list[Delegation]:
        """What `inbox` has taken and not yet reported, oldest first."""
        return self._tables.taken(self._worker.scope, inbox)

    def report(self, task_id: str, result: str, *, inbox: str) -> Delegation:
        """Store the `result` of a task that `inbox` has.

        Returns:
            The task, now completed or at the next step of its chain.

        Raises:
            UsageError: The task is not with this inbox or was reported already, or the result is too long.
        """
        self._open_inbox(inbox)
        if not isinstance(result, str) or len(result) > self.limits.size:
            raise UsageError(f"A result must be text of up to {self.limits.size:,} characters.")
        return self._commit(changes.report, self._require(task_id), result, self._worker.scope, inbox)

    # Looking and deciding. These reach every task in the store, whichever queue it belongs to.

    def get(self, task_id: str) -> Delegation | None:
        """The task with this id, or None if there is none.

        Raises:
            UsageError: Several ids start with these digits.
        """
        found = self._tables.starting_with(task_id) if re.fullmatch("[0-9a-f]{4,64}", task_id) else []
        if len(found) > 1:
            raise UsageError(f"Several task ids start with {task_id}. Give more of the id.")
        return found[0] if found else None

    def tasks(
        self, *, name: str | None = None, status: str | None = None, limit: int | None = 100
    ) -> list[Delegation]:
        """The store's tasks, newest first.

        Args:
            name: Only those of the queue with this name.
            status: Only those in this status, such as `"awaiting_approval"`.
            limit: The most to return, or None for all.

        Raises:
            UsageError: There is no such status.
        """
        if status is not None and status not in list(Status):
            raise UsageError(f"The status must be one of {', '.join(Status)}; got {status!r}.")
        return self._tables.newest(limit, scope=name, status=status)

    def approve(self, task_id: str, *, step: int | None = None, revision: int | None = None) -> Delegation:
        """Say yes to a task that awaits approval.

        Args:
            task_id: From its receipt.
            step: Answer only if the task is still at this step of its chain.
            revision: That of the task as the person saw it. The answer then cannot land on a later step,
                or on a retry of the same one.

        Returns:
            The task, now in its target's line.

        Raises:
            UsageError: There is no such task, it does not await approval, or it has changed.
        """
        return self._decide(task_id, Event.APPROVE, step, revision)

    def deny(self, task_id: str, *, step: int | None = None, revision: int | None = None) -> Delegation:
        """Say no, for good, and return the failed task. The arguments and errors are those of `approve`."""
        return self._decide(task_id, Event.DENY, step, revision)

    def cancel(self, task_id: str) -> Delegation:
        """Fail a task as `cancelled`, and tell its target to stop.

        Returns:
            The task. One that had ended stays as it was.

        Raises:
            UsageError: No task has this id.
        """
        return self._decide(task_id, Event.CANCEL)

    def retry(self, task_id: str, *, revision: int | None = None) -> Delegation:
        """Run a failed task again, from the step that failed. This is for a person: it may repeat effects.

        Args:
            task_id: From its receipt.
            revision: As for `approve`.

        Returns:
            The task, which a worker must screen. It needs a new approval unless its target is free.

        Raises:
            UsageError: It has not failed, was denied or has changed, its last attempt still runs, its target
                is gone, or it belongs to another queue that has no name.
        """
        return self._decide(task_id, Event.RETRY, revision=revision)

    def export(self) -> dict[str, Any]:
        """Every task in the store, text included, as an `openmaus.delegations.v2` document.

        Its form is `{schema, pending: {threadId: [item]}, outcomes: {taskId: outcome}}`.
        """
        from whoknows.queue.document import write_document

        return write_document(self._tables.newest(None)[::-1])

    def load(self, document: object) -> int:
        """Import a `document` such as `export` returns, whole or not at all.

        It skips tasks that are already there, keeps tickets, and carries over no approval. A task that was
        running fails as `dispatch_outcome_unknown_after_restart`, and an item with the status
        `waiting_source` as `source_turn_failed`.

        Returns:
            How many of its tasks were new.

        Raises:
            UsageError: The document is not valid. The message says where.
        """
        from whoknows.queue.document import read_document

        tasks = read_document(document, self.name, self.limits, time.time())
        return self._commit(lambda tables: sum(admission.adopt(tables, task) for task in tasks))

    def _receive(
        self,
        turn: SourceTurn,
        request: TaskRequest,
        pick: PickTarget | None,
        notes: WriteNotes | None,
        depth: object,
        ticket: str | None,
    ) -> Receipt:
        """The task's id is that of the request as asked, before `pick` and `notes` have added to it."""
        if request.exceeds(self.limits):
            return Receipt("failed", identify(self.name, turn, None), reason=TaskReason.TOO_LARGE)
        task_id = identify(self.name, turn, request)
        reason = admission.refusal(turn, request, depth)
        try:
            if pick and not reason:
                tables, scope = self._tables, self._worker.scope
                if known := tables.get(task_id) or tables.holder(scope, turn.source, turn.thread, ticket):
                    return known.receipt(duplicate=True)
                request = request.sent_to(pick() or "")
                reason = admission.refusal(turn, request, depth)
            to = request.steps[0].to
            if notes and to and not reason:
                request = request.with_notes(notes(to))
                reason = TaskReason.TOO_LARGE if request.exceeds(self.limits) else None
            if reason:
                return Receipt("failed", task_id, reason=reason)
            origin = Origin(copy_context(), _CALLERS_LOOP.get())
            return self._runner.admit(self._worker, task_id, turn, request, ticket, origin)
        except StoreError as error:
            log.error("Task %.12s could not be stored. %s", task_id, error)
            return Receipt("failed", task_id, reason=TaskReason.QUEUE_PERSIST_FAILED)

    def _require(self, task_id: str) -> Delegation:
        if task := self.get(task_id):
            return task
        raise UsageError(f"No task has the id {task_id!r:.80}. Refused requests and old tasks are not kept.")

    def _whole_id(self, task_id: str) -> str:
        return task_id if len(task_id) == 64 else self._require(task_id).task_id

    def _open_inbox(self, name: str) -> None:
        target = self._offer.targets.get(name)
        if target is None or target.run:
            raise UsageError(f"{name!r} is not an inbox of this queue.")
        self._runner.open_inbox(self._worker, target)

    def _decide(
        self, task_id: str, event: Event, step: int | None = None, revision: int | None = None
    ) -> Delegation:
        return self._commit(changes.decide, self._require(task_id), event, self._worker.scope, step, revision)

    def _commit(
        self, change: Callable[Concatenate[OpenTables, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self._runner.commit(self._worker, lambda tables: change(tables, *args, **kwargs))

    def _watch(self, task_id: str, stop_for_approval: bool) -> AbstractContextManager[Future[Delegation]]:
        return self._runner.watch(self._worker, task_id, stop_for_approval)

    @property
    def _runner(self) -> Runner:
        return self._here.get()[0]

    @property
    def _worker(self) -> Worker:
        return self._here.get()[1]


def _join(offer: Offer) -> tuple[Runner, Worker]:
    runner = Runner.of(offer.database)
    return runner, runner.new_worker(offer)
