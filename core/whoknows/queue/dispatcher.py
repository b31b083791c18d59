"""Makes changes, and sets off what follows from them: events, work, approvals and waiting callers.

Work is claimed in the very transaction that makes it possible, the one that stores the request or
frees the slot. So nothing polls, and a task that arrives just as its target finishes is not missed.
"""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from itertools import cycle
from typing import NamedTuple, TypeVar, cast

from whoknows.errors import StoreError
from whoknows.plugins import Plugins
from whoknows.queue.admission import Limits
from whoknows.queue.approvers import verdict
from whoknows.queue.attempt import Attempt
from whoknows.queue.committer import Committer, Write
from whoknows.queue.ledger import Ledger
from whoknows.queue.states import LOBBY, UNNAMED, Delegation, Event, Status
from whoknows.queue.tables import NO_READS, CommittedTables, Lane, Reads
from whoknows.queue.target import Target
from whoknows.queue.threads import Threads
from whoknows.queue.waiters import Waiters
from whoknows.store import Database, Transaction

log = logging.getLogger("whoknows")
T = TypeVar("T")


class Origin(NamedTuple):
    """Where work was asked for. An unnamed queue runs it there, as a direct call would."""

    context: Context
    loop: asyncio.AbstractEventLoop | None


class Dispatcher:
    def __init__(self, database: Database, scope: str, plugins: Plugins, limits: Limits) -> None:
        self.database, self.scope, self.plugins, self.limits = database, scope, plugins, limits
        self.tables = CommittedTables(database)
        self.targets: dict[str, Target] = {}
        self.waiters = Waiters()
        self.origins: dict[str, Origin] = {}
        self.loop: asyncio.AbstractEventLoop | None = None
        """Where async targets run when their work has no origin."""
        self.claiming = False
        self.only_thread: str | None = None
        self._committer = Committer(database, self._transact, self._enlist)
        self._threads = Threads()
        self._reviewing: set[tuple[str, int]] = set()
        self._reviews_under_way = 0
        self._attempts: set[Attempt] = set()
        self._activity = threading.Condition(threading.Lock())

    def commit(
        self,
        work: Callable[[Ledger], T],
        *,
        sync: bool = True,
        reads: Reads = NO_READS,
        frees_thread: bool = False,
    ) -> T:
        """Run `work` in a transaction that it may share. It may run more than once, on any thread."""
        write = Write(work, sync, reads, frees_thread)
        self._committer.commit(write)
        self._set_off(write)
        return cast(T, write.result)

    def resolve_doubts(self) -> None:
        """Set off what follows from commits that reported an error, if they succeeded after all."""
        for write in self._committer.landed_after_all():
            for attempt in write.attempts:
                attempt.in_doubt = True
            self._set_off(write)

    def notice(self, task: Delegation) -> None:
        """Act on how a task stands, whichever process changed it."""
        if task.state != "queued":
            self.origins.pop(task.task_id, None)
            for attempt in self.attempts() if task.claim else ():
                if attempt.claimed.claim == task.claim:
                    attempt.job.cancel()
            self.waiters.tell(task)
        elif task.status is Status.AWAITING_APPROVAL and self._needs_a_person(task):
            self.waiters.tell(task)

    def review_aside(self, review: Callable[[], None]) -> None:
        """Run `review` on a thread: a veto or an approver may take any time, and no lease must wait."""
        context = copy_context()

        def run() -> None:
            try:
                context.run(review)
            finally:
                with self._activity:
                    self._reviews_under_way -= 1
                    self._activity.notify_all()

        with self._activity:
            self._threads.run(run)
            self._reviews_under_way += 1

    def attempts(self) -> list[Attempt]:
        with self._activity:
            return list(self._attempts)

    def drain(self, deadline: float) -> None:
        """Claim no more, and wait until `deadline` for claimed work and for plugins' rulings."""
        self.claiming = False
        self._committer.await_commit()  # One under way may hold a claim that is not yet an attempt.
        with self._activity:
            self._activity.wait_for(
                lambda: not (self._attempts or self._reviews_under_way), deadline - time.monotonic()
            )

    def leave(self) -> None:
        """Settle now what the leases would settle if this process died, and release all who wait."""
        attempts = self.attempts()
        for attempt in attempts:
            attempt.abandoned = True
            attempt.job.cancel()

        def leave(ledger: Ledger) -> None:
            for name in self.targets if self.scope.startswith(UNNAMED) else ():
                ledger.retire(self.scope, name, Event.LOSE_SOURCE)
            for attempt in attempts:
                if task := ledger.owned(attempt.claimed):
                    ledger.abandon(task)

        try:
            self.commit(leave)
        finally:
            self.waiters.close()

    def _transact(self, batch: list[Write], transaction: Transaction) -> None:
        ledger = Ledger(transaction)
        ledger.tables.read_ahead([write.reads for write in batch])
        opened_by: defaultdict[Lane, list[Write]] = defaultdict(list)
        for write in batch:
            ledger.lanes, ledger.changes, write.attempts = set(), [], []
            write.result, write.changes = write.work(ledger), ledger.changes
            for lane in ledger.lanes:
                opened_by[lane].append(write)
        for lane, writes in sorted(opened_by.items()):  # All processes lock targets in the same order.
            ledger.changes = []
            _deal(self._claim(ledger, lane), ledger.changes, writes)
        ledger.tables.flush()
        if ledger.has_news:
            transaction.notify()
        held = [
            task.revision
            for write in batch
            for task in write.changes
            if task.status is Status.AWAITING_APPROVAL and not self._is_own_guest(task)
        ]
        if held and self.plugins.implement("whoknows_approve"):
            self._reviewing.update(held)

    def _claim(self, ledger: Ledger, lane: Lane) -> list[Attempt]:
        scope, name, _ = lane
        if not (self.claiming and scope == self.scope and (target := self.targets.get(name)) and target.run):
            return []
        return [
            Attempt(task, target, commit=self.commit, plugins=self.plugins, limits=self.limits)
            for task in ledger.claim(lane, target, self.limits.lease, self.only_thread)
        ]

    def _enlist(self, attempts: list[Attempt]) -> None:
        with self._activity:
            self._attempts.update(attempts)

    def _set_off(self, write: Write) -> None:
        try:
            for task in write.changes if self.plugins.implement("whoknows_event") else ():
                self.plugins.emit("delegation.status", task.redacted())
        finally:  # Even after an interrupt: an attempt that never ran would hold its slot for ever.
            for attempt in write.attempts:
                self._launch(attempt, self._threads.run_next if write.frees_thread else self._threads.run)
        for task in write.changes:
            if task.status is Status.AWAITING_APPROVAL and task.revision in self._reviewing:
                self.review_aside(partial(self._review, task))
            else:
                self.notice(task)

    def _is_own_guest(self, task: Delegation) -> bool:
        """Whether this process's lobby will put the task to the approvers."""
        return task.lane == LOBBY and task.scope == self.scope and task.target in self.targets

    def _needs_a_person(self, held: Delegation) -> bool:
        """Nobody should be asked for an answer that a plugin is about to give, or has just given."""
        if held.revision in self._reviewing or (self.claiming and self._is_own_guest(held)):
            return False
        with suppress(StoreError):
            return (task := self.tables.get(held.task_id)) is not None and task.revision == held.revision
        return False

    def _launch(self, attempt: Attempt, start: Callable[[Callable[[], None]], None]) -> None:
        context, attempt.loop = self.origins.get(attempt.job.task_id) or Origin(Context(), self.loop)

        def run(work: Callable[[], None]) -> None:
            try:
                context.copy().run(work)
            finally:
                with self._activity:
                    self._attempts.remove(attempt)
                    self._activity.notify_all()

        try:
            start(partial(run, attempt.run))
        except RuntimeError as error:
            run(partial(attempt.fail, error))

    def _review(self, held: Delegation) -> None:
        """Put held work to the approving plugins. If none answers, it waits for a person."""

        def answer(ledger: Ledger) -> None:
            task = ledger.tables.get(held.task_id)
            if event and task and task.revision == held.revision:  # A person may have been quicker.
                ledger.apply(task, event)

        event = verdict(self.plugins, held)
        try:
            self.commit(answer)
        except StoreError as error:
            log.warning("Task %.12s still waits for approval. %s", held.task_id, error)
        self._reviewing.discard(held.revision)
        self.notice(held)


def _deal(attempts: list[Attempt], changes: list[Delegation], writes: list[Write]) -> None:
    """Share a claim out among the writes that led to it, preferring those whose threads can run the work."""
    takers, taken_by = [write for write in writes if write.frees_thread] or writes[-1:], {}
    for attempt, write in zip(attempts, cycle(takers)):
        write.attempts.append(attempt)
        taken_by[attempt.job.task_id] = write
    for task in changes:
        taken_by.get(task.task_id, writes[-1]).changes.append(task)
