"""What a person may decide about a task, and why not when they may not."""

from whoknows.errors import UsageError
from whoknows.queue.changeset import Changeset
from whoknows.queue.states import Delegation, Event, allows, obstacle


def decide(
    changeset: Changeset, seen: Delegation, event: Event, scope: str, step: int | None, revision: int | None
) -> Delegation:
    task = changeset.tables.get(seen.task_id) or seen
    if event is Event.CANCEL and not allows(task, event):
        return task
    why = obstacle(task, event)
    if not why and step not in (None, task.step):
        why = "it has moved on to another step"
    if not why and revision not in (None, task.revision):
        why = "it has changed since it was shown"
    if not why and event is Event.RETRY:
        if not changeset.tables.terms(task.scope, task.target):
            why = f"its target {task.target} is gone"
        elif task.queue is None and task.scope != scope:
            why = "it belongs to another queue, which has no name"
    if why:
        raise UsageError(f"Cannot {event.name.lower()} task {task.task_id[:12]}: {why}.")
    return changeset.apply(task, event)
