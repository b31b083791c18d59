"""The tools with which a supervisor hands over, under the stock supervisor's names and markers."""

import re
import uuid
from collections.abc import Mapping
from typing import Annotated, Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langgraph.constants import END
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Send

from whoknows_langgraph.outgoing import legal_name
from whoknows_langgraph.state import as_message, values_of
from whoknows_langgraph.transcript import DESTINATION, HANDED_BACK, is_bookkeeping

FORWARD = "forward_message"
TRANSFERRED = "Successfully transferred"

_ABOUT_FORWARDING = "Give the user an agent's latest message as it is, in place of an answer of your own."


def create_handoff_tool(
    *,
    agent_name: str,
    name: str | None = None,
    description: str | None = None,
    add_handoff_messages: bool = True,
) -> BaseTool:
    """A tool with which a supervisor's model gives an agent the turn. The stock function's tools work too.

    Args:
        agent_name: The agent to hand over to.
        name: The tool's name. By default `transfer_to_<agent_name>`.
        description: What the model is told about the tool. whoknows also takes it as the agent's description.
        add_handoff_messages: Whether the history keeps the call and its result.

    Returns:
        A tool for the `tools` of `create_supervisor`.
    """
    tool_name = name or handoff_name("transfer_to_", agent_name)

    def hand_off(
        state: Annotated[Any, InjectedState], tool_call_id: Annotated[str, InjectedToolCallId]
    ) -> Command[Any]:
        values = values_of(state)
        *history, call = values["messages"]
        is_alone = len(call.tool_calls) == 1
        if add_handoff_messages:
            result = ToolMessage(
                f"{TRANSFERRED} to {agent_name}",
                name=tool_name,
                tool_call_id=tool_call_id,
                response_metadata={DESTINATION: agent_name},
            )
            history += [call if is_alone else _narrowed(call, tool_call_id), result]
        after = {**values, "messages": history}
        if is_alone:
            return Command(graph=Command.PARENT, goto=agent_name, update=after)
        return Command(graph=Command.PARENT, goto=[Send(agent_name, after)])

    about = description or default_description(agent_name)
    return StructuredTool.from_function(
        hand_off, name=tool_name, description=about, metadata={DESTINATION: agent_name}
    )


def create_forward_message_tool(supervisor_name: str = "supervisor") -> BaseTool:
    """A tool with which a supervisor's model ends the run on an agent's own words.

    Args:
        supervisor_name: The name that the forwarded message bears.

    Returns:
        The tool `forward_message(from_agent)`, for the `tools` of `create_supervisor`.
    """

    def forward(from_agent: str, state: Annotated[Any, InjectedState]) -> Command[Any] | str:
        said = (each for each in map(as_message, values_of(state)["messages"]) if not is_bookkeeping(each))
        latest = {each.name.lower(): each for each in said if isinstance(each, AIMessage) and each.name}
        if not (found := latest.get(from_agent.lower())):
            return f"There is no message from {from_agent}. These have written: {', '.join(latest)}."
        copy = AIMessage(found.content, name=supervisor_name, id=str(uuid.uuid4()))
        return Command(graph=Command.PARENT, goto=END, update={"messages": [copy]})

    return StructuredTool.from_function(forward, name=FORWARD, description=_ABOUT_FORWARDING)


def handoff_name(prefix: str, agent_name: str) -> str:
    return legal_name(prefix + re.sub(r"\s+", "_", agent_name.strip()).lower())


def default_description(agent_name: str) -> str:
    return f"Ask agent '{agent_name}' for help"


def destination_of(tool: BaseTool) -> str | None:
    return (tool.metadata or {}).get(DESTINATION)


def handed_back(agent_name: str, supervisor_name: str) -> list[BaseMessage]:
    """The pair of messages with which the stock supervisor ends a worker's turn."""
    tool, call_id = handoff_name("transfer_back_to_", supervisor_name), str(uuid.uuid4())
    return [
        AIMessage(
            f"Transferring back to {supervisor_name}",
            tool_calls=[{"name": tool, "args": {}, "id": call_id}],
            name=agent_name,
            response_metadata={HANDED_BACK: True},
        ),
        ToolMessage(
            f"{TRANSFERRED} back to {supervisor_name}",
            name=tool,
            tool_call_id=call_id,
            response_metadata={HANDED_BACK: True},
        ),
    ]


def _narrowed(message: AIMessage, call_id: str) -> AIMessage:
    """With one of its calls only, since an agent's provider wants a result for each that it is shown."""

    def stays(block: str | Mapping[str, Any]) -> bool:
        return isinstance(block, str) or block.get("type") != "tool_use" or block.get("id") == call_id

    content = message.content if isinstance(message.content, str) else list(filter(stays, message.content))
    calls = [call for call in message.tool_calls if call["id"] == call_id]
    return AIMessage(content, tool_calls=calls, name=message.name, id=str(uuid.uuid4()))
