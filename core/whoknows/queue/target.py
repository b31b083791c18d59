"""Who does delegated work, and what they are handed."""

from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from whoknows.errors import UsageError, WhoknowsError
from whoknows.queue.request import HOPS_VARIABLE, MAX_DEPTH, SourceTurn, check_name, check_positive
from whoknows.queue.states import Delegation

Cost = Literal["free", "metered", "unknown"]


class NotSubmitted(WhoknowsError):
    """A target raises this to say that the work never started. No other failure is tried again."""


class Job:
    """One attempt at one step of a delegation. The queue hands it to a target or an approver."""

    def __init__(self, delegation: Delegation) -> None:
        self.task_id = delegation.task_id
        """The same for all steps and attempts."""
        self.turn = SourceTurn(delegation.source, delegation.thread, delegation.run_id)
        """Who asked, in which conversation."""
        self.target = delegation.target
        """The name of the target that does this step."""
        self.step = delegation.step
        """The place in the chain, from 0."""
        self.attempt = delegation.attempts
        """Which try at this step it is, from 1."""
        self.task = delegation.request.steps[delegation.step].task
        """What to do."""
        self.context = delegation.request.context
        """Background from the source, or an empty text."""
        self.options = delegation.request.options
        """The JSON values that were passed to `delegate`."""
        self.previous = delegation.output if delegation.step else None
        """The result of the step before, in a chain."""
        self.handle: Any = None
        """What the target's `submit` returned."""
        self._cancellation: Future[None] = Future()

    @property
    def prompt(self) -> str:
        """The task, its context and the previous result as one text."""
        parts = {"": self.task, "Context:\n": self.context, "Result of the previous step:\n": self.previous}
        return "\n\n".join(heading + text for heading, text in parts.items() if text)

    @property
    def env(self) -> Mapping[str, str]:
        """Add these to a child process's environment, and it cannot delegate either."""
        return {HOPS_VARIABLE: str(MAX_DEPTH)}

    @property
    def cancelled(self) -> bool:
        """Whether nobody wants the result any longer."""
        return self._cancellation.done()

    def on_cancel(self, stop: Callable[[], object]) -> None:
        """Call `stop` when the job is cancelled, or now if it has been. It may be called on any thread."""
        self._cancellation.add_done_callback(lambda _: stop())

    def cancel(self) -> None:
        """Tell the code that runs this job to stop. To end the task itself, use `Queue.cancel`."""
        with suppress(InvalidStateError):
            self._cancellation.set_result(None)


@dataclass(frozen=True, slots=True)
class Target:
    """A member that takes work. Its functions may be plain or async.

    Raises:
        UsageError: A field is not valid. The message names it.
    """

    name: str
    """What `delegate` calls it."""
    run: Callable[[Job], str | Awaitable[str]] | None
    """Does the work and returns the result. None makes an inbox, whose owner calls `take` and `report`."""
    _: KW_ONLY
    submit: Callable[[Job], object] | None = None
    """Hands the work to a provider, before dispatch counts as accepted. `run` then waits for it."""
    cost: Cost = "free"
    """Work that is not free waits for approval."""
    capacity: int = 1
    """How many of its tasks may run at once, across all processes."""
    per_thread: bool = False
    """Whether each thread has a capacity and a line of its own."""
    retry_safe: bool = False
    """Whether work may run again when its worker died and nobody knows how far it got."""
    timeout: float | None = None
    """The seconds that one attempt may take. By default only the task's age bounds it."""

    def __post_init__(self) -> None:
        check_name(self.name, "A target's name")
        check_positive(self.capacity, f"The capacity of {self.name}", whole=True)
        if self.timeout is not None:
            check_positive(self.timeout, f"The timeout of {self.name}")
        if self.cost not in get_args(Cost):
            raise UsageError(f"The cost of {self.name} must be free, metered or unknown; got {self.cost!r}.")
        if self.run is not None and not callable(self.run):
            raise UsageError(f"The target {self.name} needs a function that takes a job and returns text.")
