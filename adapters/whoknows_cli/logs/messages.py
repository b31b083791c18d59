"""Reads a message as OpenAI, LangChain, Gemini or OpenTelemetry's GenAI conventions write it.

LangChain's dumps are read as data. Its own `load` would build whichever classes the file names.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from whoknows import UsageError
from whoknows_cli.logs.chats import Call, Message, Role, label

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


def unpack(value: object) -> Any:
    """What `value` holds if it is JSON in a string, as exports keep it, sometimes twice over."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            value = json.loads(value)
    return value


def fields_of(value: object) -> dict[str, Any]:
    """The object that `value` is, or holds as JSON. Anything else has no fields."""
    return fields if isinstance(fields := unpack(value), dict) else {}


def is_message(raw: object) -> bool:
    if not isinstance(raw, dict):
        return False
    has_body = bool(raw.keys() & {"content", "parts", "tool_calls", "function_call"})
    return is_langchain(raw) or _is_responses_item(raw) or (has_body and bool(raw.keys() & {"role", "name"}))


def is_langchain(raw: object) -> bool:
    if not isinstance(raw, dict) or "role" in raw:
        return False
    kind = str(raw.get("type")).removesuffix("MessageChunk").lower()
    return "lc" in raw or (kind in _ROLES and bool(raw.keys() & {"content", "data"}))


def read_messages(listed: Iterable[Any]) -> tuple[Message, ...]:
    """Raises `UsageError` for a message of no known form."""
    messages: list[Message] = []
    for number, raw in enumerate(listed, 1):
        match raw:
            case str():
                messages.append(Message("user", raw))
            case [str(role), content]:
                messages.append(_openai({"role": role, "content": content}))
            case dict() if is_langchain(raw):
                messages.append(_langchain(raw))
            case dict() if _is_responses_item(raw):
                _add_responses_item(messages, raw)
            case {"parts": list(parts)}:
                messages += _in_parts(_role(raw), label(raw, "name"), parts)
            case dict() if "role" in raw or is_message(raw):
                messages.append(_openai(raw))
            case _:
                raise UsageError(f"message {number} has no role, or no content: {raw!r:.80}.")
    return with_plain_results(messages)


def with_plain_results(given: Iterable[Message]) -> tuple[Message, ...]:
    """ADK wraps a tool's text in an object. In the Agents SDK, the result of a hand-off names its agent."""
    messages: list[Message] = []
    for message in given:
        result = fields_of(message.text) if message.role == "tool" else {}
        if result.keys() == {"result"}:
            message = replace(message, text=_text(result["result"]))
        elif result.keys() == {"assistant"} and messages and len(messages[-1].calls) == 1:
            transfer = Call(f"transfer_to_{result['assistant']}", id=message.answers)
            messages[-1] = replace(messages[-1], calls=(transfer,))
        messages.append(message)
    return tuple(messages)


def _openai(raw: Mapping[str, Any]) -> Message:
    """Of the Chat Completions API, or of classic AutoGen, which may leave out the role."""
    role, content = _role(raw), raw.get("content")
    kinds = [part.get("type") for part in content if isinstance(part, dict)] if type(content) is list else []
    if "tool_result" in kinds:
        raise UsageError("these are Anthropic's messages. Save them in OpenAI's form.")
    listed = unpack(raw.get("tool_calls")) or [raw.get("function_call")]
    return Message(
        role,
        _text(content) or _text(raw.get("refusal")),
        name=label(raw, "name"),
        id=label(raw, "id") if raw.get("type") != "message" else None,  # The Agents SDK repeats one.
        calls=tuple(_call(each.get("function", each), label(each, "id")) for each in listed if each),
        answers=label(raw, "tool_call_id"),
        failed=raw.get("is_error") is True or raw.get("status") == "error",
        declined=raw.get("declined") is True or bool(raw.get("refusal")),
        handoff=label(raw, "handoff"),
        attachments=tuple(kind for kind in kinds if kind and kind not in _TEXT_PARTS and role == "user"),
    )


def _langchain(raw: Mapping[str, Any]) -> Message:
    """From `dumpd`, `messages_to_dict` or `model_dump`."""
    if "lc" in raw:
        kind, fields = raw["id"][-1], raw["kwargs"]
    else:
        kind, fields = raw["type"], raw.get("data", raw)
    role = kind.removesuffix("Chunk").removesuffix("Message")
    given = {key: value for key, value in fields.items() if value}
    return _openai({"role": role, **fields.get("additional_kwargs", {}), **given})


def _is_responses_item(raw: Mapping[str, Any]) -> bool:
    kind = str(raw.get("type"))
    return "role" not in raw and (kind == "reasoning" or kind.endswith(("_call", "_call_output")))


def _add_responses_item(messages: list[Message], raw: Mapping[str, Any]) -> None:
    """The Responses API has an item for each call. Those of one reply become one message."""
    if raw["type"] == "function_call":
        reply = messages.pop() if messages and messages[-1].role == "assistant" else Message("assistant")
        messages.append(replace(reply, calls=(*reply.calls, _call(raw, label(raw, "call_id")))))
    elif raw["type"] == "function_call_output":
        messages.append(Message("tool", _text(raw["output"]), answers=label(raw, "call_id")))


def _in_parts(role: Role, name: str | None, parts: Iterable[Mapping[str, Any]]) -> Iterator[Message]:
    """Of the GenAI conventions, or of Gemini, whose fields may be in camel case."""
    texts, calls, attachments = [], [], []
    for given in parts:
        part = {key: value for key, value in given.items() if value is not None}
        match part:
            case {"type": "reasoning"} | {"thought": True}:
                pass
            case {"type": "text", "content": text} | {"text": text}:
                texts.append(text)
            case {"type": "tool_call"}:
                calls.append(_call(part, label(part, "id")))
            case {"function_call": call} | {"functionCall": call}:
                calls.append(_call(call, label(call, "id")))
            case {"type": "tool_call_response"}:
                yield _result(part)
            case {"function_response": result} | {"functionResponse": result}:
                yield _result(result)
            case _ if role == "user":
                attachments.append("file")
    if texts or calls or attachments:
        yield Message(role, "\n".join(texts), name, calls=tuple(calls), attachments=tuple(attachments))


def _result(part: Mapping[str, Any]) -> Message:
    return Message("tool", _text(part.get("response")), answers=label(part, "id"))


def _role(raw: Mapping[str, Any]) -> Role:
    given = label(raw, "role") or "user"
    if given.lower() not in _ROLES:
        raise UsageError(f"{given!r:.40} is no role. A member's message has the role assistant, and a name.")
    return _ROLES[given.lower()]


def _call(raw: Mapping[str, Any], identity: str | None) -> Call:
    return Call(str(raw["name"]), fields_of(raw.get("arguments") or raw.get("args")), identity)


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    if "type" in content:  # A part, which may also be a call, reasoning or a picture.
        return _text(content.get("text")) if content["type"] in _TEXT_PARTS else ""
    return json.dumps(
        content, ensure_ascii=False, default=str
    )  # A tool's result, which an export has parsed.
