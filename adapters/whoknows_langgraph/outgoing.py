"""Makes a list of messages one that every provider accepts.

Gemini and DeepSeek refuse a tool call that lacks their own signature or reasoning, and Claude stops thinking
after one. Claude's thinking holds only with the very request that led to it. OpenAI refuses a name with a
space in it. Several refuse a chat that ends on an assistant's message, or only continue that message.
"""

import re
import secrets
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from whoknows import adapting
from whoknows_langgraph.transcript import NOTE

M = TypeVar("M", bound=BaseMessage)

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64
_THINKING = ("thinking", "redacted_thinking", "reasoning_content")


def made_up(route: adapting.Route, task: str | None) -> AIMessage:
    """The call that takes `route`, as if a model had made it."""
    call = route.made_up(task)
    return AIMessage("", tool_calls=[call], id=f"{call['id']}_call")


def is_made_up(message: object) -> bool:
    """Whether a message is a `made_up` call, or the result of one."""
    if isinstance(message, ToolMessage):
        return adapting.is_made_up(message.tool_call_id)
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return bool(calls) and adapting.is_made_up(calls[0]["id"])


def legal_name(name: str) -> str:
    """Names that differ only in letters which cannot be sent stay distinct."""
    plain = _ILLEGAL.sub("_", name)
    if name.isascii() and len(name) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode(errors='replace')):08x}"


def sendable(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    """Without made-up calls and their results, and with legal names."""
    return [_legally_named(message) for message in messages if not is_made_up(message)]


def in_words(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    """With each made-up call and its result told at the end of the user's message before it."""
    sent: list[BaseMessage] = []
    call: Any = None
    for message in messages:
        if not is_made_up(message):
            sent.append(message)
        elif isinstance(message, AIMessage):
            call = message.tool_calls[0]
        else:
            # A history that was trimmed may have kept the result without its call.
            is_paired = call and call["id"] == getattr(message, "tool_call_id", None)
            request = sent.pop() if sent and isinstance(sent[-1], HumanMessage) else note("")
            sent.append(_told(request, call if is_paired else {"name": message.name, "args": {}}, message))
    return sent


def without_thinking(message: M) -> M:
    """For a message that will not be sent again with the request that led to it."""
    if isinstance(message.content, str):
        return message
    kept = [each for each in message.content if isinstance(each, str) or each.get("type") not in _THINKING]
    return message if kept == message.content else message.model_copy(update={"content": kept})


def note(text: str) -> HumanMessage:
    return HumanMessage(text, id=secrets.token_hex(16), response_metadata={NOTE: True})


def closed(messages: Sequence[BaseMessage], text: str) -> list[BaseMessage]:
    """With `text` as a last note, if the chat would otherwise end on an assistant's message."""
    return [*messages, note(text)] if messages and isinstance(messages[-1], AIMessage) else list(messages)


def _told(request: BaseMessage, call: Any, result: BaseMessage) -> BaseMessage:
    failure = "It failed: " if getattr(result, "status", None) == "error" else ""
    words = adapting.told(call, failure + result.text)
    images = [each for each in _parts(result) if isinstance(each, dict) and each.get("type") != "text"]
    if isinstance(request.content, str) and not images:
        return request.model_copy(update={"content": f"{request.content}\n\n{words}".lstrip()})
    return request.model_copy(
        update={"content": [*_parts(request), {"type": "text", "text": words}, *images]}
    )


def _parts(message: BaseMessage) -> list[Any]:
    if isinstance(message.content, str):
        return [{"type": "text", "text": message.content}] if message.content else []
    return message.content


def _legally_named(message: BaseMessage) -> BaseMessage:
    if not message.name or (name := legal_name(message.name)) == message.name:
        return message
    return message.model_copy(update={"name": name})
