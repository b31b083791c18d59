"""A turn that waits for the selector, or for the host's own router."""

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from whoknows.directory.decision import Cost, Decision, text_of
from whoknows.errors import SelectorError, UsageError
from whoknows.fold.names import FINISH, resolve, without_reasoning
from whoknows.routing.order import Pick, Unsettled
from whoknows.routing.prompt import DECLINED, says_restate, write_prompt, write_reminder
from whoknows.routing.selector import Selector, reply_or_error
from whoknows.steps import Steps, arun, blocking, run

if TYPE_CHECKING:
    from whoknows.routing.router import Router

log = logging.getLogger("whoknows")

_MOST_PICKS = 3  # on one turn, from a selector that may have slipped


class Question:
    """A turn from `Team.begin` that needs a model. End it with `ask`, `answer`, `drop` or `fail`."""

    def __init__(self, router: "Router", unsettled: Unsettled, timeout: float) -> None:
        self._router, self._unsettled = router, unsettled
        self._timeout, self._asked_at = timeout, time.monotonic()

    @property
    def choices(self) -> tuple[str, ...]:
        """The eligible members, and "FINISH" if the conversation may end."""
        return self._unsettled.situation.choices

    @property
    def prompt(self) -> str:
        """The prompt that whoknows would put to a selector."""
        return write_prompt(self._unsettled.situation, self._router.replica.profile.instructions)

    @property
    def alone(self) -> Decision:
        """What whoknows would decide by itself. It is sure on an audit, and may be in shadow mode."""
        return self._unsettled.alone

    def ask(self, selector: Selector, prompt: str | None = None, tries: int = 2) -> Decision:
        """Put the turn to `selector`, and return the decision. It raises as `fail` does.

        Args:
            selector: Takes a prompt and returns a model's reply.
            prompt: Used in place of whoknows's own.
            tries: How often to ask, while the reply names no single choice.
        """
        return run(self._asking(selector, prompt, tries))

    async def aask(self, selector: Selector, prompt: str | None = None, tries: int = 2) -> Decision:
        """As `ask`, without blocking the event loop."""
        return await arun(self._asking(selector, prompt, tries))

    def read(self, reply: object) -> str | None:
        """The choice that a model's reply names, if it names exactly one."""
        if (text := text_of(reply)) is None:
            return None
        text = FINISH if says_restate(text) else without_reasoning(text)
        # In a sentence, "finish" is a verb.
        finishes = FINISH in text or text.strip(" .*\"'`\n").upper() == FINISH
        choice = resolve(text, [*self._unsettled.situation.turn.members, *[FINISH] * finishes])
        return choice if choice in self.choices else None

    def answer(
        self, choice: str, replies: Sequence[object] = (), *, stands: bool = False, needs_model: bool = False
    ) -> Decision:
        """Learn that the model made `choice`, in `replies` whose tokens are counted.

        `needs_model` says that the model's call held more than whoknows could have made up, such as a task
        that draws on the conversation. Like turns then stay with the model.

        Returns:
            The decision. It names another member if outcomes show that `choice` is wrong for such requests,
            unless `stands` says that the host will act on `choice` in any case.

        Raises:
            UsageError: `choice` is not one of `choices`.
        """
        if choice not in self.choices:
            raise UsageError(f"{choice!r} is not one of this turn's choices, {list(self.choices)}.")
        declined = bool(replies) and DECLINED in without_reasoning(text_of(replies[-1]) or "").split()
        needs_model |= _restates(choice, replies)
        cost = Cost.of(replies, self._asked_at)
        return self._router.answer(self._unsettled, Pick(choice, cost, stands, declined, needs_model))

    def drop(self, replies: Sequence[object] = ()) -> Decision:
        """Count a call whose `replies` made none of the choices, and learn nothing. No member is named."""
        return self._router.count(self._unsettled, Cost.of(replies, self._asked_at))

    def fail(self, error: Exception | None, replies: Sequence[object] = ()) -> Decision:
        """Go on without a pick, if whoknows was sure or the team has a fallback.

        Raises:
            Exception: `error`, or with None a `SelectorError` that holds the last of `replies`.
        """
        if isinstance(error, TimeoutError):
            failure = "the selector timed out"
        elif error:  # Its message may quote the prompt or a key, so that goes only to the log.
            failure = f"the selector failed ({type(error).__name__})"
        else:
            failure = "the selector named no single eligible member"
        if decision := self._router.fall_back(self._unsettled, failure, Cost.of(replies, self._asked_at)):
            log.warning("Routing goes on, although %s", failure, exc_info=error)
            return decision
        raise error or SelectorError(
            f"The selector named no single one of {', '.join(self.choices)}. Its words are in this error's "
            "`reply`. To go on in such a case, give the team a `fallback`.",
            next(filter(None, map(text_of, reversed(replies))), ""),
            replies,
        )

    def _asking(self, selector: Selector, prompt: str | None, tries: int) -> Steps[Decision]:
        first, replies = prompt or self.prompt, list[object]()
        for each in [first, *[first + write_reminder(self.choices)] * (tries - 1)]:
            reply = yield from reply_or_error(selector, each, self._timeout, self._router.team)
            if isinstance(reply, Exception):
                return (yield from blocking(self.fail, reply, replies))
            replies.append(reply)
            if not (choice := self.read(reply)):
                continue
            if (yield from self._may_be_slip(choice)):
                return (yield from self._asking_again(selector, each, choice, replies))
            return (yield from blocking(self.answer, choice, replies))
        return (yield from blocking(self.fail, None, replies))

    def _asking_again(
        self, selector: Selector, prompt: str, choice: str, earlier: Sequence[object]
    ) -> Steps[Decision]:
        """Until a pick is likely, or has been named twice. Failing that, none is better than the last."""
        picks, replies = [choice], [*earlier]
        while len(picks) < _MOST_PICKS:
            replies.append((yield from reply_or_error(selector, prompt, self._timeout, self._router.team)))
            picks.append(latest := self.read(replies[-1]) or picks[-1])
            if latest in picks[:-1] or not (yield from self._may_be_slip(latest)):
                break
        cost, needs_model = Cost.of(replies, self._asked_at), _restates(picks[-1], replies)
        pick = Pick(picks[-1], cost, needs_model=needs_model, slipped=picks[-1] != choice)
        return (yield from blocking(self._router.answer, self._unsettled, pick))

    def _may_be_slip(self, choice: str) -> Steps[bool]:
        return blocking(self._router.may_be_slip, self._unsettled, choice)


def _restates(choice: str, replies: Sequence[object]) -> bool:
    return choice == FINISH and any(map(says_restate, replies))
