"""A stand-in for `langgraph_supervisor.create_supervisor`."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast, get_args

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send

from whoknows import Decision, Reason, Team, TeamOptions, UsageError
from whoknows_langgraph.members import Agent, listed
from whoknows_langgraph.router import MAX_TURNS, Router, guidance
from whoknows_langgraph.transcript import as_message, ends_on_assistant, values_of
from whoknows_langgraph.worker import BRIEFING, NO_REPLY, OutputMode, worker

STOPPED = "whoknows_stopped"

_YOUR_TURN = "No agent has more to add. Answer my request yourself, or say why it cannot be done."

_NO_HANDOFFS = "the history holds no hand-off tool calls"
_NO_MODEL = "most turns call no model. Wrap `model`, or use a plugin"
_CANNOT_HONOUR = {
    "tools": "the supervisor only routes. Give the tools to an agent",
    "response_format": "the worker's answer is final. Give the format to the agents",
    "pre_model_hook": _NO_MODEL,
    "post_model_hook": _NO_MODEL,
    "parallel_tool_calls": "agents take turns. For parallel work, use delegation_tool",
    "add_handoff_messages": _NO_HANDOFFS,
    "add_handoff_back_messages": _NO_HANDOFFS,
    "handoff_tool_prefix": _NO_HANDOFFS,
    "include_agent_name": "the selector is always shown who wrote what. Leave it out",
}


class Supervisor(StateGraph[Any, Any, Any, Any]):
    """What `create_supervisor` returns: a graph to compile."""

    team: Team


def create_supervisor(
    agents: Iterable[Agent],
    *,
    model: LanguageModelLike,
    prompt: str | SystemMessage | None = None,
    output_mode: OutputMode = "last_message",
    state_schema: type[Any] | None = None,
    context_schema: type[Any] | None = None,
    supervisor_name: str = "supervisor",
    max_turns: int = MAX_TURNS,
    **options: Unpack[TeamOptions],
) -> Supervisor:
    """A graph in which `agents` take turns at a request until nothing is left to do.

    Args:
        agents: Compiled graphs, each with a name. One may be another supervisor.
        model: Is asked who acts next on unsure turns, and answers a request that needs no agent.
        prompt: The model's system message, for both.
        output_mode: Whether the history keeps all of an agent's messages, or only its last.
        max_turns: How many turns one request may take.
        options: The team's `name`, `store`, `descriptions` and the like, or a ready `team`.

    Raises:
        UsageError: An argument cannot work, or is one of the stock function's that has no meaning here.
    """
    ours = TeamOptions.__annotations__
    _refuse({key: value for key, value in options.items() if key not in ours})
    options = cast(TeamOptions, {key: value for key, value in options.items() if key in ours})
    if output_mode not in get_args(OutputMode):
        raise UsageError(f"The output_mode must be one of {get_args(OutputMode)}; got {output_mode!r}.")
    if model is None:
        raise UsageError("A supervisor needs a `model`. To route without one, use Router.")
    agents = listed(agents)
    router = Router(agents, model=model, prompt=prompt, end=supervisor_name, max_turns=max_turns, **options)
    names = [agent.get_name() for agent in agents]
    if supervisor_name in names:
        raise UsageError(
            f"An agent is named {supervisor_name!r}. Rename it, or pass another supervisor_name."
        )

    def finish(reply: BaseMessage | str) -> Command[str]:
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return Command(goto=END, update={"messages": [message.model_copy(update={"name": supervisor_name})]})

    def follow(decision: Decision, state: Any) -> Command[str] | None:
        """None if it falls to the supervisor's model to answer."""
        if decision.member and decision.briefing:
            return Command(goto=Send(decision.member, {**values_of(state), BRIEFING: decision.briefing}))
        if decision.member:
            return Command(goto=decision.member)
        if decision.turn and decision.turn.refusals:
            return None
        if decision.reason is Reason.NO_PROGRESS:
            why = decision.notes[-1]
            return finish(AIMessage(f"Stopped: {why}.", response_metadata={STOPPED: why}))
        return Command(goto=END) if _is_answered(decision) else None

    def conversation(state: Any) -> list[BaseMessage]:
        messages = [*guidance(prompt), *map(as_message, values_of(state)["messages"])]
        return [*messages, HumanMessage(_YOUR_TURN)] if ends_on_assistant(messages) else messages

    def supervise(state: Any) -> Command[str]:
        return follow(router.decide(state), state) or finish(model.invoke(conversation(state)))

    async def asupervise(state: Any) -> Command[str]:
        return follow(await router.adecide(state), state) or finish(await model.ainvoke(conversation(state)))

    graph = Supervisor(state_schema or MessagesState, context_schema=context_schema)
    if "messages" not in graph.channels:
        raise UsageError("The state_schema needs a `messages` list, as MessagesState has.")
    graph.team = router.team
    graph.add_node(supervisor_name, RunnableLambda(supervise, asupervise), destinations=(*names, END))
    graph.add_edge(START, supervisor_name)
    for agent, node in zip(agents, names, strict=True):
        graph.add_node(node, worker(agent, output_mode, lambda state: values_of(state).get(BRIEFING, "")))
        graph.add_edge(node, supervisor_name)
    return graph


def _is_answered(decision: Decision) -> bool:
    """Whether the last word is a member's, and can stand as the answer."""
    if not (turn := decision.turn) or not turn.replies:
        return False
    return turn.replies[-1].speaker is not None and turn.replies[-1].text != NO_REPLY


def _refuse(arguments: Mapping[str, object]) -> None:
    for argument, value in arguments.items():
        if argument not in _CANNOT_HONOUR:
            raise UsageError(f"create_supervisor has no argument `{argument}`.")
        if value:
            raise UsageError(f"create_supervisor cannot honour `{argument}`: {_CANNOT_HONOUR[argument]}.")
