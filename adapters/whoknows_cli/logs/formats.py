"""Gives each record to the reader for its producer, and joins the records of each conversation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from whoknows import UsageError
from whoknows_cli.logs import frameworks
from whoknows_cli.logs.chats import Chat, Message, label
from whoknows_cli.logs.databases import is_database, read_database
from whoknows_cli.logs.files import read_records
from whoknows_cli.logs.members import members_in
from whoknows_cli.logs.messages import is_langchain, is_message, read_messages
from whoknows_cli.logs.runs import Run, chats_of
from whoknows_cli.logs.spans import Span, is_langfuse, read_spans
from whoknows_cli.logs.tables import THREAD, Columns, has_columns, read_row
from whoknows_cli.logs.traces import read_trace, traces_of

# Where a crew's output, a graph's snapshot, AutoGen Studio, and LangSmith's and Langfuse's APIs keep records.
_WRAPPERS = ("tasks_output", "values", "task_result", "runs", "traces", "data")
_EXPECTED = "a conversation, a trace or a labelled request"
_UNIQUE_ID = 16  # Characters, from which a message's id is taken to be unique beyond its conversation.


def read_chats(
    sources: Iterable[str], columns: Columns | None = None, router: str | None = None
) -> list[Chat]:
    """Read logs in any of the formats that the manual lists.

    Args:
        sources: Files, or the URL of a LangGraph checkpoint database.
        columns: Which fields of a table hold the request and the member, if their names do not say.
        router: Which node of a graph routes. By default, the one at which its runs branch.

    Returns:
        The conversations, with the records of each joined.

    Raises:
        UsageError: A file cannot be read. The message names it, the line and the cause.
    """
    items: list[object] = [item for source in sources for item in _read(source, columns)]
    for trace in traces_of(item for item in items if isinstance(item, Span)):
        with _reading(f"Trace {trace.spans[0].trace}"):
            items.append(read_trace(trace))
    chats = [item for item in items if isinstance(item, Chat)]
    return _joined([*chats, *chats_of([item for item in items if isinstance(item, Run)], router)])


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise UsageError(f"{where}: a field is missing, or of the wrong kind ({cause:.200}).") from error


def _read(source: str, columns: Columns | None) -> Iterator[Chat | Run | Span]:
    def is_header(names: Sequence[str]) -> bool:
        is_export = is_langfuse(names) or {"role", "content"} <= {*names}
        return has_columns(names, columns) or (is_export and not columns)

    if is_database(source):
        yield from read_database(source, columns)
        return
    for where, record in read_records(Path(source).expanduser(), is_header):
        with _reading(where):
            yield from _items(record, columns, source)


def _items(record: Any, columns: Columns | None, source: str) -> Iterator[Chat | Span]:
    match record:
        case [first, *_] if not columns and (is_message(first) or frameworks.is_autogen_message(first)):
            yield _listed(record)
        case list():
            yield from (item for each in record for item in _items(each, columns, source))
        case dict() if columns and (row := read_row(record, columns)):
            yield row
        case {"agent_states": states}:
            yield frameworks.autogen_state(states)
        case {"description": _, "raw": _, "agent": _}:
            yield frameworks.crew_task(record)
        case {"events": events, "appName": _} | {"events": events, "app_name": _}:
            yield frameworks.adk_session(events, label(record, "id"))
        case {"messages": list(listed)} | {"chat_history": list(listed)}:
            members = members_in(record["members"]) if "members" in record else ()
            yield replace(_listed(listed), id=label(record, *THREAD, "id"), members=members)
        case {"messages": _}:
            raise UsageError('"messages" must be a list of objects with a role and content.')
        case dict() if (spans := read_spans(record)) is not None:
            yield from spans
        case dict() if is_message(record):
            yield Chat(read_messages([record]), label(record, *THREAD) or source)
        case dict() if inner := [
            record[key] for key in _WRAPPERS if isinstance(record.get(key), list | dict)
        ]:
            yield from _items(inner[0], columns, source)
        case dict() if row := read_row(record, columns):
            yield row
        case dict():
            raise UsageError(
                f"expected {_EXPECTED}; got the fields {list(record)[:12]}. "
                "If two of them hold a request and its member, pass --columns REQUEST,MEMBER."
            )
        case _:
            raise UsageError(f"expected {_EXPECTED}; got {record!r:.40}.")


def _listed(listed: list[Any]) -> Chat:
    if listed and frameworks.is_autogen_message(listed[0]):
        return frameworks.autogen_chat(listed)
    messages = read_messages(listed)
    # langgraph-supervisor may keep its transfers out of the state. Then only its default name shows it.
    is_supervised = any(map(is_langchain, listed)) and any(each.name == "supervisor" for each in messages)
    return Chat(messages, is_snapshot=True, router="supervisor" if is_supervised else None)


def _joined(chats: Iterable[Chat]) -> list[Chat]:
    """One chat for each conversation, in time that grows with the size of the log alone."""
    parts: dict[object, list[Chat]] = {}
    for number, chat in enumerate(chats):
        key = chat.messages and (chat.id or _unique_id(chat.messages[0]))
        parts.setdefault(key or number, []).append(chat)
    return [_whole(each) for each in parts.values()]


def _whole(parts: Sequence[Chat]) -> Chat:
    """A later record may repeat what came before, or only go on."""
    messages: list[Message] = []
    seen: set[str | None] = set()
    for part in parts:
        repeats = part.is_snapshot and _starts_with(part.messages, messages)
        added = [each for each in part.messages[len(messages) if repeats else 0 :] if each.id not in seen]
        messages += added
        seen.update(filter(None, map(_unique_id, added)))
    subagents = {tool: agent for part in parts for tool, agent in part.subagents.items()}
    return replace(parts[0], messages=tuple(messages), subagents=subagents)


def _starts_with(later: Sequence[Message], earlier: Sequence[Message]) -> bool:
    pairs = zip(earlier, later, strict=False)
    return len(later) >= len(earlier) and all((a.name, a.text) == (b.name, b.text) for a, b in pairs)


def _unique_id(message: Message) -> str | None:
    return message.id if len(message.id or "") >= _UNIQUE_ID else None
