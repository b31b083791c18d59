"""One caller's view of the queue, in one workspace. It knows nothing of MCP, and every method may block."""

import json
import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whoknows import UsageError, WhoknowsError, hookimpl
from whoknows.queue import Delegation, Queue, Receipt, SourceTurn
from whoknows_mcp.order import Order
from whoknows_targets import SESSION, Brief, Keys, Settings, Workspace, as_target, is_delegated

LONGEST_FAULT = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    config: Path
    targets: Mapping[str, Settings]
    store: str = field(repr=False)
    workspace: Path
    caller: str
    store_option: str = ""
    """What `whoknows queue` needs to find this store, in a form that may be shown."""

    @property
    def name(self) -> str:
        """Names the queue and the team. Two files may mean different programs by one target's name."""
        return f"mcp:{self.config.resolve()}"


class Desk:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.targets, self.caller = setup, setup.targets, setup.caller
        self.workspace = Workspace(setup.workspace)
        self.thread = SourceTurn(self.caller, str(self.workspace.root)).thread
        self.keys = Keys(settings.api_key_env for settings in self.targets.values())
        self.faults: dict[str, str] = {}
        """Why tasks failed in this process. The store keeps no such text."""
        # A delegated agent may start a server under its source's own name. That one will not last,
        # so it must run nobody's work and take nobody's results.
        self.is_delegated = is_delegated()
        offered = {} if self.is_delegated else self.targets
        self.is_inbox = self.caller in offered and offered[self.caller].inbox
        self.queue = Queue(
            [as_target(name, settings, self.keys) for name, settings in offered.items()],
            name=setup.name,
            store=setup.store,
            plugins=[_FaultLog(self.faults, self.keys)],
        )

    @property
    def others(self) -> dict[str, Settings]:
        return {name: settings for name, settings in self.targets.items() if name != self.caller}

    def named(self, text: str) -> str:
        """The target that `text` names, or ''."""
        return next((name for name in self.targets if name.casefold() == text.casefold()), "")

    def submit(self, order: Order, send: Callable[..., Receipt] | None = None) -> Receipt:
        """Check an order and queue it. `send` stands in for `Queue.delegate`, to choose the first target."""
        brief = self._brief(order)
        task, context = self.keys.mask(order.task), self.keys.mask(order.context)
        first, *rest = (self.named(name) for name, _ in order.stops)
        asked = json.dumps([first, rest, task, context, brief.to_options(), order.source_run_id])
        turn = SourceTurn(self.caller, self.thread, *filter(None, [order.source_run_id]))
        # What an inbox does before it has reported is part of the work that it was given.
        is_a_hop_away = self.is_delegated or (self.is_inbox and self.queue.is_busy(self.caller))
        details: dict[str, Any] = {
            "turn": turn,
            "context": context,
            "then": [(name, task) for name in rest],
            "options": brief.to_options(),
            "depth": 1 if is_a_hop_away else order.depth,
            "ticket": SourceTurn.of(self.caller, self.thread, asked).run_id,
        }
        send = send or self.queue.delegate
        receipt = send(first, task, **details)
        if receipt.duplicate and receipt.state != "queued" and not order.wants_result:
            self.queue.collect(receipt.task_id)  # Nobody else will, and until then it blocks new work.
            return send(first, task, **details)
        return receipt

    def owns(self, task: Delegation) -> bool:
        is_mine = (task.queue, task.source, task.thread) == (self.queue.name, self.caller, self.thread)
        return is_mine and not self.is_delegated

    def holds(self, task: Delegation) -> bool:
        """Whether the task was sent to this caller as an inbox."""
        return self.is_inbox and (task.queue, task.target) == (self.queue.name, self.caller)

    def find(self, run_id: str) -> Delegation:
        task = self.queue.get(run_id.strip())
        if task and (self.owns(task) or self.holds(task)):
            return task
        raise UsageError(
            f"There is no run {run_id!r:.80} for the caller {self.caller} in the workspace {self.thread}."
        )

    def uncollected(self, skip: Container[str], limit: int | None = None) -> list[Delegation]:
        if self.is_delegated:
            return []
        return self.queue.uncollected(self.caller, self.thread, skip=skip, limit=limit)

    def close(self) -> None:
        self.queue.close(grace=0)  # A client kills a server that lingers, and then nothing would be settled.

    def _brief(self, order: Order) -> Brief:
        for name, model in order.stops:
            settings = self.others.get(self.named(name))
            if settings and (objection := settings.objection(order.kind, model)):
                raise UsageError(f"{self.named(name)} {objection}.")
        if order.return_session and not re.fullmatch(SESSION, order.return_session):
            raise UsageError("returnSession must be a session's id: letters, digits, dots and dashes.")
        cwd = self.workspace.folder(order.cwd)
        return Brief(
            kind=order.kind,
            reason=self.keys.mask(order.reason),
            cwd=str(cwd),
            files=tuple(map(str, self.workspace.read(cwd, order.files))),
            models={step: model for step, (_, model) in enumerate(order.stops) if model},
            auto=order.is_auto,
            wants_result=order.wants_result,
            return_session=order.return_session,
        )


class _FaultLog:
    def __init__(self, faults: dict[str, str], keys: Keys) -> None:
        self._faults, self._keys = faults, keys

    @hookimpl
    def whoknows_dispatch_error(self, task_id: str, error: BaseException) -> None:
        # Another library's message may quote a key in a form that the mask would miss.
        is_ours = isinstance(error, WhoknowsError | TimeoutError)
        text = self._keys.mask(str(error)) if is_ours else type(error).__name__
        half = LONGEST_FAULT // 2
        self._faults[task_id] = text if len(text) <= LONGEST_FAULT else f"{text[:half]} … {text[-half:]}"
