"""The chat on whose behalf this code runs. AutoGen hands a selector nothing but the thread."""

import inspect

from autogen_agentchat.teams._group_chat._chat_agent_container import ChatAgentContainer
from autogen_agentchat.teams._group_chat._selector_group_chat import SelectorGroupChatManager
from autogen_core import AgentId, MessageHandlerContext, SingleThreadedAgentRuntime

from whoknows_autogen.members import Participant

LIVE_CHATS = 1024


def running_chat() -> str | None:
    """The chat's id, which its manager and its participants share."""
    try:
        return MessageHandlerContext.agent_id().key
    except RuntimeError:
        return None


def calling_manager() -> SelectorGroupChatManager | None:
    frame = inspect.currentframe()
    while frame and frame.f_code is not SelectorGroupChatManager.select_speaker.__code__:
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


async def participant(manager: SelectorGroupChatManager, name: str) -> Participant | None:
    """The chat's own agent. Chats that share a selector each have agents of their own."""
    if not isinstance(manager.runtime, SingleThreadedAgentRuntime):
        return None
    if not (kind := manager._participant_name_to_topic_type.get(name)):
        return None
    address = AgentId(kind, manager.id.key)
    return (await manager.runtime.try_get_underlying_agent_instance(address, ChatAgentContainer))._agent
