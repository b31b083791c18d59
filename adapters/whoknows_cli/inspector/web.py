"""JSON in and out, errors as JSON, and who may ask.

Any site that the user has open can send requests to loopback, and so can any local user.
"""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whoknows import StoreError, UsageError

_PATIENCE = 10
# Few, and apart from Starlette's, so that a store which hangs cannot stop the page itself from loading.
_READERS = ThreadPoolExecutor(4, "whoknows-inspector")
_HEADERS = {
    # The browser itself then keeps the page from outside requests, and from parsing any text as HTML.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Fields(BaseModel):
    """What a request says. A field that is misspelled must not be passed over in silence."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Place(Fields):
    store: int = 0
    """Its place among those served. Its location may hold a password."""


class Search(Place):
    text: str = Field("", max_length=500)
    until: float | None = Field(None, allow_inf_nan=False)
    offset: int = Field(0, ge=0, le=2**31)
    limit: int = Field(25, ge=1, le=100)
    keep: str = Field("", max_length=8000)
    """The ids of rows to give in place of those found, with spaces between, while a person is using them."""


F = TypeVar("F", bound=Fields)


def as_object(value: Any) -> dict[str, Any]:
    """A dataclass's fields. `asdict` would copy all that they hold, only for it to be written out."""
    return {field.name: getattr(value, field.name) for field in fields(value)}


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # ASCII, because a task's text may hold half of a surrogate pair, which UTF-8 cannot.
        return json.dumps(content, default=as_object, separators=(",", ":")).encode()


def endpoint(model: type[F], answer: Callable[[F], object]) -> Callable[[Request], Awaitable[Response]]:
    """Answers with what `answer` makes of a GET's query or a POST's body."""

    async def respond(request: Request) -> Response:
        if request.method == "POST":  # It is never given up on, since it may yet succeed.
            posted = await read_body(request, model)
            return await run_in_threadpool(lambda: Json(answer(posted)))
        asked = model.model_validate(dict(request.query_params))
        reading = asyncio.wrap_future(_READERS.submit(lambda: Json(answer(asked))))
        try:
            return await asyncio.wait_for(reading, _PATIENCE)
        except TimeoutError:
            return refusal(503, "The store does not answer.")

    return respond


async def read_body(request: Request, model: type[F]) -> F:
    return model.model_validate_json((await request.body()).removeprefix(b"\xef\xbb\xbf"), strict=True)


def refusal(status: int, why: str, headers: Mapping[str, str] | None = None) -> Response:
    return Json({"error": why}, status, headers)


def _invalid(_: Request, error: ValidationError) -> Response:
    """Names the fields, and quotes none of their values."""
    faults = [
        f"{'.'.join(map(str, each['loc'])) or 'The body':.80}: {each['msg']}." for each in error.errors()
    ]
    return refusal(400, " ".join(faults[:5]))


ERROR_HANDLERS: Mapping[Any, Any] = {
    ValidationError: _invalid,
    UsageError: lambda _, error: refusal(400, str(error)),
    StoreError: lambda _, error: refusal(503, str(error)),
}


class SameOrigin:
    """Refuses another site's requests, and confines the page to this server."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        is_own = headers.get("origin") in (None, f"http://{headers['host']}")
        app = self._app if is_own else refusal(403, "Requests from another origin are refused.")
        await app(scope, receive, send_confined)


class Token:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token):
            return await self._app(scope, receive, send)
        advice = "Send the token that `whoknows inspect` printed, as `Authorization: Bearer TOKEN`."
        return await refusal(401, advice, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
