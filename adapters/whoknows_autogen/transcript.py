"""AutoGen's participants as members, and its thread as chat messages."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autogen_agentchat import messages as stock_messages
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.messages import (
    BaseAgentEvent,
    BaseChatMessage,
    CodeExecutionEvent,
    CodeGenerationEvent,
    HandoffMessage,
    MessageFactory,
    MultiModalMessage,
    TextMessage,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
    ToolCallSummaryMessage,
)

from whoknows import Member, Translated, UsageError
from whoknows.adapting import checked_agents
from whoknows_autogen.internals import Participant, Thread, model_client_of, participants_of, tool_names

_STOCK_DESCRIPTION = inspect.signature(AssistantAgent).parameters["description"].default
_SCRIPT_FAILED = "The script ran, then exited with an error"
_LONGEST_INNER_RUN = 100


def listed(agents: Iterable[Participant]) -> list[Participant]:
    return checked_agents(agents, Participant, "AutoGen agents or teams (autogen_agentchat)")


def member_of(agent: Participant) -> Member:
    """AutoGen's default description is the same for all, and so says nothing."""
    description = "" if agent.description == _STOCK_DESCRIPTION else agent.description
    return Member(agent.name, description, tools=tool_names(agent))


@dataclass(frozen=True, slots=True)
class Sources:
    """Who is behind each `source` in a thread."""

    members: Mapping[str, str]
    """A nested team is picked by its own name, and speaks under those of its agents."""
    people: Collection[str] = ()
    programs: Collection[str] = ()
    """Agents whose messages are the output of code."""

    @classmethod
    def of(cls, participants: Sequence[Participant]) -> "Sources":
        members = {each.name: each.name for each in participants}
        for each in participants:
            for agent in _within(each):
                if (other := members.setdefault(agent.name, each.name)) != each.name:
                    raise UsageError(
                        f"Both {other} and {each.name} speak under the name {agent.name!r}, "
                        "so their messages cannot be told apart. Rename one of those agents."
                    )
        return cls(
            members=members,
            people={each.name for each in participants if isinstance(each, UserProxyAgent)},
            programs={
                each.name
                for each in participants
                if isinstance(each, CodeExecutorAgent) and not model_client_of(each)
            },
        )

    def chat(self, thread: Thread) -> Sequence[dict[str, Any] | None]:
        return Translated(range(len(thread)), lambda index: self._translate(thread, index))

    def _translate(self, thread: Thread, index: int) -> dict[str, Any] | None:
        item = thread[index]
        member = self.members.get(item.source)
        if member is None and (isinstance(item, BaseAgentEvent) or self._is_inside_tool(thread, index)):
            return None
        is_user = member is None or member in self.people
        message: dict[str, Any] = {"id": item.id, "name": member, "role": "user" if is_user else "assistant"}
        match item:
            case ToolCallRequestEvent():
                return message | {"tool_calls": item.content}
            case ToolCallExecutionEvent():
                results = [each.content for each in item.content]
                failed = all(each.is_error for each in item.content)
                return message | {"role": "tool", "content": results, "is_error": failed}
            case ToolCallSummaryMessage() if index and isinstance(thread[index - 1], ToolCallExecutionEvent):
                return None
            case ToolCallSummaryMessage():
                return message | {"role": "tool", "content": item.content}
            case CodeGenerationEvent():
                return message | {"content": item.content}
            case CodeExecutionEvent():
                return message | {
                    "role": "tool",
                    "content": item.result.output,
                    "is_error": item.result.exit_code != 0,
                }
            case HandoffMessage():
                return message | {"content": item.content, "handoff": self.members.get(item.target)}
            case MultiModalMessage():
                parts = [part if isinstance(part, str) else {"type": "image"} for part in item.content]
                return message | {"content": parts}
            case TextMessage() if item.source in self.programs:
                failed = item.content.startswith(_SCRIPT_FAILED)
                return message | {"role": "tool", "content": item.content, "is_error": failed}
            case BaseChatMessage():
                return message | {"content": item.to_text()}
        return None

    def _is_inside_tool(self, thread: Thread, index: int) -> bool:
        """An agent or team that is used as a tool streams its own chat in between the call and the result."""
        following = (
            each for each in thread[index : index + _LONGEST_INNER_RUN] if each.source in self.members
        )
        return isinstance(next(following, None), ToolCallExecutionEvent)


def saved_chat(state: Mapping[str, Any], members: Collection[str]) -> list[dict[str, Any]]:
    """Read a saved group chat, so that a team can learn from it.

    Args:
        state: What the chat's `save_state()` returned.
        members: The names of its participants.

    Returns:
        Its messages, in the form that `Team.observe` takes.

    Raises:
        UsageError: `state` is not a group chat's.
    """
    threads = [each["message_thread"] for each in state["agent_states"].values() if "message_thread" in each]
    if not threads:
        raise UsageError("it is not the state of a group chat: it has no message_thread")
    inner = {name: outer for outer, each in state["agent_states"].items() for name in _saved_within(each)}
    factory, thread = MessageFactory(), []
    for item in threads[0]:
        # The classes of structured and custom messages are in the program that saved them.
        if (kind := getattr(stock_messages, item["type"], None)) and factory.is_registered(kind):
            thread.append(factory.create(item))
        else:
            thread.append(TextMessage(source=item["source"], content=str(item.get("content", ""))))
    names = {name: outer for name, outer in inner.items() if outer in members}
    names |= {name: name for name in members}
    return [message for message in Sources(names).chat(thread) if message]


def _within(participant: Participant) -> Iterator[Participant]:
    for inner in participants_of(participant):
        yield inner
        yield from _within(inner)


def _saved_within(state: Mapping[str, Any]) -> Iterator[str]:
    for name, inner in state.get("agent_state", state).get("agent_states", {}).items():
        yield name
        yield from _saved_within(inner)
