"""Lets the directory choose among targets, and teaches it how the work went."""

import logging
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from whoknows import Team
from whoknows.delegation import Delegator
from whoknows.queue import Delegation, Receipt, SourceTurn
from whoknows_cli.mcp.caller import Arguments, Caller
from whoknows_cli.targets import TaskOptions

if TYPE_CHECKING:
    from whoknows.adapting.encoders import EncoderLike

log = logging.getLogger("whoknows")


class TargetRouter:
    """A team whose members are the targets. It has no selector, so an unsure request is sent to nobody.

    Args:
        caller: Whose targets and store to use.
        encoder: As for `Team`.
    """

    def __init__(self, caller: Caller, encoder: "EncoderLike | None") -> None:
        self._caller = caller
        roster = {name: settings.description for name, settings in caller.targets.items()}
        self._delegator: Delegator | None = None
        if roster:
            team = Team(roster, name=caller.setup.name, store=caller.setup.store, encoder=encoder)
            self._delegator = Delegator(team, caller.queue)
        # Learning may first have to load the text model, and no reply should wait for that.
        self._learning = ThreadPoolExecutor(1, "whoknows-learning")

    def submit(self, arguments: Arguments, among: Collection[str] = ()) -> Receipt:
        """As `Caller.submit`. With no target named, it goes to one of `among` if the team is sure."""
        delegator = self._delegator
        if not delegator or not (arguments.is_open or self._caller.named(arguments.first_target)):
            return self._caller.submit(arguments)

        def send(to: str, task: str, **details: Any) -> Receipt:
            return delegator.submit(task, coworker=to, among=None if to else among, teach=False, **details)

        return self._caller.submit(arguments, send)

    def learn(self, task: Delegation) -> None:
        """Learn from a finished task, in the background. Call this once for each."""
        self._learning.submit(self._learn, task)

    def close(self) -> None:
        """Finish learning, and close the team."""
        self._learning.shutdown()
        if self._delegator:
            self._delegator.team.close()

    def _learn(self, task: Delegation) -> None:
        if not self._delegator or not {to for to, _ in task.request.steps} <= self._caller.targets.keys():
            return
        turn, first = SourceTurn(task.source, task.thread, task.run_id), task.request.steps[0]
        try:
            # The directory's own pick teaches it nothing.
            if task.state == "completed" and not TaskOptions.of(task).auto:
                self._delegator.teach(first.task, first.to, turn)
            self._delegator.conclude(task.receipt(duplicate=True), turn)
        except Exception:
            log.exception("Nothing was learned from run %.12s", task.task_id)
