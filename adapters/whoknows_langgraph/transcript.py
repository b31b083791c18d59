"""A graph's messages as chat messages."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from whoknows import UsageError

MEMBERS = "whoknows_members"
"""In `response_metadata`: the members, innermost team first, for whom a message of another name speaks."""
HANDOFF = "whoknows_handoff"
"""In `response_metadata`: marks the transfer that a worker is shown and the state never holds."""
_STOCK_HANDOFF = "__is_handoff_back"


def values_of(state: Any) -> Mapping[str, Any]:
    """The state's fields, whether its schema is a TypedDict, a dataclass or a Pydantic model."""
    values = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    if "messages" not in values:
        raise UsageError(f"The graph's state needs a `messages` list; it has only {list(values)}.")
    return values


def as_message(given: Any) -> BaseMessage:
    """Without `add_messages`, a state keeps tuples and dicts as they were given."""
    return given if isinstance(given, BaseMessage) else convert_to_messages([given])[0]


def ends_on_assistant(messages: Sequence[BaseMessage]) -> bool:
    """Several providers refuse such a chat, or only continue its last message."""
    return bool(messages) and isinstance(messages[-1], AIMessage)


def author(message: BaseMessage, members: Collection[str]) -> str | None:
    """The member for whom a message says that it speaks. The name on a tool's result is the tool's."""
    names = (
        ()
        if isinstance(message, ToolMessage)
        else (*message.response_metadata.get(MEMBERS, ()), message.name)
    )
    return next((name for name in names if name in members), None)


def is_users(message: BaseMessage, members: Collection[str]) -> bool:
    """Hand-built graphs often wrap a worker's reply in a `HumanMessage` under the worker's name."""
    is_human = message.type == "human" or (message.type == "chat" and getattr(message, "role", "") == "user")
    return is_human and author(message, members) is None


def translate(
    message: BaseMessage, members: Collection[str], unsigned_by: str | None
) -> dict[str, Any] | None:
    if isinstance(message, SystemMessage) or message.response_metadata.keys() & {HANDOFF, _STOCK_HANDOFF}:
        return None
    chat: dict[str, Any] = {"id": message.id, "content": message.text}
    if is_users(message, members):
        return chat | {"role": "user"}
    if isinstance(message, ToolMessage):
        return chat | {"role": "tool", "is_error": message.status == "error"}
    return chat | {
        "role": "assistant",
        "name": author(message, members) or unsigned_by,
        "tool_calls": message.tool_calls if isinstance(message, AIMessage) else [],
        "refusal": message.additional_kwargs.get("refusal"),
    }
