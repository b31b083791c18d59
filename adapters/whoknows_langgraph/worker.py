"""An agent as a node of the supervisor's graph."""

import operator
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import add_messages
from langgraph.pregel.remote import RemoteGraph

from whoknows import UsageError
from whoknows_langgraph.members import Agent
from whoknows_langgraph.transcript import HANDOFF, MEMBERS, ends_on_assistant, values_of

OutputMode = Literal["full_history", "last_message"]

NO_REPLY = "(finished without a reply)"
BRIEFING = "whoknows_briefing"
"""The key under which a worker is sent its briefing. It never enters the graph's state."""


def worker(
    agent: Agent, output_mode: OutputMode, briefing: Callable[[Any], str]
) -> Runnable[Any, dict[str, Any]]:
    """`briefing` finds the agent's in the node's input."""
    name, remembers = agent.get_name(), getattr(agent, "checkpointer", None) is True

    # LangGraph finds the subgraph, for `get_state` and drawings, by reading these two closures.
    def work(state: Any, config: RunnableConfig) -> dict[str, Any]:
        sent = given = _input(state, name, briefing(state))
        if remembers:
            with suppress(ValueError):  # The outer graph has no checkpointer.
                sent = _without_old_briefings(given, agent, agent.get_state(config).values)
        return _update(given, agent.invoke(sent, _config(agent, config)), name, output_mode)

    async def awork(state: Any, config: RunnableConfig) -> dict[str, Any]:
        sent = given = _input(state, name, briefing(state))
        if remembers:
            with suppress(ValueError):
                sent = _without_old_briefings(given, agent, (await agent.aget_state(config)).values)
        return _update(given, await agent.ainvoke(sent, _config(agent, config)), name, output_mode)

    return RunnableLambda(work, awork, name=name)


def _input(state: Any, name: str, briefing: str) -> dict[str, Any]:
    values = {key: value for key, value in values_of(state).items() if key != BRIEFING}
    messages = _identified(values["messages"])
    if briefing:
        messages += _identified([HumanMessage(briefing, response_metadata={HANDOFF: True})])
    elif ends_on_assistant(messages):
        messages += _transfer(name)
    return {**values, "messages": messages}


def _without_old_briefings(given: dict[str, Any], agent: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The input for an agent that keeps its own state from turn to turn, and with it all that it was sent."""
    current = {each.id for each in given["messages"]}
    notes = (each for each in saved.get("messages", ()) if isinstance(each, HumanMessage))
    old = [each for each in notes if HANDOFF in each.response_metadata and each.id not in current]
    if not old:
        return given
    removals = [RemoveMessage(str(each.id)) for each in old]
    # A reducer that does not know removals would pass them on to the model.
    trial = agent.channels["messages"].from_checkpoint(old)
    trial.update([removals])
    return given if trial.get() else {**given, "messages": [*removals, *given["messages"]]}


def _transfer(name: str) -> list[BaseMessage]:
    call = {
        "name": re.sub(r"[^\w-]", "_", f"transfer_to_{name}", flags=re.ASCII)[:64],
        "id": uuid.uuid4().hex,
    }
    return [
        AIMessage("", tool_calls=[call | {"args": {}}], response_metadata={HANDOFF: True}),
        ToolMessage(f"Transferred to {name}", tool_call_id=call["id"], response_metadata={HANDOFF: True}),
    ]


def _config(agent: Agent, config: RunnableConfig) -> RunnableConfig:
    """A remote agent keeps a thread of its own on its server."""
    if not isinstance(agent, RemoteGraph) or not (thread := config["configurable"].get("thread_id")):
        return config
    own = uuid.uuid5(uuid.NAMESPACE_OID, f"{thread}/{agent.name}")
    return {**config, "configurable": {**config["configurable"], "thread_id": str(own)}}


def _update(given: Mapping[str, Any], output: Any, name: str, output_mode: OutputMode) -> dict[str, Any]:
    if not isinstance(output, Mapping) or "messages" not in output:
        raise UsageError(f"The agent {name} must return a state with `messages`.")
    # An agent hands back the very messages that it left alone, so a long history need not be read.
    kept = sum(takewhile(bool, map(operator.is_, given["messages"], output["messages"])))
    known = {message.id: message for message in given["messages"][kept:]}
    rest = _identified(output["messages"][kept:])
    messages = [each for each in rest if HANDOFF not in each.response_metadata]
    edited = [each for each in messages if known.get(each.id, each) != each]
    # The selector has to see that the agent has had its turn.
    new = [each for each in messages if each.id not in known] or [AIMessage(NO_REPLY)]
    if output_mode == "last_message":
        # A tool's result is valid only after the call.
        last = max((index for index, each in enumerate(new) if not isinstance(each, ToolMessage)), default=0)
        edited, new = [], new[last:]
    return {**output, "messages": [*edited, *(_signed(each, name) for each in new)]}


def _signed(message: BaseMessage, name: str) -> BaseMessage:
    """A plain node's message has no name, and a nested team's has that of an inner agent."""
    if message.name == name or isinstance(message, ToolMessage):
        return message
    metadata = message.response_metadata
    return message.model_copy(
        update={"response_metadata": metadata | {MEMBERS: [*metadata.get(MEMBERS, ()), name]}}
    )


def _identified(messages: Sequence[Any]) -> list[BaseMessage]:
    """As message objects, each with an id."""
    return cast(list[BaseMessage], add_messages(list(messages), []))
