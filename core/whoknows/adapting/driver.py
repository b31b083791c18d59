"""The one flow of every host: begin a turn, skip the model or ask it, learn, and count.

An adapter says three things. It reads the model call that its host is about to make as a `Call`, reads the
model's reply as a `Pick`, and makes the host's own kind of reply from an `Outcome`:

    outcome = driver.run(call, ask)          # `ask` calls the model, if that is needed, and returns a Pick
    if outcome.makes_up:
        return reply_for(outcome.member, outcome.task)

A host that cannot wrap its model's call, as when it streams, takes the two halves:

    opened = driver.open(call)
    outcome = opened.sure or opened.learn(pick_in(call_the_model()))

A host whose router only names a speaker has whoknows put the question: `driver.choose(call)`.
"""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from whoknows.adapting.done import Chat, SoFar, conditions_after, members_heard, tools_done
from whoknows.adapting.prompts import steady
from whoknows.adapting.tasks import answer_needs_model, task_needs_model, text_in
from whoknows.adapting.teams import harmlessly
from whoknows.adapting.turns import ignores_system
from whoknows.directory.decision import Decision, Reason
from whoknows.errors import SelectorError, UsageError
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import WINDOW
from whoknows.fold.turn import Conditions
from whoknows.lazy import lazy
from whoknows.routing.question import Question
from whoknows.routing.selector import Selector
from whoknows.steps import Steps, arun, blocking, call, run
from whoknows.team import Team

log = logging.getLogger("whoknows")

DECISION_KEY = "whoknows_decision"
"""In the metadata of a host's result: the `id` of the decision that led to it."""

_GREETING = 24
"""The length up to which a message with no number in it is taken for a mere greeting."""

When = Callable[[Any], object]
"""Takes the host's state. Where it returns something false, the model is asked."""
TaskWriter = Callable[[Any], str | None]
"""Takes the host's state, and returns a member's task, or None to have the model write it."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """A routing call that a host is about to make. The fields that are not described are `Team.route`'s."""

    messages: Chat
    conversation: str | None = None
    candidates: Collection[str] | None = None
    can_finish: bool = False
    whole: bool = False
    selector: Selector | None = None
    """The host's model, for whoknows's own questions."""
    state: object = None
    """What `when` and `task` are given."""
    prompt: str = ""
    """What the model is told besides the conversation, as it is. Ids and times are taken out here."""
    model: str = ""
    """The model's name."""
    is_digested: bool = False
    """As in `Conditions`."""
    history: Chat | None = None
    """All that the model reads, with every tool call and result, if `messages` leaves some out."""
    done: Collection[str] | None = None
    """As `tools_done` gives them, and by default read from the history."""
    heard: Collection[str] | None = None
    """As `members_heard` gives them, and by default read from the messages. They count under a prompt."""
    has_number: bool = False
    """As in `Conditions`, if `done` does not show it."""
    must_ask: str = ""
    """Why only the model may decide this turn, if the host knows a reason."""
    needs_model: Collection[str] = ()
    """The choices that the host can act on only by calling its model, as FINISH if it then answers."""
    takes_task: Collection[str] = ()
    """The members who are given a task's text, and not the conversation."""
    is_routing: bool = True
    """False if the model is to read a tool's result. That call is always made, and is not counted."""

    @lazy
    def request(self) -> str:
        """All of the last message, if it is the user's."""
        last: Any = next(_latest_first(self.messages), {})
        return text_in(last.get("content")) if last.get("role") == "user" else ""

    @lazy
    def earlier(self) -> list[Any]:
        """The latest messages before that one, the nearest first."""
        return list(_latest_first(self.history or self.messages))[1:]


@dataclass(frozen=True)
class Pick:
    """What a model did on a turn."""

    choice: str | None
    """A member, FINISH, or None if the reply makes no choice that could be learned."""
    replies: Sequence[object] = ()
    """Its replies, as `Reply` values where their tokens are known."""
    task: str | None = None
    """The task that it wrote for the member."""
    needs_model: bool = False
    """Whether its call held more than a member and a task, so that whoknows could not have made it."""
    stands: bool = False
    """Whether the host acts on it in any case, so that no correction can put another member in its place."""
    retold: tuple[str, str] | None = None
    """Its answer to the user, and the member's reply that would have stood for that on a sure turn."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the host is to do."""

    decision: Decision | None = None
    """None if the turn was not the team's to decide. The host's result should carry its `id`."""
    makes_up: bool = False
    """Whether the host acts on `member` by itself. Otherwise the model's own reply stands."""
    task: str | None = None
    """For a member who takes one: the very text to show, store and run, with any briefing at its end."""
    error: SelectorError | None = None
    """From `ask` and `choose`: the selector answered, but named nobody. Do as the stock host does."""

    @property
    def member(self) -> str | None:
        """Who acts. None if the conversation finishes, or nobody was named."""
        return self.decision.member if self.decision else None


class Driver:
    """Takes a host's routing calls through a team. It may serve many conversations and threads at once.

    Args:
        team: Learns and decides.
        when: The user's function of the host's state. Where it is false or raises, the model is asked.
        task: The user's function of that state, which writes the task of a sure turn.
        watch: Change nothing: the model is always called, its pick stands, and a fault is only logged.

    Raises:
        UsageError: `when` or `task` is not a plain function.
    """

    def __init__(
        self, team: Team, *, when: When | None = None, task: TaskWriter | None = None, watch: bool = False
    ) -> None:
        for name, function in (("when", when), ("task", task)):
            if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
                raise UsageError(
                    f"`{name}` must be a function of the state, and not async; got {function!r}."
                )
        self.team, self.watches = team, watch
        self.ignores_system = ignores_system(team)
        """Whether the user has said that no system message holds a rule. Leave them out of `Call.prompt`."""
        self._when, self._task = when, task
        names = {member.name for member in team.members}
        self._tools_done = SoFar(partial(tools_done, members=names))
        self._members_heard = SoFar(partial(members_heard, members=names))

    def run(self, call: Call, ask: Callable[["Opened"], Pick]) -> Outcome:
        """Take a whole turn. `ask` calls the model, and is not itself called on a sure turn.

        Raises:
            Exception: What `ask` raised, unless whoknows was sure or the team has a `fallback`.
        """
        return run(self.steps(call, lambda opened: blocking(ask, opened)))

    async def arun(self, given: Call, ask: Callable[["Opened"], Awaitable[Pick]]) -> Outcome:
        """As `run`, without blocking the event loop."""
        either: Any = ask
        return await arun(self.steps(given, lambda opened: call(either, ask, opened)))

    def steps(self, call: Call, ask: Callable[["Opened"], Steps[Pick]]) -> Steps[Outcome]:
        """As `run`, for an adapter that is itself written with `whoknows.steps`."""
        opened = yield from self.opening(call)
        if opened.sure:
            return opened.sure
        try:
            pick = yield from ask(opened)
        except Exception as error:
            return (yield from blocking(opened.fail, error))
        return (yield from blocking(opened.learn, pick))

    def choose(self, call: Call) -> Outcome:
        """Take a whole turn, with whoknows's own question to the selector. With none, the best bid wins.

        Raises:
            Exception: What the selector raised, unless whoknows was sure or the team has a `fallback`.
        """
        return run(self.choosing(call))

    async def achoose(self, call: Call) -> Outcome:
        """As `choose`, without blocking the event loop."""
        return await arun(self.choosing(call))

    def choosing(self, given: Call, postscript: str = "") -> Steps[Outcome]:
        """As `choose`, in steps. `postscript` is added to the question."""
        if given.selector or self.team.selector:
            opened = yield from self.opening(given)
            prompt = opened.question.prompt + postscript if opened.question else None
            return (yield from call(opened.ask, opened.aask, None, prompt))
        if self._when:
            raise UsageError("`when` says when to ask the model, so it needs one.")
        opened, terms = self._prepare(given)
        decision = yield from call(self.team.route, self.team.aroute, given.messages, **terms)
        return opened.acting_on(decision)

    def open(self, call: Call) -> "Opened":
        """The first half of a turn. Call it only where nothing can come between it and the model's call."""
        return run(self.opening(call))

    async def aopen(self, call: Call) -> "Opened":
        """As `open`, without blocking the event loop."""
        return await arun(self.opening(call))

    def opening(self, given: Call) -> Steps["Opened"]:
        """As `open`, in steps."""
        with self.guard():
            opened, terms = self._prepare(given)
            if not given.is_routing:  # With no choice to make, the team only reads and vetoes.
                terms |= {"candidates": (), "can_finish": False}
            begun = yield from call(self.team.begin, self.team.abegin, given.messages, **terms)
            return replace(opened, begun=begun)
        return Opened(self, given)

    def guard(self) -> AbstractContextManager[None]:
        """For an adapter's own reading of a call or a reply: while watching, a fault in it is only logged."""
        return harmlessly() if self.watches else nullcontext()

    def _prepare(self, call: Call) -> tuple["Opened", dict[str, Any]]:
        """A turn that has not begun, and the arguments that begin it."""
        has_task = bool(call.takes_task) and call.is_routing
        task = self._task_for(call) if has_task else None
        after = conditions_after(self._done_before(call))
        conditions = Conditions(
            prompt=steady(call.prompt),
            model=call.model,
            is_digested=call.is_digested,
            done=after.done,
            has_number=after.has_number or call.has_number,
            must_ask=call.must_ask or (self.objection(call) if call.is_routing else ""),
            follows_up=has_task and not self._task and bool(call.earlier),
            needs_model=frozenset({*call.needs_model, *(() if task else call.takes_task)}),
        )
        terms = {
            "conversation": call.conversation,
            "candidates": call.candidates,
            "can_finish": call.can_finish,
            "whole": call.whole,
            "conditions": conditions,
            "selector": call.selector,
        }
        return Opened(self, call, conditions, task, is_users_task=bool(self._task)), terms

    def _done_before(self, call: Call) -> frozenset[str]:
        done, heard = call.done, call.heard
        if done is None:
            done = self._tools_done.of(call.history or call.messages, call.conversation)
        # Only a prompt can say that one member must come before another, as a verifier does.
        if not call.prompt.strip():
            return frozenset(done)
        if heard is None:
            heard = self._members_heard.of(call.messages, call.conversation)
        return frozenset({*done, *heard})

    def objection(self, call: Call) -> str:
        """Why the user's `when` keeps this call with the model. Empty if it does not."""
        if not self._when:
            return ""
        try:
            verdict = self._when(call.state)
        except Exception:
            log.warning("`when` raised, so the model is asked.", exc_info=True)
            return "`when` failed"
        if inspect.isawaitable(verdict):
            raise UsageError("`when` must return true or false, and not something to await.")
        return "" if verdict else "`when` is false"

    def _task_for(self, call: Call) -> str | None:
        """The task of a sure turn. None if only the model can write it."""
        if not self._task:
            return None if _is_gathering(call) else call.request or None
        task = self._task(call.state)
        if not isinstance(task, str | None):
            raise UsageError(f"`task` must return text or None; got {type(task).__name__}.")
        return task or None


@dataclass(frozen=True)
class Opened:
    """A turn that has begun. Unless it is `sure`, call the model, and end it with `learn` or `fail`."""

    driver: Driver
    call: Call
    conditions: Conditions = Conditions()  # noqa: RUF009
    task: str | None = None
    """What a member who takes a task would be given without the model."""
    is_users_task: bool = False
    begun: Decision | Question | None = None
    """None if the turn could not be watched."""

    @property
    def sure(self) -> Outcome | None:
        """What to do in place of calling the model. None if it must be called."""
        if self.driver.watches or not self.call.is_routing or not isinstance(self.begun, Decision):
            return None
        outcome = self.acting_on(self.begun)
        return outcome if outcome.makes_up else None

    @property
    def question(self) -> Question | None:
        """With its `choices`, and whoknows's short `prompt`. None if the turn is settled."""
        return self.begun if isinstance(self.begun, Question) else None

    @property
    def allowed(self) -> list[str]:
        """The members who may act: the candidates whom no plugin vetoes. Let the model call no other."""
        decision = self.begun.alone if isinstance(self.begun, Question) else self.begun
        vetoed = decision.turn.vetoed if decision and decision.turn else frozenset()
        names = self.call.candidates
        if names is None:
            names = [member.name for member in self.driver.team.members]
        return [name for name in names if name not in vetoed]

    def learn(self, pick: Pick) -> Outcome:
        """End the turn with what the model did. A choice that was not on offer teaches nothing."""
        with self.driver.guard():
            if not self.call.is_routing:
                self._learn_decline(pick)
            elif isinstance(self.begun, Question):
                return self._answer(self.begun, pick)
            elif self.begun and (self.begun.member or FINISH) == pick.choice:
                return self._outcome(self.begun, pick.task, makes_up=False)
        return Outcome()

    async def alearn(self, pick: Pick) -> Outcome:
        """As `learn`, without blocking the event loop."""
        return await asyncio.to_thread(self.learn, pick)

    def fail(self, error: Exception) -> Outcome:
        """End a turn on which the model's call failed.

        Raises:
            Exception: `error`, unless whoknows was sure or the team has a `fallback` that can be acted on.
        """
        if self.driver.watches or not self.question:
            raise error
        if not (outcome := self.acting_on(self.question.fail(error))).makes_up:
            raise error
        return outcome

    async def afail(self, error: Exception) -> Outcome:
        """As `fail`, without blocking the event loop."""
        return await asyncio.to_thread(self.fail, error)

    def ask(self, selector: Selector | None = None, prompt: str | None = None, tries: int = 2) -> Outcome:
        """End the turn by putting a text prompt to a selector, as `Question.ask` does.

        By default the selector is the call's, or else the team's. If it names nobody, see `error`.

        Raises:
            Exception: What the selector raised, unless whoknows was sure or the team has a `fallback`.
        """
        return run(self._asking(selector, prompt, tries))

    async def aask(
        self, selector: Selector | None = None, prompt: str | None = None, tries: int = 2
    ) -> Outcome:
        """As `ask`, without blocking the event loop."""
        return await arun(self._asking(selector, prompt, tries))

    def acting_on(self, decision: Decision) -> Outcome:
        """The outcome of a decision that comes with no reply of the model's."""
        makes_up = (decision.member or FINISH) not in self.conditions.needs_model
        return self._outcome(decision, self.task, makes_up=makes_up)

    def _asking(self, selector: Selector | None, prompt: str | None, tries: int) -> Steps[Outcome]:
        if not (question := self.question):
            return self.acting_on(self.begun) if isinstance(self.begun, Decision) else Outcome()
        if not (selector := selector or self.call.selector or self.driver.team.selector):
            raise UsageError("This turn needs a model, and the team has no selector.")
        try:
            return self.acting_on((yield from call(question.ask, question.aask, selector, prompt, tries)))
        except SelectorError as error:
            return Outcome((yield from blocking(question.drop, error.replies)), error=error)

    def _answer(self, question: Question, pick: Pick) -> Outcome:
        if pick.choice is None or pick.choice not in question.choices:
            return Outcome(question.drop(pick.replies))
        needs_model = pick.needs_model or self._is_more_than_request(pick)
        needs_model |= bool(pick.retold and answer_needs_model(*pick.retold, self.call.prompt))
        # Outcomes may put one member in another's place, but never turn the model's own answer into a call.
        lacks_task = bool(self.call.takes_task) and not self.task
        cannot_move = needs_model or lacks_task or pick.choice in self.conditions.needs_model
        stands = pick.stands or self.driver.watches or cannot_move
        decision = question.answer(pick.choice, pick.replies, stands=stands, needs_model=needs_model)
        if decision.reason is Reason.OUTCOME:
            return self.acting_on(decision)
        return self._outcome(decision, pick.task, makes_up=False)

    def _is_more_than_request(self, pick: Pick) -> bool:
        if pick.task is None or self.is_users_task:
            return False
        earlier = (
            f"{text_in(each.get('content'))} {each.get('tool_calls') or ''}" for each in self.call.earlier
        )
        return task_needs_model(pick.task, self.call.request, earlier, self.call.prompt)

    def _learn_decline(self, pick: Pick) -> None:
        """A model that reads one member's reply and turns to another is how a decline in words is known."""
        turn = self.begun.turn if isinstance(self.begun, Decision) else None
        speaker = turn.replies[-1].speaker if turn and turn.replies else None
        if not speaker or pick.choice in (None, FINISH, speaker) or self.driver.objection(self.call):
            return
        later = self.driver.team.begin(
            self.call.messages,
            conversation=self.call.conversation,
            candidates=self.call.candidates,
            can_finish=True,
            conditions=replace(self.conditions, needs_model=frozenset({*self.allowed, FINISH})),
        )
        if isinstance(later, Question) and pick.choice and pick.choice in later.choices:
            later.answer(pick.choice, pick.replies, stands=True)

    def _outcome(self, decision: Decision, task: str | None, *, makes_up: bool) -> Outcome:
        if decision.member not in self.call.takes_task or task is None:
            return Outcome(decision, makes_up)
        briefing = "" if self.driver.watches else decision.briefing
        return Outcome(decision, makes_up, "\n\n".join(filter(None, (task, briefing))))


def _latest_first(chat: Chat) -> Iterator[Any]:
    latest = (chat[index] for index in reversed(range(max(len(chat) - WINDOW, 0), len(chat))))
    return (each for each in latest if each and each.get("role") not in ("system", "developer"))


def _is_gathering(call: Call) -> bool:
    """Whether the user's previous message told the model something that went to no member and no tool.

    The model is then collecting a task, of which the last message is only the end.
    """
    for message in call.earlier:
        if message.get("role") == "user":
            text = text_in(message.get("content"))
            return len(text) > _GREETING or any(map(str.isdigit, text))
        if message.get("role") == "tool" or message.get("name") in call.takes_task:
            return False
    return False
