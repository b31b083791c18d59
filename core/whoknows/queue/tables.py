"""The queue's SQL. It reads and writes rows, and decides nothing."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from whoknows.queue.request import Request
from whoknows.queue.states import Delegation, Reason, Status
from whoknows.queue.target import Target
from whoknows.store import Row

BATCH = 500

_COLUMNS = Delegation._fields
_PLAIN = slice(_COLUMNS.index("timeline"))  # The rest are JSON.
_CHANGING = slice(_COLUMNS.index("status"), _PLAIN.stop)
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM delegations"
_INSERT = f"INSERT INTO delegations ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_UPDATE = (
    f"UPDATE delegations SET {', '.join(f'{column} = ?' for column in _COLUMNS[_CHANGING])},"
    " timeline = ?, output = ? WHERE task_id = ?"
)
# A status is spelled out, not bound, so that the planner sees that the partial index applies.
_LINE = {
    status: f"scope = ? AND target = ? AND status = '{status}'"
    for status in (Status.WAITING, Status.AWAITING_APPROVAL)
}
_OWED = "scope = ? AND source = ? AND thread = ? AND ticket IS NOT NULL"


class Terms(NamedTuple):
    """What a process that does not run a target must know about it."""

    cost: str
    capacity: int
    per_thread: bool
    retry_safe: bool


class Tables:
    def __init__(self, execute: Callable[[str, Sequence[object]], list[Row]]) -> None:
        self._execute = execute

    def get(self, task_id: str) -> Delegation | None:
        return next(iter(self._select("task_id = ?", task_id)), None)

    def insert(self, task: Delegation) -> None:
        texts = (task.timeline, task.output, task.request.to_json())
        self._execute(_INSERT, [*list(task)[_PLAIN], *map(json.dumps, texts)])

    def update(self, task: Delegation) -> None:
        texts = (task.timeline, task.output)
        self._execute(_UPDATE, [*list(task)[_CHANGING], *map(json.dumps, texts), task.task_id])

    def erase(self, task_id: str) -> None:
        self._execute("DELETE FROM delegations WHERE task_id = ?", [task_id])

    def newest(self, limit: int | None, **equal: str | None) -> list[Delegation]:
        """The latest tasks whose columns have the given values. None matches anything."""
        wanted = {column: value for column, value in equal.items() if value is not None}
        where = " AND ".join(["TRUE", *(f"{column} = ?" for column in wanted)])
        return self._select(f"{where} ORDER BY seq DESC LIMIT ?", *wanted.values(), limit or 2**62)

    def starting_with(self, prefix: str) -> list[Delegation]:
        return self._select("task_id >= ? AND task_id < ? ORDER BY task_id LIMIT 2", prefix, prefix + "g")

    def halted(self, task_ids: Sequence[str]) -> Iterator[Delegation]:
        """Those of the tasks that have finished, or wait for approval."""
        for start in range(0, len(task_ids), BATCH):
            batch = task_ids[start : start + BATCH]
            yield from self._select(
                f"task_id IN ({', '.join('?' * len(batch))})"
                " AND status IN ('completed', 'failed', 'awaiting_approval')",
                *batch,
            )

    def denied(self, run_id: str) -> list[Delegation]:
        return self._select("reason = 'approval_denied' AND run_id = ?", run_id)

    def expired(self, now: float) -> list[Delegation]:
        return self._select("expires_at <= ? ORDER BY expires_at LIMIT ?", now, BATCH)

    # Tickets

    def uncollected(self, scope: str, source: str, thread: str) -> list[Delegation]:
        return self._select(
            f"{_OWED} AND status IN ('completed', 'failed') ORDER BY seq", scope, source, thread
        )

    def original(self, task: Delegation) -> Delegation | None:
        """The stored task that `task` repeats, by its id or its ticket."""
        if (known := self.get(task.task_id)) or task.ticket is None:
            return known
        values = (task.scope, task.source, task.thread, task.ticket)
        return next(iter(self._select(f"{_OWED} AND ticket = ?", *values)), None)

    # Lines

    def next_in_line(self, scope: str, target: str, lane: str) -> Delegation | None:
        where = f"{_LINE[Status.WAITING]} AND lane = ? ORDER BY seq LIMIT 1"
        return next(iter(self._select(where, scope, target, lane)), None)

    def not_started(self, scope: str, target: str) -> list[Delegation]:
        return [task for line in _LINE.values() for task in self._select(line, scope, target)]

    def waiting_lanes(self, scope: str, target: str) -> Iterator[str]:
        """One index lookup a lane, however many tasks wait in each."""
        first = f"SELECT min(lane) FROM delegations WHERE {_LINE[Status.WAITING]}"
        [(lane,)] = self._execute(first, [scope, target])
        while lane is not None:
            yield lane
            [(lane,)] = self._execute(f"{first} AND lane > ?", [scope, target, lane])

    def is_full(self, task: Delegation, limit: int) -> bool:
        """Whether the line that `task` would join already holds `limit` tasks."""
        line = f"FROM delegations WHERE {_LINE[task.status]} AND lane = ?"
        values = [task.scope, task.target, task.lane]
        # Counting takes as long as the line. The span of its numbers is an upper bound that does not.
        [(span,)] = self._execute(f"SELECT (SELECT max(seq) FROM delegations) - min(seq) + 1 {line}", values)
        return (span or 0) >= limit and self._execute(f"SELECT count(*) {line}", values)[0][0] >= limit

    # Slots

    def slots(self, scope: str, target: str, lane: str) -> set[int]:
        query = (
            "SELECT slot FROM delegations WHERE scope = ? AND target = ? AND lane = ? AND slot IS NOT NULL"
        )
        return {slot for (slot,) in self._execute(query, [scope, target, lane])}

    def taken(self, scope: str, inbox: str) -> list[Delegation]:
        where = "scope = ? AND target = ? AND status = 'running' AND slot IS NULL ORDER BY seq"
        return self._select(where, scope, inbox)

    def lapsed(self, now: float) -> list[Delegation]:
        return self._select("slot IS NOT NULL AND lease_until <= ?", now)

    def extend(self, claimed: Delegation, until: float) -> bool:
        query = "UPDATE delegations SET lease_until = ? WHERE task_id = ? AND claim = ? RETURNING 1"
        return bool(self._execute(query, [until, claimed.task_id, claimed.claim]))

    # Targets

    def terms(self, scope: str, name: str) -> Terms | None:
        query = "SELECT cost, capacity, per_thread, retry_safe FROM targets WHERE scope = ? AND name = ?"
        return next(map(Terms._make, self._execute(query, [scope, name])), None)

    def register(self, scope: str, targets: Collection[Target], lease_until: float | None) -> None:
        for target in targets:
            terms = (target.cost, target.capacity, int(target.per_thread), int(target.retry_safe))
            self._execute(
                "INSERT INTO targets VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (scope, name) DO UPDATE SET"
                " cost = excluded.cost, capacity = excluded.capacity, per_thread = excluded.per_thread,"
                " retry_safe = excluded.retry_safe, lease_until = excluded.lease_until",
                [scope, target.name, *terms, lease_until],
            )

    def unregister(self, scope: str, name: str) -> None:
        self._execute("DELETE FROM targets WHERE scope = ? AND name = ?", [scope, name])

    def lapsed_targets(self, now: float) -> list[Row]:
        return self._execute("SELECT scope, name FROM targets WHERE lease_until <= ?", [now])

    def _select(self, where: str, *values: object) -> list[Delegation]:
        return [_decode(row) for row in self._execute(f"{_SELECT} WHERE {where}", values)]


def _decode(row: Row) -> Delegation:
    fields = dict(zip(_COLUMNS, row, strict=True))
    fields.update(
        status=Status(fields["status"]),
        reason=fields["reason"] and Reason(fields["reason"]),
        approved=bool(fields["approved"]),
        timeline=tuple(map(tuple, json.loads(fields["timeline"]))),
        output=json.loads(fields["output"]),
        request=Request.from_json(json.loads(fields["request"])),
    )
    return Delegation._make(fields.values())
