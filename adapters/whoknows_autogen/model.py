"""An AutoGen model client as a selector."""

from contextlib import suppress

from autogen_agentchat.messages import ModelClientStreamingChunkEvent, SelectorEvent
from autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    LLMMessage,
    ModelFamily,
    SystemMessage,
    UserMessage,
)

from whoknows import Reply
from whoknows_autogen.internals import RunningChat


def model_name(client: ChatCompletionClient) -> str:
    """A client tells its model's name only in its configuration. One that has none is known by its class."""
    with suppress(Exception):
        config = client.dump_component().config
        while "client" in config:  # A cache wraps another client.
            config = config["client"]["config"]
        return str(config["model"])
    return type(client).__name__


async def ask(client: ChatCompletionClient, chat: RunningChat | None, prompt: str) -> Reply:
    """The model's reply, streamed if `chat` says so. The chat's events do not show it."""
    message = UserMessage(content=prompt, source="user")
    if not (chat and chat.streams):
        return reply_of(await client.create([message]))
    results = [chunk async for chunk in client.create_stream([message]) if not isinstance(chunk, str)]
    return reply_of(results[-1])


async def ask_who_speaks(
    client: ChatCompletionClient, chat: RunningChat, is_chats: bool, prompt: str
) -> Reply:
    """As `ask`, with the events of AutoGen's own selection. The chat's own prompt has AutoGen's role."""
    is_system = is_chats and ModelFamily.is_openai(client.model_info["family"])
    message: LLMMessage = (
        SystemMessage(content=prompt) if is_system else UserMessage(content=prompt, source="user")
    )
    if not chat.streams:
        return reply_of(await client.create([message]))
    reply = Reply("")
    async for chunk in client.create_stream([message]):
        if isinstance(chunk, str):
            await chat.emit(ModelClientStreamingChunkEvent(content=chunk, source=chat.name))
        else:
            reply = reply_of(chunk)
            await chat.emit(SelectorEvent(content=reply.text, source=chat.name))
    return reply


def reply_of(result: CreateResult) -> Reply:
    text = result.content if isinstance(result.content, str) else ""
    return Reply(text, result.usage.prompt_tokens, result.usage.completion_tokens)
