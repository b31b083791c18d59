"""JSON in and out, and errors as JSON."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from whoknows import StoreError, UsageError


class Fields(BaseModel):
    """What a request says. A field that is misspelled must not be passed over in silence."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Listing(Fields):
    limit: int = Field(20, ge=1, le=1000)


F = TypeVar("F", bound=Fields)


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # ASCII, because a task's text may hold half of a surrogate pair, which UTF-8 cannot.
        return json.dumps(content, default=asdict, separators=(",", ":")).encode()


def endpoint(model: type[F], answer: Callable[[F], object]) -> Callable[[Request], Awaitable[Response]]:
    """Answers with what `answer` makes of a GET's query or a POST's body."""

    async def respond(request: Request) -> Response:
        if request.method == "POST":
            fields = await read_body(request, model)
        else:
            fields = model.model_validate(dict(request.query_params))
        return await run_in_threadpool(lambda: Json(answer(fields)))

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
