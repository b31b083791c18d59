"""Shows the chosen agent's model its briefing.

A hook on the messages would show it to the agent's other reply functions too, which look for a tool call,
code or a word that ends the chat in the last message. So only the two that call the model are replaced.
"""

from contextvars import ContextVar
from typing import Any, NamedTuple

from autogen import Agent, ConversableAgent, GroupChat, GroupChatManager

from whoknows_autogen_classic.transcript import is_call, is_result

Messages = list[dict[str, Any]]


class _Turn(NamedTuple):
    agent: Agent
    briefing: str
    transcript: Messages
    """Stands for the chat, of which a manager runs a shallow copy."""


# A chat selects its speaker and asks for the reply in one thread or task.
_turn: ContextVar[_Turn | None] = ContextVar("whoknows_briefed_turn", default=None)


def brief(agent: Agent, briefing: str, chat: GroupChat) -> None:
    """Show `agent` its briefing when `chat` asks for its reply."""
    if isinstance(agent, ConversableAgent):
        agent.replace_reply_func(ConversableAgent.generate_oai_reply, _reply)
        agent.replace_reply_func(ConversableAgent.a_generate_oai_reply, _a_reply)
        _turn.set(_Turn(agent, briefing, chat.messages))


def end_turn() -> None:
    _turn.set(None)


def _reply(agent: ConversableAgent, messages: Messages, sender: Agent | None, config: Any) -> Any:
    return ConversableAgent.generate_oai_reply(agent, _briefed(agent, messages, sender), sender, config)


async def _a_reply(agent: ConversableAgent, messages: Messages, sender: Agent | None, config: Any) -> Any:
    briefed = _briefed(agent, messages, sender)
    return await ConversableAgent.a_generate_oai_reply(agent, briefed, sender, config)


def _briefed(agent: Agent, messages: Messages, sender: Agent | None) -> Messages:
    turn = _turn.get()
    transcript = sender.groupchat.messages if isinstance(sender, GroupChatManager) else None
    if not turn or turn.agent is not agent or turn.transcript is not transcript:
        return messages
    end_turn()
    # Ahead of a last tool call, since some providers take no user's message after a result.
    place = len(messages)
    while place and (is_result(messages[place - 1]) or is_call(messages[place - 1])):
        place -= 1
    return [*messages[:place], {"role": "user", "content": turn.briefing}, *messages[place:]]
