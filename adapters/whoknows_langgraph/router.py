"""whoknows as a node or a conditional edge."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Unpack

from cachetools import LRUCache
from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.config import get_config
from langgraph.constants import END
from langgraph.types import Command

from whoknows import Decision, Member, Team, TeamOptions, UsageError
from whoknows.adapting import Call, Driver, When, lock_held_across_forks, team_for
from whoknows.steps import Steps, arun, run
from whoknows_langgraph.members import Agent, member_of, roster_of
from whoknows_langgraph.selector import NEEDS_NOBODY, Selector, check_model, guidance, name_of
from whoknows_langgraph.state import as_message, messages_in, values_of
from whoknows_langgraph.visits import MAX_TURNS, Place, Visits, candidates, check_max_turns
from whoknows_langgraph.worker import own_changes, worker

_DECISIONS = 2048


class Router:
    """Chooses the next node of a graph whose state has `messages`. It may serve many threads at once.

    A reply with no name, or a `HumanMessage` under the member's name, is credited to the member who was given
    the turn, but only the process that gave it knows that. Any other `HumanMessage` is the user's.

    Args:
        members: Compiled agents, `Member` objects, or descriptions by name. Each name is a node's.
        model: Asked, with a short prompt, on unsure turns. Without it, the ready team's selector is.
        use_model: Set it to False to ask no model at all. An unsure turn then goes to the best bid.
        prompt: The selector's system message.
        end: Where to go on finishing. A node of your own also gets the requests that need no member.
        can_finish: Set it to False if something else ends the run.
        max_turns: How many turns one request may take.
        when: A function of the graph's state. Where it is false, the model is asked.
        options: Any of `Team`'s options, `descriptions` by name, or a ready `team`.

    Raises:
        UsageError: An argument cannot work, or there is neither a model nor `use_model=False`.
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
        when: When | None = None,
        **options: Unpack[TeamOptions],
    ) -> None:
        roster = roster_of(members)
        _check_model(model, use_model, options.get("team"))
        check_max_turns(max_turns)
        shown = guidance(prompt)
        self.team = team_for(roster, **options)
        """The team that learns and decides."""
        self._driver = Driver(self.team, when=when)
        self._prompt, self._model = "".join(each.text for each in shown), name_of(model)
        self._names = tuple(member.name for member in roster)
        self._end, self._can_finish = end, can_finish
        self._visits = Visits(self.team, self._names, max_turns)
        self._selector = Selector(model, shown) if model else None
        self._decided: LRUCache[Hashable, Decision] = LRUCache(_DECISIONS)
        self._lock = lock_held_across_forks()

    def decide(self, state: Any) -> Decision:
        """Decide who acts next. Call it from within a node or an edge.

        Args:
            state: The graph's state.

        Returns:
            The decision. Its `member` is None if the run should finish.

        Raises:
            Exception: What the model raised, on an unsure turn of a team with no `fallback`.
            SelectorError: Likewise, if the model refused or named no eligible member.
            UsageError: The state has no `messages`, or the run's `whoknows_candidates` are not members.
        """
        return run(self._decide(state, is_async=False))

    async def adecide(self, state: Any) -> Decision:
        """As `decide`, without blocking the event loop."""
        return await arun(self._decide(state, is_async=True))

    def decisions(self, result: Any) -> list[Decision]:
        """The decisions for the user's last message, each with its `id`.

        A router writes nothing to the state, so it knows only the latest that it made in this process.

        Args:
            result: What the graph returned, a snapshot from `get_state`, or the messages of either.

        Returns:
            One for each turn, in order.

        Raises:
            UsageError: `result` has no messages.
        """
        messages = messages_in(result)
        start = self._visits.requests(messages, None)[0].place
        with self._lock:
            found = [self._decided.get(_mark(messages, at + 1)) for at in range(start, len(messages))]
        return [decision for decision in found if decision]

    def briefing(self, state: Any) -> str:
        """What plugins want a member shown on this turn. Call it from the member's node.

        That node must have the member's name and follow the router directly. Runs with no `thread_id` are
        told apart by the user's message. If two that look alike await different briefings, neither gets one.

        Args:
            state: The graph's state.

        Returns:
            The text to add to the member's prompt, which may be empty.
        """
        config = get_config()
        member = config["metadata"]["langgraph_node"]
        return self._visits.briefing(values_of(state)["messages"], member, Place.of(config))

    def briefed(self, agent: Agent) -> Runnable[Any, dict[str, Any]]:
        """A node that runs an agent and shows it its briefings, which stay out of the state.

        An agent with `checkpointer=True` loses a briefing from its own state when its next turn starts, if
        its reducer honours `RemoveMessage`. A `RemoteGraph`'s thread keeps all that it is sent.

        Args:
            agent: A compiled graph that has a member's name.

        Returns:
            What to pass to `add_node` in the agent's place.

        Raises:
            UsageError: `agent` is not a compiled graph with a name.
        """
        member_of(agent)
        finish = partial(own_changes, agent, channels=getattr(agent, "channels", {}))
        return worker(agent, self._visits, "full_history", finish)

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

    def _decide(self, state: Any, *, is_async: bool) -> Steps[Decision]:
        config = get_config()
        visit = self._visits.arrive(messages := values_of(state)["messages"], Place.of(config))
        # Going straight to END would leave the user with no answer at all.
        can_finish = self._can_finish and (visit.is_answered or self._end != END)
        routing = Call(
            messages=visit.chat,
            conversation=visit.place.thread,
            candidates=candidates(config, self.team, self._names),
            can_finish=can_finish,
            selector=self._selector.for_run(is_async) if self._selector else None,
            state=state,
            prompt=self._prompt,
            model=self._model,
        )
        may_need_nobody = can_finish and not visit.is_answered
        outcome = yield from self._driver.choosing(routing, NEEDS_NOBODY if may_need_nobody else "")
        if outcome.error:
            raise outcome.error
        assert outcome.decision
        decision = self._visits.leave(visit, outcome.decision)
        if messages:
            with self._lock:
                self._decided[_mark(messages, len(messages))] = decision
        return decision


def _mark(messages: Sequence[Any], length: int) -> Hashable:
    """Stands for the turn that follows the first `length` of `messages`."""
    last = as_message(messages[length - 1])
    return last.id or (length, hash(last.text))


def _check_model(model: object, use_model: bool, team: Team | None) -> None:
    if model is not None:
        check_model(model)
    if use_model != bool(model or (team and team.selector)):
        raise UsageError("Pass either a `model` (or a team with a selector), or use_model=False.")
