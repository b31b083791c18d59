"""Applies the table of states to the store, within one transaction."""

import secrets
from itertools import count

from whoknows.queue.request import is_name
from whoknows.queue.states import Delegation, Event, Reason, Receipt, Status, advance, allows, success
from whoknows.queue.tables import BATCH, Tables, Terms
from whoknows.queue.target import Target
from whoknows.store import Transaction


class Ledger:
    def __init__(self, transaction: Transaction) -> None:
        self.tables = Tables(transaction.execute)
        self._known_terms: dict[tuple[str, str], Terms | None] = {}
        self.now = transaction.now()
        self.changes: list[Delegation] = []
        """Each task as it stood after each change, to be announced after the commit."""
        self.lanes: set[tuple[str, str, str]] = set()
        """The scope, target and lane wherever work may now be able to start."""

    def admit(self, task: Delegation, backlog: int) -> Receipt:
        """Store a new task, unless it is a duplicate or must be refused."""
        if known := self.tables.original(task):
            return known.receipt(duplicate=True)
        refusal = self._objection(task)
        if not refusal:
            task = self._line_up(task)
            refusal = Reason.TOO_MANY if self.tables.is_full(task, backlog) else None
        if refusal:
            return Receipt("failed", task.task_id, reason=refusal)
        if task.status is Status.WAITING and self._is_busy(task):
            task = task._replace(reason=Reason.TARGET_BUSY)
        return self._save(task, new=True).receipt()

    def adopt(self, task: Delegation) -> bool:
        """Store an imported task, unless it is here already. Its target may register later."""
        if self.tables.get(task.task_id):
            return False
        if task.status is Status.WAITING and self._terms(task.scope, task.target):
            task = self._line_up(task)
        self._save(task, new=True)
        return True

    def apply(self, task: Delegation, event: Event) -> Delegation:
        task = advance(task, event, self.now)
        return self._save(self._line_up(task) if task.status is Status.WAITING else task)

    def claim(self, scope: str, target: Target, lane: str, lease: float) -> list[Delegation]:
        """Take work from the head of a line until the target is full."""
        claimed = []
        taken = self.tables.slots(scope, target.name, lane)
        while len(taken) < target.capacity and (task := self.tables.next_in_line(scope, target.name, lane)):
            # The process that would spend the money has the last word on what a target costs.
            cleared = task.approved or target.cost == "free"
            task = advance(task, Event.CLAIM if cleared else Event.HOLD, self.now)
            if task.status is not Status.DISPATCHING:
                self._save(task)
                continue
            slot = next(slot for slot in count() if slot not in taken)
            taken.add(slot)
            task = task._replace(slot=slot, claim=secrets.token_hex(8), lease_until=self.now + lease)
            claimed.append(self._save(task))
        return claimed

    def take(self, task: Delegation) -> Delegation:
        """Start waiting work for an inbox. No process runs it, so it needs no slot and no lease."""
        task = self.apply(task, Event.CLAIM)
        return self.apply(task, Event.ACCEPT) if allows(task, Event.ACCEPT) else task

    def report(self, task: Delegation, result: str) -> Delegation | None:
        """End an inbox's step, or return None if it is not open."""
        # Where a chain comes back to the inbox, a repeated report must not pass for the later step's.
        if task.status is Status.WAITING and task.target not in dict(task.request.steps[: task.step]):
            task = self.take(task)
        if task.status is not Status.RUNNING or task.slot is not None:
            return None
        return self.apply(task._replace(output=result), success(task))

    def collect(self, task_id: str) -> Delegation | None:
        task = self.tables.get(task_id)
        if task is None or task.ticket is None or task.state == "queued":
            return None
        self.tables.update(task._replace(ticket=None))
        return task

    def owned(self, claimed: Delegation) -> Delegation | None:
        """The task as it stands, if the worker that claimed it still holds it."""
        task = self.tables.get(claimed.task_id)
        return task if task and task.claim == claimed.claim else None

    def release(self, task: Delegation, event: Event, output: str | None = None) -> None:
        """Free the task's slot, and apply `event` unless the task has ended in the meantime."""
        self.lanes.add(_lane(task))
        task = task._replace(slot=None, claim=None, lease_until=None)
        if allows(task, event):
            self.apply(task if output is None else task._replace(output=output), event)
        else:
            self.tables.update(task)

    def retire(self, scope: str, target: str, event: Event) -> None:
        """Forget a target, and end the work that waits for it."""
        self.tables.unregister(scope, target)
        self._known_terms[scope, target] = None
        for task in self.tables.not_started(scope, target):
            self.apply(task, event)

    def sweep(self) -> bool:
        """End what dead processes left, and what has grown too old. Returns whether there is more."""
        for scope, target in self.tables.lapsed_targets(self.now):
            self.retire(scope, target, Event.LOSE_SOURCE)
        for task in self.tables.lapsed(self.now):
            self.abandon(task)
        expired = self.tables.expired(self.now)
        for task in expired:
            if task.state == "queued":
                self.apply(task, Event.EXPIRE)
            else:
                self.tables.erase(task.task_id)
        return len(expired) == BATCH

    def abandon(self, task: Delegation) -> None:
        """Settle work whose worker will never say how it went."""
        terms = self._terms(task.scope, task.target)
        self.release(task, Event.REQUEUE if terms and terms.retry_safe else Event.LOSE_WORKER)

    def _terms(self, scope: str, target: str) -> Terms | None:
        if (scope, target) not in self._known_terms:
            self._known_terms[scope, target] = self.tables.terms(scope, target)
        return self._known_terms[scope, target]

    def _objection(self, task: Delegation) -> Reason | None:
        if not all(is_name(to) and self._terms(task.scope, to) for to, _ in task.request.steps):
            return Reason.NO_TARGET
        # A no is about the work, so the same turn cannot have it done by asking someone else.
        asked = {step.task for step in task.request.steps}
        for denied in self.tables.denied(task.run_id):
            same_turn = (denied.source, denied.thread) == (task.source, task.thread)
            if same_turn and denied.request.steps[denied.step].task in asked:
                return Reason.APPROVAL_DENIED
        return None

    def _is_busy(self, task: Delegation) -> bool:
        terms = self._terms(task.scope, task.target)
        return terms is not None and len(self.tables.slots(*_lane(task))) >= terms.capacity

    def _line_up(self, task: Delegation) -> Delegation:
        """Every way into a line passes here, so none can skip approval."""
        terms = self._terms(task.scope, task.target)
        if terms is None:
            return advance(task, Event.LOSE_TARGET, self.now)
        task = task._replace(lane=task.thread if terms.per_thread else "")
        return task if task.approved or terms.cost == "free" else advance(task, Event.HOLD, self.now)

    def _save(self, task: Delegation, *, new: bool = False) -> Delegation:
        moment = (self.now, task.status, task.reason)
        task = task._replace(updated_at=self.now, timeline=(*task.timeline, moment))
        (self.tables.insert if new else self.tables.update)(task)
        self.changes.append(task)
        if task.status is Status.WAITING:
            self.lanes.add(_lane(task))
        return task


def _lane(task: Delegation) -> tuple[str, str, str]:
    return task.scope, task.target, task.lane
