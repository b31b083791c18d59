"""What the supervisor says on its turn: a hand-off, an answer, or nothing.

A sure turn calls no model. An unsure one is asked in short, with whoknows's own question, or in full, with
the whole conversation and the tools as the stock supervisor asks. An answer is always asked for in full.
"""

import re
import threading
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from whoknows import Decision, Question, Reason, Reply, SelectorError, read_prose
from whoknows.adapting import (
    FINISH,
    Call,
    Driver,
    Opened,
    Pick,
    defers,
    fold_case,
    mentions,
    says_restate,
    without_reasoning,
)
from whoknows.steps import Steps, arun, blocking, call, run
from whoknows_langgraph.model import Model
from whoknows_langgraph.outgoing import made_up, without_thinking
from whoknows_langgraph.selector import GOVERNS_ANSWER, NEEDS_NOBODY, Selector, added_text, counted, name_of
from whoknows_langgraph.state import as_message
from whoknows_langgraph.toolbox import Toolbox
from whoknows_langgraph.transcript import HANDED_BACK, is_bookkeeping
from whoknows_langgraph.visits import Place, Visit, Visits, candidates
from whoknows_langgraph.worker import NO_REPLY

STOPPED = "whoknows_stopped"

_KEYWORD = re.compile(r"\W*(?:[A-Z_]+|[Nn]one|null)\W*")
"""A reply such as TERMINATE, which is meant for a program and not for the user."""


@dataclass(frozen=True, slots=True)
class Occasion:
    """One turn of the supervisor's."""

    state: Any
    """As the user's own functions expect it."""
    messages: Sequence[Any]
    """The state's."""
    prompted: Sequence[Any]
    """What the model would be sent."""
    place: Place
    config: RunnableConfig
    follows_itself: bool
    """Whether it has spoken since the last worker did, and now has a tool's or a hook's reply to that."""
    is_async: bool


class Said(NamedTuple):
    decision: Decision
    message: AIMessage | None


@dataclass(frozen=True)
class Speaker:
    name: str
    driver: Driver
    visits: Visits
    model: Model
    toolbox: Toolbox
    asks_in_full: bool
    """Whether every unsure turn is the model's own call."""
    can_hand_off: bool
    """Whether the model can call tools at all."""
    restates: threading.Event = field(default_factory=threading.Event)
    """Set once the model has said that its prompt governs the answer. It then writes every one."""

    def speak(self, occasion: Occasion) -> Steps[Said]:
        visit = self.visits.arrive(occasion.messages, occasion.place)
        selector = Selector(self.model.model, self.model.guidance, self.toolbox.destinations)
        prompt = self.model.fixed_text
        if self.asks_in_full:
            prompt = added_text(occasion.prompted, occasion.messages, self.model.hides(self.driver))
        routing = supervisors_call(visit, self.toolbox, self.visits, prompt, name_of(self.model.model))
        barred = set(self.visits.names) - set(
            candidates(occasion.config, self.driver.team, self.visits.names)
        )
        routing = replace(
            routing,
            candidates=[name for name in routing.candidates or () if name not in barred],
            needs_model=[*routing.needs_model, *[FINISH] * self.restates.is_set()],
            whole=routing.whole or (self.model.parallel and not visit.is_answered),
            selector=selector.for_run(occasion.is_async),
            state=occasion.state,
            is_routing=not occasion.follows_itself,
        )
        opened = yield from self.driver.opening(routing)
        return (yield from _Turn(self, occasion, visit, opened, selector).take())


def supervisors_call(visit: Visit, toolbox: Toolbox | None, visits: Visits, prompt: str, model: str) -> Call:
    """The call that a supervisor's model gets on `visit`, whether whoknows routes or only watches."""
    routes = toolbox.lead.routes.values() if toolbox else ()
    with_task = [route.member for route in routes if route.task]
    # Work that the supervisor does with its own tools is learned like a member's, so it is not skipped.
    has_own_work = (
        toolbox and toolbox.own and any(each.name == visits.supervisor for each in visits.team.members)
    )
    itself = [str(visits.supervisor)] if has_own_work else []
    needs_model = [*itself, *(route.member for route in routes if route.needs_model)]
    if visit.is_answered:  # What a later agent should do depends on what an earlier one did.
        needs_model, with_task = [*needs_model, *with_task], []
    if not _has_whole_answer(visit):
        needs_model.append(FINISH)
    return Call(
        messages=visit.chat,
        history=visit.history,
        conversation=visit.place.thread,
        candidates=[*visits.names, *itself],
        can_finish=True,
        whole=bool(with_task),
        prompt=prompt,
        model=model,
        needs_model=needs_model,
        takes_task=with_task,
    )


def supervisors_pick(reply: AIMessage, visit: Visit, toolbox: Toolbox, supervisor: str) -> Pick:
    """What the model did on that call."""
    pick = toolbox.pick(reply, supervisor)
    if reply.tool_calls or not _has_whole_answer(visit):
        return pick
    return replace(pick, retold=(reply.text, visit.replies[-1]["content"]))


class _Turn:
    def __init__(
        self, speaker: Speaker, occasion: Occasion, visit: Visit, opened: Opened, selector: Selector
    ) -> None:
        self._speaker, self._toolbox = speaker, speaker.toolbox
        self._occasion, self._visit, self._opened, self._selector = occasion, visit, opened, selector
        self._agents = [name for name in opened.allowed if name != speaker.name]

    def take(self) -> Steps[Said]:
        begun = self._opened.begun
        assert begun
        said = Said(begun, None) if isinstance(begun, Decision) else (yield from self._ask(begun))
        return self._leave(said if said.message else (yield from self._carry_out(said.decision)))

    def _ask(self, question: Question) -> Steps[Said]:
        speaker = self._speaker
        if not speaker.asks_in_full and not (speaker.can_hand_off and self._will_answer(question.alone)):
            try:
                return (yield from self._ask_in_short(question))
            except SelectorError:  # The stock supervisor would not fail here, so its call is tried.
                if not speaker.can_hand_off:
                    raise
        return (yield from self._ask_in_full(question))

    def _will_answer(self, alone: Decision) -> bool:
        """Whether a short question would most likely be followed by the full one anyway."""
        if self._visit.is_answered:
            sums_up = alone.member is None and len(_answerers(self._visit, alone)) > 1
            return sums_up or self._must_write_answer()
        return sum(each.score for each in alone.candidates) < 0.2

    def _must_write_answer(self) -> bool:
        """Whether the prompt governs the answer, or may do so on a turn that `when` keeps with the model."""
        is_guarded = self._opened.call.prompt and self._opened.conditions.must_ask
        return bool(is_guarded) or self._speaker.restates.is_set()

    def _ask_in_full(self, question: Question) -> Steps[Said]:
        try:
            reply = yield from self._reply(question.alone, [n for n in self._agents if n in question.choices])
        except Exception as error:
            return Said((yield from blocking(question.fail, error)), None)
        if not set(self._toolbox.handed_to(reply)) <= set(self._agents):
            return Said((yield from blocking(question.fail, None, [counted(reply, reply.text)])), None)
        pick = supervisors_pick(reply, self._visit, self._toolbox, self._speaker.name)
        if pick.retold and self._speaker.restates.is_set():  # Its rule may bear on only a rare answer.
            pick = replace(pick, needs_model=True)
        outcome = yield from blocking(self._opened.learn, pick)
        assert outcome.decision
        return Said(outcome.decision, None if outcome.decision.reason is Reason.OUTCOME else reply)

    def _ask_in_short(self, question: Question) -> Steps[Said]:
        replies: list[AIMessage] = []

        def ask(prompt: str) -> Steps[Reply]:
            if replies and self._names_nobody(replies[-1]):  # It has answered or refused, and is not pressed.
                return Reply(replies[-1].text)
            replies.append(without_thinking((yield from self._selector.send(prompt))))
            return self._selector.read(replies[-1])

        async def aask(prompt: str) -> Reply:
            return await arun(ask(prompt))

        selector = aask if self._occasion.is_async else lambda prompt: run(ask(prompt))
        outcome = yield from call(self._opened.ask, self._opened.aask, selector, self._prompt(question))
        assert outcome.decision
        if self._opened.call.prompt and any(says_restate(reply.text) for reply in replies):
            self._speaker.restates.set()
        if not outcome.error:
            is_handoff = replies and self._toolbox.handed_to(replies[-1]) == [outcome.member]
            return Said(outcome.decision, replies[-1] if is_handoff else None)
        if not self._names_nobody(last := replies[-1]):
            raise outcome.error
        return Said(outcome.decision, None if _KEYWORD.fullmatch(last.text) else last)

    def _prompt(self, question: Question) -> str:
        if not self._visit.is_answered:
            return question.prompt + NEEDS_NOBODY
        return question.prompt + (GOVERNS_ANSWER if self._opened.call.prompt else "")

    def _names_nobody(self, reply: AIMessage) -> bool:
        text = without_reasoning(reply.text).strip() or reply.additional_kwargs.get("refusal") or ""
        named = any(mentions(fold_case(text), self._speaker.visits.names))
        return bool(text) and not named and not reply.tool_calls

    def _carry_out(self, decision: Decision) -> Steps[Said]:
        """The message for a decision that came without one."""
        agents, follows_itself = self._agents, self._occasion.follows_itself
        if decision.member in agents:
            if decision.member not in self._opened.conditions.needs_model:
                return Said(decision, made_up(self._toolbox.lead.routes[decision.member], self._opened.task))
            agents = [decision.member]
        elif not decision.member and not follows_itself:
            was_declined = bool(decision.turn and decision.turn.refusals)
            if decision.reason is Reason.NO_PROGRESS and not was_declined:
                return Said(decision, _stopped(decision))
            # A plugin that ends a discussion does so on the message that it means to be the last.
            is_whole = decision.reason is Reason.RULE or len(_answerers(self._visit, decision)) <= 1
            stands = is_whole and not self._must_write_answer()
            if stands and _ends_on_an_answer(self._visit) and not was_declined:
                return Said(decision, _forwarded(self._occasion.messages))
            agents = [] if decision.reason in (Reason.NO_PROGRESS, Reason.RULE, Reason.OUTCOME) else agents
        has_tools = self._speaker.asks_in_full or follows_itself
        return Said(decision, (yield from self._reply(decision, agents if has_tools else None)))

    def _reply(self, decision: Decision, agents: Sequence[str] | None) -> Steps[AIMessage]:
        """The model's own reply, with its tools and the hand-offs to `agents`. With None it has no tools."""
        tools = [] if agents is None else self._toolbox.offered(agents)
        answerers, has_all = _answerers(self._visit, decision), len(tools) == len(self._toolbox.tools)
        return self._speaker.model.reply(
            self._occasion.prompted, tools, has_all, answerers, self._occasion.config
        )

    def _leave(self, said: Said) -> Said:
        decision, message = said
        handed = self._toolbox.handed_to(message) if message else []
        if barred := [name for name in handed if name not in self._agents]:
            raise SelectorError(f"The supervisor's model handed over to {barred[0]}, who may not act here.")
        if message and message.tool_calls and not handed:  # It goes on once its tools have run.
            return said
        agrees = decision.member in handed if handed else decision.member in (None, self._speaker.name)
        if not agrees:
            member = handed[0] if handed else None
            decision = replace(decision, member=member, reason=Reason.SELECTOR, sure=False, briefing="")
        decision = self._speaker.visits.leave(
            self._visit, decision if handed else replace(decision, member=None)
        )
        return Said(decision, _stopped(decision) if handed and not decision.member else message)


def _answerers(visit: Visit, decision: Decision | None = None) -> list[str]:
    """The members who have replied to the request, other than only to decline it."""
    latest = decision.turn.replies if decision and decision.turn else ()
    declines = Counter(each.speaker for each in latest if each.declined or defers(each.text))
    return list(Counter(each["name"] for each in visit.replies if each.get("name")) - declines)


def _has_whole_answer(visit: Visit) -> bool:
    return _ends_on_an_answer(visit) and len(_answerers(visit)) == 1


def _ends_on_an_answer(visit: Visit) -> bool:
    last = visit.replies[-1] if visit.replies else {}
    if last.get("role") == "tool":  # A member's tool has returned directly.
        return True
    return (
        bool(last.get("name"))
        and last["content"] != NO_REPLY
        and not read_prose(last["content"][:8000]).refuses
    )


def _stopped(decision: Decision) -> AIMessage:
    why = decision.notes[-1]
    return AIMessage(f"Stopped: {why}.", response_metadata={STOPPED: why})


def _forwarded(messages: Sequence[Any]) -> AIMessage | None:
    """A copy of the worker's answer, if the messages that hand back would otherwise be the last."""
    if HANDED_BACK not in as_message(messages[-1]).response_metadata:
        return None
    answer: BaseMessage = next(
        each for each in map(as_message, reversed(messages)) if not is_bookkeeping(each)
    )
    return without_thinking(AIMessage(answer.content, id=str(uuid.uuid4())))
