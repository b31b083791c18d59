"""What is asked, by whom and within which limits, and the id that makes a repeated request a duplicate."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from math import inf
from typing import Any, NamedTuple, Self

from whoknows.errors import UsageError

LONGEST_NAME = 500
RUN_ID = "[A-Za-z0-9_-]{16,120}"
MAX_DEPTH = 1
MAX_SAFE_INTEGER = 2**53 - 1
_CANONICAL = json.JSONEncoder(sort_keys=True)

# The hops already made travel with the work: in its context, or in a child process's environment.
HOPS: ContextVar[int] = ContextVar("whoknows_hops", default=0)
HOPS_VARIABLE = "WHOKNOWS_DEPTH"
"""The environment variable that tells a child process how many hops its work has made."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """A queue's bounds. Times are in seconds.

    Raises:
        UsageError: A value is not a number above 0, or a count is not whole.
    """

    attempts: int = 3
    """How often each step may be tried. Waiting spends no attempt."""
    age: float = 24 * 3600
    """How long a task may stay unfinished."""
    keep: float = 7 * 24 * 3600
    """How long a finished task, with its text, is kept."""
    backlog: int = 10_000
    """How many tasks may wait for one target. As many again may wait for approval."""
    size: int = 1_000_000
    """The characters in a request, and in a result."""
    steps: int = 16
    """The most steps in a chain."""
    lease: float = 15
    """How long a silent worker is taken to be alive."""
    backoff: float = 1
    """The pause after a first failed submission. It doubles with each attempt."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            check_positive(getattr(self, limit.name), f"The limit {limit.name}", whole=limit.type is int)


@dataclass(frozen=True, slots=True)
class SourceTurn:
    """One turn of a source. Equal requests are duplicates within a turn, and new work in another.

    Raises:
        UsageError: The source or the thread is not one line of 1 to 500 characters.
    """

    source: str
    """Who is asking."""
    thread: str = "default"
    """The conversation that it is asking in."""
    run_id: str = field(default_factory=lambda: secrets.token_hex(16))
    """The `sourceRunId`: 16 to 120 of `A-Z a-z 0-9 _ -`."""

    def __post_init__(self) -> None:
        check_name(self.source, "A turn's source")
        check_name(self.thread, "A turn's thread")

    @classmethod
    def of(cls, source: str, thread: str, *marks: object) -> Self:
        """A turn whose `run_id` is derived from ids that the caller already has.

        Args:
            source: Who is asking.
            thread: The conversation that it is asking in.
            marks: Anything whose text names the turn, such as a webhook's idempotency key.

        Returns:
            The same turn for the same arguments, in any process.
        """
        return cls(source, thread, _digest([str(mark) for mark in marks]))


class Step(NamedTuple):
    """One link of a chain: a target's name, and what it should do."""

    to: str
    task: str


@dataclass(frozen=True, slots=True, repr=False)
class TaskRequest:
    """What a source asked for. It has no `repr`, so that its text stays out of logs."""

    steps: tuple[Step, ...]
    context: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {"steps": self.steps, "context": self.context, "options": dict(self.options)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(tuple(map(Step._make, stored["steps"])), stored["context"], stored["options"])

    def sent_to(self, target: str) -> Self:
        first, *rest = self.steps
        return replace(self, steps=(first._replace(to=target), *rest))

    def with_notes(self, notes: str) -> Self:
        return replace(self, context="\n\n".join(filter(None, [self.context, notes])))

    def exceeds(self, limits: Limits) -> bool:
        size = len(self.context) + sum(len(to) + len(task) for to, task in self.steps)
        if self.options:
            size += len(json.dumps(self.options, ensure_ascii=False))
        return size > limits.size or len(self.steps) > limits.steps


def read_request(
    to: str,
    task: str,
    context: str | None,
    then: Iterable[tuple[str, str]],
    options: Mapping[str, Any] | None,
) -> TaskRequest:
    """The caller's arguments as a request, or a `UsageError` if they have the wrong shape."""
    steps = [(to, task), *then]
    if not all(map(_is_pair_of_texts, steps)):
        raise UsageError("A target and a task must be text, and `then` a list of (target, task) pairs.")
    if not task or task.isspace():
        raise UsageError("The task is empty. Say what the target should do.")
    if not isinstance(context, str | None):
        raise UsageError(f"The context must be text; got {type(context).__name__}.")
    try:  # The target gets the same values whether or not they have been through the store.
        plain = json.loads(json.dumps(dict(options), allow_nan=False)) if options else {}
    except (TypeError, ValueError) as error:
        raise UsageError(f"The options must be a mapping of JSON values: {error}") from error
    return TaskRequest(tuple(map(Step._make, steps)), context or "", plain)


def identify(queue: str | None, turn: SourceTurn, request: TaskRequest | None) -> str:
    """The `taskId`. The request is taken as asked, before any target is chosen for it."""
    return _digest([queue, turn.source, turn.thread, str(turn.run_id), request and request.to_json()])


def is_name(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable()


def check_name(name: object, what: str) -> None:
    if not is_name(name):
        raise UsageError(f"{what} must be one line of 1 to {LONGEST_NAME} characters; got {name!r:.80}.")


def check_positive(value: Any, what: str, *, whole: bool = False) -> None:
    types, kind = ((int,), "whole number") if whole else ((int, float), "number")
    if type(value) not in types or not 0 < value < inf:
        raise UsageError(f"{what} must be a {kind} above 0; got {value!r}.")


def _is_pair_of_texts(step: object) -> bool:
    return isinstance(step, tuple | list) and len(step) == 2 and all(isinstance(part, str) for part in step)


def _digest(value: object) -> str:
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()
