"""Shows the chosen assistant's model its briefing.

A memory would write it into the agent's context for good, and a context that added it would spoil the
queries of the agent's own memories. So it is added last of all, on the way to the model client.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_core.models import ChatCompletionClient, LLMMessage, UserMessage
from cachetools import LRUCache

from whoknows_autogen.running import LIVE_CHATS, calling_manager, participant, running_chat
from whoknows_autogen.transcript import Thread


@dataclass(slots=True)
class _Briefing:
    """Knows its turn, since a selector that the user has wrapped does not hear of every next one."""

    member: str
    text: str
    thread: Thread
    """The chat's own, which stands still during a turn."""
    length: int
    last: Thread
    token: object = None
    """The cancellation token of the run that was shown it. After a reset, a task may be sent again."""

    def is_for(self, member: str, token: object) -> bool:
        if (member, len(self.thread), self.thread[-1:]) != (self.member, self.length, self.last):
            return False
        self.token = self.token or token
        return self.token is token


_due: LRUCache[str | None, _Briefing] = LRUCache(LIVE_CHATS)
"""By chat. Not by selector, since many may share an agent."""
_lock = threading.Lock()


class _BriefedClient:
    """Stands for one agent's model client, which other agents may be using too."""

    def __init__(self, client: ChatCompletionClient, member: str) -> None:
        self._client, self._member = client, member

    def create(self, messages: Sequence[LLMMessage], **options: Any) -> Any:
        return self._client.create(self._briefed(messages, options), **options)

    def create_stream(self, messages: Sequence[LLMMessage], **options: Any) -> Any:
        return self._client.create_stream(self._briefed(messages, options), **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_client"), name)  # A half-made copy has none.

    def _briefed(self, messages: Sequence[LLMMessage], options: dict[str, Any]) -> Sequence[LLMMessage]:
        with _lock:
            briefing = _due.get(running_chat())
            if not briefing or not briefing.is_for(self._member, options.get("cancellation_token")):
                return messages
        # Ahead of the turn's tool calls, since some providers take no user's message after a result.
        place = len(messages)
        while place > 1 and messages[place - 1].type == "FunctionExecutionResultMessage":
            place -= 2
        return [*messages[:place], UserMessage(content=briefing.text, source="user"), *messages[place:]]


async def brief(member: str, briefing: str) -> None:
    """Show `member` of the running chat its briefing, on this turn."""
    if not (manager := calling_manager()):
        return
    agent = await participant(manager, member)
    if not isinstance(agent, AssistantAgent | CodeExecutorAgent) or not agent._model_client:
        return
    with _lock:
        if not isinstance(agent._model_client, _BriefedClient):
            agent._model_client = _BriefedClient(agent._model_client, member)  # type: ignore[assignment]
        thread = manager._message_thread  # The selector may have been handed a copy.
        _due[running_chat()] = _Briefing(member, briefing, thread, len(thread), thread[-1:])


def end_turn() -> None:
    with _lock:
        _due.pop(running_chat(), None)
