"""Shows the chosen assistant's model its briefing.

A memory would write it into the agent's context for good, and a context that added it would spoil the
queries of the agent's own memories. So it is added last of all, on the way to the model client.
"""

import threading
from collections.abc import Sequence
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_core.models import ChatCompletionClient, LLMMessage, UserMessage
from cachetools import LRUCache

from whoknows_autogen.running import LIVE_CHATS, participant, running_chat

_due: LRUCache[str | None, tuple[str, str]] = LRUCache(LIVE_CHATS)
"""By chat: who has the floor, and its briefing. Not by selector, since many may share an agent."""
_lock = threading.Lock()


class _BriefedClient:
    """Stands for one agent's model client, which other agents may be using too."""

    def __init__(self, client: ChatCompletionClient, member: str) -> None:
        self._client, self._member = client, member

    def create(self, messages: Sequence[LLMMessage], **options: Any) -> Any:
        return self._client.create(self._briefed(messages), **options)

    def create_stream(self, messages: Sequence[LLMMessage], **options: Any) -> Any:
        return self._client.create_stream(self._briefed(messages), **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_client"), name)  # A half-made copy has none.

    def _briefed(self, messages: Sequence[LLMMessage]) -> Sequence[LLMMessage]:
        with _lock:
            member, briefing = _due.get(running_chat(), (None, ""))
        if member != self._member:
            return messages
        # Ahead of the turn's tool calls, since some providers take no user's message after a result.
        place = len(messages)
        while place > 1 and messages[place - 1].type == "FunctionExecutionResultMessage":
            place -= 2
        return [*messages[:place], UserMessage(content=briefing, source="user"), *messages[place:]]


async def brief(member: str, briefing: str) -> None:
    """Show `member` of the running chat its briefing, until `end_turn`."""
    agent = await participant(member)
    if not isinstance(agent, AssistantAgent | CodeExecutorAgent) or not agent._model_client:
        return
    with _lock:
        if not isinstance(agent._model_client, _BriefedClient):
            agent._model_client = _BriefedClient(agent._model_client, member)  # type: ignore[assignment]
        _due[running_chat()] = member, briefing


def end_turn() -> None:
    with _lock:
        _due.pop(running_chat(), None)
