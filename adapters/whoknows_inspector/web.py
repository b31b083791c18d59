"""JSON in and out, and errors as JSON."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import fields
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
        if request.method == "POST":
            asked = await read_body(request, model)
        else:
            asked = model.model_validate(dict(request.query_params))
        return await run_in_threadpool(lambda: Json(answer(asked)))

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
