"""`POST /delegations`: lets a program outside Python delegate to a named queue."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from whoknows import UsageError
from whoknows.queue import Queue, Reason, Receipt, SourceTurn
from whoknows_inspector.web import Fields, Json, read_body

_SOURCE = "webhook"
_LONGEST_KEY = 255
_STATUSES: dict[Reason | None, int] = {
    Reason.TOO_LARGE: 413,
    Reason.TOO_MANY: 429,
    Reason.QUEUE_PERSIST_FAILED: 503,
}


class Order(Fields):
    queue: str
    to: str
    task: str
    context: str | None = None
    thread: str = "default"
    depth: Any = None
    """The queue judges it, so that a bad one gets the receipt that it gets everywhere."""


class Guests:
    """Delegates as a guest, so that the rules of whichever process has the target bind the work."""

    def __init__(self, store: str) -> None:
        self._store = store
        self._queues: dict[str, Queue] = {}
        """Kept open, since opening a store checks all of it. Only names in use, as a sender picks them."""
        self._kept, self._lock = ExitStack(), threading.Lock()

    def delegate(self, order: Order, key: str) -> Receipt:
        turn = SourceTurn.of(_SOURCE, order.thread, key)

        def send(queue: Queue) -> Receipt:
            return queue.delegate(order.to, order.task, turn=turn, context=order.context, depth=order.depth)

        if queue := self._queues.get(order.queue):
            return send(queue)
        with ExitStack() as opened:
            queue = opened.enter_context(closing(Queue(name=order.queue, store=self._store, guest=True)))
            receipt = send(queue)
            with self._lock:
                if (receipt.state == "queued" or receipt.duplicate) and order.queue not in self._queues:
                    self._queues[order.queue] = queue
                    self._kept.push(opened.pop_all())
            return receipt

    def close(self) -> None:
        self._kept.close()


def route(guests: Guests, middleware: Sequence[Middleware]) -> Route:
    async def respond(request: Request) -> Response:
        key = request.headers.get("idempotency-key", "")
        if not 0 < len(key) <= _LONGEST_KEY:
            raise UsageError(
                f"Send an Idempotency-Key header of up to {_LONGEST_KEY} characters, "
                "and the same one with each retry."
            )
        receipt = await run_in_threadpool(guests.delegate, await read_body(request, Order), key)
        return Json(receipt.to_json(), _status(receipt))

    return Route("/delegations", respond, methods=["POST"], middleware=middleware)


def _status(receipt: Receipt) -> int:
    """Senders retry on 429 and 503, and only those refusals can turn out otherwise."""
    if receipt.duplicate:
        return 200
    return 202 if receipt.state == "queued" else _STATUSES.get(receipt.reason, 422)
