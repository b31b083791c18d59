"""How a task gets into its target's line.

1. `refusal` looks at the request alone.
2. `admit` stores it, unless it is a duplicate, has no target, was denied before or finds the line full.
3. A worker screens what was sent by those who do not know its rules: a guest's task, a retry, and imported
   work that needs approval. Such a task waits in the lane `UNSCREENED` for `reserve`, `objection` and
   `let_in`. A person's yes in the meantime is kept, but starts nothing.

Work that is not free waits for the `verdict` of the approving plugins, or for a person. While the plugins
decide it is `set_aside` in that same lane, so here too a yes starts nothing. If their process dies, a
worker finds it there and screens it.
"""

import os
import re
from collections.abc import Sequence

from whoknows.fold.transcript import read_transcript
from whoknows.fold.turn import Turn
from whoknows.plugins import Plugins
from whoknows.queue.changes import apply, line_up
from whoknows.queue.request import (
    HOPS,
    HOPS_VARIABLE,
    MAX_DEPTH,
    MAX_SAFE_INTEGER,
    RUN_ID,
    Limits,
    SourceTurn,
    TaskRequest,
    is_name,
)
from whoknows.queue.states import (
    UNCLAIMED,
    UNSCREENED,
    Delegation,
    Event,
    Receipt,
    Status,
    TaskReason,
    advance,
    allows,
)
from whoknows.queue.tables import Lane, OpenTables, Tables, lane_of
from whoknows.queue.target import Job, Target

Ruling = tuple[Delegation, Event | None]
"""A reserved task, and what a worker's rules say of it. None is neither a no nor an approval."""


def refusal(turn: SourceTurn, request: TaskRequest, depth: object) -> TaskReason | None:
    """Why this source may not ask this now, if it may not."""
    given = 0 if depth is None else depth
    inherited = os.environ.get(HOPS_VARIABLE) or "0"
    if type(given) is not int or not 0 <= given <= MAX_SAFE_INTEGER:
        return TaskReason.INVALID_DEPTH
    if not re.fullmatch("[0-9]{1,15}", inherited):
        return TaskReason.INVALID_DEPTH
    if max(given, int(inherited), HOPS.get()) >= MAX_DEPTH:
        return TaskReason.TOO_DEEP
    if not (isinstance(turn.run_id, str) and re.fullmatch(RUN_ID, turn.run_id)):
        return TaskReason.SOURCE_RUN_INVALID
    if any(step.to == turn.source for step in request.steps):
        return TaskReason.SELF
    return None


# Storing


def admit(tables: OpenTables, task: Delegation, backlog: int) -> Receipt:
    """Store a new task, unless it is a duplicate or must be refused."""
    precedents = tables.precedents(task)
    same = next((other for other in precedents if other.task_id == task.task_id), None)
    if known := same or tables.holder(task.scope, task.source, task.thread, task.ticket):
        return known.receipt(duplicate=True)
    if not all(is_name(to) and tables.terms(task.scope, to) for to, _ in task.request.steps):
        return Receipt("failed", task.task_id, reason=TaskReason.NO_TARGET)
    if any(_repeats(task, denied) for denied in precedents):
        return Receipt("failed", task.task_id, reason=TaskReason.APPROVAL_DENIED)
    task = line_up(tables, task)
    if task.status is Status.WAITING and _is_busy(tables, lane_of(task)):
        task = task._replace(reason=TaskReason.TARGET_BUSY)
    lanes_ahead = {lane_of(task)}
    if task.is_guest or task.status is Status.AWAITING_APPROVAL:
        lanes_ahead.add(Lane(task.scope, task.target, UNSCREENED))
    if task.is_guest:
        task = task._replace(lane=UNSCREENED)
    if not tables.has_room(lanes_ahead, task.status, backlog):
        return Receipt("failed", task.task_id, reason=TaskReason.TOO_MANY)
    return tables.save(task, new=True).receipt()


def adopt(tables: OpenTables, task: Delegation) -> bool:
    """Store an imported task, unless it is here already. Its target may register later."""
    if tables.get(task.task_id):
        return False
    if tables.holder(task.scope, task.source, task.thread, task.ticket):
        task = task._replace(ticket=task.task_id)  # Both outcomes are still owed to the source.
    if task.status is Status.WAITING and tables.terms(task.scope, task.target):
        task = line_up(tables, task)
    if task.status is Status.AWAITING_APPROVAL:  # The importer does not know the workers' approvers.
        task = task._replace(lane=UNSCREENED)
    tables.save(task, new=True)
    return True


def _repeats(task: Delegation, denied: Delegation) -> bool:
    """A no is about the work, so the same turn cannot have it done by asking someone else."""
    is_same_turn = (denied.source, denied.thread) == (task.source, task.thread)
    denied_text = denied.request.steps[denied.step].task
    return is_same_turn and any(step.task == denied_text for step in task.request.steps)


def _is_busy(tables: OpenTables, lane: Lane) -> bool:
    terms = tables.terms(lane.scope, lane.target)
    return terms is not None and tables.slots_taken(lane) + len(tables.newcomers(lane)) >= terms.capacity


# Screening


def has_unscreened(tables: Tables, scope: str, target: str) -> bool:
    lane = Lane(scope, target, UNSCREENED)
    return any(tables.waiting_since(lane, status) for status in (Status.WAITING, Status.AWAITING_APPROVAL))


def reserve(tables: OpenTables, scope: str, target: str, lease: float) -> list[Delegation]:
    """Take a batch of unscreened tasks under a lease, so that only one worker puts them to its rules."""
    batch = tables.unreserved(Lane(scope, target, UNSCREENED))
    return [set_aside(tables, task, lease) for task in batch]


def set_aside(tables: OpenTables, task: Delegation, lease: float) -> Delegation:
    """Reserve a task, in the lane from which nothing starts."""
    return tables.put(task._replace(lane=UNSCREENED, **tables.new_claim(lease)))


def objection(task: Delegation, limits: Limits, vetoers: Plugins, members: Sequence[str]) -> Event | None:
    """What a worker's limits and vetoes have against a guest's task. A veto may take any time."""
    if not task.is_guest:
        return None
    if task.request.exceeds(limits):
        return Event.REFUSE_SIZE
    if not vetoers.implement("whoknows_veto"):
        return None
    members = tuple(members)
    chat = [{"id": task.run_id, "role": "user", "content": task.request.steps[task.step].task}]
    turn = Turn(task.thread, members, read_transcript(chat, members))
    answers = vetoers.ask("whoknows_veto", member=task.target, turn=turn)
    return Event.VETO if any(answer.error or answer.value for answer in answers) else None


def let_in(tables: OpenTables, ruling: Ruling, target: Target, limits: Limits) -> Delegation | None:
    """Apply a ruling, and return the task as it then stands. None if the reservation has been lost."""
    reserved, event = ruling
    if not (task := _unreserved(tables, reserved)):
        return None
    if task.is_guest:
        task = _under(limits, task)
        tables.put_limits(task)
    if event in (None, Event.APPROVE):
        task = task._replace(lane=task.thread if target.per_thread else "")
        if task.is_guest and not tables.has_room([lane_of(task)], task.status, limits.backlog):
            event = Event.REFUSE_NUMBER
    return _rule(tables, task, event)


def _unreserved(tables: OpenTables, reserved: Delegation) -> Delegation | None:
    """The task without its reservation. None if it has ended, or another worker has taken it over."""
    task = tables.owned(reserved)
    return task._replace(**UNCLAIMED) if task and task.state == "queued" else None


def _rule(tables: OpenTables, task: Delegation, event: Event | None) -> Delegation:
    if event is None:
        return tables.put(task)
    if not allows(task, event):  # A person's yes came first, and the approvers' answer still counts.
        task = advance(task, Event.HOLD, tables.now)
    return apply(tables, task, event)


def _under(limits: Limits, task: Delegation) -> Delegation:
    return task._replace(
        max_attempts=limits.attempts,
        max_age=limits.age,
        keep_for=limits.keep,
        expires_at=task.expires_at - task.max_age + limits.age,
    )


# Approval


def verdict(plugins: Plugins, task: Delegation) -> Event | None:
    """What the approving plugins say together. None leaves the task to a person. It may take any time."""
    answers = list(plugins.ask("whoknows_approve", job=Job(task)))
    if any(answer.value is False for answer in answers):
        return Event.DENY
    if any(answer.error or not isinstance(answer.value, bool | None) for answer in answers):
        return Event.APPROVER_FAILED
    return Event.APPROVE if any(answer.value for answer in answers) else None


def put_back(tables: OpenTables, ruling: Ruling, lane: str) -> Delegation | None:
    """As `let_in`, for the verdict on a task that was set aside from `lane`."""
    reserved, event = ruling
    task = _unreserved(tables, reserved)
    return _rule(tables, task._replace(lane=lane), event) if task else None
