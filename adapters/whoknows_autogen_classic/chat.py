"""Reads a `GroupChat`: its messages, and its rules on who may speak."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import autogen
from autogen import Agent, ConversableAgent, GroupChat, GroupChatManager, UserProxyAgent

from whoknows import Translated
from whoknows.adapting import Internals

Messages = list[dict[str, Any]]

AUTOGEN = Internals(f"autogen {autogen.__version__}", instead="a release from 0.10.3 to 0.14")


class DeadEnd(Exception):
    """Nobody may speak next. The message says which rule left nobody."""


def transcript(chat: GroupChat) -> Sequence[dict[str, Any]]:
    """The chat's messages with their true roles. AutoGen gives nearly all of them the role `user`."""
    agents = {agent.name: agent for agent in chat.agents}

    def translate(index: int) -> dict[str, Any]:
        message = chat.messages[index]
        if is_result(message) or message.get("role") == "system":
            return message
        if is_call(message):
            # AutoGen turns a call's missing content into text.
            return message | {"content": None} if message["content"] == "None" else message
        agent = agents.get(message.get("name", ""))
        is_request = index == 0 or agent is None or _is_typed(message["content"], agent)
        return message | {"role": "user" if is_request else "assistant"}

    return Translated(range(len(chat.messages)), translate)


def tool_history(chat: GroupChat) -> Iterator[dict[str, Any]]:
    """The tool calls, and their results one by one. AutoGen joins those of a reply in one message."""
    for message in chat.messages:
        if is_result(message):
            yield from message.get("tool_responses") or [message]
        elif is_call(message):
            yield message


def awaits_reply(message: dict[str, Any]) -> bool:
    """Whether a chat message is a request or a tool call, on which no chat should end."""
    return message["role"] == "user" or is_call(message)


def is_result(message: dict[str, Any]) -> bool:
    return message.get("role") in ("tool", "function")


def is_call(message: dict[str, Any]) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def manager_of(chat: GroupChat, last_speaker: Agent) -> GroupChatManager | None:
    """The last speaker sent its message to the manager, which runs a shallow copy of its chat."""
    for peer in reversed(getattr(last_speaker, "chat_messages", {})):
        if isinstance(peer, GroupChatManager) and peer.groupchat.messages is chat.messages:
            return peer
    return None


def eligible(last: Agent, chat: GroupChat) -> list[Agent]:
    """Who may follow `last`. The chat does not apply its rules to the pick of a function.

    Raises:
        DeadEnd: Nobody may.
    """
    # The chat has already written `allow_repeat_speaker` into its transitions, which are annotated wrongly.
    transitions = cast(dict[Agent, list[Agent]], chat.allowed_speaker_transitions_dict)
    agents = transitions.get(last, []) if last in chat.agents else chat.agents
    if not agents:
        raise DeadEnd(f"the allowed transitions lead nowhere from {last.name}")
    if calls := _calls(chat):
        able = _executors(chat, calls)
        agents = [agent for agent in agents if agent in able]
        if not agents:
            raise DeadEnd(f"nobody who may follow {last.name} executes {', '.join(calls)}")
    for policy in getattr(chat, "eligibility_policies", ()):
        from autogen.agentchat.eligibility_policy import SelectionContext  # Older releases have neither.

        context = SelectionContext(len(chat.messages), last.name, tuple(chat.agent_names))
        agents = [agent for agent in agents if policy.is_eligible(agent, context)]
        if not agents:
            raise DeadEnd(f"{type(policy).__name__} lets nobody follow {last.name}")
    return agents


def _is_typed(content: object, agent: Agent) -> bool:
    """Whether a person wrote this. Their proxy also speaks to report on code, or with its automatic reply."""
    is_proxy = isinstance(agent, UserProxyAgent) or getattr(agent, "human_input_mode", None) == "ALWAYS"
    if not is_proxy or not content or str(content).startswith("exitcode: "):
        return False
    return not isinstance(agent, ConversableAgent) or content != AUTOGEN.read(agent, "_default_auto_reply")


def _calls(chat: GroupChat) -> list[str]:
    message = chat.messages[-1] if chat.messages and chat.func_call_filter else {}
    calls = [
        message.get("function_call"),
        *(call.get("function") for call in message.get("tool_calls") or ()),
    ]
    return [call["name"] for call in calls if call]


def _executors(chat: GroupChat, calls: list[str]) -> list[ConversableAgent]:
    """As in AutoGen, a call to an unknown tool goes to any executor, whose error lets the caller retry."""
    executors = [agent for agent in chat.agents if isinstance(agent, ConversableAgent) and agent.function_map]
    return [agent for agent in executors if agent.can_execute_function(calls)] or executors
