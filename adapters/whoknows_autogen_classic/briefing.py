"""Shows the chosen agent's model its briefing.

A hook on the messages would show it to the agent's other reply functions too, which look for a tool call,
code or a word that ends the chat in the last message. So only the two that call the model are replaced.
"""

from dataclasses import dataclass
from typing import Any

from autogen import Agent, ConversableAgent, GroupChat, GroupChatManager

from whoknows.adapting import Briefings
from whoknows_autogen_classic.chat import Messages, is_call, is_result

_briefings = Briefings()


@dataclass(frozen=True, slots=True, eq=False)
class _Turn:
    """Known by the very message that it follows. Messages have no ids, and two chats may read alike."""

    after: object

    def __hash__(self) -> int:
        return id(self.after)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Turn) and other.after is self.after


def brief(agent: Agent, briefing: str, chat: GroupChat) -> None:
    """Show `agent` its briefing when `chat` asks for its reply."""
    if isinstance(agent, ConversableAgent) and chat.messages:
        agent.replace_reply_func(ConversableAgent.generate_oai_reply, _reply)
        agent.replace_reply_func(ConversableAgent.a_generate_oai_reply, _a_reply)
        _briefings.leave(_Turn(chat.messages[-1]), agent.name, briefing)


def _reply(agent: ConversableAgent, messages: Messages, sender: Agent | None, config: Any) -> Any:
    return ConversableAgent.generate_oai_reply(agent, _briefed(agent, messages, sender), sender, config)


async def _a_reply(agent: ConversableAgent, messages: Messages, sender: Agent | None, config: Any) -> Any:
    briefed = _briefed(agent, messages, sender)
    return await ConversableAgent.a_generate_oai_reply(agent, briefed, sender, config)


def _briefed(agent: Agent, messages: Messages, sender: Agent | None) -> Messages:
    chat = sender.groupchat.messages if isinstance(sender, GroupChatManager) else None
    briefing = _briefings.take(_Turn(chat[-1]), agent.name) if chat else None
    if not briefing:
        return messages
    # Ahead of a last tool call, since some providers take no user's message after a result.
    place = len(messages)
    while place and (is_result(messages[place - 1]) or is_call(messages[place - 1])):
        place -= 1
    return [*messages[:place], {"role": "user", "content": briefing}, *messages[place:]]
