"""Learns from a supervisor that whoknows did not build, by listening to its runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack, cast
from uuid import UUID

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.errors import ParentCommand
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Send

from whoknows import Member, Team, TeamOptions, UsageError
from whoknows.adapting import (
    FINISH,
    Driver,
    Opened,
    Pick,
    TaskWriter,
    When,
    harmlessly,
    lock_held_across_forks,
    watching_team,
)
from whoknows_langgraph.handoffs import destination_of
from whoknows_langgraph.members import Agent, member_of, roster_of, tools_of
from whoknows_langgraph.selector import added_text, counted
from whoknows_langgraph.speaker import supervisors_call, supervisors_pick
from whoknows_langgraph.state import values_of
from whoknows_langgraph.toolbox import Toolbox
from whoknows_langgraph.visits import Place, Visit, Visits

Graph = CompiledStateGraph[Any, Any, Any, Any]
G = TypeVar("G", bound=Graph)

_RUNS = 16_384


def watch(
    graph: G,
    members: Mapping[str, str] | Iterable[Agent | Member] | None = None,
    *,
    supervisor_name: str = "supervisor",
    when: When | None = None,
    task: TaskWriter | None = None,
    **options: Unpack[TeamOptions],
) -> G:
    """The same graph, with a team that learns from its supervisor and counts the calls that it would save.

    No model is called, and no request, output or error of the graph changes.

    Args:
        graph: A compiled graph whose state has `messages`, such as one from `langgraph_supervisor`.
        members: Compiled agents, `Member` objects, or descriptions by name. Each name is a node's. By
            default, every node but the supervisor's.
        supervisor_name: The node that chooses, by a hand-off tool, a `Command` or a conditional edge.
        when: As for `create_supervisor`, so that the count is of what that would save.
        task: Likewise.
        options: Any of `Team`'s options, `descriptions` by name, or a ready `team` in shadow mode.

    Returns:
        A copy of `graph`, which has the team as `team`. See `team.savings()`.

    Raises:
        UsageError: The graph is not compiled or lacks one of the nodes, or an option cannot work.
    """
    if not isinstance(graph, CompiledStateGraph):
        raise UsageError(
            f"watch needs a compiled StateGraph; got {type(graph).__name__}. Call compile() first."
        )
    nodes = list(graph.builder.nodes)
    roster = _nodes_of(graph, supervisor_name) if members is None else roster_of(members)
    names = [member.name for member in roster]
    if missing := [name for name in (supervisor_name, *names) if name not in nodes]:
        raise UsageError(f"The graph has no node named {missing[0]!r}. Its nodes are {nodes}.")
    toolbox = _toolbox(graph, supervisor_name, names)
    team = watching_team(toolbox.roster(roster, supervisor_name) if toolbox else roster, **options)
    visits = Visits(team, names, supervisor=supervisor_name)
    driver = Driver(team, when=when, task=task, watch=True)
    return _with_watcher(graph, _Watcher(graph, driver, visits, toolbox), team)


def _toolbox(graph: Graph, supervisor: str, names: list[str]) -> Toolbox | None:
    """That of a supervisor with a hand-off tool for each member. Its team is then `create_supervisor`'s."""
    step = dict(graph.get_subgraphs()).get(supervisor)
    tools = list(tools_of(step)) if step else []
    return Toolbox(names, tools, None, True, {}) if {*names} <= {*map(destination_of, tools)} else None


def _with_watcher(graph: G, watcher: BaseCallbackHandler, watching: Team) -> G:
    """In early LangGraph 1, a graph's callbacks and a run's replace each other. So both get the watcher."""

    def watched(config: RunnableConfig | None) -> RunnableConfig | None:
        if not (callbacks := ensure_config(config).get("callbacks")):
            return config
        both = merge_configs({"callbacks": callbacks}, {"callbacks": [watcher]})
        return {**(config or {}), "callbacks": both["callbacks"]}

    class Watched(type(graph)):  # type: ignore[misc]
        team = watching

        def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
            return super().stream(input, watched(config), **options)

        def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
            return super().astream(input, watched(config), **options)

    # A graph's fields are its constructor's arguments, which is how its own `copy` works.
    fields = vars(graph.with_config(callbacks=[watcher]))
    return cast(G, Watched(**{name: value for name, value in fields.items() if not name.startswith("__")}))


def _nodes_of(graph: Graph, supervisor: str) -> list[Member]:
    named = {name: member_of(agent) for name, agent in graph.get_subgraphs() if agent.name == name}
    return [named.get(name, Member(name)) for name in graph.builder.nodes if name != supervisor]


@dataclass
class _Watched:
    """A turn that the supervisor has begun."""

    visit: Visit
    state: Any
    opened: Opened | None = None
    """Set as its model is first called, when the prompt and the model are known."""
    replies: list[AIMessage] = field(default_factory=list)
    edges: list[Any] = field(default_factory=list)
    """What the conditional edges out of its node returned."""


class _Watcher(BaseCallbackHandler):
    """LangChain reports each graph, node, edge and model call as a run, with the id of the run around it."""

    def __init__(self, graph: Graph, driver: Driver, visits: Visits, toolbox: Toolbox | None) -> None:
        self._driver, self._visits, self._toolbox = driver, visits, toolbox
        self._supervisor = supervisor = str(visits.supervisor)
        branches = graph.builder.branches.get(supervisor, {}).values()
        self._edge_names = {branch.path.get_name() for branch in branches}
        self._ends = {label: node for branch in branches for label, node in (branch.ends or {}).items()}
        self._depths: LRUCache[UUID, int] = LRUCache(_RUNS)
        """How far inside the graph each open run is. Its nodes are at 1."""
        self._turns: LRUCache[UUID, _Watched] = LRUCache(_RUNS)
        """The turn that each open run within the supervisor's node belongs to."""
        self._edges: LRUCache[UUID, bool] = LRUCache(_RUNS)
        self._lock = lock_held_across_forks()

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: Any = None, **details: Any
    ) -> None:
        turn, depth = self._open(run_id, parent_run_id)
        if turn and depth == 2 and details.get("name") in self._edge_names:
            with self._lock:
                self._edges[run_id] = True
        if depth == 1 and details.get("name") == self._supervisor:
            with harmlessly():
                place = Place.at(details["metadata"])
                turn = _Watched(self._visits.arrive(values_of(inputs)["messages"], place), inputs)
                with self._lock:
                    self._turns[run_id] = turn

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, parent_run_id: Any = None, **details: Any
    ) -> None:
        turn, _depth = self._open(run_id, parent_run_id)
        if turn and not turn.opened:
            with harmlessly():
                prompt = added_text(
                    messages[0], values_of(turn.state)["messages"], self._driver.ignores_system
                )
                turn.opened = self._begin(turn, prompt, details["metadata"].get("ls_model_name", ""))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        turn, _depth, _is_edge = self._close(run_id)
        if turn:
            messages = (getattr(each, "message", None) for group in response.generations for each in group)
            turn.replies.extend(each for each in messages if isinstance(each, AIMessage))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        turn, depth, is_edge = self._close(run_id)
        if turn and is_edge:
            turn.edges.append(outputs)
        elif turn and depth == 1:
            with harmlessly():
                self._end(turn, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, ParentCommand):  # How a hand-off tool leaves the supervisor's own graph.
            self.on_chain_end(error.args[0], run_id=run_id)
        else:
            self._close(run_id)

    def _open(self, run: UUID, parent: Any) -> tuple[_Watched | None, int | None]:
        with self._lock:
            if run in self._depths:  # The watcher is among the run's callbacks twice.
                return None, None
            depth = self._depths[run] = self._depths.get(parent, -1) + 1
            if turn := self._turns.get(parent):
                self._turns[run] = turn
            return turn, depth

    def _close(self, run: UUID) -> tuple[_Watched | None, int | None, bool]:
        with self._lock:
            return self._turns.pop(run, None), self._depths.pop(run, None), self._edges.pop(run, False)

    def _begin(self, turn: _Watched, prompt: str = "", model: str = "") -> Opened:
        routing = supervisors_call(turn.visit, self._toolbox, self._visits, prompt, model)
        return self._driver.open(replace(routing, state=turn.state))

    def _end(self, turn: _Watched, outputs: Any) -> None:
        jumps = [each.goto for each in _flat([outputs]) if isinstance(each, Command)]
        labels = (each.node if isinstance(each, Send) else each for each in _flat([*jumps, *turn.edges]))
        chosen = {self._ends.get(label, label) for label in labels} & {*self._visits.names}
        if len(chosen) == 1:
            self._visits.turns.give(turn.visit.position, *chosen)
        pick = Pick(None if len(chosen) > 1 else next(iter(chosen), FINISH))
        if self._toolbox and turn.replies:
            called = supervisors_pick(turn.replies[0], turn.visit, self._toolbox, self._supervisor)
            # A hook may have sent the run elsewhere than the model did.
            pick = called if called.choice in (pick.choice, self._supervisor) else Pick(None)
        (turn.opened or self._begin(turn)).learn(replace(pick, replies=[*map(counted, turn.replies)]))


def _flat(values: Iterable[Any]) -> list[Any]:
    return [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]
