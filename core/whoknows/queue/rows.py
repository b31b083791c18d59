"""A delegation as a row of the store."""

import json
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from pydantic_core import from_json, to_json

from whoknows.queue.request import TaskRequest
from whoknows.queue.states import Delegation, Status, TaskReason
from whoknows.store import Row

COLUMNS = Delegation._fields
CHANGING = (*COLUMNS[COLUMNS.index("status") : COLUMNS.index("request")], "error_type", "step_starts")

Conversion = Callable[[Any], object]

# How the fields that are not stored as they are get written and read. None is always NULL.
# The standard library's JSON is slower, but can store any text: a NUL, or half of a surrogate pair.
_CONVERSIONS: dict[str, tuple[Conversion, Conversion]] = {
    "status": (str, Status),
    "reason": (str, TaskReason),
    "approved": (int, bool),
    "timeline": (lambda moments: to_json(moments).decode(), lambda text: tuple(map(tuple, from_json(text)))),
    "output": (json.dumps, json.loads),
    "request": (
        lambda asked: json.dumps(asked.to_json()),
        lambda text: TaskRequest.from_json(json.loads(text)),
    ),
    "late_result": (json.dumps, json.loads),
    "step_starts": (lambda starts: " ".join(map(str, starts)), lambda text: tuple(map(int, text.split()))),
    "is_guest": (int, bool),
}
_WRITE = [(COLUMNS.index(column), write) for column, (write, _) in _CONVERSIONS.items()]
_WRITE_CHANGING = [(place, write) for place, write in _WRITE if COLUMNS[place] in CHANGING]
_READ = [(COLUMNS.index(column), read) for column, (_, read) in _CONVERSIONS.items()]
_only_changing = itemgetter(*map(COLUMNS.index, CHANGING))


def whole(task: Delegation) -> list[Any]:
    """Values for `COLUMNS`."""
    return _convert(task, _WRITE)


def changing(task: Delegation) -> Row:
    """Values for `CHANGING`."""
    return tuple(_only_changing(_convert(task, _WRITE_CHANGING)))


def decode(row: Row) -> Delegation:
    return Delegation._make(_convert(row, _READ))


def _convert(row: Row, conversions: list[tuple[int, Conversion]]) -> list[Any]:
    values = list(row)
    for place, convert in conversions:
        if values[place] is not None:
            values[place] = convert(values[place])
    return values
