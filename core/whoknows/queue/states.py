"""The life of a delegation, as one pure table.

    awaiting_approval <-> waiting <-> dispatching -> running -> completed
                             ^                          |
                             +---- a chain's next step -+       any of the four -> failed

The rules:

- `dispatching` is stored before the target hears of the work, and `running` after it has taken it.
  From `dispatching` on the work may have had effects, so it goes back in line only when it is known
  not to have started, or when its target is safe to retry.
- Waiting spends no attempt. Age bounds it.
- An approval covers one step, once, and a denial is final.
- Anybody may retry a task, so a worker screens it before it joins the line, and it needs a new approval.
- An event that is not in a status's row is not allowed there. That is how a late result loses to
  a cancellation, whichever process saw which first.
"""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

from whoknows.queue.request import Limits, SourceTurn, TaskRequest

State = Literal["queued", "completed", "failed"]


class Status(StrEnum):
    AWAITING_APPROVAL = auto()
    WAITING = auto()
    DISPATCHING = auto()
    RUNNING = auto()
    COMPLETED = auto()
    FAILED = auto()


class TaskReason(StrEnum):
    """Why a task is queued, was refused or failed. Each value is its name in lower case, as `too_large`."""

    # Why work is queued.
    ACCEPTED = auto()
    AWAITING_APPROVAL = auto()
    TARGET_BUSY = auto()
    DISPATCH_ACCEPTED = auto()
    # Why it was refused.
    INVALID_DEPTH = auto()
    """`depth` is not an `int` from 0 to 2**53 - 1."""
    TOO_DEEP = auto()
    """Delegated work tried to delegate."""
    SELF = auto()
    """The source named itself as a target."""
    NO_TARGET = auto()
    """No queue of this name has registered the target, or a worker vetoed a guest's task."""
    SOURCE_RUN_INVALID = auto()
    """The turn's `run_id` is not 16 to 120 letters, digits, `_` and `-`."""
    TOO_MANY = auto()
    """The request is beyond the `backlog` limit."""
    TOO_LARGE = auto()
    """The request is beyond the `size` or `steps` limit."""
    QUEUE_PERSIST_FAILED = auto()
    """The store could not be written. Repeat the request with the same turn."""
    # Why it failed later.
    APPROVAL_DENIED = auto()
    """The answer was no, for this task or for the same work earlier in the turn."""
    APPROVAL_UNAVAILABLE = auto()
    """An approver raised, or nobody answered in time."""
    RETRY_LIMIT_EXCEEDED = auto()
    """Every attempt has been used."""
    MAX_AGE_EXCEEDED = auto()
    """The task passed the `age` limit."""
    TARGET_MISSING = auto()
    """The target was withdrawn."""
    DISPATCH_FAILED = auto()
    """The target raised, or returned something other than text."""
    RESULT_TOO_LARGE = auto()
    """The result is beyond the `size` limit."""
    TIMED_OUT = auto()
    """One attempt passed the target's `timeout`."""
    CANCELLED = auto()
    SOURCE_TURN_FAILED = auto()
    """Its unnamed queue closed or died first."""
    DISPATCH_OUTCOME_UNKNOWN_AFTER_RESTART = auto()
    """Its worker died after starting it."""


class Event(StrEnum):
    HOLD = auto()
    APPROVE = auto()
    DENY = auto()
    APPROVER_FAILED = auto()
    CLAIM = auto()
    ACCEPT = auto()
    COMPLETE = auto()
    NEXT_STEP = auto()
    REQUEUE = auto()
    EXHAUST = auto()
    FAIL = auto()
    OVERFLOW = auto()
    TIME_OUT = auto()
    EXPIRE = auto()
    CANCEL = auto()
    LOSE_WORKER = auto()
    LOSE_SOURCE = auto()
    LOSE_TARGET = auto()
    RETRY = auto()
    # A worker's refusals of a guest's task, which is stored by then.
    REFUSE_SIZE = auto()
    REFUSE_NUMBER = auto()
    VETO = auto()


Row = dict[Event, tuple[Status, TaskReason | None]]

_NOT_STARTED: Row = {
    Event.CANCEL: (Status.FAILED, TaskReason.CANCELLED),
    Event.LOSE_SOURCE: (Status.FAILED, TaskReason.SOURCE_TURN_FAILED),
    Event.LOSE_TARGET: (Status.FAILED, TaskReason.TARGET_MISSING),
    Event.REFUSE_SIZE: (Status.FAILED, TaskReason.TOO_LARGE),
    Event.REFUSE_NUMBER: (Status.FAILED, TaskReason.TOO_MANY),
    Event.VETO: (Status.FAILED, TaskReason.NO_TARGET),
}
_STARTED: Row = {
    Event.REQUEUE: (Status.WAITING, TaskReason.ACCEPTED),
    Event.EXHAUST: (Status.FAILED, TaskReason.RETRY_LIMIT_EXCEEDED),
    Event.FAIL: (Status.FAILED, TaskReason.DISPATCH_FAILED),
    Event.TIME_OUT: (Status.FAILED, TaskReason.TIMED_OUT),
    Event.EXPIRE: (Status.FAILED, TaskReason.MAX_AGE_EXCEEDED),
    Event.CANCEL: (Status.FAILED, TaskReason.CANCELLED),
    Event.LOSE_WORKER: (Status.FAILED, TaskReason.DISPATCH_OUTCOME_UNKNOWN_AFTER_RESTART),
}
TRANSITIONS: dict[Status, Row] = {
    Status.AWAITING_APPROVAL: {
        **_NOT_STARTED,
        Event.APPROVE: (Status.WAITING, TaskReason.ACCEPTED),
        Event.DENY: (Status.FAILED, TaskReason.APPROVAL_DENIED),
        Event.APPROVER_FAILED: (Status.FAILED, TaskReason.APPROVAL_UNAVAILABLE),
        Event.EXPIRE: (Status.FAILED, TaskReason.APPROVAL_UNAVAILABLE),
    },
    Status.WAITING: {
        **_NOT_STARTED,
        Event.HOLD: (Status.AWAITING_APPROVAL, TaskReason.AWAITING_APPROVAL),
        Event.CLAIM: (Status.DISPATCHING, TaskReason.ACCEPTED),
        Event.EXHAUST: (Status.FAILED, TaskReason.RETRY_LIMIT_EXCEEDED),
        Event.EXPIRE: (Status.FAILED, TaskReason.MAX_AGE_EXCEEDED),
    },
    Status.DISPATCHING: {
        **_STARTED,
        Event.ACCEPT: (Status.RUNNING, TaskReason.DISPATCH_ACCEPTED),
    },
    Status.RUNNING: {
        **_STARTED,
        Event.COMPLETE: (Status.COMPLETED, None),
        Event.NEXT_STEP: (Status.WAITING, TaskReason.ACCEPTED),
        Event.OVERFLOW: (Status.FAILED, TaskReason.RESULT_TOO_LARGE),
    },
    Status.COMPLETED: {},
    Status.FAILED: {
        Event.RETRY: (Status.WAITING, TaskReason.ACCEPTED),
    },
}
_STATES: dict[Status, State] = {Status.COMPLETED: "completed", Status.FAILED: "failed"}
UNDER_WAY = (Status.DISPATCHING, Status.RUNNING)
# An imported task has no history, so only its reason tells that it had started.
_REASONS_AFTER_A_START = (
    TaskReason.DISPATCH_FAILED,
    TaskReason.RESULT_TOO_LARGE,
    TaskReason.TIMED_OUT,
    TaskReason.DISPATCH_OUTCOME_UNKNOWN_AFTER_RESTART,
)

# Names are printable, so no queue or thread can be mistaken for one of these.
UNNAMED = "\t"
"""Starts the scope of an unnamed queue."""
UNSCREENED = "\t"
"""The lane of the tasks that wait to be screened, or are with the approvers. Nobody claims from it."""
UNCLAIMED: dict[str, Any] = {"slot": None, "claim": None, "renewed_at": None, "lease_until": None}
"""The fields of a task that no worker holds."""


class Delegation(NamedTuple):
    """One stored task. Times are seconds since the epoch.

    Its `status` is `awaiting_approval`, `waiting`, `dispatching`, `running`, `completed` or `failed`.
    """

    task_id: str
    scope: str
    """Whose targets may run it: the queue's name, or the private id of an unnamed queue."""
    source: str
    thread: str
    run_id: str
    max_attempts: int
    """This and the next two travel with the task, so that any process applies its owner's limits."""
    max_age: float
    keep_for: float
    created_at: float
    status: Status
    reason: TaskReason | None
    target: str
    """The target of the current step."""
    lane: str
    """Tasks of one target and lane share its capacity: the thread for a `per_thread` target, else ''."""
    step: int
    attempts: int
    approved: bool
    slot: int | None
    """The unit of capacity in use. Cancelled work keeps it until it has really stopped."""
    claim: str | None
    """Known only to the worker that holds the slot, or is screening the task. No other may settle it."""
    renewed_at: float | None
    lease_until: float | None
    ticket: str | None
    """Set while the source has yet to collect the outcome. Until then, requests with it are duplicates."""
    updated_at: float
    expires_at: float
    """When unfinished work fails, or a finished task is erased."""
    timeline: tuple[tuple[float, str, str | None], ...]
    """The time, status and reason of each change."""
    output: str | None
    """What the latest finished step returned."""
    request: TaskRequest
    late_result: str | None = None
    """What a target returned after its attempt was given up: it had lost its lease, timed out or been
    cancelled. It is for a person to read, and changes neither the state nor `result`."""
    error_type: str | None = None
    """The name of the exception that ended the latest attempt. Its message may quote the task, and is
    not kept."""
    step_starts: tuple[int, ...] = ()
    """For each step of a chain after the first, the place in `timeline` at which it began."""
    is_guest: bool = False
    """Whether it came from a guest, and so is bound by the limits and vetoes of the worker."""

    @property
    def state(self) -> State:
        """One of `completed`, `failed` and, for a task that waits or runs, `queued`."""
        return _STATES.get(self.status, "queued")

    @property
    def result(self) -> str | None:
        """What the last target returned, or None unless the task is completed."""
        return self.output if self.status is Status.COMPLETED else None

    @property
    def queue(self) -> str | None:
        """The name of the task's queue, or None if that has no name."""
        return None if self.scope.startswith(UNNAMED) else self.scope

    @property
    def revision(self) -> int:
        """How many changes the task has had. Pass it with an answer, which then fits no later state."""
        return len(self.timeline)

    @property
    def can_be_retried(self) -> bool:
        """Whether a person may retry it. An unnamed queue's task is for that queue alone to retry."""
        return self.queue is not None and obstacle(self, Event.RETRY) is None

    @property
    def may_have_run(self) -> bool:
        """Whether the current step may have had effects, which a retry would repeat."""
        first = self.step_starts[-1] if self.step_starts else 0
        return self.attempts > 0 or any(
            status in UNDER_WAY or reason in _REASONS_AFTER_A_START
            for _, status, reason in self.timeline[first:]
        )

    def receipt(self, *, duplicate: bool = False) -> "Receipt":
        """The receipt for the task as it stands. `duplicate` says that it was asked for before."""
        return Receipt(self.state, self.task_id, duplicate, self.reason)

    def redacted(self) -> dict[str, Any]:
        """What anyone may see: ids, names, states, counts and times, but no text."""
        return {
            "taskId": self.task_id,
            "state": self.state,
            "status": self.status.value,
            "reason": self.reason and self.reason.value,
            "queue": self.queue,
            "source": self.source,
            "thread": self.thread,
            "sourceRunId": self.run_id,
            "target": self.target,
            "step": self.step,
            "steps": len(self.request.steps),
            "attemptCount": self.attempts,
            "errorType": self.error_type,
            "revision": self.revision,
            "canBeRetried": self.can_be_retried,
            "mayHaveRun": self.may_have_run,
            "hasLateResult": self.late_result is not None,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
        }

    def __repr__(self) -> str:
        return f"<Delegation {self.task_id[:12]} to {self.target}: {self.status}, {self.reason}>"


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to a request. `queued` covers waiting and running; the other states are final."""

    state: State
    task_id: str
    duplicate: bool = False
    reason: TaskReason | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields `state`, `taskId`, `duplicate` and, if there is one, `reason`."""
        fields = {"state": self.state, "taskId": self.task_id, "duplicate": self.duplicate}
        if self.reason:
            fields["reason"] = self.reason.value
        return fields


def new_task(
    task_id: str,
    scope: str,
    turn: SourceTurn,
    request: TaskRequest,
    limits: Limits,
    now: float,
    ticket: str | None = None,
    is_guest: bool = False,
) -> Delegation:
    return Delegation(
        task_id=task_id,
        scope=scope,
        source=turn.source,
        thread=turn.thread,
        run_id=turn.run_id,
        max_attempts=limits.attempts,
        max_age=limits.age,
        keep_for=limits.keep,
        created_at=now,
        status=Status.WAITING,
        reason=TaskReason.ACCEPTED,
        target=request.steps[0].to,
        lane="",
        step=0,
        attempts=0,
        approved=False,
        slot=None,
        claim=None,
        renewed_at=None,
        lease_until=None,
        ticket=ticket,
        updated_at=now,
        expires_at=now + limits.age,
        timeline=(),
        output=None,
        request=request,
        is_guest=is_guest,
    )


def allows(task: Delegation, event: Event) -> bool:
    if event is Event.RETRY and task.reason is TaskReason.APPROVAL_DENIED:
        return False
    return event in TRANSITIONS[task.status]


def obstacle(task: Delegation, event: Event) -> str | None:
    """Why a person's decision cannot apply to the task, if it cannot."""
    if not allows(task, event):
        detail = f" ({task.reason})" if task.state == "failed" else ""
        return f"its status is {task.status}{detail}"
    if event is Event.RETRY and task.slot is not None:
        return "its last attempt has not stopped yet"
    if event is Event.RETRY and not task.request.steps[0].task:
        return "it was imported without its text"
    return None


def success(task: Delegation) -> Event:
    """The event that follows a result for the task's current step."""
    return Event.COMPLETE if task.step + 1 == len(task.request.steps) else Event.NEXT_STEP


def advance(task: Delegation, event: Event, now: float) -> Delegation:
    """The task after an event that `allows` permits."""
    if event in (Event.APPROVE, Event.CLAIM, Event.NEXT_STEP) and now >= task.expires_at:
        event = Event.EXPIRE
    elif event in (Event.CLAIM, Event.REQUEUE) and task.attempts >= task.max_attempts:
        event = Event.EXHAUST
    status, reason = TRANSITIONS[task.status][event]
    expires_at = now + task.keep_for if status in _STATES else task.expires_at
    changes: dict[str, Any] = {"status": status, "reason": reason, "expires_at": expires_at}
    return task._replace(**changes | _consequences(task, event, now))


def _consequences(task: Delegation, event: Event, now: float) -> dict[str, Any]:
    """What an event changes besides the status."""
    match event:
        case Event.APPROVE:
            return {"approved": True}
        case Event.CLAIM:
            return {"attempts": task.attempts + 1, "error_type": None}
        case Event.NEXT_STEP:
            return {
                "step": task.step + 1,
                "target": task.request.steps[task.step + 1].to,
                "step_starts": (*task.step_starts, len(task.timeline)),
                "attempts": 0,
                "approved": False,
            }
        case Event.RETRY:
            return UNCLAIMED | {
                "lane": UNSCREENED,
                "attempts": 0,
                "approved": False,
                "error_type": None,
                "expires_at": now + task.max_age,
                "ticket": task.ticket or task.task_id,  # There will be a new outcome to collect.
            }
    return {}
