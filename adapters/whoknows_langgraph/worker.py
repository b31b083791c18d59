"""An agent as a node of a graph that routes to it."""

import operator
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.pregel.remote import RemoteGraph

from whoknows import UsageError
from whoknows.steps import Steps, arun, call, run
from whoknows_langgraph.handoffs import TRANSFERRED
from whoknows_langgraph.members import Agent
from whoknows_langgraph.outgoing import closed, is_made_up, note, sendable, without_thinking
from whoknows_langgraph.selector import invoke
from whoknows_langgraph.state import Channels, changes, identified, values_of
from whoknows_langgraph.transcript import MEMBERS, NOTE, signer
from whoknows_langgraph.visits import CANDIDATES, Place, Visits

OutputMode = Literal["full_history", "last_message"]
Finish = Callable[[Mapping[str, Any], dict[str, Any]], dict[str, Any]]

NO_REPLY = "(finished without a reply)"


def worker(
    agent: Agent, visits: Visits, output_mode: OutputMode, finish: Finish = lambda _, update: update
) -> Runnable[Any, dict[str, Any]]:
    """`finish` gets the node's input and the agent's changes to it, and gives the node's update."""

    # LangGraph finds the subgraph, for `get_state` and drawings, by reading these two closures.
    def work(state: Any, config: RunnableConfig) -> dict[str, Any]:
        return finish(values_of(state), run(_work(agent, visits, output_mode, state, config)))

    async def awork(state: Any, config: RunnableConfig) -> dict[str, Any]:
        return finish(values_of(state), await arun(_work(agent, visits, output_mode, state, config)))

    return RunnableLambda(work, awork, name=agent.get_name())


def _work(
    agent: Agent, visits: Visits, output_mode: OutputMode, state: Any, config: RunnableConfig
) -> Steps[dict[str, Any]]:
    name, values = agent.get_name(), values_of(state)
    history = identified(values["messages"])
    briefing = visits.briefing(values["messages"], name, Place.of(config))
    shown = [*sendable(history), *map(note, filter(None, (_said_by_tool(history), briefing)))]
    shown = closed(shown, f"It is your turn, {name}. Do your part of my request.")
    removals: list[BaseMessage] = []
    if getattr(agent, "checkpointer", None) is True:
        with suppress(ValueError):  # The outer graph has no checkpointer.
            saved = yield from call(agent.get_state, agent.aget_state, config)
            removals = _old_notes(agent, saved.values, shown)
    output = yield from invoke(agent, {**values, "messages": [*removals, *shown]}, _config(agent, config))
    if not isinstance(output, Mapping) or "messages" not in output:
        raise UsageError(f"The agent {name} must return a state with `messages`.")
    written = _written(history, shown, output["messages"], name, output_mode)
    has_notes = bool(shown) and NOTE in shown[-1].response_metadata
    return {**output, "messages": [without_thinking(each) for each in written] if has_notes else written}


def _said_by_tool(history: Sequence[BaseMessage]) -> str:
    """The result of a made-up hand-off, if the user's own tool wrote it. It may well hold the task."""
    last = history[-1] if history else None
    is_own = isinstance(last, ToolMessage) and is_made_up(last) and not last.text.startswith(TRANSFERRED)
    return last.text if last and is_own else ""


def _old_notes(agent: Any, saved: Mapping[str, Any], shown: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Their removal, for an agent that keeps its own state from turn to turn, with all that it was sent."""
    current = {each.id for each in shown}
    kept = (each for each in saved.get("messages", ()) if isinstance(each, BaseMessage))
    old = [each for each in kept if NOTE in each.response_metadata and each.id not in current]
    removals: list[BaseMessage] = [RemoveMessage(str(each.id)) for each in old]
    if not removals:
        return []
    # A reducer that does not know removals would pass them on to the model.
    trial = agent.channels["messages"].from_checkpoint(old)
    trial.update([removals])
    return [] if trial.get() else removals


def _config(agent: Agent, config: RunnableConfig) -> RunnableConfig:
    own = dict(config["configurable"])
    if not isinstance(own.get(CANDIDATES), Mapping | None):  # A plain list is not meant for an inner team.
        own[CANDIDATES] = {}
    if isinstance(agent, RemoteGraph) and (thread := own.get("thread_id")):
        own["thread_id"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{thread}/{agent.name}"))
    return {**config, "configurable": own}


def _written(
    history: Sequence[BaseMessage],
    shown: Sequence[BaseMessage],
    output: Sequence[Any],
    name: str,
    output_mode: OutputMode,
) -> list[BaseMessage]:
    """The messages that the agent changed or added, as far as `output_mode` keeps them."""
    # An agent hands back the very messages that it left alone, so a long history need not be compared.
    kept = sum(takewhile(bool, map(operator.is_, shown, output)))
    known = {message.id: message for message in (*history, *shown)}
    messages = [each for each in identified(output[kept:]) if NOTE not in each.response_metadata]
    edited = [each for each in messages if known.get(each.id, each) != each]
    # The selector has to see that the agent has had its turn.
    new = [each for each in messages if each.id not in known] or identified([AIMessage(NO_REPLY)])
    if output_mode == "last_message":
        # A tool's result is valid only after the call.
        last = max((index for index, each in enumerate(new) if not isinstance(each, ToolMessage)), default=0)
        edited, new = [], new[last:]
    return [*edited, *(_signed(each, name) for each in new)]


def _signed(message: BaseMessage, name: str) -> BaseMessage:
    """A plain node's message has no name, and a nested team's has that of an inner agent."""
    if isinstance(message, ToolMessage) or signer(message, [name]):
        return message
    metadata = message.response_metadata
    return message.model_copy(
        update={"response_metadata": metadata | {MEMBERS: [*metadata.get(MEMBERS, ()), name]}}
    )


def own_changes(
    agent: Agent, given: Mapping[str, Any], update: Mapping[str, Any], channels: Channels
) -> dict[str, Any]:
    """The update without the fields that the agent's own state only held and handed back."""
    held = getattr(agent, "channels", given)
    return changes({key: given[key] for key in given if key in held and key != "messages"}, update, channels)
