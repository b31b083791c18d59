"""Shows the chosen agent's model its briefing, as instructions for one run. No history keeps those."""

import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import AgentExecutor, BaseAgent, ContextProvider, Message, SessionContext

_lock = threading.Lock()


class _Briefings(ContextProvider):
    """Those that one agent is due.

    Nothing tells a selection or an agent which chat it is in. Both see the last message that somebody
    else wrote, so that very object stands for the turn.
    """

    def __init__(self) -> None:
        super().__init__("whoknows")
        self.due: WeakKeyDictionary[Message, list[str]] = WeakKeyDictionary()
        """A list, because one message may open several chats at once."""

    async def before_run(self, *, agent: Any, context: SessionContext, **_: Any) -> None:
        if not self.due:
            return
        # An agent that speaks twice running is sent nothing new. Its history has shallow copies.
        heard: Sequence[Message | None] = context.input_messages or [
            _last_heard(context.get_messages(), agent.name)
        ]
        contents = {id(message.contents) for message in heard if message}
        with _lock:
            if cue := next((message for message in self.due if id(message.contents) in contents), None):
                context.extend_instructions(self.source_id, self.due[cue].pop(0))
                if not self.due[cue]:
                    del self.due[cue]


def brief(participant: object, briefing: str, conversation: Sequence[Message]) -> None:
    """Show `participant` its briefing when it next answers `conversation`."""
    agent = participant.agent if isinstance(participant, AgentExecutor) else participant
    if not isinstance(agent, BaseAgent) or not (cue := _last_heard(conversation, agent.name)):
        return
    with _lock:
        briefings = next((each for each in agent.context_providers if isinstance(each, _Briefings)), None)
        if briefings is None:
            agent.context_providers.append(briefings := _Briefings())
        briefings.due.setdefault(cue, []).append(briefing)


def _last_heard(messages: Sequence[Message], name: str | None) -> Message | None:
    others = (each for each in reversed(messages) if each.role != "tool" and each.author_name != name)
    return next(others, None)
