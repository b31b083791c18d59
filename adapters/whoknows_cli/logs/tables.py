"""Reads labelled requests: the rows of a table, or records with the same fields."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from whoknows import UsageError
from whoknows_cli.logs.chats import NO_REPLY, Chat, Message, label

Columns = tuple[str, str]
"""The names of the fields that hold a request and its member."""

THREAD = ("conversation_id", "thread_id", "session_id")
_USUAL_NAMES = {
    "request": "text utterance query question prompt input message instruction sentence task",
    "member": "label agent route intent category expected expected_member expected_agent",
}


def labelled(request: str | None, member: str | None, conversation: str | None = None) -> Chat:
    if not (request and member):
        return Chat((), if_empty="rows with no request or no member")
    messages = Message("user", request), Message("assistant", NO_REPLY, member)
    return Chat(messages, conversation, picks="speakers")


def read_row(row: Mapping[str, Any], given: Columns | None) -> Chat | None:
    """None if the row lacks either column. Raises `UsageError` if several columns could be meant."""
    if not has_columns(row, given):
        return None
    found = _candidates(row, given)
    for kind, names in found.items():
        if len(names) > 1:
            raise UsageError(f"any of {names} could hold the {kind}. Pass --columns REQUEST,MEMBER.")
    thread = label({_key(name): value for name, value in row.items()}, *THREAD)
    return labelled(label(row, *found["request"]), label(row, *found["member"]), thread)


def has_columns(names: Collection[str], given: Columns | None) -> bool:
    return all(_candidates(names, given).values())


def _candidates(names: Collection[str], given: Columns | None) -> dict[str, list[str]]:
    def among(*keys: str) -> list[str]:
        return [name for name in names if _key(name) in keys]

    if given:
        return {kind: among(_key(name)) for kind, name in zip(_USUAL_NAMES, given, strict=True)}
    return {kind: among(kind) or among(*usual.split()) for kind, usual in _USUAL_NAMES.items()}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())
