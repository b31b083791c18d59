"""All that this adapter needs of AutoGen and cannot get in a public way.

AutoGen hands a selector nothing but the thread, so the chat's own settings are read from its manager.
Whatever a later release takes away fails here, by name.
"""

import asyncio
import copy
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import autogen_agentchat
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent
from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage
from autogen_agentchat.teams import BaseGroupChat, SelectorGroupChat
from autogen_core import AgentId, BaseAgent, MessageContext, MessageHandlerContext, SingleThreadedAgentRuntime
from autogen_core.model_context import ChatCompletionContext, UnboundedChatCompletionContext
from autogen_core.models import ChatCompletionClient, LLMMessage

from whoknows.adapting import Internals

_AUTOGEN = Internals(
    f"autogen-agentchat {autogen_agentchat.__version__}", instead="the release that its [autogen] extra names"
)
_read = _AUTOGEN.read

Participant = ChatAgent | Team
Thread = Sequence[BaseAgentEvent | BaseChatMessage]
CandidateFunc = Callable[[Thread], Sequence[str] | Awaitable[Sequence[str]]]

_STOCK_PROMPT = inspect.signature(SelectorGroupChat).parameters["selector_prompt"].default

_chats: WeakValueDictionary[str, "RunningChat"] = WeakValueDictionary()
"""By the chat's id, which its manager and its participants share. Each is kept alive by its manager."""


class RunningChat:
    """A `SelectorGroupChat` that has started to run."""

    def __init__(self, manager: Any) -> None:
        self._manager, self.id = manager, manager.id.key
        self.name: str = manager.id.type.removesuffix(f"_{self.id}")
        self.names: list[str] = _read(manager, "_participant_names")
        self.model_client: ChatCompletionClient = _read(manager, "_model_client")
        self._context: ChatCompletionContext = _read(manager, "_model_context")
        self.streams: bool = _read(manager, "_model_client_streaming")
        self.tries: int = _read(manager, "_max_selector_attempts")
        self.candidate_func: CandidateFunc | None = _read(manager, "_candidate_func")
        self.allows_repeats: bool = _read(manager, "_allow_repeated_speaker")
        self._template: str = _read(manager, "_selector_prompt")
        self.thread: Thread = ()
        """As the selector was last given it. It is the manager's own list, and grows as members speak."""
        self._shown: list[LLMMessage] | None = None
        self.on_reply: Callable[[BaseChatMessage], None] | None = None
        """Called with each message of the member who now speaks, before the run's caller gets it."""
        self._handle, manager.on_message = manager.on_message, self._on_message

    @classmethod
    def selecting(cls, thread: Thread) -> "RunningChat | None":
        """The chat that is choosing who follows `thread`. None if the selector was called outside any."""
        if not (address := handling_agent()):
            return None
        chat = _chats.get(address.key)
        if not chat or chat._manager.id != address:
            chat = _chats[address.key] = cls(_selecting_manager(address))
        chat.thread, chat._shown = thread, None
        return chat

    @staticmethod
    def around() -> "RunningChat | None":
        """The chat whose participant or termination condition is running, if whoknows has selected for it."""
        address = handling_agent()
        return _chats.get(address.key) if address else None

    @property
    def own_template(self) -> str:
        """The chat's `selector_prompt`, or nothing if that is AutoGen's."""
        return "" if self._template == _STOCK_PROMPT else self._template

    @property
    def previous_speaker(self) -> str | None:
        """As far as AutoGen's own selection goes. It does not note a function's picks."""
        speaker: str | None = _read(self._manager, "_previous_speaker")
        return speaker

    @property
    def hides_nothing(self) -> bool:
        """Whether its `model_context` keeps every message, as by default."""
        return type(self._context) is UnboundedChatCompletionContext

    async def shown(self) -> list[LLMMessage]:
        """What its `model_context` shows on this turn. It is asked once, since it may call a model itself."""
        if self._shown is None:
            self._shown = await self._context.get_messages()
        return self._shown

    async def prompt(self, candidates: list[str]) -> str:
        """The chat's `selector_prompt`, filled in as AutoGen would."""
        roster = zip(self.names, _read(self._manager, "_participant_descriptions"), strict=True)
        roles = (re.sub(r"\s+", " ", f"{name}: {text}").strip() for name, text in roster)
        history = _read(self._manager, "construct_message_history")(await self.shown())
        return self._template.format(roles="\n".join(roles), participants=str(candidates), history=history)

    async def emit(self, event: BaseAgentEvent) -> None:
        """Add `event` to the run's stream, if the chat has `emit_team_events`."""
        if _read(self._manager, "_emit_team_events"):
            await _read(self._manager, "_output_message_queue").put(event)

    async def select_as_stock(self, model_client: object, candidates: list[str] | None) -> str:
        """Run AutoGen's own selection through `model_client`, with what the chat's `candidate_func` gave."""
        double = copy.copy(self._manager)
        _write(
            double,
            _selector_func=None,
            _model_client=model_client,
            _model_context=UnboundedChatCompletionContext(await self.shown()),
            _candidate_func=None if candidates is None else lambda _: candidates,
            _is_candidate_func_async=False,
        )
        chosen = await double.select_speaker(self.thread)
        speaker: str = chosen if isinstance(chosen, str) else chosen[0]
        _write(self._manager, _previous_speaker=speaker)
        return speaker

    async def participant(self, name: str) -> Participant | None:
        """The chat's own agent, since chats that share a selector may each have theirs."""
        runtime = self._manager.runtime
        if not isinstance(runtime, SingleThreadedAgentRuntime):
            return None  # It may be in another process.
        address = AgentId(_read(self._manager, "_participant_name_to_topic_type")[name], self.id)
        container: object = await runtime.try_get_underlying_agent_instance(address)
        agent: Participant = _read(container, "_agent")
        return agent

    async def _on_message(self, event: object, ctx: MessageContext) -> Any:
        """All that a participant says passes through the manager, on its way to the run's caller."""
        if self.on_reply and isinstance(message := getattr(event, "message", None), BaseChatMessage):
            self.on_reply(message)
        return await self._handle(event, ctx)


def handling_agent() -> AgentId | None:
    """Whose message is being handled. In a group chat, the `key` is the chat's id."""
    with suppress(RuntimeError):
        return MessageHandlerContext.agent_id()
    return None


def model_client_of(agent: Participant | None) -> ChatCompletionClient | None:
    return _read(agent, "_model_client") if isinstance(agent, AssistantAgent | CodeExecutorAgent) else None


def replace_model_client(agent: Participant, client: object) -> None:
    _write(agent, _model_client=client)


def tool_names(agent: Participant) -> list[str]:
    return [tool.name for tool in _read(agent, "_tools")] if isinstance(agent, AssistantAgent) else []


def participants_of(member: Participant) -> list[Participant]:
    return _read(member, "_participants") if isinstance(member, BaseGroupChat) else []


def with_empty_context(agent: ChatAgent) -> ChatAgent:
    """A copy that has heard nothing. An agent of another class keeps its state in its own way."""
    if not isinstance(agent, AssistantAgent | CodeExecutorAgent | SocietyOfMindAgent):
        return agent
    double = copy.copy(agent)
    _write(double, _model_context=UnboundedChatCompletionContext())
    return double


def _selecting_manager(address: AgentId) -> BaseAgent:
    """Nothing leads from an address to its runtime, so the manager is found as the owner of a task."""
    for task in (asyncio.current_task(), *asyncio.all_tasks()):
        frame = getattr(task and task.get_coro(), "cr_frame", None)
        owner = frame.f_locals.get("self") if frame else None
        if isinstance(owner, BaseAgent) and owner.id == address:
            return owner
    raise _AUTOGEN.changed("no task of a SelectorGroupChatManager is choosing this chat's speaker")


def _write(owner: object, **values: object) -> None:
    """Each name is read first, since writing to one that AutoGen has dropped would silently do nothing."""
    for name, value in values.items():
        _read(owner, name)
        setattr(owner, name, value)
