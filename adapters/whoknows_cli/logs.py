"""Reads chat logs and member files."""

import gzip
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from whoknows import Member, UsageError

LARGEST_DOCUMENT = 64 * 2**20
"""In bytes, of a line of a log, a saved state or a members file."""


@dataclass(frozen=True, slots=True)
class Conversation:
    members: tuple[Member, ...]
    messages: list[dict[str, Any]]
    id: str | None


def read_members(path: Path) -> tuple[Member, ...]:
    with path.open("rb") as file:
        return _roster(_parse(file.read(LARGEST_DOCUMENT + 1), path, 1), str(path))


def read_log(path: Path, members: tuple[Member, ...] | None) -> Iterator[Conversation]:
    for line, document in _documents(path):
        where = f"{path}, line {line}"
        fields = document if isinstance(document, dict) else {}
        if not fields.keys() & {"messages", "agent_states"}:
            raise UsageError(f'{where}: expected {{"messages": [...]}} or a saved AutoGen team state.')
        roster = _roster(fields["members"], where) if "members" in fields else members
        if not roster:
            raise UsageError(f"{where}: the conversation does not list its members. Pass --members FILE.")
        messages = fields["messages"] if "messages" in fields else _saved_chat(fields, roster, where)
        if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
            raise UsageError(f'{where}: "messages" must be a list of objects with a role and content.')
        yield Conversation(roster, messages, None if fields.get("id") is None else str(fields["id"]))


def _documents(path: Path) -> Iterator[tuple[int, object]]:
    """Each line's JSON, or the whole file's if it is one indented document. A list is its items."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for number, line in enumerate(iter(partial(file.readline, LARGEST_DOCUMENT + 1), b""), 1):
                content = line.removeprefix(b"\xef\xbb\xbf").strip()
                if content in (b"{", b"["):
                    line += file.read(LARGEST_DOCUMENT)
                if content:
                    parsed = _parse(line, path, number)
                    yield from ((number, each) for each in (parsed if isinstance(parsed, list) else [parsed]))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is not a whole gzip file: {error}.") from error


def _parse(document: bytes, path: Path, line: int) -> object:
    if len(document) > LARGEST_DOCUMENT:
        raise UsageError(f"{path}, line {line}: more than {LARGEST_DOCUMENT >> 20} MB in one JSON document.")
    try:
        return json.loads(document.decode("utf-8-sig").rstrip(), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path}, line {line + error.lineno - 1}: not valid JSON at column {error.colno}: {error.msg}."
        ) from error
    except UnicodeDecodeError as error:
        line += document.count(b"\n", 0, error.start)
        raise UsageError(
            f"{path}, line {line}: not UTF-8 text. Save it as UTF-8, or as .gz if gzipped."
        ) from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}, line {line}: {error}.") from error


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is given twice")
    return fields


def _roster(descriptions: object, where: str) -> tuple[Member, ...]:
    if not isinstance(descriptions, dict):
        raise UsageError(f'{where}: expected descriptions by name, such as {{"billing": "Invoices"}}.')
    try:
        return Member.roster(descriptions)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from error


def _saved_chat(state: dict[str, Any], roster: tuple[Member, ...], where: str) -> list[dict[str, Any]]:
    from whoknows_autogen import saved_chat

    try:
        return saved_chat(state, [member.name for member in roster])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{where}: this is not a saved AutoGen group chat ({error}).") from error
