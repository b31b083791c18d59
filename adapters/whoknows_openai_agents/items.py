"""Translates between the SDK's items and chat messages."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from whoknows.adapting import handed_to, is_made_up, told, tool_use

Item = Any


def tool_call(item: Mapping[str, Any]) -> dict[str, Any]:
    """A `function_call` item, as a `Lead` reads it."""
    return {"id": item["call_id"], "name": item["name"], "args": _json_object(item["arguments"])}


def history(items: Sequence[Item]) -> Iterator[Mapping[str, Any]]:
    """Each call is put right before its result."""
    calls = {}
    for item in items:
        if item.get("type") == "function_call":
            calls[item["call_id"]] = tool_call(item)
        elif item.get("type") == "function_call_output" and (call := calls.get(item["call_id"])):
            if agent := _handed_to(item):
                yield handed_to(agent)
            else:
                yield from tool_use(call, item["output"])
        elif "role" in item:
            yield {"role": item["role"], "content": item.get("content")}
        elif (kind := item.get("type")) != "reasoning":  # Such as the server's own search.
            yield from tool_use({"id": kind, "name": kind, "args": {}}, "")


def in_words(items: list[Item], *, tells_of_handoffs: bool) -> list[Item]:
    """`items` with no made-up call, which some providers refuse. The user's message before it tells of it."""
    calls: dict[str, dict[str, Any]] = {}
    shown: list[Item] = []
    for item in items:
        if not (isinstance(item, Mapping) and is_made_up(item.get("call_id"))):
            shown.append(item)
        elif item["type"] == "function_call":
            calls[item["call_id"]] = tool_call(item)
        elif (call := calls.get(item["call_id"])) and (tells_of_handoffs or not _handed_to(item)):
            _add_to_request(shown, told(call, item["output"]))
    return shown


def _add_to_request(items: list[Item], text: str) -> None:
    for place in reversed(range(len(items))):
        if (item := items[place]).get("role") == "user":
            said = item["content"]
            parts = [{"type": "input_text", "text": said}] if isinstance(said, str) else said
            items[place] = {**item, "content": [*parts, {"type": "input_text", "text": text}]}
            return
    items.append({"role": "user", "content": text})


def _handed_to(result: Item) -> str | None:
    """The agent who took over, if `result` is what the runner writes for a hand-off."""
    written = _json_object(result["output"])
    return str(written["assistant"]) if written.keys() == {"assistant"} else None


def _json_object(text: object) -> dict[str, Any]:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
