"""The delegation tool as a model sees it: its arguments, and answers that say what to do next."""

import json
from dataclasses import dataclass

from pydantic import BaseModel, Field, field_validator

from whoknows.queue import Reason, Receipt

TOOL_NAME = "delegate_work_to_coworker"
"""The name by which models call the delegation tool."""

# What models write when they mean to leave the choice open.
_NOBODY = frozenset({"", "auto", "any", "null", "none"})

_TRY_ANOTHER = frozenset(
    {Reason.DISPATCH_FAILED, Reason.RETRY_LIMIT_EXCEEDED, Reason.TARGET_MISSING, Reason.TOO_MANY}
)

_MOVE_ON = "Do not repeat this call. Ask another coworker ({others}), do it yourself, or report the failure."
_STOP = "Do not try to have it done another way. Report that it was not done."
_MAY_HAVE_RUN = "It may have been done in part. Do not repeat it; report that its outcome is unknown."
_ADVICE: dict[Reason | None, str] = {
    Reason.NO_TARGET: "Nothing was done: it is not clear who should do this. "
    "Call again with `coworker` set to exactly one of: {others}.",
    Reason.SELF: "You cannot delegate to yourself. Do the work, or name one of: {others}.",
    Reason.TOO_DEEP: "This work was delegated to you and cannot be passed on. Do it, or say that you cannot.",
    Reason.TOO_LARGE: "The request is too long, or has too many steps. Shorten or split it, and call again.",
    Reason.RESULT_TOO_LARGE: "{target} did the work, but its answer was too long to keep. Do not repeat it.",
    Reason.TOO_MANY: "{target} has too much work waiting. " + _MOVE_ON,
    Reason.APPROVAL_DENIED: "This work was not allowed. " + _STOP,
    Reason.APPROVAL_UNAVAILABLE: "This work needs an approval, and none was given. " + _STOP,
    Reason.CANCELLED: "This work was cancelled. " + _STOP,
    Reason.TIMED_OUT: "{target} took too long. " + _MAY_HAVE_RUN,
    Reason.DISPATCH_OUTCOME_UNKNOWN_AFTER_RESTART: "{target} was interrupted. " + _MAY_HAVE_RUN,
}


class Arguments(BaseModel):
    """Give a task to a coworker."""

    task: str = Field(description="What to do.")
    context: str | None = Field(None, description="All that the coworker must know. It sees nothing else.")
    coworker: str | None = Field(None, description="Who should do it. Leave it out to have one chosen.")

    @field_validator("*", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        # Models copy the schema's shape into a value, and send lists and objects for text.
        if isinstance(value, dict) and "description" in value and value.keys() <= {"description", "type"}:
            value = value["description"]
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def leaves_choice_open(coworker: str | None) -> bool:
    return (coworker or "").strip().casefold() in _NOBODY


@dataclass(frozen=True, slots=True)
class Answer:
    """How a delegation ended."""

    text: str
    """The result, or else why there is none and what to do next."""
    receipt: Receipt
    member: str | None
    """Who was given the work, if anyone."""
    declined: bool = False
    """Whether the member replied that the work is not for it."""
    decision_id: str | None = None
    """The id of the decision that chose the member, for `Team.rate`. None if the team made no choice."""

    @property
    def ok(self) -> bool:
        """Whether the task was completed, and the coworker did not decline it."""
        return self.receipt.state == "completed" and not self.declined

    @property
    def may_reroute(self) -> bool:
        """Whether another member may be tried: nobody said no, and the work is not left in doubt."""
        return self.declined or self.receipt.reason in _TRY_ANOTHER


def advise(reason: Reason | None, target: str | None, others: list[str]) -> str:
    """What a model should do about work that failed for `reason`.

    Args:
        reason: From the receipt.
        target: Who was given the work, if anyone.
        others: The names that the model may turn to.
    """
    advice = _ADVICE.get(reason, "{target} could not do this. " + _MOVE_ON)
    names = ", ".join(name for name in others if name != target)
    return advice.format(target=target or "The coworker", others=names or "nobody")
