"""Reads LangGraph's checkpoints, and the sessions of the OpenAI Agents SDK and of ADK. Nothing is written."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

from whoknows import UsageError
from whoknows_cli.logs.chats import Chat, Message
from whoknows_cli.logs.frameworks import adk_session
from whoknows_cli.logs.messages import is_message, read_messages
from whoknows_cli.logs.runs import START, Run, Step, additions
from whoknows_cli.logs.tables import Columns, read_row

_POSTGRES = ("postgresql://", "postgres://")
_THREADS = "SELECT thread_id FROM checkpoints WHERE checkpoint_ns = '' GROUP BY 1 ORDER BY min(checkpoint_id)"
_SUBGRAPHS = "SELECT DISTINCT checkpoint_ns FROM checkpoints"
_ITEMS = (
    "SELECT session_id, message_data FROM agent_messages ORDER BY min(id) OVER (PARTITION BY session_id), id"
)
_EVENTS = """
    SELECT app_name || '/' || user_id || '/' || session_id, event_data FROM events
    ORDER BY min(timestamp) OVER (PARTITION BY app_name, user_id, session_id), 1, timestamp
"""


def is_database(source: str) -> bool:
    """Whether `source` is a PostgreSQL URL or a SQLite file."""
    if not (path := Path(source).expanduser()).is_file():
        return source.startswith(_POSTGRES)
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def read_database(source: str, columns: Columns | None) -> list[Chat | Run]:
    """Raises `UsageError` if it is none of these, or LangGraph's package for it is not installed."""
    is_url = source.startswith(_POSTGRES)
    shown, package = ("The database", "postgres") if is_url else (source, "sqlite")
    try:
        return list(_postgres(source, columns) if is_url else _sqlite(Path(source).expanduser(), columns))
    except ModuleNotFoundError as error:
        raise UsageError(f"To read checkpoints, install langgraph-checkpoint-{package}.") from error
    except UsageError as error:
        raise UsageError(f"{shown}: {error}") from error
    except Exception as error:  # Two drivers and a decoder. A URL's errors may quote its password.
        cause = type(error).__name__ if is_url else error
        raise UsageError(f"{shown} cannot be read as checkpoints or sessions ({cause}).") from error


def _postgres(url: str, columns: Columns | None) -> Iterator[Chat | Run]:
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg import connect
    from psycopg.rows import dict_row

    with connect(url, row_factory=dict_row, prepare_threshold=None) as server:
        server.read_only = True
        subgraphs = {row["checkpoint_ns"] for row in server.execute(_SUBGRAPHS)}
        saver = PostgresSaver(server, serde=_decoder())
        for row in server.execute(_THREADS).fetchall():
            yield from _thread(saver, row["thread_id"], subgraphs, columns)


def _sqlite(path: Path, columns: Columns | None) -> Iterator[Chat | Run]:
    # LangGraph's saver brings an older file up to date before it reads, so it gets a temporary copy.
    with closing(sqlite3.connect("")) as copy:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as file:
            file.backup(copy)
        tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
        if "agent_messages" in tables:
            for session, items in _sessions(copy, _ITEMS):
                yield Chat(read_messages(items), session, picks="calls")
        elif {"sessions", "events"} <= tables:
            yield from (adk_session(events, session) for session, events in _sessions(copy, _EVENTS))
        else:
            threads = copy.execute(_THREADS).fetchall()
            subgraphs = {name for (name,) in copy.execute(_SUBGRAPHS)}
            from langgraph.checkpoint.sqlite import SqliteSaver

            saver = SqliteSaver(copy, serde=_decoder())
            for (thread,) in threads:
                yield from _thread(saver, thread, subgraphs, columns)


def _sessions(database: sqlite3.Connection, query: str) -> Iterator[tuple[str, list[Any]]]:
    for session, rows in groupby(database.execute(query), itemgetter(0)):
        yield session, [json.loads(text) for _, text in rows]


def _decoder() -> Any:
    """By default a checkpoint may name any class to import and call."""
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    return JsonPlusSerializer(allowed_msgpack_modules=None)


def _thread(saver: Any, thread: str, subgraphs: set[str], columns: Columns | None) -> Iterator[Chat | Run]:
    seen: set[object] = set()
    for run in _runs(saver, thread):
        state = run[-1].checkpoint["channel_values"]
        if columns or "messages" not in run[-1].checkpoint["channel_versions"]:
            keys = [key for key in state if ":" not in key and not key.startswith("__")]
            unread = f"runs whose state has no messages. If two of {keys[:12]} are a request and its member, "
            yield read_row(state, columns) or Chat((), if_empty=f"{unread}pass --columns REQUEST,MEMBER")
            continue
        steps = [Step((START,), additions(_messages(None, run[0]), seen))]
        steps += [Step(_nodes(*pair), additions(_messages(*pair), seen)) for pair in pairwise(run)]
        if run[0].metadata.get("source") != "input":  # Its steps were pruned, or never saved.
            yield Chat(tuple(each for step in steps for each in step.messages), thread)
            continue
        # A subagent keeps its checkpoints under the task of the tool that called it.
        writes = (write for each in run for write in each.pending_writes if f"tools:{write[0]}" in subgraphs)
        yield Run(tuple(steps), thread, {each.name: each.name for each in _written(writes) if each.name})


def _runs(saver: Any, thread: str) -> list[list[Any]]:
    """The checkpoints that lead to the latest, oldest first, cut where an input came. Forks are left out."""
    saved = list(saver.list({"configurable": {"thread_id": thread, "checkpoint_ns": ""}}))
    runs: list[list[Any]] = [[]]
    wanted = saved[0].config
    for each in saved:
        if wanted and each.checkpoint["id"] == wanted["configurable"]["checkpoint_id"]:
            runs[-1].append(each)
            wanted = each.parent_config
            if each.metadata.get("source") == "input":
                runs.append([])
    return [run[::-1] for run in reversed(runs) if run]


def _nodes(before: Any, after: Any) -> tuple[str, ...]:
    """Those that have seen something new, or were sent a task."""
    earlier, later = (each.checkpoint["versions_seen"] for each in (before, after))
    triggered = [node for node, versions in later.items() if versions and versions != earlier.get(node)]
    sent = [send.node for send in before.checkpoint["channel_values"].get("__pregel_tasks", ())]
    return tuple(sorted({*triggered, *sent} - {"__interrupt__"}))


def _messages(before: Any, after: Any) -> Sequence[Message]:
    """A checkpoint lacks the value of a `DeltaChannel`, as in deepagents, so then the writes are read."""
    if isinstance(state := after.checkpoint["channel_values"].get("messages"), list):
        return read_messages(map(_dumped, state))
    return _written(before.pending_writes) if before else ()


def _written(writes: Any) -> Sequence[Message]:
    values = (value for _, channel, value in writes if channel == "messages")
    listed = (_dumped(each) for value in values for each in (value if isinstance(value, list) else [value]))
    # The rest remove messages, or overwrite the list with the same ones.
    return read_messages(each for each in listed if isinstance(each, str | list | tuple) or is_message(each))


def _dumped(message: Any) -> Mapping[str, Any] | Any:
    return message.model_dump() if hasattr(message, "model_dump") else message
