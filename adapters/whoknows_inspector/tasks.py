"""What the page reads about the queue, and its answers. Only `read` gives out any of a task's text."""

import json
from collections.abc import Sequence
from typing import Any

from starlette.routing import Route

from whoknows import UsageError
from whoknows.queue import Delegation, Job, Queue
from whoknows_inspector.web import Fields, Listing, endpoint

_HELD = "awaiting_approval"


class Which(Fields):
    store: int
    task: str


class Approval(Which):
    step: int
    """The one that was read, so that the yes cannot land on a later one."""


def routes(queues: Sequence[Queue]) -> list[Route]:
    def find(which: Which) -> tuple[Queue, Delegation]:
        if 0 <= which.store < len(queues) and (task := queues[which.store].get(which.task)):
            return queues[which.store], task
        raise UsageError("No task has that id. Old tasks are not kept.")

    def latest(listing: Listing) -> object:
        """Those that wait for a person come first, however old."""
        found = {
            (store, task.task_id): _shown(store, task)
            for store, queue in enumerate(queues)
            for status in (_HELD, None)
            for task in queue.tasks(status=status, limit=listing.limit)
        }
        tasks = sorted(found.values(), key=lambda task: (task["status"] != _HELD, -task["createdAt"]))
        return tasks[: listing.limit]

    def one(which: Which) -> object:
        return _shown(which.store, find(which)[1])

    def read(which: Which) -> object:
        _, task = find(which)
        if task.status != _HELD:
            raise UsageError(f"Only a task that awaits approval can be read here. This one is {task.status}.")
        job = Job(task)
        # As text from here, since JavaScript would round a large number that the target gets whole.
        options = json.dumps(job.options, indent=2, ensure_ascii=False) if job.options else None
        texts = {"task": job.task, "context": job.context, "options": options, "previous": job.previous}
        return {"step": job.step, "target": job.target, "texts": texts}

    def approve(approval: Approval) -> object:
        queue, task = find(approval)
        return _shown(approval.store, queue.approve(task.task_id, step=approval.step))

    def deny(which: Which) -> object:
        queue, task = find(which)
        return _shown(which.store, queue.deny(task.task_id))

    def cancel(which: Which) -> object:
        queue, task = find(which)
        return _shown(which.store, queue.cancel(task.task_id))

    return [
        Route("/tasks", endpoint(Listing, latest)),
        Route("/task", endpoint(Which, one)),
        Route("/task/text", endpoint(Which, read)),
        Route("/task/approve", endpoint(Approval, approve), methods=["POST"]),
        Route("/task/deny", endpoint(Which, deny), methods=["POST"]),
        Route("/task/cancel", endpoint(Which, cancel), methods=["POST"]),
    ]


def _shown(store: int, task: Delegation) -> dict[str, Any]:
    return task.redacted() | {"store": store, "timeline": task.timeline}
