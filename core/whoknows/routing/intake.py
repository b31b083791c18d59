"""Reads a caller's messages as a turn, and does all the waiting for a selector, so the router does none.

Before a turn is opened, that is for the warm-up and for plugins' own questions. Afterwards it is for a pick.
"""

import asyncio
from collections.abc import Collection, Sequence

from whoknows.directory.decision import Decision
from whoknows.errors import UsageError
from whoknows.fold.transcript import opening, read_system, read_transcript
from whoknows.fold.turn import Conditions, Turn
from whoknows.members import check_on_team
from whoknows.routing.inquiries import Inquiries
from whoknows.routing.order import Unsettled
from whoknows.routing.question import Question
from whoknows.routing.router import Router
from whoknows.routing.selector import Selector
from whoknows.routing.warm_up import WarmUpInTurns


class Intake:
    """Safe to share between threads."""

    def __init__(
        self,
        router: Router,
        names: tuple[str, ...],
        warm_up: WarmUpInTurns | None,
        *,
        timeout: float,
        shadow: bool,
        ignore_system: bool,
    ) -> None:
        self._router, self._names, self._warm_up = router, names, warm_up
        self._timeout, self._shadow, self.ignores_system = timeout, shadow, ignore_system
        self._inquiries = Inquiries(router.team, router.plugins, timeout)

    def read(
        self,
        messages: Sequence[object],
        conversation: str | None,
        whole: bool = False,
        conditions: Conditions | None = None,
    ) -> Turn:
        if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
            raise UsageError(
                "Pass a list of messages, such as [{'role': 'user', 'content': 'Refund invoice 7'}]."
            )
        identity, is_identified = opening(messages) if conversation is None else (str(conversation), True)
        turn = Turn(
            identity,
            self._names,
            read_transcript(messages, self._names),
            is_identified,
            system="" if self.ignores_system else read_system(messages),
            whole=whole,
            conditions=conditions or Conditions(),
        )
        return self._inquiries.recall(turn)

    def checked(self, candidates: Collection[str] | None) -> set[str] | None:
        if candidates is None:
            return None
        names = {candidates} if isinstance(candidates, str) else set(candidates)
        check_on_team(names, self._names)
        return names

    def open(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, selector: Selector | None
    ) -> Decision | Unsettled:
        candidates = self.checked(candidates)
        if self._warm_up:
            self._warm_up.before_turn(selector)
        spent = self._inquiries.ask(turn, None if self._shadow else selector)
        turn = self._inquiries.recall(turn)
        return self._router.open(turn, candidates, bool(can_finish), spent)

    async def aopen(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, selector: Selector | None
    ) -> Decision | Unsettled:
        candidates = self.checked(candidates)
        if self._warm_up:
            await self._warm_up.abefore_turn(selector)
        spent = await self._inquiries.aask(turn, None if self._shadow else selector)
        turn = self._inquiries.recall(turn)
        return await asyncio.to_thread(self._router.open, turn, candidates, bool(can_finish), spent)

    # A turn that the router has left open

    def question(self, unsettled: Unsettled) -> Question:
        return Question(self._router, unsettled, self._timeout)

    def decide(self, unsettled: Unsettled, selector: Selector | None) -> Decision:
        if not selector:
            return self._guess(unsettled)
        return self.question(unsettled).ask(self._patient(selector))

    async def adecide(self, unsettled: Unsettled, selector: Selector | None) -> Decision:
        if not selector:
            return await asyncio.to_thread(self._guess, unsettled)
        return await self.question(unsettled).aask(self._patient(selector))

    def _guess(self, unsettled: Unsettled) -> Decision:
        if self._shadow:
            raise UsageError("In shadow mode a selector decides every turn. Give the team one.")
        return self._router.guess(unsettled)

    def _patient(self, selector: Selector) -> Selector:
        """The warm-up may have used up the provider's rate limit."""
        return self._warm_up.patient(selector) if self._warm_up else selector
