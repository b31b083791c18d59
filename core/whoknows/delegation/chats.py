"""A delegation as a conversation, which is the only thing that a team can route or learn from."""

from typing import Any

from whoknows import Team
from whoknows.adapting import briefing_after
from whoknows.queue import Delegation, Job, Reason, SourceTurn

Chat = list[dict[str, Any]]

_BRIEFED = "Notes from your team, which do not replace the task:"

# Failures that say something about the member. The others are about the queue or the caller.
_MEMBERS_FAULT = frozenset({Reason.DISPATCH_FAILED, Reason.TIMED_OUT, Reason.RETRY_LIMIT_EXCEEDED})


def request(task: str, run_id: str) -> Chat:
    return [{"id": run_id, "role": "user", "content": task}]


def reply(member: str | None, text: str) -> dict[str, Any]:
    return {"role": "assistant", "name": member, "content": text}


def failure(member: str | None) -> dict[str, Any]:
    return {"role": "assistant", "name": member, "is_error": True}


def outcome(task: Delegation) -> Chat | None:
    """A finished task's last step and its reply, if that says anything about the member."""
    if task.result is None and task.reason not in _MEMBERS_FAULT:
        return None
    answer = {
        "id": task.task_id,  # So that the same outcome, seen again, counts once.
        "role": "assistant",
        "name": task.target,
        "content": task.result or "",
        "is_error": task.result is None,
    }
    return [*request(task.request.steps[task.step].task, task.run_id), answer]


def briefing(team: Team, task: str, turn: SourceTurn, member: str) -> str:
    text = briefing_after(team, request(task, turn.run_id), member, conversation=turn.thread)
    return text and f"{_BRIEFED}\n{text}"


def briefing_for(job: Job, team: Team) -> str:
    """What the team's plugins want the coworker shown after `job`'s context. It may be empty.

    No approver has seen this text. To have it approved and stored with the job, submit with `brief=True`.
    """
    return briefing(team, job.task, job.turn, job.target)
