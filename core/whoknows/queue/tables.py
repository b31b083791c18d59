"""The queue's SQL. It reads and writes rows, and decides nothing.

On PostgreSQL, transactions of different processes overlap. Three rules keep them apart:

- A task is read `FOR UPDATE` before it is changed. Claims and sweeps skip what another has locked.
- Claims for one target take turns on its row, so its line keeps its order.
- Unique indexes have the last word on duplicates and slots. The loser's transaction runs again.

Round trips to a server are most of a task's cost. So a transaction makes two where it can: one with all that
its writes will look up, and one with all that they have changed.
"""

import json
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from whoknows.queue import rows
from whoknows.queue.states import UNDER_WAY, UNSCREENED, Delegation, Status, TaskReason
from whoknows.queue.target import Target
from whoknows.store import Row, Statement, Transaction

BATCH = 500
CLOCK_SLACK = 60  # A lease renewed further in the future than this predates a clock that was set back.

_ALL = 2**62  # As a LIMIT. The two databases have no word for it in common.
_SELECT = f"SELECT {', '.join(rows.COLUMNS)} FROM delegations WHERE"
_INSERT = f"INSERT INTO delegations ({', '.join(rows.COLUMNS)}) VALUES ({', '.join('?' * len(rows.COLUMNS))})"
_UPDATE = f"UPDATE delegations SET {', '.join(f'{column} = ?' for column in rows.CHANGING)} WHERE task_id = ?"
_TERMS = "SELECT cost, capacity, per_thread, retry_safe FROM targets WHERE scope = ? AND name = ?"
_SLOTS = "FROM delegations WHERE scope = ? AND target = ? AND lane = ? AND slot IS NOT NULL"
_OWED = "scope = ? AND source = ? AND thread = ? AND ticket IS NOT NULL"
_LAPSED = "(lease_until <= ? OR renewed_at > ?)"

# A status is spelled out, not bound, so that the planner sees that the partial index applies.
_PENDING = {
    status: f"scope = ? AND target = ? AND status = '{status}'"
    for status in (Status.WAITING, Status.AWAITING_APPROVAL)
}
# Given `lane = ?`, PostgreSQL may walk all tasks in order of `seq`, past every finished one.
_LINE = {status: f"{where} AND lane BETWEEN ? AND ?" for status, where in _PENDING.items()}
_FRONT = f"""{_SELECT} {_LINE[Status.WAITING]} AND thread = coalesce(?, thread)
    ORDER BY lane, seq LIMIT {{limit}} FOR UPDATE SKIP LOCKED"""
_FREE_SLOTS = f"(SELECT CASE WHEN count(*) < ? THEN ? - count(*) ELSE 0 END {_SLOTS})"

# Finding all lines hops along their index from each to the next, so their lengths do not matter.
_FIRST_PENDING = """SELECT seq FROM delegations WHERE (status = 'waiting' OR status = 'awaiting_approval')
    AND {where} ORDER BY scope, target, status, lane, seq LIMIT 1"""
# The least text after a lane is that lane with U+0001 added. SQLite seeks only if `|| ''` hides the columns.
_LATER = "(scope, target, status, lane) >= (d.scope || '', d.target || '', d.status || '', d.lane || '\x01')"
_HEADS = f"""
    WITH RECURSIVE heads (seq) AS (
        SELECT ({_FIRST_PENDING.format(where="scope >= ?")})
        UNION ALL
        SELECT ({_FIRST_PENDING.format(where=_LATER)})
        FROM heads JOIN delegations d USING (seq) WHERE d.scope <= ?
    )
    SELECT scope, target, lane, status, (
        SELECT count(*) FROM delegations
        WHERE scope = d.scope AND target = d.target AND lane = d.lane AND slot IS NOT NULL
    ) FROM delegations d WHERE seq IN (SELECT seq FROM heads)
"""


class Lane(NamedTuple):
    """The tasks that share one capacity. They wait in two lines: one for approval, and one for a slot."""

    scope: str
    target: str
    name: str
    """A task's `lane`."""


class Head(NamedTuple):
    """A line that is not empty."""

    lane: Lane
    status: Status
    slots_taken: int


class Terms(NamedTuple):
    """What a process that does not run a target must know about it."""

    cost: str
    capacity: int
    per_thread: bool
    retry_safe: bool


class Demand(NamedTuple):
    """What a worker would claim: enough of a lane to fill its capacity, perhaps of one thread only."""

    lane: Lane
    capacity: int
    thread: str | None


class Lookups(NamedTuple):
    """What a write is going to look up. A wrong guess costs a round trip, and changes no result."""

    lane: Lane
    demand: Demand | None
    """Set if this process will claim from the lane afterwards."""
    request: tuple[str, str] | None = None
    """The task id and run id of a request that is to be admitted."""
    ending: str | None = None
    """The id of a task whose attempt is to be ended."""


def lane_of(task: Delegation) -> Lane:
    return Lane(task.scope, task.target, task.lane)


class Tables:
    """The queries that need no transaction."""

    def __init__(self, execute: Callable[[str, Sequence[object]], list[Row]]) -> None:
        self._execute = execute

    def get(self, task_id: str) -> Delegation | None:
        return next(iter(self._select("task_id = ?", task_id)), None)

    def newest(self, limit: int | None, **equal: str | None) -> list[Delegation]:
        """The latest tasks whose columns have the given values. None matches anything."""
        wanted = {column: value for column, value in equal.items() if value is not None}
        where = " AND ".join(["TRUE", *(f"{column} = ?" for column in wanted)])
        if wanted.get("status") == Status.AWAITING_APPROVAL:  # Polled, so it must not read finished tasks.
            where += f" AND seq IN (SELECT seq FROM delegations WHERE status = '{Status.AWAITING_APPROVAL}')"
        return self._select(f"{where} ORDER BY seq DESC LIMIT ?", *wanted.values(), limit or _ALL)

    def starting_with(self, prefix: str) -> list[Delegation]:
        return self._select("task_id >= ? AND task_id < ? ORDER BY task_id LIMIT 2", prefix, prefix + "g")

    def halted(self, task_ids: Sequence[str]) -> Iterator[Delegation]:
        """Those of the tasks that have finished, or wait for approval."""
        for start in range(0, len(task_ids), BATCH):
            among, ids = _among("task_id", task_ids[start : start + BATCH])
            yield from self._select(
                f"{among} AND status IN ('completed', 'failed', 'awaiting_approval')", *ids
            )

    # Tickets

    def uncollected(self, scope: str, source: str, thread: str) -> list[str]:
        query = f"SELECT task_id FROM delegations WHERE {_OWED} AND status IN ('completed', 'failed')"
        return [task_id for (task_id,) in self._execute(f"{query} ORDER BY seq", [scope, source, thread])]

    def holder(self, scope: str, source: str, thread: str, ticket: str | None) -> Delegation | None:
        """The stored task that has this ticket."""
        found = self._select(f"{_OWED} AND ticket = ?", scope, source, thread, ticket) if ticket else []
        return next(iter(found), None)

    # Lines

    def heads(self, first_scope: str, last_scope: str) -> list[Head]:
        """The lines that are not empty, in a range of scopes."""
        return [
            Head(Lane(scope, target, lane), Status(status), slots_taken)
            for scope, target, lane, status, slots_taken in self._execute(_HEADS, [first_scope, last_scope])
            if scope <= last_scope
        ]

    def waiting_lanes(self, scope: str, target: str) -> Iterator[Lane]:
        """One index lookup a lane, however many tasks wait in each."""
        first = f"SELECT min(lane) FROM delegations WHERE {_PENDING[Status.WAITING]}"
        [(lane,)] = self._execute(first, [scope, target])
        while lane is not None:
            yield Lane(scope, target, lane)
            [(lane,)] = self._execute(f"{first} AND lane > ?", [scope, target, lane])

    def waiting_since(self, lane: Lane, status: Status = Status.WAITING) -> float | None:
        """When the task at the front of a line joined it, or None if the line is empty."""
        query = f"SELECT updated_at FROM delegations WHERE {_LINE[status]} ORDER BY lane, seq LIMIT 1"
        found = self._execute(query, [*lane, lane.name])
        return found[0][0] if found else None

    # Slots and targets

    def slots_taken(self, lane: Lane) -> int:
        return len(self._execute(*_slots(lane)))

    def taken(self, scope: str, inbox: str, limit: int | None = None) -> list[Delegation]:
        where = "scope = ? AND target = ? AND status = 'running' AND slot IS NULL ORDER BY seq LIMIT ?"
        return self._select(where, scope, inbox, limit or _ALL)

    def terms(self, scope: str, target: str) -> Terms | None:
        return _terms(self._execute(_TERMS, [scope, target]))

    def _select(self, where: str, *values: object) -> list[Delegation]:
        return [rows.decode(row) for row in self._execute(f"{_SELECT} {where}", values)]


class OpenTables(Tables):
    """The tables within one transaction. Tasks are written together, before a query that needs them."""

    def __init__(self, transaction: Transaction, batch: Sequence[Lookups] = ()) -> None:
        super().__init__(self._execute_after_writing)
        self._transaction = transaction
        self._inserts: dict[str, Delegation] = {}
        self._updates: dict[str, Delegation] = {}
        self._history: list[Delegation] = []
        self._opened: set[Lane] = set()
        self._has_news = False
        self._claim_ids = _claim_ids()

        # What has been read. `put` keeps each of these true, or drops it.
        self._terms: dict[tuple[str, str], Terms | None] = {}
        self._slots: dict[Lane, dict[str, int]] = {}
        """By task id."""
        self._fronts: dict[Lane, tuple[Demand, list[Row]]] = {}
        self._spans: dict[tuple[Lane, Status], int] = {}
        """How long each line is at most."""
        self._claims: dict[str, Row] = {}
        """The claim and status of each task whose attempt is to be ended."""
        self._unprecedented: set[str] = set()
        """The ids of requests that are known to have no `precedents`."""

        self._look_ahead(batch)
        self.now = transaction.now()

    def _look_ahead(self, batch: Sequence[Lookups]) -> None:
        endings = [each.ending for each in batch if each.ending]
        requests = [each.request for each in batch if each.request]
        freed = Counter(each.lane for each in batch if each.ending)
        demands = {each.lane: each.demand for each in batch if each.demand}
        joined = {each.lane for each in batch if each.request}
        lanes = joined | demands.keys()
        locks = {lane[:2]: "KEY SHARE" for lane in joined} | {lane[:2]: "NO KEY UPDATE" for lane in demands}

        queries: dict[Hashable, Statement] = {}
        if endings:
            queries["claims"] = _claims(endings)
        if requests:
            queries["precedents"] = _precedents(requests)
        for target in sorted(locks):  # All processes lock targets in the same order.
            queries["terms", target] = f"{_TERMS} FOR {locks[target]}", target
        for lane in lanes:
            queries["slots", lane] = _slots(lane)
        for lane, demand in demands.items():
            queries["front", lane] = _front(demand, freed[lane])
        for lane in joined:
            queries["span", lane] = _span(lane, Status.WAITING)
        found = dict(zip(queries, self._transaction.execute_all([*queries.values()]), strict=True))

        self._claims = {row[0]: row[1:] for row in found.get("claims", ())}
        self._unprecedented = set() if found.get("precedents") else {task_id for task_id, _ in requests}
        self._terms = {target: _terms(found["terms", target]) for target in locks}
        self._slots = {lane: dict(found["slots", lane]) for lane in lanes}
        self._fronts = {lane: (demand, found["front", lane]) for lane, demand in demands.items()}
        self._spans = {(lane, Status.WAITING): found["span", lane][0][0] for lane in joined}

    # Writing

    def save(self, task: Delegation, *, new: bool = False, **fields: Any) -> Delegation:
        """Store a change of status, with its entry in the task's timeline."""
        moment = self.now, str(task.status), task.reason and str(task.reason)
        task = task._replace(updated_at=self.now, timeline=(*task.timeline, moment), **fields)
        self._history.append(task)
        return self.put(task, new=new)

    def put(self, task: Delegation, *, new: bool = False) -> Delegation:
        """Store the task as it is."""
        task_id, lane = task.task_id, lane_of(task)
        if new or task_id in self._inserts:
            self._inserts[task_id] = task
            self._unprecedented.discard(task_id)
        else:
            self._updates[task_id] = task
            # The front of a line was read to allow for attempts that end, and for no other change.
            is_foreseen = self._claims.pop(task_id, None) and task_id in self._slots.get(lane, ())
            if not is_foreseen or task.status is Status.WAITING:
                self._fronts.pop(lane, None)
        for slots in self._slots.values():
            slots.pop(task_id, None)
        if task.slot is not None and lane in self._slots:
            self._slots[lane][task_id] = task.slot
        if (lane, task.status) in self._spans:
            self._spans[lane, task.status] += 1
        if task.reason is TaskReason.APPROVAL_DENIED:
            self._unprecedented.clear()
        if task.status is Status.WAITING:
            self.open(lane)
        self._has_news |= task.status not in UNDER_WAY
        return task

    def open(self, *lanes: Lane) -> None:
        """Note that work may now start in these lanes."""
        for lane in lanes:
            if lane.name != UNSCREENED:
                self._opened.add(lane)

    def take_effects(self) -> tuple[list[Delegation], set[Lane]]:
        """Since the last call: each task as it stood after each change of status, and the opened lanes."""
        effects = self._history, self._opened
        self._history, self._opened = [], set()
        return effects

    def finish(self) -> None:
        """Write what is left, and tell other processes if they may have work to claim or a wait to end."""
        self._write()
        if self._has_news:
            self._transaction.notify()

    def put_limits(self, task: Delegation) -> None:
        query = "UPDATE delegations SET max_attempts = ?, max_age = ?, keep_for = ? WHERE task_id = ?"
        self._execute(query, [task.max_attempts, task.max_age, task.keep_for, task.task_id])

    def keep_late_result(self, claimed: Delegation, result: str) -> None:
        """Not on a later task with the same id, nor if a commit that reported an error has stored it."""
        self._execute(
            "UPDATE delegations SET late_result = ?"
            " WHERE task_id = ? AND created_at = ? AND coalesce(output, '') <> ?",
            [json.dumps(result), claimed.task_id, claimed.created_at, json.dumps(result)],
        )

    def erase(self, task_ids: Sequence[str]) -> None:
        if task_ids:
            self._write()
            self._transaction.execute_many("DELETE FROM delegations WHERE task_id = ?", zip(task_ids))
            self._transaction.mark_erasing()

    def _write(self) -> None:
        if self._updates:  # First, since a new task may take a slot that one of these frees.
            updates = [[*rows.changing(task), task.task_id] for task in self._updates.values()]
            self._transaction.execute_many(_UPDATE, updates)
            self._updates.clear()
        if self._inserts:
            self._transaction.execute_many(_INSERT, map(rows.whole, self._inserts.values()))
            self._inserts.clear()
            self._fronts.clear()

    def _execute_after_writing(self, sql: str, values: Sequence[object]) -> list[Row]:
        self._write()
        return self._transaction.execute(sql, values)

    # Tasks

    def get(self, task_id: str) -> Delegation | None:
        if known := self._inserts.get(task_id) or self._updates.get(task_id):
            return known
        found = self._transaction.execute(f"{_SELECT} task_id = ? FOR UPDATE", [task_id])
        return rows.decode(found[0]) if found else None

    def owned(self, claimed: Delegation) -> Delegation | None:
        """The task as it stands, if the worker that claimed it still holds it."""
        if self._claims.get(claimed.task_id) == (claimed.claim, claimed.status):
            return claimed  # Only its lease can have changed.
        task = self.get(claimed.task_id)
        return task if task and task.claim == claimed.claim else None

    def precedents(self, task: Delegation) -> list[Delegation]:
        """The task with the same id as a new one, and those that were denied in the same run."""
        if task.task_id in self._unprecedented:
            return []
        return [rows.decode(row) for row in self._execute(*_precedents([(task.task_id, task.run_id)]))]

    def expired(self) -> dict[str, bool]:
        """For a batch of tasks whose time is up, whether each has finished."""
        query = """SELECT task_id, status IN ('completed', 'failed') FROM delegations
            WHERE expires_at <= ? AND (status <> 'failed' OR slot IS NULL)
            ORDER BY expires_at LIMIT ? FOR UPDATE SKIP LOCKED"""
        return dict(self._execute(query, [self.now, BATCH]))

    # Lines

    def has_room(self, lanes: Collection[Lane], status: Status, backlog: int) -> bool:
        """Whether these lines hold fewer than `backlog` tasks. They are counted only if they may be full."""
        if sum(self._span(lane, status) for lane in lanes) < backlog:
            return True
        query = f"SELECT count(*) FROM delegations WHERE {_PENDING[status]} AND lane = ?"
        for lane in lanes:
            [(self._spans[lane, status],)] = self._execute(query, lane)
        return sum(self._span(lane, status) for lane in lanes) < backlog

    def _span(self, lane: Lane, status: Status) -> int:
        if (lane, status) not in self._spans:
            [(self._spans[lane, status],)] = self._execute(*_span(lane, status))
        return self._spans[lane, status]

    def newcomers(self, lane: Lane) -> list[Delegation]:
        """The tasks that have joined the end of a lane's line, and are not written yet."""
        waiting = (task for task in self._inserts.values() if task.status is Status.WAITING)
        return [task for task in waiting if (task.scope, task.target, task.lane) == lane]

    def slots_taken(self, lane: Lane) -> int:
        if lane not in self._slots:
            self._slots[lane] = dict(self._execute(*_slots(lane)))
        return len(self._slots[lane])

    def claimable(self, demand: Demand) -> list[tuple[Delegation, int]]:
        """Wait for the turn to claim. Returns the tasks at the front of the line, each with a free slot."""
        lane = demand.lane
        if len(self._slots.get(lane, ())) >= demand.capacity:
            return []
        foreseen, front = self._fronts.pop(lane, (None, []))
        if foreseen != demand:
            self._write()
            self._transaction.lock(f"{_TERMS} FOR NO KEY UPDATE", lane[:2])
            slots, front = self._transaction.execute_all([_slots(lane), _front(demand, 0)])
            self._slots[lane] = dict(slots)
        line = [rows.decode(row) for row in front]
        line += [task for task in self.newcomers(lane) if demand.thread in (None, task.thread)]
        taken = set(self._slots[lane].values())
        room = max(0, demand.capacity - len(taken))
        free = (slot for slot in count() if slot not in taken)
        return list(zip(line[:room], free, strict=False))

    def next_in_line(self, lane: Lane) -> Delegation | None:
        found = self._execute(_FRONT.format(limit=1), [*lane, lane.name, None])
        return rows.decode(found[0]) if found else None

    def unreserved(self, lane: Lane) -> list[Delegation]:
        """A batch of the lane's oldest tasks that no living worker has reserved."""
        rest = f"(claim IS NULL OR {_LAPSED}) ORDER BY lane, seq LIMIT ? FOR UPDATE SKIP LOCKED"
        values = *lane, lane.name, self.now, self.now + CLOCK_SLACK, BATCH
        return [task for line in _LINE.values() for task in self._select(f"{line} AND {rest}", *values)]

    def not_started(self, scope: str, target: str) -> list[Delegation]:
        queries = [f"{pending} FOR UPDATE" for pending in _PENDING.values()]
        return [task for query in queries for task in self._select(query, scope, target)]

    # Leases

    def new_claim(self, lease: float) -> dict[str, Any]:
        """The fields of a task that a worker holds from now on."""
        return {"claim": next(self._claim_ids), "renewed_at": self.now, "lease_until": self.now + lease}

    def extend(self, claimed: Collection[Delegation], lease: float) -> set[str]:
        """Renew these tasks' leases, and return the claims that still stand."""
        if not claimed:
            return set()
        self._write()
        query = """UPDATE delegations SET renewed_at = ?, lease_until = ?
            WHERE task_id = ? AND claim = ? RETURNING claim"""
        renewals = [(query, [self.now, self.now + lease, task.task_id, task.claim]) for task in claimed]
        return {claim for found in self._transaction.execute_all(renewals) for (claim,) in found}

    def lapsed(self) -> tuple[list[Row], list[Delegation]]:
        """The scope and name of each target whose lease has run out, and the tasks whose lease has."""
        self._write()
        of_targets = "SELECT scope, name FROM targets WHERE lease_until <= ? FOR UPDATE SKIP LOCKED"
        of_tasks = f"{_SELECT} slot IS NOT NULL AND {_LAPSED} FOR UPDATE SKIP LOCKED"
        targets, tasks = self._transaction.execute_all(
            [(of_targets, [self.now]), (of_tasks, [self.now, self.now + CLOCK_SLACK])]
        )
        return targets, [rows.decode(row) for row in tasks]

    def uptime(self) -> float:
        return self._transaction.uptime()

    # Targets

    def terms(self, scope: str, target: str) -> Terms | None:
        """The target cannot then be withdrawn before this transaction ends."""
        if (scope, target) not in self._terms:
            found = self._transaction.execute(f"{_TERMS} FOR KEY SHARE", [scope, target])
            self._terms[scope, target] = _terms(found)
        return self._terms[scope, target]

    def register(self, scope: str, targets: Collection[Target], lease: float | None) -> None:
        """With a `lease`, the targets lapse unless they are registered again within it."""
        self._terms.clear()
        lease_until = lease and self.now + lease
        self._transaction.execute_many(
            """INSERT INTO targets VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (scope, name) DO UPDATE SET
                cost = excluded.cost, capacity = excluded.capacity, per_thread = excluded.per_thread,
                retry_safe = excluded.retry_safe, lease_until = excluded.lease_until""",
            sorted(  # In the order in which claims lock them.
                (scope, t.name, t.cost, t.capacity, int(t.per_thread), int(t.retry_safe), lease_until)
                for t in targets
            ),
        )

    def unregister(self, scope: str, target: str) -> None:
        self._terms[scope, target] = None
        self._execute("DELETE FROM targets WHERE scope = ? AND name = ?", [scope, target])


def _claim_ids() -> Iterator[str]:
    secret = secrets.token_hex(8)  # Once for each transaction, since it is a system call.
    for number in count():
        yield f"{secret}.{number}"


def _terms(found: list[Row]) -> Terms | None:
    return Terms._make(found[0]) if found else None


def _claims(task_ids: Sequence[str]) -> Statement:
    among, ids = _among("task_id", task_ids)
    return f"SELECT task_id, claim, status FROM delegations WHERE {among} ORDER BY task_id FOR UPDATE", ids


def _precedents(requests: Sequence[tuple[str, str]]) -> Statement:
    same_task, ids = _among("task_id", [task_id for task_id, _ in requests])
    same_run, runs = _among("run_id", [run_id for _, run_id in requests])
    return f"{_SELECT} {same_task} UNION ALL {_SELECT} reason = 'approval_denied' AND {same_run}", ids + runs


def _slots(lane: Lane) -> Statement:
    return f"SELECT task_id, slot {_SLOTS}", lane


def _front(demand: Demand, freed: int) -> Statement:
    """As much of a line as will fit once `freed` of the taken slots are free again."""
    lane, capacity = demand.lane, demand.capacity + freed
    return _FRONT.format(limit=_FREE_SLOTS), [*lane, lane.name, demand.thread, capacity, capacity, *lane]


def _span(lane: Lane, status: Status) -> Statement:
    """Tasks are numbered as they are stored, so the numbers at a line's two ends bound its length."""
    line = f"SELECT seq FROM delegations WHERE {_LINE[status]}"
    first, last = f"{line} ORDER BY lane, seq LIMIT 1", f"{line} ORDER BY lane DESC, seq DESC LIMIT 1"
    return f"SELECT coalesce(({last}) - ({first}) + 1, 0)", [*lane, lane.name] * 2


def _among(column: str, values: Sequence[str]) -> tuple[str, list[str]]:
    """A condition and its values, padded to a power of two so that few statements need preparing."""
    size = 2 ** (len(values) - 1).bit_length()
    padding = [values[-1]] * (size - len(values))
    return f"{column} IN ({', '.join('?' * size)})", [*values, *padding]
