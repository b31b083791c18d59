"""Translates between a request's contents and chat messages.

The request is read, and not the session, because a callback may have redacted it. There ADK gives other
agents' work, and some instructions, as marked text in the user's role.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.genai import types

from whoknows.adapting import handed_to, is_made_up, told, tool_use

TRANSFER = "transfer_to_agent"

_INSTRUCTION = "The text between <<<BEGIN_SYSTEM_INSTRUCTION>>>"
_RELAYED = re.compile(
    r"""\[(?P<author>[^\]]+)\]
        \ (?: said | called\ tool\ `(?P<called>.*?)`\ with\ parameters
            | `(?P<ran>.*?)`\ tool\ returned\ result )
        :\n<<<BEGIN_QUOTED_AGENT_CONTENT>>>\n(?P<text>.*)\n<<<END_QUOTED_AGENT_CONTENT>>>""",
    re.DOTALL | re.VERBOSE,
)
_TARGET = re.compile(r"'agent_name': '(\w+)'")


def tool_call(call: types.FunctionCall | types.FunctionResponse) -> dict[str, Any]:
    """As a `Lead` reads it. ADK leaves most ids out of a request."""
    return {"id": call.id or call.name, "name": call.name, "args": getattr(call, "args", None) or {}}


def instructions(contents: Sequence[types.Content]) -> list[str]:
    """Those that travel among the contents, as they do beside a static instruction."""
    texts = (part.text or "" for content in contents for part in content.parts or ())
    return [text for text in texts if text.startswith(_INSTRUCTION)]


def history(contents: Sequence[types.Content]) -> Iterator[Mapping[str, Any]]:
    """Each call is put right before its result."""
    calls: dict[str, dict[str, Any]] = {}
    for content in contents:
        parts = [part for part in content.parts or () if not part.thought]
        if len(parts) > 1 and content.role == "user" and (parts[0].text or "").startswith("For context:"):
            yield from _relayed(parts)
            continue
        said = []
        for part in parts:
            if part.function_call:
                calls[part.function_call.id or str(part.function_call.name)] = tool_call(part.function_call)
            elif result := part.function_response:
                yield from _used(calls.get(result.id or str(result.name)) or tool_call(result), result)
            elif part.text is None:
                said.append({"type": "file"})
            elif not part.text.startswith(_INSTRUCTION):
                said.append({"type": "text", "text": part.text})
        # With `skip_summarization`, ADK repeats a result as text beside it.
        if said and not any(part.function_response for part in parts):
            yield {"role": "assistant" if content.role == "model" else "user", "content": said}


def _used(call: dict[str, Any], result: types.FunctionResponse) -> Iterator[Mapping[str, Any]]:
    has_failed = bool((result.response or {}).get("error"))
    if call["name"] == TRANSFER and not has_failed:
        yield handed_to(str(call["args"].get("agent_name")))
    else:
        yield from tool_use(call, _text(result), has_failed=has_failed)


def _relayed(parts: Sequence[types.Part]) -> Iterator[Mapping[str, Any]]:
    for found in filter(None, (_RELAYED.fullmatch(part.text or "") for part in parts)):
        if found["called"] == TRANSFER and (target := _TARGET.search(found["text"])):
            yield handed_to(target[1])
        elif found["ran"] not in (None, TRANSFER):
            yield from tool_use({"id": found["ran"], "name": found["ran"], "args": {}}, found["text"])
        elif not (found["called"] or found["ran"]):
            yield {"role": "assistant", "name": found["author"], "content": found["text"]}


def in_words(contents: Sequence[types.Content]) -> list[types.Content]:
    """`contents` with no made-up call, which Gemini refuses. The user's message before it tells of it."""
    calls: dict[str | None, dict[str, Any]] = {}
    shown: list[types.Content] = []
    for content in contents:
        kept = []
        is_our_result = False
        for part in content.parts or ():
            if (call := part.function_call) and is_made_up(call.id):
                calls[call.id] = tool_call(call)
            elif (result := part.function_response) and result.id in calls:
                _add_to_request(shown, told(calls[result.id], _text(result)))
                is_our_result = True
            elif not (is_our_result and part.text):
                kept.append(part)
        if len(kept) == len(content.parts or ()):
            shown.append(content)
        elif kept:
            shown.append(types.Content(role=content.role, parts=kept))
    return shown


def _add_to_request(contents: list[types.Content], text: str) -> None:
    before = contents.pop().parts if contents and contents[-1].role == "user" else None
    contents.append(types.Content(role="user", parts=[*(before or ()), types.Part(text=text)]))


def _text(result: types.FunctionResponse) -> str:
    """ADK wraps a result that is not a mapping."""
    response = result.response or {}
    if response.keys() == {"result"} and isinstance(response["result"], str):
        return response["result"]
    return json.dumps(response, ensure_ascii=False, default=str)
