"""whoknows as a node or a conditional edge."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.config import get_config
from langgraph.constants import END, TAG_NOSTREAM
from langgraph.types import Command

from whoknows import Decision, Member, Reason, Team, TeamOptions, Translated, UsageError
from whoknows_langgraph.briefings import Briefings
from whoknows_langgraph.members import Agent, listed, member_of
from whoknows_langgraph.transcript import as_message, is_users, translate, values_of
from whoknows_langgraph.turns import Position, Turns
from whoknows_langgraph.worker import worker

log = logging.getLogger("whoknows")

MAX_TURNS = 25

_NEEDS_NOBODY = "\nIf the user's request needs none of the members, reply FINISH."


@dataclass(frozen=True, slots=True)
class _Visit:
    """One arrival of a run at the router."""

    state: Any
    position: Position
    chat: Sequence[object]
    thread: str | None
    is_answered: bool
    """Whether anything has been said since the user's last message."""


class Router:
    """Chooses the next node of a graph whose state has `messages`. It may serve many threads at once.

    Args:
        members: Compiled agents, `Member` objects, or descriptions by name. Each name is a node's.
        model: Asked, with a short prompt, on unsure turns. Without it, the ready team's selector is.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        prompt: The selector's system message.
        end: Where to go on finishing. A node of your own also gets the requests that need no member.
        can_finish: Set it to False if something else ends the run.
        max_turns: How many turns one request may take.
        options: The team's `name`, `store`, `descriptions` and the like, or a ready `team`.
    """

    def __init__(
        self,
        members: Mapping[str, str] | Iterable[Agent | Member],
        *,
        model: LanguageModelLike | None = None,
        use_model: bool = True,
        prompt: str | SystemMessage | None = None,
        end: str = END,
        can_finish: bool = True,
        max_turns: int = MAX_TURNS,
        **options: Unpack[TeamOptions],
    ) -> None:
        if isinstance(members, Mapping):
            roster = [Member(*card) for card in members.items()]
        else:
            roster = [each if isinstance(each, Member) else member_of(each) for each in listed(members)]
        _check_model(model, use_model, options.get("team"))
        if type(max_turns) is not int or max_turns < 1:
            raise UsageError(f"max_turns must be a whole number above 0; got {max_turns!r}.")
        self._guidance = guidance(prompt)
        self.team = Team.for_host(roster, **options)
        self._names = tuple(member.name for member in roster)
        self._end, self._can_finish, self._max_turns = end, can_finish, max_turns
        self._turns, self._briefings = Turns(self._names), Briefings()
        # The tag keeps the selector's replies out of the stream of messages that a user sees.
        config: RunnableConfig = {"tags": [TAG_NOSTREAM], "run_name": "whoknows_selector"}
        self._model = (model | StrOutputParser()).with_config(config) if model else None

    def decide(self, state: Any) -> Decision:
        """Who acts next, and why. Call it from within a node or an edge."""
        visit = self._arrive(state, get_config())

        def ask(question: str) -> str:
            assert self._model
            return self._model.invoke(self._prompt(question, visit))

        return self._leave(
            visit, self.team.route(**self._terms(visit), selector=ask if self._model else None)
        )

    async def adecide(self, state: Any) -> Decision:
        """As `decide`, without blocking the event loop."""
        visit = self._arrive(state, get_config())

        async def ask(question: str) -> str:
            assert self._model
            return await self._model.ainvoke(self._prompt(question, visit))

        decision = await self.team.aroute(**self._terms(visit), selector=ask if self._model else None)
        return self._leave(visit, decision)

    def briefing(self, state: Any) -> str:
        """What plugins want a member shown on this turn, if anything. Call it from the member's node."""
        return self._briefings.find(state)

    def briefed(self, agent: Agent) -> Runnable[Any, dict[str, Any]]:
        """For `add_node`: a compiled agent that is shown its briefings, which stay out of the state."""
        member_of(agent)  # It refuses what is not a named graph.
        return worker(agent, "full_history", self.briefing)

    # LangGraph reads the destinations from the return types below. It can then draw them, and it
    # refuses to compile a graph that lacks one; a jump to an unknown node would only end the run.

    @property
    def edge(self) -> Runnable[Any, str]:
        """For `add_conditional_edges`: gives the next node's name."""
        destination = Literal[*self._names, self._end]  # type: ignore[valid-type]

        def choose(state: Any) -> destination:
            return self.decide(state).member or self._end

        async def achoose(state: Any) -> str:
            return (await self.adecide(state)).member or self._end

        return RunnableLambda(choose, achoose, name="whoknows")

    @property
    def node(self) -> Runnable[Any, Command[str]]:
        """For `add_node`: gives `Command(goto=...)`."""
        destination = Literal[*self._names, self._end]  # type: ignore[valid-type]

        def jump(state: Any) -> Command[str]:
            return Command(goto=self.decide(state).member or self._end)

        async def ajump(state: Any) -> Command[str]:
            return Command(goto=(await self.adecide(state)).member or self._end)

        class Node(RunnableLambda[Any, Command[str]]):
            def __call__(self, state: Any) -> Command[destination]:
                return self.invoke(state)

        return Node(jump, ajump, name="whoknows")

    def _arrive(self, state: Any, config: RunnableConfig) -> _Visit:
        messages, names = values_of(state)["messages"], self._names

        def read(given: object) -> dict[str, Any] | None:
            message = as_message(given)
            return translate(message, names, unsigned_by=self._turns.author(message))

        thread = config["configurable"].get("thread_id")
        request = next((each for each in map(as_message, reversed(messages)) if is_users(each, names)), None)
        identity = (request.id or hash(request.text)) if request else None
        position = Position((thread, identity), config["metadata"]["langgraph_step"], len(messages))
        self._turns.arrive(position, messages)
        chat = Translated(messages, read)
        latest = next(filter(None, reversed(chat)), {"role": "user"})
        return _Visit(state, position, chat, thread, is_answered=latest["role"] != "user")

    def _terms(self, visit: _Visit) -> dict[str, Any]:
        return {
            "messages": visit.chat,
            "conversation": visit.thread,
            "candidates": self._names,
            # Going straight to END would leave the user with no answer at all.
            "can_finish": self._can_finish and (visit.is_answered or self._end != END),
        }

    def _prompt(self, question: str, visit: _Visit) -> list[SystemMessage | HumanMessage]:
        may_pass = self._terms(visit)["can_finish"] and not visit.is_answered
        return [*self._guidance, HumanMessage(question + _NEEDS_NOBODY * may_pass)]

    def _leave(self, visit: _Visit, decision: Decision) -> Decision:
        if decision.member and self._turns.give(visit.position, decision.member) > self._max_turns:
            why = f"the request is unfinished after {self._max_turns} turns"
            decision = replace(decision, member=None, reason=Reason.NO_PROGRESS, notes=(*decision.notes, why))
        if decision.member is None:
            self._turns.finish(visit.position)
        else:
            self._briefings.leave(decision.member, decision.briefing, visit.state)
        if decision.reason is Reason.NO_PROGRESS:
            log.warning("The team %s stopped: %s.", self.team.name, decision.notes[-1])
        return decision


def guidance(prompt: str | SystemMessage | None) -> list[SystemMessage]:
    if not isinstance(prompt, str | SystemMessage | None):
        raise UsageError(
            "The `prompt` must be text or a SystemMessage. One that is computed from the state "
            "could not be honoured on the turns that ask no model."
        )
    return [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []


def _check_model(model: object, use_model: bool, team: Team | None) -> None:
    if model is not None and not isinstance(model, Runnable):
        raise UsageError(f"The `model` must be a chat model, as from init_chat_model; got {model!r:.80}.")
    if use_model != bool(model or (team and team.selector)):
        raise UsageError("Pass either a `model` (or a team with a selector), or use_model=False.")
