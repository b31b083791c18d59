"""Shows the chosen agent's model its briefing, as instructions for one run. No history keeps those."""

import inspect
import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import (
    AgentExecutor,
    BaseAgent,
    ContextProvider,
    Message,
    SessionContext,
    WorkflowContext,
)

_lock = threading.Lock()


class _Briefings(ContextProvider):
    """Those that one agent is due."""

    def __init__(self) -> None:
        super().__init__("whoknows")
        self.due: WeakKeyDictionary[object, tuple[Message, str]] = WeakKeyDictionary()
        """By chat: the last message that somebody else wrote, which stands for the turn, and the briefing."""

    async def before_run(self, *, agent: Any, context: SessionContext, **_: Any) -> None:
        if not self.due or (chat := _running_chat()) is None:
            return
        with _lock:
            cue, briefing = self.due.pop(chat, (None, ""))
        # An agent that speaks twice running is sent nothing new. Its history has shallow copies.
        heard: Sequence[Message | None] = context.input_messages or [
            _last_heard(context.get_messages(), agent.name)
        ]
        if cue and any(message and message.contents is cue.contents for message in heard):
            context.extend_instructions(self.source_id, briefing)


def brief(participant: object, briefing: str, conversation: Sequence[Message]) -> None:
    """Show `participant` its briefing when it next answers `conversation`. It replaces an unused one."""
    agent = participant.agent if isinstance(participant, AgentExecutor) else participant
    if not isinstance(agent, BaseAgent):
        return
    with _lock:
        briefings = next((each for each in agent.context_providers if isinstance(each, _Briefings)), None)
        if not (briefing or briefings) or (chat := _running_chat()) is None:
            return
        if briefings is None:
            agent.context_providers.append(briefings := _Briefings())
        briefings.due.pop(chat, None)
        if briefing and (cue := _last_heard(conversation, agent.name)):
            briefings.due[chat] = cue, briefing


def _running_chat() -> object | None:
    """The state of the calling workflow, which its orchestrator and its participants share.

    Nothing tells a selection or an agent which chat it is in, and one message may open many.
    """
    frame = inspect.currentframe()
    while frame:
        if "ctx" in frame.f_code.co_varnames and isinstance(
            ctx := frame.f_locals.get("ctx"), WorkflowContext
        ):
            return ctx.state
        frame = frame.f_back
    return None


def _last_heard(messages: Sequence[Message], name: str | None) -> Message | None:
    others = (each for each in reversed(messages) if each.role != "tool" and each.author_name != name)
    return next(others, None)
