"""`POST /delegations`: lets a program outside Python delegate to a named queue."""

from collections.abc import Sequence

from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from whoknows import UsageError
from whoknows.queue import Receipt, TaskReason
from whoknows_cli.inspector.stores import Order, Stores
from whoknows_cli.inspector.web import Json, read_body

_LONGEST_KEY = 255
_STATUSES: dict[TaskReason | None, int] = {
    TaskReason.TOO_LARGE: 413,
    TaskReason.TOO_MANY: 429,
    TaskReason.QUEUE_PERSIST_FAILED: 503,
}


def route(stores: Stores, middleware: Sequence[Middleware]) -> Route:
    async def respond(request: Request) -> Response:
        key = request.headers.get("idempotency-key", "")
        if not 0 < len(key) <= _LONGEST_KEY:
            raise UsageError(
                f"Send an Idempotency-Key header of up to {_LONGEST_KEY} characters, "
                "and the same one with each retry."
            )
        order = await read_body(request, Order)
        receipt = await run_in_threadpool(lambda: stores.first().guests.delegate(order, key))
        return Json(receipt.to_json(), _status(receipt))

    return Route("/delegations", respond, methods=["POST"], middleware=middleware)


def _status(receipt: Receipt) -> int:
    """Senders retry on 429 and 503, and only those refusals can turn out otherwise."""
    if receipt.duplicate:
        return 200
    return 202 if receipt.state == "queued" else _STATUSES.get(receipt.reason, 422)
