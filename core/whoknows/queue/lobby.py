"""Applies this process's rules to guests' work, which was stored by a process that does not know them.

Such work waits in a lane that nobody claims from. A process that has its target reserves it under a
lease, puts it to the limits, vetoes and approvers, and only then moves it into the target's line. A yes
that somebody gives meanwhile is kept, but starts nothing.
"""

import logging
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
        self.under_review: dict[str | None, Delegation] = {}
        """By claim, the tasks that approvers are still deciding on. The keeper renews their leases."""

    def heed(self, plugins: Iterable[object]) -> None:
        heeded = self._heeded | {id(plugin): plugin for plugin in plugins}
        if len(heeded) > len(self._heeded):
            self._heeded, self._vetoers = heeded, Plugins(heeded.values())

    def look(self, names: Collection[str]) -> None:
        """Rule on a batch of what waits for each of these targets."""
        dispatcher = self._dispatcher
        for name in dispatcher.tables.targets_with_guests(dispatcher.scope):
            if name in names and (target := dispatcher.targets.get(name)):
                self._receive(target)

    def _receive(self, target: Target) -> None:
        dispatcher = self._dispatcher
        needs_review = target.cost != "free" and dispatcher.plugins.implement("whoknows_approve")
        if needs_review and len(self.under_review) >= BATCH:  # Each review takes a thread.
            return
        rulings: list[Ruling] = []
        lease = dispatcher.limits.lease
        for task in dispatcher.commit(lambda ledger: ledger.reserve(dispatcher.scope, target.name, lease)):
            if (objection := self._objection(task)) or not needs_review:
                rulings.append((task, objection))
            else:
                dispatcher.review_aside(partial(self._review, task, target))
        if rulings:
            self._settle(rulings, target)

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
        self.under_review[task.claim] = task
        try:
            self._settle([(task, verdict(self._dispatcher.plugins, task))], target)
        except StoreError as error:
            log.warning("Task %.12s will be put to the approvers again. %s", task.task_id, error)
        finally:
            del self.under_review[task.claim]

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
