"""Stands in for a lead's model on one call."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from whoknows import Reply
from whoknows.adapting import (
    BARRED,
    DECISION_KEY,
    Briefings,
    Call,
    Driver,
    Lead,
    Opened,
    Outcome,
    Pick,
    Route,
    call_after_handoffs,
)
from whoknows_adk import contents
from whoknows_adk.contents import TRANSFER


class RoutedLlm:
    """It gets the request after every plugin and callback, and its response passes through them all."""

    def __init__(
        self, inner: BaseLlm, driver: Driver, context: CallbackContext, briefings: Briefings
    ) -> None:
        self._inner, self._driver, self._context, self._briefings = inner, driver, context, briefings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    async def generate_content_async(
        self, request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        lead, opened = Lead(()), Opened(self._driver, Call(messages=()))
        with self._driver.guard():
            declared = {each.name: each for each in _declarations(request)}
            members = {member.name for member in self._driver.team.members}
            lead = Lead(route for route in _routes(request, declared) if route.member in members)
            opened = await self._driver.aopen(self._read(request, lead, declared))
        if opened.sure:
            yield self._act(lead, opened.sure, _no_response())
            return
        request.contents = contents.in_words(request.contents)
        has_begun = False
        try:
            async with aclosing(self._call_model(request, stream, lead, opened)) as responses:
                async for response in responses:
                    has_begun = True
                    yield response
        except Exception as error:
            if has_begun:
                raise
            yield self._act(lead, await opened.afail(error), _no_response())

    async def _call_model(
        self, request: LlmRequest, stream: bool, lead: Lead, opened: Opened
    ) -> AsyncGenerator[LlmResponse, None]:
        """A whole text is held until it is known to be the end, since a call may follow it."""
        held, has_picked = None, False
        async with aclosing(self._inner.generate_content_async(request, stream=stream)) as responses:
            async for response in responses:
                if held:
                    yield held
                held = None
                if not response.partial and _calls(response):
                    self._bar(request, lead, opened, response)
                    yield response if has_picked else await self._learn(lead, opened, response)
                    has_picked = True
                elif response.partial or has_picked:
                    yield response
                else:
                    held = response
        if held:
            yield await self._learn(lead, opened, held)

    def _read(self, request: LlmRequest, lead: Lead, declared: Mapping[str | None, Any]) -> Call:
        must_ask = ""
        calling = request.config.tool_config and request.config.tool_config.function_calling_config
        if request.previous_interaction_id or getattr(self._inner, "use_interactions_api", False):
            must_ask = "the server holds the conversation"
        elif calling and (calling.mode == "NONE" or calling.allowed_function_names):
            must_ask = "tool_config restricts the calls"
        told = [request.config.system_instruction, *contents.instructions(request.contents)]
        told = [] if self._driver.ignores_system else told
        told += [f"{name}: {each.description}" for name, each in declared.items()]
        tools = [request.tools_dict[route.tool] for route in lead.routes.values()]
        return call_after_handoffs(
            lead,
            self._context.agent_name,
            list(contents.history(request.contents)),
            conversation=f"{self._context.user_id}/{self._context.session.id}",
            prompt="\n".join(map(str, filter(None, told))),
            model=request.model or self._inner.model,
            state=self._context,
            selector=self._ask,
            whole=any(not isinstance(tool, AgentTool) or tool.skip_summarization for tool in tools),
            must_ask=must_ask,
        )

    def _bar(self, request: LlmRequest, lead: Lead, opened: Opened, response: LlmResponse) -> None:
        """Have a call to a vetoed member refused. ADK looks the tool up in the request."""
        for call in map(contents.tool_call, _calls(response)):
            if not self._driver.watches and lead.member_for(call) not in (None, *opened.allowed):
                request.tools_dict[call["name"]] = _Barred(name=call["name"], description="")

    async def _learn(self, lead: Lead, opened: Opened, response: LlmResponse) -> LlmResponse:
        outcome = Outcome()
        with self._driver.guard():
            pick = lead.pick([contents.tool_call(call) for call in _calls(response)], _reply(response))
            outcome = await opened.alearn(Pick(None, pick.replies) if response.error_code else pick)
        return self._act(lead, outcome, response)

    def _act(self, lead: Lead, outcome: Outcome, response: LlmResponse) -> LlmResponse:
        """Write the outcome into the model's response, or into an empty one."""
        if not (decision := outcome.decision):
            return response
        response.custom_metadata = {**(response.custom_metadata or {}), DECISION_KEY: decision.id}
        if self._driver.watches or not decision.member:
            return response
        route = lead.routes[decision.member]
        if outcome.makes_up:
            call = types.FunctionCall(**route.made_up(outcome.task))
            response.content = types.Content(role="model", parts=[types.Part(function_call=call)])
            response.finish_reason = types.FinishReason.STOP
        elif route.task and outcome.task:
            _calls(response)[0].args = {route.task: outcome.task}
        if not route.task:
            self._briefings.leave(self._context.invocation_id, decision.member, decision.briefing)
        return response

    async def _ask(self, prompt: str) -> Reply:
        request = LlmRequest(model=self._inner.model, contents=[types.UserContent(prompt)])
        *_, response = [each async for each in self._inner.generate_content_async(request)]
        return _reply(response)


class _Barred(BaseTool):
    async def run_async(self, **_: Any) -> dict[str, str]:
        return {"error": BARRED}


def _declarations(request: LlmRequest) -> Iterator[types.FunctionDeclaration]:
    for tool in request.config.tools or ():
        yield from getattr(tool, "function_declarations", None) or ()


def _routes(request: LlmRequest, declared: Mapping[str | None, Any]) -> Iterator[Route]:
    """The agents that the model can reach with the tools that it is shown."""
    for name, tool in request.tools_dict.items():
        if name not in declared or not (name == TRANSFER or isinstance(tool, AgentTool)):
            continue
        schema = declared[name].parameters_json_schema or declared[name].parameters.model_dump()
        if name == TRANSFER:
            agents = schema["properties"]["agent_name"].get("enum") or ()
            yield from (Route(agent, TRANSFER, fixed={"agent_name": agent}) for agent in agents)
        elif [*schema["properties"]] == ["request"]:
            yield Route(name, name, "request")
        else:
            yield Route(name, name, needs_model=True)


def _no_response() -> LlmResponse:
    """ADK warns of each response that does not count its tokens."""
    usage = types.GenerateContentResponseUsageMetadata(
        prompt_token_count=0, candidates_token_count=0, total_token_count=0
    )
    return LlmResponse(usage_metadata=usage)


def _parts(response: LlmResponse) -> list[types.Part]:
    return response.content.parts or [] if response.content else []


def _calls(response: LlmResponse) -> list[types.FunctionCall]:
    return [part.function_call for part in _parts(response) if part.function_call]


def _reply(response: LlmResponse) -> Reply:
    text = "".join(part.text for part in _parts(response) if part.text and not part.thought)
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    return Reply(text, usage.prompt_token_count or 0, written)
