"""Commits changes, and sets off what follows from them: events, work, approvals and waiting callers.

Work is claimed in the very transaction that makes it possible, the one that stores the request or
frees the slot. So nothing polls, and a task that arrives just as its target finishes is not missed.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import NamedTuple, TypeVar

from whoknows.errors import StoreError
from whoknows.plugins import Answer, Plugins
from whoknows.queue.admission import Limits
from whoknows.queue.attempt import Attempt
from whoknows.queue.ledger import Ledger
from whoknows.queue.states import UNNAMED, Delegation, Event, Status
from whoknows.queue.tables import Tables
from whoknows.queue.target import Job, Target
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
        self.tables = Tables(database.read)
        self.targets: dict[str, Target] = {}
        self.waiters = Waiters()
        self.origins: dict[str, Origin] = {}
        self.loop: asyncio.AbstractEventLoop | None = None
        """Where async targets run when their work has no origin."""
        self.claiming = False
        self._reviewing: set[tuple[str, int]] = set()
        self._activity = threading.Condition()
        self._attempts: set[Attempt] = set()
        self._commits = 0

    def commit(self, work: Callable[[Ledger], T], *, sync: bool = True) -> T:
        # Counted, because a commit under way may hold a claim that is not yet an attempt.
        with self._activity:
            self._commits += 1
        try:
            return self._commit(work, sync)
        finally:
            with self._activity:
                self._commits -= 1
                self._activity.notify_all()

    def notice(self, task: Delegation) -> None:
        """Act on how a task stands, whichever process changed it."""
        if task.state != "queued":
            self.origins.pop(task.task_id, None)
            for attempt in self.attempts() if task.claim else ():
                if attempt.claimed.claim == task.claim:
                    attempt.job.cancel()
        if task.status is not Status.AWAITING_APPROVAL or self._needs_a_person(task):
            self.waiters.tell(task)

    def attempts(self) -> list[Attempt]:
        with self._activity:
            return list(self._attempts)

    def drain(self, deadline: float) -> None:
        """Claim no more, and wait until `deadline` for the work that has been claimed."""
        self.claiming = False
        with self._activity:
            self._activity.wait_for(
                lambda: not (self._attempts or self._commits), deadline - time.monotonic()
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

    def _commit(self, work: Callable[[Ledger], T], sync: bool) -> T:
        def transact(transaction: Transaction) -> tuple[T, Ledger, list[tuple[Delegation, Target]]]:
            ledger = Ledger(transaction)
            result, claimed = work(ledger), self._claim(ledger)
            if ledger.lanes or any(task.status is not Status.RUNNING for task in ledger.changes):
                transaction.notify()
            held = [task for task in ledger.changes if task.status is Status.AWAITING_APPROVAL]
            if held and self.plugins.implement("whoknows_approve"):
                self._reviewing.update(map(_revision, held))
            return result, ledger, claimed

        result, ledger, claimed = self.database.write(transact, sync=sync)
        for task in ledger.changes if self.plugins.implement("whoknows_event") else ():
            self.plugins.emit("delegation.status", task.redacted())
        for task, target in claimed:
            self._launch(task, target)
        for task in ledger.changes:
            if _revision(task) in self._reviewing:
                # An approver may take as long as a person does, and no lease must wait for that.
                _daemon(copy_context().run, self._review, task).start()
            else:
                self.notice(task)
        return result

    def _needs_a_person(self, held: Delegation) -> bool:
        """Nobody should be asked for an answer that a plugin is about to give, or has just given."""
        if _revision(held) in self._reviewing:
            return False
        with suppress(StoreError):
            return (task := self.tables.get(held.task_id)) is not None and _revision(task) == _revision(held)
        return False

    def _claim(self, ledger: Ledger) -> list[tuple[Delegation, Target]]:
        return [
            (task, target)
            for scope, name, lane in list(ledger.lanes)
            if self.claiming and scope == self.scope and (target := self.targets.get(name)) and target.run
            for task in ledger.claim(scope, target, lane, self.limits.lease)
        ]

    def _launch(self, task: Delegation, target: Target) -> None:
        context, loop = self.origins.get(task.task_id) or Origin(Context(), self.loop)
        attempt = Attempt(
            task, target, commit=self.commit, plugins=self.plugins, limits=self.limits, loop=loop
        )

        def run(work: Callable[[], None]) -> None:
            try:
                context.copy().run(work)
            finally:
                with self._activity:
                    self._attempts.remove(attempt)
                    self._activity.notify_all()

        with self._activity:
            self._attempts.add(attempt)
        try:
            _daemon(run, attempt.run).start()
        except RuntimeError as error:  # The process is out of threads, or exiting.
            run(partial(attempt.fail, error))

    def _review(self, held: Delegation) -> None:
        """Put held work to the approving plugins. If none answers, it waits for a person."""

        def answer(ledger: Ledger) -> None:
            task = ledger.tables.get(held.task_id)
            if event and task and _revision(task) == _revision(held):  # A person may have been quicker.
                ledger.apply(task, event)

        event = _verdict(list(self.plugins.ask("whoknows_approve", job=Job(held))))
        try:
            self.commit(answer)
        except StoreError as error:
            log.warning("Task %.12s still waits for approval. %s", held.task_id, error)
        self._reviewing.discard(_revision(held))
        self.notice(held)


def _revision(task: Delegation) -> tuple[str, int]:
    return task.task_id, len(task.timeline)


def _verdict(answers: list[Answer]) -> Event | None:
    if any(answer.value is False for answer in answers):
        return Event.DENY
    if any(answer.error or not isinstance(answer.value, bool | None) for answer in answers):
        return Event.APPROVER_FAILED
    return Event.APPROVE if any(answer.value for answer in answers) else None


def _daemon(function: Callable[..., object], *arguments: object) -> threading.Thread:
    """Work that never returns must not keep the process alive."""
    return threading.Thread(target=function, args=arguments, name="whoknows-job", daemon=True)
