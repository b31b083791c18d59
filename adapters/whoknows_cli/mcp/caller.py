"""One caller's view of the queue, in one workspace. It knows nothing of MCP, and every method may block."""

import json
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whoknows import UsageError, WhoknowsError, hookimpl
from whoknows.queue import Delegation, Queue, Receipt, SourceTurn
from whoknows_cli.targets import (
    EDITING,
    SESSION,
    KeyMask,
    Settings,
    TaskOptions,
    WorkKind,
    Workspace,
    as_target,
    is_delegated,
)

LONGEST_ERROR = 1000
_NO_WORKSPACE = "this server was started outside any project. The user can name one with --workspace DIR"


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """What a server or the prompt hook was started with."""

    config: Path
    """The configuration file, which need not exist."""
    targets: Mapping[str, Settings]
    store: str = field(repr=False)
    workspace: Path
    caller: str
    encoder: str | None = None
    """As the configuration names it."""
    shares_files: bool = True
    """False if nobody chose the workspace and it holds the user's home folder, with all its secrets."""
    store_option: str = ""
    """What `whoknows queue` needs to find this store, in a form that may be shown."""

    @property
    def name(self) -> str:
        """Names the queue and the team. Two files may mean different programs by one target's name."""
        return f"mcp:{self.config.resolve()}"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Arguments:
    """The arguments of `delegate`. Empty text stands for one that was left out."""

    task: str
    target: str = ""
    kind: WorkKind = "other"
    reason: str = ""
    model: str = ""
    cwd: str = ""
    files: Sequence[str] = ()
    context: str = ""
    then: Sequence[str] = ()
    wants_result: bool = True
    return_session: str = ""
    depth: object = None
    source_run_id: str = ""

    @property
    def steps(self) -> list[tuple[str, str]]:
        """The target and model of each step. A model's own name may hold a colon, and a target's cannot."""
        written = [text.strip().partition(":") for text in (self.target, *self.then)]
        (first, its_model), *rest = [(target, model) for target, _, model in written]
        return [(first, self.model or its_model), *rest]

    @property
    def first_target(self) -> str:
        """As the caller wrote it, without its model."""
        return self.steps[0][0]

    @property
    def is_auto(self) -> bool:
        """Whether the directory is to choose the first target."""
        return self.first_target.casefold() == "auto"

    @property
    def is_open(self) -> bool:
        """Whether the first target has yet to be chosen."""
        return self.is_auto or not self.first_target


class Caller:
    """One client of the server, with the tasks that it sent from its workspace. Close it when done.

    Args:
        setup: The caller's name, its workspace, the targets and the store.

    Raises:
        UsageError: The workspace is not a folder.
        StoreError: The store cannot be opened.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, self.targets, self.name = setup, setup.targets, setup.caller
        self.workspace = Workspace(setup.workspace)
        self.thread = SourceTurn(self.name, str(self.workspace.root)).thread
        self.keys = KeyMask(settings.api_key_env for settings in self.targets.values())
        self.errors: dict[str, str] = {}
        """Why tasks failed in this process. The store keeps no such text."""
        # A delegated agent may start a server under its source's own name. That one will not last,
        # so it must run nobody's work and take nobody's results.
        self.is_delegated = is_delegated()
        offered = {} if self.is_delegated else self.targets
        self.is_inbox = self.name in offered and offered[self.name].inbox
        self.queue = Queue(
            [as_target(name, settings, self.keys) for name, settings in offered.items()],
            name=setup.name,
            store=setup.store,
            plugins=[_ErrorLog(self.errors, self.keys)],
        )

    @property
    def others(self) -> dict[str, Settings]:
        """The targets that this caller may delegate to: all but itself."""
        return {name: settings for name, settings in self.targets.items() if name != self.name}

    def named(self, text: str) -> str:
        """The target that `text` names, or ''."""
        return next((name for name in self.targets if name.casefold() == text.casefold()), "")

    def why_not(self, name: str, kind: WorkKind, model: str) -> str | None:
        """Why the target `name` cannot be given that `kind` of work on that `model`, or None if it can."""
        settings = self.targets[name]
        opens_files = settings.agent or (settings.command and kind in EDITING)
        if opens_files and not self.setup.shares_files:
            return f"would work on files, but {_NO_WORKSPACE}"
        return settings.why_not(kind, model)

    def submit(self, arguments: Arguments, send: Callable[..., Receipt] | None = None) -> Receipt:
        """Check a request and queue it.

        A repeat is a duplicate until the caller has had the outcome or, if it wants none, until the work
        ends. With a `source_run_id` it is one for as long as the task is kept.

        Args:
            arguments: The request as the caller wrote it.
            send: Used in place of `Queue.delegate`, to choose the first target.

        Returns:
            The queue's receipt, which may say that it was not accepted.

        Raises:
            UsageError: A path, file, kind, model or session cannot be used. Nothing is queued.
        """
        options = self._options(arguments)
        task, context = self.keys.mask(arguments.task), self.keys.mask(arguments.context)
        first, *rest = (self.named(name) for name, _ in arguments.steps)
        asked = json.dumps([first, rest, task, context, options.to_options(), arguments.source_run_id])
        turn = SourceTurn(self.name, self.thread)
        if arguments.source_run_id:
            turn = SourceTurn(self.name, self.thread, arguments.source_run_id)
        # What an inbox does before it has reported is part of the work that it was given.
        is_passing_on = self.is_delegated or (self.is_inbox and self.queue.is_busy(self.name))
        details: dict[str, Any] = {
            "turn": turn,
            "context": context,
            "then": [(name, task) for name in rest],
            "options": options.to_options(),
            "depth": 1 if is_passing_on else arguments.depth,
            "ticket": SourceTurn.of(self.name, self.thread, asked).run_id,
        }
        send = send or self.queue.delegate
        receipt = send(first, task, **details)
        if receipt.duplicate and receipt.state != "queued" and not arguments.wants_result:
            self.queue.collect(receipt.task_id)  # Nobody else will, and until then it blocks new work.
            return send(first, task, **details)
        return receipt

    def owns(self, task: Delegation) -> bool:
        """Whether this caller sent the task from this workspace, and so may read its result."""
        is_mine = (task.queue, task.source, task.thread) == (self.queue.name, self.name, self.thread)
        return is_mine and not self.is_delegated

    def holds(self, task: Delegation) -> bool:
        """Whether the task was sent to this caller as an inbox."""
        return self.is_inbox and (task.queue, task.target) == (self.queue.name, self.name)

    def find(self, run_id: str) -> Delegation:
        """The task with that id, if this caller sent it or holds it.

        Raises:
            UsageError: There is none.
        """
        task = self.queue.get(run_id.strip())
        if task and (self.owns(task) or self.holds(task)):
            return task
        raise UsageError(
            f"There is no run {run_id!r:.80} for the caller {self.name} in the workspace {self.thread}."
        )

    def uncollected(self, skip: Container[str], limit: int | None = None) -> list[Delegation]:
        """Up to `limit` finished tasks that nobody has had, oldest first, but for the ids in `skip`."""
        if self.is_delegated:
            return []
        return self.queue.uncollected(self.name, self.thread, skip=skip, limit=limit)

    def close(self) -> None:
        """Stop running work, and record that it was stopped."""
        self.queue.close(grace=0)  # A client kills a server that lingers, and then nothing would be settled.

    def _options(self, arguments: Arguments) -> TaskOptions:
        for written, model in arguments.steps:
            name = self.named(written)
            if name in self.others and (obstacle := self.why_not(name, arguments.kind, model)):
                raise UsageError(f"{name} {obstacle}.")
        if arguments.files and not self.setup.shares_files:
            raise UsageError(f"No file can be sent: {_NO_WORKSPACE}.")
        if arguments.return_session and not re.fullmatch(SESSION, arguments.return_session):
            raise UsageError("returnSession must be a session's id: letters, digits, dots and dashes.")
        cwd = self.workspace.folder(arguments.cwd)
        return TaskOptions(
            kind=arguments.kind,
            reason=self.keys.mask(arguments.reason),
            cwd=str(cwd),
            files=tuple(map(str, self.workspace.read(cwd, arguments.files))),
            models={step: model for step, (_, model) in enumerate(arguments.steps) if model},
            auto=arguments.is_auto,
            wants_result=arguments.wants_result,
            return_session=arguments.return_session,
        )


class _ErrorLog:
    def __init__(self, errors: dict[str, str], keys: KeyMask) -> None:
        self._errors, self._keys = errors, keys

    @hookimpl
    def whoknows_dispatch_error(self, task_id: str, error: BaseException) -> None:
        # Another library's message may quote a key in a form that the mask would miss.
        is_ours = isinstance(error, WhoknowsError | TimeoutError)
        text = self._keys.mask(str(error)) if is_ours else type(error).__name__
        half = LONGEST_ERROR // 2
        self._errors[task_id] = text if len(text) <= LONGEST_ERROR else f"{text[:half]} … {text[-half:]}"
