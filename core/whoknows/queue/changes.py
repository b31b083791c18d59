"""What can happen to a stored task. Each function applies the table of states within a transaction."""

from typing import Any

from whoknows.errors import UsageError
from whoknows.queue.states import (
    UNCLAIMED,
    UNSCREENED,
    Delegation,
    Event,
    Status,
    advance,
    allows,
    obstacle,
    success,
)
from whoknows.queue.tables import BATCH, Demand, OpenTables, lane_of
from whoknows.queue.target import Target


def apply(tables: OpenTables, task: Delegation, event: Event) -> Delegation:
    task = advance(task, event, tables.now)
    if task.status is Status.WAITING:
        task = line_up(tables, task)
    return tables.save(task)


def line_up(tables: OpenTables, task: Delegation) -> Delegation:
    """The task in its target's lane. Every way into a line passes here, so none can skip approval."""
    terms = tables.terms(task.scope, task.target)
    if terms is None:
        return advance(task, Event.LOSE_TARGET, tables.now)
    lane = task.thread if terms.per_thread else ""
    if task.lane not in (lane, UNSCREENED):
        task = task._replace(lane=lane)
    if task.approved or terms.cost == "free":
        return task
    return advance(task, Event.HOLD, tables.now)


# A worker's attempt


def claim(tables: OpenTables, demand: Demand, target: Target, lease: float) -> None:
    """Take work from the front of a line until the target is full."""
    while True:
        tried = [_start(tables, task, slot, target, lease) for task, slot in tables.claimable(demand)]
        if all(task.slot is not None for task in tried):  # One that has expired or is held leaves room.
            return


def _start(tables: OpenTables, task: Delegation, slot: int, target: Target, lease: float) -> Delegation:
    # The process that would spend the money has the last word on what a target costs.
    is_cleared = task.approved or target.cost == "free"
    task = advance(task, Event.CLAIM if is_cleared else Event.HOLD, tables.now)
    if task.status is not Status.DISPATCHING:
        return tables.save(task)
    task = tables.save(task, slot=slot, **tables.new_claim(lease))
    # With nothing to submit, the mark that the target has the work needs no commit of its own.
    return task if target.submit else apply(tables, task, Event.ACCEPT)


def confirm(tables: OpenTables, claimed: Delegation, lease: float) -> bool:
    """Renew a claim, and say whether its work is still wanted."""
    task = tables.owned(claimed)
    if task is None or task.state != "queued":
        return False
    return bool(tables.extend([claimed], lease))


def accept(tables: OpenTables, claimed: Delegation) -> bool:
    """Mark submitted work as running, and say whether it is still wanted."""
    task = tables.owned(claimed)
    if task and task.status is Status.DISPATCHING:
        task = apply(tables, task, Event.ACCEPT)
    return task is not None and task.status is Status.RUNNING


def time_out(tables: OpenTables, claimed: Delegation) -> bool:
    """Fail a task that has not ended yet. Its slot stays taken until the target has really stopped."""
    task = tables.owned(claimed)
    if task is None or not allows(task, Event.TIME_OUT):
        return False
    apply(tables, task, Event.TIME_OUT)
    return True


def finish(
    tables: OpenTables, claimed: Delegation, event: Event, output: str | None, error_type: str | None
) -> None:
    """End an attempt. If its worker has lost the task, or the task has ended, the result is a late one."""
    task = tables.owned(claimed)
    is_in_time = task is not None and allows(task, event)
    if task:
        kept = output if is_in_time and output is not None else task.output
        _release(tables, task, event, output=kept, error_type=error_type)
    if output is not None and not is_in_time:
        tables.keep_late_result(claimed, output)


def abandon(tables: OpenTables, task: Delegation) -> None:
    """Settle work whose worker will never say how it went."""
    terms = tables.terms(task.scope, task.target)
    _release(tables, task, Event.REQUEUE if terms and terms.retry_safe else Event.LOSE_WORKER)


def _release(tables: OpenTables, task: Delegation, event: Event, **fields: Any) -> None:
    """Free the task's slot, and apply `event` unless the task has ended in the meantime."""
    tables.open(lane_of(task))
    task = task._replace(**UNCLAIMED, **fields)
    if allows(task, event):
        apply(tables, task, event)
    else:
        tables.put(task)


# What time and the end of a process call for


def retire(tables: OpenTables, scope: str, target: str, event: Event) -> None:
    """Forget a target, and end the work that waits for it."""
    tables.unregister(scope, target)
    for task in tables.not_started(scope, target):
        apply(tables, task, event)


def rescue(tables: OpenTables, grace: float = 0) -> None:
    """Settle what dead processes left. After a server's start, the living have `grace` to renew."""
    targets, tasks = tables.lapsed()
    if not (targets or tasks) or tables.uptime() < grace:
        return
    for scope, target in targets:
        retire(tables, scope, target, Event.LOSE_SOURCE)
    for task in tasks:
        abandon(tables, task)


def prune(tables: OpenTables) -> bool:
    """Fail or erase a batch of tasks that have grown too old. Returns whether there are more."""
    expired = tables.expired()
    for task_id, is_finished in expired.items():
        if not is_finished and (task := tables.get(task_id)):
            apply(tables, task, Event.EXPIRE)
    tables.erase([task_id for task_id, is_finished in expired.items() if is_finished])
    return len(expired) == BATCH


# A person's decision, and a source that comes back


def decide(
    tables: OpenTables, seen: Delegation, event: Event, scope: str, step: int | None, revision: int | None
) -> Delegation:
    """`scope` is that of the deciding queue. `step` and `revision` are what the person was shown."""
    task = tables.get(seen.task_id) or seen
    if event is Event.CANCEL and not allows(task, event):
        return task

    def cannot(why: str) -> UsageError:
        return UsageError(f"Cannot {event} task {task.task_id[:12]}: {why}.")

    if why := obstacle(task, event):
        raise cannot(why)
    if step not in (None, task.step):
        raise cannot("it has moved on to another step")
    if revision not in (None, task.revision):
        raise cannot("it has changed since it was shown")
    if event is Event.RETRY and not tables.terms(task.scope, task.target):
        raise cannot(f"its target {task.target} is gone")
    if event is Event.RETRY and task.queue is None and task.scope != scope:
        raise cannot("it belongs to another queue, which has no name")
    return apply(tables, task, event)


def collect(tables: OpenTables, task_id: str) -> Delegation | None:
    task = tables.get(task_id)
    if task is None or task.ticket is None or task.state == "queued":
        return None
    tables.put(task._replace(ticket=None))
    return task


# An inbox's work. No process runs it, so it needs no slot and no lease.


def take(tables: OpenTables, scope: str, inbox: str) -> Delegation | None:
    for lane in tables.waiting_lanes(scope, inbox):
        while lane.name != UNSCREENED and (waiting := tables.next_in_line(lane)):
            task = _hand_over(tables, waiting)
            if task.status is Status.RUNNING:
                return task
    return None


def report(tables: OpenTables, seen: Delegation, result: str, scope: str, inbox: str) -> Delegation:
    task = tables.get(seen.task_id) or seen
    if (task.scope, task.target) != (scope, inbox):
        raise UsageError(f"Cannot report task {task.task_id[:12]}: it is not with {inbox}.")
    # Where a chain comes back to the inbox, a repeated report must not pass for the later step's.
    is_first_visit = all(step.to != inbox for step in task.request.steps[: task.step])
    if task.status is Status.WAITING and task.lane != UNSCREENED and is_first_visit:
        task = _hand_over(tables, task)
    if task.status is not Status.RUNNING or task.slot is not None:
        raise UsageError(f"Cannot report task {task.task_id[:12]}: its status is {task.status}.")
    return apply(tables, task._replace(output=result), success(task))


def _hand_over(tables: OpenTables, task: Delegation) -> Delegation:
    task = line_up(tables, task)  # It may have been imported before the inbox's cost was known.
    if task.status is not Status.WAITING:
        return tables.save(task)
    task = apply(tables, task, Event.CLAIM)
    return apply(tables, task, Event.ACCEPT) if allows(task, Event.ACCEPT) else task
