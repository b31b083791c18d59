"""What the page reads about the queue, and its answers. Only `read` gives out any of a task's text."""

import json
import shlex
from typing import Any

from starlette.routing import Route

from whoknows import UsageError
from whoknows.inspection import IN_BRIEF
from whoknows.queue import Delegation, Job, TaskReason
from whoknows_cli.inspector.stores import Stores
from whoknows_cli.inspector.web import Place, Search, as_object, endpoint

_HELD = "awaiting_approval"


class Tasks(Search):
    status: str = ""


class Which(Place):
    task: str


class Answer(Which):
    revision: int
    """The one that was shown, so that a yes, a no or a retry cannot land on a later state of the task."""


def routes(stores: Stores) -> list[Route]:
    def find(which: Which) -> Delegation:
        if task := stores.at(which.store).queue.get(which.task):
            return task
        raise UsageError("No task has that id. Old tasks are not kept.")

    def shown(place: Place, task: Delegation) -> dict[str, Any]:
        is_unattended = stores.at(place.store).inspection.is_unattended(task)
        brief = IN_BRIEF.get(task.reason)
        return task.redacted() | {"id": task.task_id, "unattended": is_unattended, "brief": brief}

    def whole(place: Place, task: Delegation) -> dict[str, Any]:
        store = stores.at(place.store).inspection.name
        return shown(place, task) | {
            "targets": [step.to for step in task.request.steps],
            "stepStarts": task.step_starts,
            "timeline": [(at, status, IN_BRIEF.get(reason)) for at, status, reason in task.timeline],
            "command": f"whoknows queue show {task.task_id[:12]} --content --store {shlex.quote(store)}",
        }

    def search(asked: Tasks) -> object:
        inspection = stores.at(asked.store).inspection
        listing = inspection.search_tasks(**asked.model_dump(exclude={"store", "keep"}))
        rows = inspection.find_tasks(asked.keep.split()) if asked.keep else listing.rows
        found = [task.task_id for task in listing.rows]
        return as_object(listing) | {"rows": [shown(asked, task) for task in rows], "found": found}

    def read(which: Which) -> object:
        if (task := find(which)).status != _HELD:
            raise UsageError(f"Only a task that awaits approval can be read here. This one is {task.status}.")
        job = Job(task)
        # As text from here, since JavaScript would round a large number that the target gets whole.
        options = json.dumps(job.options, indent=2, ensure_ascii=False) if job.options else None
        texts = {"task": job.task, "context": job.context, "options": options, "previous": job.previous}
        return {"target": job.target, "revision": task.revision, "texts": texts}

    def approve(answer: Answer) -> object:
        return whole(answer, stores.at(answer.store).queue.approve(answer.task, revision=answer.revision))

    def deny(answer: Answer) -> object:
        return whole(answer, stores.at(answer.store).queue.deny(answer.task, revision=answer.revision))

    def retry(answer: Answer) -> object:
        return whole(answer, stores.at(answer.store).queue.retry(answer.task, revision=answer.revision))

    def cancel(which: Which) -> object:
        task = stores.at(which.store).queue.cancel(find(which).task_id)
        if task.reason is not TaskReason.CANCELLED:
            raise UsageError(f"It was too late to cancel: the task had already {task.state}.")
        return whole(which, task)

    return [
        Route("/tasks", endpoint(Tasks, search)),
        Route("/task", endpoint(Which, lambda which: whole(which, find(which)))),
        Route("/task/text", endpoint(Which, read)),
        Route("/task/approve", endpoint(Answer, approve), methods=["POST"]),
        Route("/task/deny", endpoint(Answer, deny), methods=["POST"]),
        Route("/task/cancel", endpoint(Which, cancel), methods=["POST"]),
        Route("/task/retry", endpoint(Answer, retry), methods=["POST"]),
    ]
