"""Turns a request into a stored task, a duplicate or a refusal."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import TypeVar

from whoknows.errors import StoreError
from whoknows.queue.admission import is_too_large, new_task, objection
from whoknows.queue.backlog import Backlog
from whoknows.queue.dispatcher import Dispatcher, Origin
from whoknows.queue.keeper import Keeper
from whoknows.queue.ledger import Ledger
from whoknows.queue.request import Request, SourceTurn, identify
from whoknows.queue.states import Reason, Receipt
from whoknows.queue.tables import Reads

log = logging.getLogger("whoknows")

T = TypeVar("T")
Chooser = Callable[[], str | None]

# Not the loop's own pool: a chooser may wait for a selector, which needs that pool to resolve a host.
_OFFLOAD = ThreadPoolExecutor(32, "whoknows-offload")
_CALLERS_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("whoknows_loop", default=None)


class Intake:
    def __init__(
        self, dispatcher: Dispatcher, keeper: Keeper, backlog: Backlog, *, name: str | None, guest: bool
    ) -> None:
        self._dispatcher, self._keeper, self._backlog = dispatcher, keeper, backlog
        self._scope, self._limits, self._name, self._guest = dispatcher.scope, dispatcher.limits, name, guest

    def receive(
        self, turn: SourceTurn, request: Request, choose: Chooser | None, depth: object, ticket: str | None
    ) -> Receipt:
        """`choose` fills in the first target, unless the request is a duplicate or is refused anyway."""
        receipt = self._answer(turn, request, choose, depth, ticket)
        if receipt.state == "failed" and not receipt.duplicate:
            self._dispatcher.plugins.emit("delegation.status", receipt.to_json() | {"status": "refused"})
        return receipt

    async def offload(self, function: Callable[[], T]) -> T:
        self._dispatcher.loop = loop = asyncio.get_running_loop()
        context = copy_context()
        context.run(_CALLERS_LOOP.set, loop)
        return await loop.run_in_executor(_OFFLOAD, context.run, function)

    def _answer(
        self, turn: SourceTurn, request: Request, choose: Chooser | None, depth: object, ticket: str | None
    ) -> Receipt:
        if is_too_large(request, self._limits):
            return Receipt("failed", identify(self._name, turn, None), reason=Reason.TOO_LARGE)
        task_id, reason = identify(self._name, turn, request), objection(turn, request, depth)
        try:
            if choose and not reason:
                tables = self._dispatcher.tables
                asked = new_task(task_id, self._scope, turn, request, self._limits, time.time())
                if known := tables.get(task_id) or tables.holder(asked._replace(ticket=ticket)):
                    return known.receipt(duplicate=True)
                first, *rest = request.steps
                request = replace(request, steps=(first._replace(to=choose() or ""), *rest))
                reason = objection(turn, request, depth)
            if reason:
                return Receipt("failed", task_id, reason=reason)
            return self._store(task_id, turn, request, ticket)
        except StoreError as error:
            log.error("Task %.12s could not be stored. %s", task_id, error)
            return Receipt("failed", task_id, reason=Reason.QUEUE_PERSIST_FAILED)

    def _store(self, task_id: str, turn: SourceTurn, request: Request, ticket: str | None) -> Receipt:
        origin = Origin(copy_context(), _CALLERS_LOOP.get())

        def admit(ledger: Ledger) -> Receipt:
            task = new_task(task_id, self._scope, turn, request, self._limits, ledger.now)
            task = task._replace(ticket=ticket) if ticket else task
            receipt = ledger.admit(task, self._backlog, guest=self._guest)
            if ledger.changes and not self._name:
                self._dispatcher.origins[task_id] = origin
            return receipt

        if not self._name:  # Its work lasts only as long as it is seen to be alive.
            self._keeper.start()
            self._keeper.renew()
        return self._dispatcher.commit(admit, reads=Reads(request=(task_id, turn.run_id)))
