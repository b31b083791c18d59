"""Reads a lead's history in a host where agents hand the whole conversation to each other.

The adapter writes each hand-off that took place as `handed_to(name)`, in place of its call and its result.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from whoknows.adapting.done import Chat
from whoknows.adapting.driver import Call
from whoknows.adapting.leads import Lead, ToolCall

BARRED = "That agent may not take this request. Choose another, or answer it yourself."
"""The result of a call to a member whom a plugin vetoes."""


def handed_to(agent: str) -> dict[str, str]:
    """Stands in a history for a hand-off to `agent`, who may be a member, the lead or anyone else."""
    return {"role": "handoff", "to": agent}


def tool_use(call: ToolCall, result: object, *, has_failed: bool = False) -> list[Mapping[str, Any]]:
    """The two messages that stand in a history for any other tool call and its result."""
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result, "is_error": has_failed},
    ]


def call_after_handoffs(lead: Lead, name: str, history: Chat, **fields: Any) -> Call:
    """As `lead.call`, for the lead called `name`.

    A request is never sent back, without the model, to the member who has just handed it over.
    """
    messages, returned_by = _named(history, lead.routes, name)
    call = lead.call(messages, **fields)
    return replace(call, needs_model=[*call.needs_model, *returned_by])


def _named(history: Chat, members: Collection[str], lead: str) -> tuple[Chat, list[str]]:
    """The messages, with each member's name on its replies, and who handed the last request to the lead."""
    messages: list[Mapping[str, Any]] = []
    holder = None  # The member who was last given the conversation,
    is_speaking = False  # and whether that was since the user's last message. A new run may start anywhere.
    returned_by: list[str] = []
    for message in filter(None, history):
        if message["role"] == "user":
            is_speaking, returned_by = False, []
        if message["role"] != "handoff":
            is_reply = is_speaking and message["role"] == "assistant" and not message.get("tool_calls")
            messages.append({**message, "name": holder} if is_reply else message)
        elif message["to"] in members:
            holder, is_speaking = message["to"], True
        elif message["to"] == lead and holder:
            if is_speaking and messages and messages[-1]["role"] == "user":
                messages.append({"role": "assistant", "name": holder, "content": ""})
            returned_by = [holder]
            holder, is_speaking = None, False
    return messages, returned_by
