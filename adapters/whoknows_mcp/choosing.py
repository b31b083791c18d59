"""Lets the directory choose among targets, and teaches it how the work went."""

import logging
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from whoknows import Team
from whoknows.delegation import Delegator
from whoknows.queue import Delegation, Receipt, SourceTurn
from whoknows_mcp.desk import Desk
from whoknows_mcp.order import Order
from whoknows_targets import Brief

log = logging.getLogger("whoknows")


class Chooser:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        roster = {name: settings.description for name, settings in desk.targets.items()}
        team = Team(roster, name=desk.setup.name, store=desk.setup.store) if roster else None
        self._delegator = team and Delegator(team, desk.queue)
        # The first lesson may have to load the text model, and no reply should wait for that.
        self._lessons = ThreadPoolExecutor(1, "whoknows-lesson")

    def submit(self, order: Order, among: Collection[str] = ()) -> Receipt:
        """Queue an order. An open one goes to whichever of `among` the directory is sure of, or to none."""
        delegator = self._delegator
        if not delegator or not (order.is_open or self._desk.named(order.stops[0][0])):
            return self._desk.submit(order)

        def send(to: str, task: str, **details: Any) -> Receipt:
            return delegator.submit(task, coworker=to, among=None if to else among, teach=False, **details)

        return self._desk.submit(order, send)

    def learn(self, task: Delegation) -> None:
        """Call this once for each finished task."""
        self._lessons.submit(self._learn, task)

    def close(self) -> None:
        self._lessons.shutdown()
        if self._delegator:
            self._delegator.team.close()

    def _learn(self, task: Delegation) -> None:
        if not self._delegator or not {to for to, _ in task.request.steps} <= self._desk.targets.keys():
            return
        turn, first = SourceTurn(task.source, task.thread, task.run_id), task.request.steps[0]
        try:
            # The directory's own pick is no lesson for it.
            if task.state == "completed" and not Brief.of(task).auto:
                self._delegator.teach(first.task, first.to, turn)
            self._delegator.conclude(task.receipt(duplicate=True), turn)
        except Exception:
            log.exception("Nothing was learned from run %.12s", task.task_id)
