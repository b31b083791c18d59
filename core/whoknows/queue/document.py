"""The queue's JSON form, `openmaus.delegations.v2`, for export and import."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic.alias_generators import to_camel

from whoknows.errors import UsageError
from whoknows.queue.request import (
    MAX_DEPTH,
    MAX_SAFE_INTEGER,
    RUN_ID,
    Limits,
    SourceTurn,
    Step,
    TaskRequest,
    check_name,
)
from whoknows.queue.states import (
    UNDER_WAY,
    UNNAMED,
    UNSCREENED,
    Delegation,
    Event,
    Status,
    TaskReason,
    advance,
    new_task,
)

SCHEMA = "openmaus.delegations.v2"


def _name(text: str) -> str:
    check_name(text, "A name")
    return text


Name = Annotated[str, AfterValidator(_name)]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_SAFE_INTEGER)]
Moment = Annotated[
    AwareDatetime, Field(gt=datetime(1971, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))
]
RunId = Annotated[str, Field(pattern=f"^{RUN_ID}$")]


class Record(BaseModel):
    """What pending items and outcomes share. From `queue` on, the fields are ours and optional."""

    model_config = ConfigDict(alias_generator=to_camel)

    task_id: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    source_thread_id: Name
    attempt_count: Count
    queue: Name | None = None
    steps: list[tuple[Name, str]] = []
    step: Count = 0
    context: str = ""
    options: dict[str, JsonValue] = {}
    output: str | None = None
    late_result: str | None = None
    error_type: Name | None = None
    ticket: Name | None = None
    unscreened: bool = Field(False, alias="inLobby")
    guest: bool | None = None
    """Where a document does not say, an unscreened task is taken for a guest's."""


class Item(Record):
    source_bot_id: Name
    source_run_id: RunId
    to_bot_id: Name
    message: str
    reason: str | None = None
    depth: Count
    status: Literal["waiting_source", "queued", "dispatching"]
    created_at: Moment


class Outcome(Record):
    source_bot_id: Name = "unknown"
    source_run_id: RunId = "unknown-source-run"
    target_bot_id: Name
    state: Literal["completed", "failed"]
    reason: TaskReason | None = None
    completed_at: Moment


class Document(BaseModel):
    version: Literal["openmaus.delegations.v2"] = Field(alias="schema")
    pending: dict[str, list[Item]]
    outcomes: dict[str, Outcome]


def write_document(tasks: Iterable[Delegation]) -> dict[str, Any]:
    pending: dict[str, list[dict[str, Any]]] = {}
    outcomes = {}
    for task in tasks:
        if task.state == "queued":
            pending.setdefault(task.thread, []).append(_record_fields(task) | _item_fields(task))
        else:
            outcomes[task.task_id] = _record_fields(task) | _outcome_fields(task)
    return {"schema": SCHEMA, "pending": pending, "outcomes": outcomes}


def read_document(document: object, name: str | None, limits: Limits, now: float) -> list[Delegation]:
    """The document's tasks, oldest first. Those that name no queue go to `name`. None is approved."""
    try:
        parsed = Document.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]  # Its message says what is wrong without quoting a task.
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise UsageError(f"This is not an {SCHEMA} document. At {place}: {first['msg']}") from None
    items = sorted((item for line in parsed.pending.values() for item in line), key=lambda i: i.created_at)
    # Outcomes go first, so that a task listed as both is not run again.
    return [
        *(_finished(outcome, name, limits, now) for outcome in parsed.outcomes.values()),
        *(_pending(item, name, limits, now) for item in items),
    ]


def _record_fields(task: Delegation) -> dict[str, Any]:
    fields = {
        "taskId": task.task_id,
        "sourceBotId": task.source,
        "sourceThreadId": task.thread,
        "sourceRunId": task.run_id,
        "attemptCount": task.attempts,
        "queue": task.queue,
        "steps": [list(step) for step in task.request.steps],
        "step": task.step,
        "context": task.request.context,
        "options": task.request.options,
        "output": task.output,
        "guest": task.is_guest,
    }
    if task.lane == UNSCREENED:
        fields["inLobby"] = True
    optional = {"lateResult": task.late_result, "errorType": task.error_type, "ticket": task.ticket}
    return fields | {key: value for key, value in optional.items() if value is not None}


def _item_fields(task: Delegation) -> dict[str, Any]:
    fields = {
        "toBotId": task.target,
        "message": task.request.steps[task.step].task,
        "depth": 0,
        "maxDepth": MAX_DEPTH,
        "status": "dispatching" if task.status in UNDER_WAY else "queued",
        "waitingForTarget": task.reason is TaskReason.TARGET_BUSY,
        "lastReason": str(task.reason),
        "createdAt": _iso(task.created_at),
        "updatedAt": _iso(task.updated_at),
    }
    if isinstance(why := task.request.options.get("reason"), str):
        fields["reason"] = why
    return fields


def _outcome_fields(task: Delegation) -> dict[str, Any]:
    return {
        "targetBotId": task.target,
        "state": task.state,
        "reason": str(task.reason or TaskReason.DISPATCH_ACCEPTED),
        "completedAt": _iso(task.updated_at),
    }


def _pending(item: Item, name: str | None, limits: Limits, now: float) -> Delegation:
    if not name and "queue" not in item.model_fields_set:
        raise UsageError(f"Task {item.task_id[:12]} names no queue. Import it into a queue with a name.")
    if item.depth >= MAX_DEPTH or item.to_bot_id == item.source_bot_id:
        raise UsageError(f"Task {item.task_id[:12]} is not one hop from one member to another.")
    if not (item.step or item.message.strip()):
        raise UsageError(f"The message of task {item.task_id[:12]} is empty.")
    if item.reason:
        item.options.setdefault("reason", item.reason)
    task = _task(
        item, Step(item.to_bot_id, item.message), name, limits, min(now, item.created_at.timestamp())
    )
    if item.status == "dispatching":
        return advance(task._replace(status=Status.DISPATCHING), Event.LOSE_WORKER, now)
    if item.status == "waiting_source" or task.queue is None:
        return advance(task, Event.LOSE_SOURCE, now)
    return task


def _finished(outcome: Outcome, name: str | None, limits: Limits, now: float) -> Delegation:
    text = outcome.steps[outcome.step][1] if outcome.step < len(outcome.steps) else ""
    task = _task(outcome, Step(outcome.target_bot_id, text), name, limits, outcome.completed_at.timestamp())
    reason = (outcome.reason or TaskReason.DISPATCH_FAILED) if outcome.state == "failed" else None
    return task._replace(status=Status(outcome.state), reason=reason, expires_at=now + limits.keep)


def _task(
    record: Item | Outcome, current: Step, name: str | None, limits: Limits, created_at: float
) -> Delegation:
    steps = [*map(Step._make, record.steps)] or [current]
    if record.step >= len(steps):
        raise UsageError(f"Task {record.task_id[:12]} has no step {record.step}.")
    steps[record.step] = current  # The schema's own fields outrank our copy of them.
    request = TaskRequest(tuple(steps), record.context, record.options)
    if request.exceeds(limits):
        raise UsageError(f"Task {record.task_id[:12]} is larger than the queue's limits allow.")
    turn = SourceTurn(record.source_bot_id, record.source_thread_id, record.source_run_id)
    task = new_task(record.task_id, record.queue or name or UNNAMED, turn, request, limits, created_at)
    return task._replace(
        target=current.to,
        lane=UNSCREENED if record.unscreened else "",
        step=record.step,
        attempts=record.attempt_count,
        output=record.output,
        late_result=record.late_result,
        error_type=record.error_type,
        ticket=record.ticket,
        is_guest=record.unscreened if record.guest is None else record.guest,
    )


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
