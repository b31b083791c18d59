"""Work that its target fetches. No process runs it, so it needs no slot and no lease."""

from whoknows.errors import UsageError
from whoknows.queue.ledger import Ledger
from whoknows.queue.states import LOBBY, Delegation, Status, success


def take(ledger: Ledger, scope: str, inbox: str) -> Delegation | None:
    for lane in ledger.tables.waiting_lanes(scope, inbox):
        while waiting := ledger.tables.next_in_line(lane, 1):
            if (task := ledger.take(*waiting)).status is Status.RUNNING:
                return task
    return None


def report(ledger: Ledger, seen: Delegation, result: str, scope: str, inbox: str) -> Delegation:
    task = ledger.tables.get(seen.task_id) or seen
    if (task.scope, task.target) != (scope, inbox):
        raise UsageError(f"Cannot report task {task.task_id[:12]}: it is not with {inbox}.")
    # Where a chain comes back to the inbox, a repeated report must not pass for the later step's.
    is_first_visit = inbox not in dict(task.request.steps[: task.step])
    if task.status is Status.WAITING and task.lane != LOBBY and is_first_visit:
        task = ledger.take(task)
    if task.status is not Status.RUNNING or task.slot is not None:
        raise UsageError(f"Cannot report task {task.task_id[:12]}: its status is {task.status}.")
    return ledger.apply(task._replace(output=result), success(task))
