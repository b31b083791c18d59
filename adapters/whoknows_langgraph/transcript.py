"""A graph's messages as the chat that a team reads."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from whoknows import Translated
from whoknows.adapting import is_made_up
from whoknows_langgraph.state import as_message

MEMBERS = "whoknows_members"
"""In `response_metadata`: the members, innermost team first, for whom a message of another name speaks."""
NOTE = "whoknows_handoff"
"""In `response_metadata`: marks a message that only a model is shown, and the state never holds."""
DESTINATION = "__handoff_destination"
"""In the `metadata` of a hand-off tool, and the `response_metadata` of its result: the agent's name."""
HANDED_BACK = "__is_handoff_back"
"""In `response_metadata`, as in the stock supervisor: marks the two messages that end a worker's turn."""

BARRED = "whoknows_barred"
"""In `response_metadata`: the member whose call this result turns down, because it may not act."""

Author = Callable[[BaseMessage], str | None]
"""Gives the member who wrote a message, if one did."""

_REJECTED = "User rejected the tool call for `"
_ROLES = {"ai": "assistant", "assistant": "assistant", "system": "system", "developer": "system"}


def role_of(message: BaseMessage) -> str:
    """One of user, assistant, tool and system. A role that is unknown is a user's."""
    if isinstance(message, AIMessage):
        return "assistant"
    if isinstance(message, ToolMessage) or message.type == "function":
        return "tool"
    return _ROLES.get(getattr(message, "role", message.type), "user")


def is_bookkeeping(message: BaseMessage) -> bool:
    return NOTE in message.response_metadata or HANDED_BACK in message.response_metadata


def signer(message: BaseMessage, members: Collection[str]) -> str | None:
    """The member for whom a message speaks. A tool's result bears the tool's name, and a user's any name."""
    name = message.name if role_of(message) == "assistant" else None
    names = (*message.response_metadata.get(MEMBERS, ()), name)
    return next((name for name in names if name in members), None)


def caller(messages: Sequence[Any], index: int) -> BaseMessage:
    """The message at `index` or, if that is a tool's result, the one that called the tool."""
    while index and role_of(as_message(messages[index])) == "tool":
        index -= 1
    return as_message(messages[index])


def chat_of(messages: Sequence[Any], author: Author, *, supervised: bool) -> Translated:
    """If `supervised`, only members' use of tools is read."""

    @cache
    def is_result(index: int) -> bool:
        return role_of(as_message(messages[index])) == "tool"

    def is_supervisors_call(index: int) -> bool:
        """Or the result of one. A call may have many, so the way back through them is remembered."""
        while index and is_result(index):
            index -= 1
        source = as_message(messages[index])
        return bool(getattr(source, "tool_calls", None)) and not author(source)

    def read(index: int) -> dict[str, Any] | None:
        if supervised and is_supervisors_call(index):
            return None
        return translate(message := as_message(messages[index]), author(message))

    return Translated(range(len(messages)), read)


def history_of(messages: Sequence[Any]) -> Translated:
    """Every message, each under the name that it bears."""

    def read(given: Any) -> dict[str, Any] | None:
        message = as_message(given)
        return translate(message, message.name if isinstance(message, AIMessage) else None)

    return Translated(messages, read)


def supervised_history(messages: Sequence[Any], author: Author) -> Translated:
    """What a supervisor knows to have been done.

    A hand-off may or may not be in the history, so a member's reply counts as its result instead.
    """

    def read(given: Any) -> dict[str, Any] | None:
        message = as_message(given)
        if DESTINATION in message.response_metadata or is_made_up(getattr(message, "tool_call_id", None)):
            return None
        chat = translate(message, name := author(message))
        if chat and name and chat["role"] == "assistant" and not chat["tool_calls"]:
            return chat | {"role": "tool", "tool": name}
        return chat

    return Translated(messages, read)


def _turns_down(message: BaseMessage) -> bool:
    """Whether it stands for a call that a veto, an approver or other middleware kept from running.

    That counts against nobody. LangChain gives an `lc_source` to the results that its middleware writes.
    In early releases of version 1, only its own words show that an approver rejected the call.
    """
    if BARRED in message.response_metadata:
        return True
    if getattr(message, "status", None) != "error":
        return False
    return "lc_source" in message.additional_kwargs or message.text.startswith(_REJECTED)


def translate(message: BaseMessage, author: str | None) -> dict[str, Any] | None:
    role = role_of(message)
    if is_bookkeeping(message) or _turns_down(message):
        return None
    if role == "system" or (role == "user" and not author):
        return {"id": message.id, "role": role, "content": message.content}
    chat = {"id": message.id, "content": message.text}
    if role == "tool":
        failed = getattr(message, "status", None) == "error"
        return chat | {
            "role": role,
            "is_error": failed,
            "tool_call_id": getattr(message, "tool_call_id", None),
        }
    return chat | {
        "role": "assistant",
        "name": author,
        "tool_calls": getattr(message, "tool_calls", []),
        "refusal": message.additional_kwargs.get("refusal"),
    }
