"""All that differs between versions 1 and 2 of the MCP SDK. Values go by their names on the wire."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Mapping
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from mcp import types

log = logging.getLogger("whoknows")

_IS_2 = int(version("mcp").partition(".")[0]) >= 2
_api = import_module("mcp.server.mcpserver" if _IS_2 else "mcp.server.fastmcp")
Server: Any = _api.MCPServer if _IS_2 else _api.FastMCP
if TYPE_CHECKING:
    Context = Any
else:
    Context = _api.Context

# From this protocol on a server cannot call its client. It replies with a question, and is called again.
_ROUND_TRIPS_SINCE = "2026-07-28"
_TIMEOUT = 600  # Seconds for the user to answer in.


class Unanswered(Exception):
    """Ends a call with a question. The client asks its user, and repeats the call with the answer."""

    def __init__(self, key: str, params: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        self.result = import_module("mcp.types").InputRequiredResult.model_validate(
            {
                "inputRequests": {key: {"method": "elicitation/create", "params": params}},
                "requestState": json.dumps(state),
            }
        )


class Call:
    """One call of a tool, and the way from it to the user."""

    def __init__(self, context: Context) -> None:
        self._context, self._notices = context, 0
        self._by_round_trip = _IS_2 and (context.protocol_version or "") >= _ROUND_TRIPS_SINCE
        self.state: dict[str, Any] = json.loads(context.request_state or "{}") if self._by_round_trip else {}
        """Kept while the user is asked, even where that takes another call. The SDK seals it."""

    async def notify(self, message: str) -> None:
        """Send a progress notice, which also keeps some clients from timing out."""
        self._notices += 1
        await self._context.report_progress(self._notices, None, message)

    async def ask(self, key: str, message: str, field: Mapping[str, Any]) -> object:
        """The user's value for one form field: False if they declined, and None if there is no answer."""
        if not self._can_ask():
            return None
        schema = {"type": "object", "properties": {"answer": field}, "required": ["answer"]}
        if not self._by_round_trip:
            session, request_id = self._context.session, self._context.request_id
            response = await self._wait_for_answer(session.elicit_form(message, schema, request_id))
        elif not (response := (self._context.input_responses or {}).get(key)):
            raise Unanswered(key, {"mode": "form", "message": message, "requestedSchema": schema}, self.state)
        match response:
            case types.ElicitResult(action="accept", content={"answer": answer}):
                return answer
            case types.ElicitResult(action="decline"):
                return False
        return None

    def _can_ask(self) -> bool:
        context = self._context
        capabilities = context.client_capabilities if _IS_2 else context.session.client_params.capabilities
        modes = capabilities and capabilities.elicitation
        return modes is not None and (modes.form is not None or modes.url is None)

    async def _wait_for_answer(self, question: Awaitable[object]) -> object:
        asking = asyncio.ensure_future(question)
        try:
            async with asyncio.timeout(_TIMEOUT):
                while not (await asyncio.wait([asking], timeout=5))[0]:
                    await self.notify("Waiting for the user")
            return asking.result()
        except Exception as error:  # A client that cannot ask after all has given no answer.
            log.warning("The user could not be asked (%s)", type(error).__name__)
            return None
        finally:
            asking.cancel()


def result(reply: Mapping[str, Any]) -> types.CallToolResult:
    """A tool's reply, both as text and as structured content."""
    content = [{"type": "text", "text": json.dumps(reply, ensure_ascii=False)}]
    return types.CallToolResult.model_validate({"content": content, "structuredContent": reply})


def failure(message: str) -> types.CallToolResult:
    """A tool's error, which the model reads."""
    return types.CallToolResult.model_validate(
        {"content": [{"type": "text", "text": message}], "isError": True}
    )


def hints(**annotations: bool) -> types.ToolAnnotations:
    """A tool's annotations, such as `readOnlyHint`."""
    return types.ToolAnnotations.model_validate(annotations)
