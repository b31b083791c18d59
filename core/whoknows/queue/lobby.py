"""Applies this process's rules to guests' work, which was stored by a process that does not know them.

Such work waits in a lane that nobody claims from. A process that has its target reserves it under a
lease, puts it to the limits, vetoes and approvers, and only then moves it into the target's line. A yes
that somebody gives meanwhile is kept, but starts nothing.
"""

import logging
import threading
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from whoknows.errors import StoreError
from whoknows.fold.transcript import read_transcript
from whoknows.fold.turn import Turn
from whoknows.plugins import Plugins
from whoknows.queue.admission import is_too_large
from whoknows.queue.approvers import verdict
from whoknows.queue.backlog import Backlog
from whoknows.queue.dispatcher import Dispatcher
from whoknows.queue.ledger import Ledger
from whoknows.queue.states import Delegation, Event
from whoknows.queue.tables import BATCH
from whoknows.queue.target import Target

log = logging.getLogger("whoknows")

Ruling = tuple[Delegation, Event | None]


class Lobby:
    def __init__(self, dispatcher: Dispatcher, backlog: Backlog, plugins: Iterable[object]) -> None:
        self._dispatcher, self._backlog = dispatcher, backlog
        self._heeded = {id(plugin): plugin for plugin in plugins}
        self._vetoers = dispatcher.plugins
        self.reserved: dict[str | None, Delegation] = {}
        """By claim, the tasks that vetoes or approvers have yet to decide on. The keeper renews them."""
        self._with_approvers: set[str | None] = set()
        self._doors: dict[str, threading.RLock] = {}
        """By target, held while its vetoes are asked, so that guests come in in order."""

    def heed(self, plugins: Iterable[object]) -> None:
        heeded = self._heeded | {id(plugin): plugin for plugin in plugins}
        if len(heeded) > len(self._heeded):
            self._heeded, self._vetoers = heeded, Plugins(heeded.values())

    def look(self, names: Collection[str], *, wait: bool = False) -> None:
        """Rule on what waits for these targets. Vetoes may be slow, so only `wait` waits for them."""
        dispatcher = self._dispatcher
        for name in dispatcher.tables.targets_with_guests(dispatcher.scope):
            if name not in names or not (target := dispatcher.targets.get(name)):
                continue
            door = self._doors.setdefault(name, threading.RLock())
            if not self._vetoers.implement("whoknows_veto"):
                self._receive(target)
            elif wait:
                with door:
                    self._receive(target)
            else:
                dispatcher.review_aside(partial(self._attend, target, door))

    def _attend(self, target: Target, door: threading.RLock) -> None:
        """Receive batch after batch, unless another thread is at it."""
        dispatcher = self._dispatcher
        try:
            while dispatcher.claiming and door.acquire(blocking=False):
                try:
                    received = self._receive(target, until_drained=True)
                finally:
                    door.release()
                if not received or target.name not in dispatcher.tables.targets_with_guests(dispatcher.scope):
                    return
        except StoreError as error:
            log.warning("Guests' work for %s will be ruled on again. %s", target.name, error)

    def _receive(self, target: Target, *, until_drained: bool = False) -> bool:
        """Rule on a batch. Returns whether there was one."""
        dispatcher, lease = self._dispatcher, self._dispatcher.limits.lease
        needs_review = target.cost != "free" and dispatcher.plugins.implement("whoknows_approve")
        if needs_review and len(self._with_approvers) >= BATCH:  # Each review takes a thread.
            return False
        batch = dispatcher.commit(lambda ledger: ledger.reserve(dispatcher.scope, target.name, lease))
        unsettled = {task.claim: task for task in batch}
        self.reserved.update(unsettled)
        # Without vetoes nothing takes time, and the whole batch can share a commit.
        size = 1 if self._vetoers.implement("whoknows_veto") else BATCH
        try:
            for start in range(0, len(batch), size):
                if until_drained and not dispatcher.claiming:
                    break
                rulings: list[Ruling] = []
                for task in batch[start : start + size]:
                    if (objection := self._objection(task)) or not needs_review:
                        rulings.append((task, objection))
                    else:
                        dispatcher.review_aside(partial(self._review, task, target))
                        del unsettled[task.claim]
                if rulings:
                    self._settle(rulings, target)
                for task, _ in rulings:
                    del unsettled[task.claim], self.reserved[task.claim]
        finally:
            self._give_up(unsettled.values())
        return bool(batch)

    def _give_up(self, tasks: Collection[Delegation]) -> None:
        """End these reservations now, so that other workers need not wait out a lease."""
        for task in tasks:
            del self.reserved[task.claim]
        if tasks:
            self._dispatcher.commit(lambda ledger: [ledger.tables.extend(t, ledger.now, 0) for t in tasks])

    def _objection(self, task: Delegation) -> Event | None:
        if is_too_large(task.request, self._dispatcher.limits):
            return Event.REFUSE_SIZE
        if not self._vetoers.implement("whoknows_veto"):
            return None
        members = tuple(self._dispatcher.targets)
        chat = [{"id": task.run_id, "role": "user", "content": task.request.steps[task.step].task}]
        turn = Turn(task.thread, members, read_transcript(chat, members))
        answers = self._vetoers.ask("whoknows_veto", member=task.target, turn=turn)
        return Event.VETO if any(answer.error or answer.value for answer in answers) else None

    def _review(self, task: Delegation, target: Target) -> None:
        self._with_approvers.add(task.claim)
        try:
            self._settle([(task, verdict(self._dispatcher.plugins, task))], target)
        except StoreError as error:
            log.warning("Task %.12s will be put to the approvers again. %s", task.task_id, error)
        finally:
            self._with_approvers.remove(task.claim)
            del self.reserved[task.claim]

    def _settle(self, rulings: Sequence[Ruling], target: Target) -> None:
        def settle(ledger: Ledger) -> list[Delegation]:
            return [
                ledger.let_in(self._with_own_limits(task), target, ruling, self._backlog)
                for reserved, ruling in rulings
                if (task := ledger.owned(reserved)) and task.state == "queued"
            ]

        for task in self._dispatcher.commit(settle):
            self._dispatcher.notice(task)  # What is still held is now a person's to answer.

    def _with_own_limits(self, task: Delegation) -> Delegation:
        limits = self._dispatcher.limits
        return task._replace(
            max_attempts=limits.attempts,
            max_age=limits.age,
            keep_for=limits.keep,
            expires_at=task.expires_at - task.max_age + limits.age,
        )
