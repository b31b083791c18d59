"""`POST /delegations`: lets a program outside Python delegate to a named queue."""

from collections.abc import Sequence
from contextlib import closing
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


def route(store: str, middleware: Sequence[Middleware]) -> Route:
    def delegate(order: Order, key: str) -> Receipt:
        turn = SourceTurn.of(_SOURCE, order.thread, key)
        with closing(Queue(name=order.queue, store=store)) as queue:
            return queue.delegate(order.to, order.task, turn=turn, context=order.context, depth=order.depth)

    async def respond(request: Request) -> Response:
        key = request.headers.get("idempotency-key", "")
        if not 0 < len(key) <= _LONGEST_KEY:
            raise UsageError(
                f"Send an Idempotency-Key header of up to {_LONGEST_KEY} characters, "
                "and the same one with each retry."
            )
        receipt = await run_in_threadpool(delegate, await read_body(request, Order), key)
        return Json(receipt.to_json(), _status(receipt))

    return Route("/delegations", respond, methods=["POST"], middleware=middleware)


def _status(receipt: Receipt) -> int:
    """Senders retry on 429 and 503, and only those refusals can turn out otherwise."""
    if receipt.duplicate:
        return 200
    return 202 if receipt.state == "queued" else _STATUSES.get(receipt.reason, 422)
