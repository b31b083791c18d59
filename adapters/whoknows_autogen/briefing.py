"""Shows the chosen agent's model its briefing.

A memory would write it into the agent's context for good, and a context that added it would spoil the
queries of the agent's own memories. So it is added last of all, on the way to the model client.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from autogen_core.models import ChatCompletionClient, LLMMessage, UserMessage

from whoknows.adapting import Briefings
from whoknows_autogen.internals import RunningChat, model_client_of, replace_model_client

_briefings = Briefings()


async def brief(chat: RunningChat, member: str, briefing: str) -> None:
    """Show `member` its briefing on the turn that `chat` is about to give it."""
    agent = await chat.participant(member)
    if not agent or not (client := model_client_of(agent)):
        return
    if not isinstance(client, _BriefedClient):
        replace_model_client(agent, _BriefedClient(client, member))
    _briefings.leave(_turn(chat), member, briefing)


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
        # Each run has a cancellation token of its own. After a reset, the same task may be sent again.
        run = options.get("cancellation_token")
        chat = RunningChat.around()
        briefing = _briefings.take(_turn(chat), self._member, run) if chat else None
        if not briefing:
            return messages
        # Ahead of the turn's tool calls, since some providers take no user's message after a result.
        place = len(messages)
        while place > 1 and messages[place - 1].type == "FunctionExecutionResultMessage":
            place -= 2
        return [*messages[:place], UserMessage(content=briefing, source="user"), *messages[place:]]


def _turn(chat: RunningChat) -> Hashable:
    """The thread stands still while a member speaks."""
    return chat.id, len(chat.thread), *(message.id for message in chat.thread[-1:])
