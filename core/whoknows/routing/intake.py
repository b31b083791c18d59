"""Reads a caller's messages as a turn, and does all the waiting for a selector, so the router does none.

Before a turn is opened, that is for the warm-up and for plugins' own questions. Afterwards it is for a pick.
"""

from collections.abc import Collection, Sequence

from whoknows.directory.decision import Decision
from whoknows.errors import UsageError
from whoknows.fold.amounts import names_threshold
from whoknows.fold.transcript import opening, read_system, read_transcript
from whoknows.fold.turn import Conditions, Turn
from whoknows.members import check_on_team
from whoknows.routing.inquiries import Inquiries
from whoknows.routing.order import Unsettled
from whoknows.routing.question import Question
from whoknows.routing.router import Router
from whoknows.routing.selector import Selector
from whoknows.routing.warm_up import WarmUpInTurns
from whoknows.steps import Steps, blocking, call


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
        profile = router.replica.profile
        told = "\n".join([profile.instructions, *(each.description for each in profile.members)])
        self._goes_by_amounts = names_threshold(told)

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
        conditions = conditions or Conditions()
        turn = Turn(
            identity,
            self._names,
            read_transcript(messages, self._names),
            is_identified,
            system="" if self.ignores_system else read_system(messages),
            whole=whole,
            conditions=conditions,
            goes_by_amounts=self._goes_by_amounts or names_threshold(conditions.prompt),
        )
        return self._inquiries.recall(turn)

    def checked(self, candidates: Collection[str] | None) -> set[str] | None:
        if candidates is None:
            return None
        names = {candidates} if isinstance(candidates, str) else set(candidates)
        check_on_team(names, self._names)
        return names

    def opening(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, selector: Selector | None
    ) -> Steps[Decision | Unsettled]:
        candidates = self.checked(candidates)
        if self._warm_up:
            yield from call(self._warm_up.before_turn, self._warm_up.abefore_turn, selector)
        spent = yield from self._inquiries.asking(turn, None if self._shadow else selector)
        turn = self._inquiries.recall(turn)
        return (yield from blocking(self._router.open, turn, candidates, bool(can_finish), spent))

    def beginning(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, selector: Selector | None
    ) -> Steps[Decision | Question]:
        outcome = yield from self.opening(turn, candidates, can_finish, selector)
        return outcome if isinstance(outcome, Decision) else Question(self._router, outcome, self._timeout)

    def deciding(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, selector: Selector | None
    ) -> Steps[Decision]:
        outcome = yield from self.opening(turn, candidates, can_finish, selector)
        if isinstance(outcome, Decision):
            return outcome
        if not selector:
            if self._shadow:
                raise UsageError("In shadow mode a selector decides every turn. Give the team one.")
            return (yield from blocking(self._router.guess, outcome))
        if self._warm_up:  # It may have used up the provider's rate limit.
            selector = self._warm_up.patient(selector)
        question = Question(self._router, outcome, self._timeout)
        return (yield from call(question.ask, question.aask, selector))
