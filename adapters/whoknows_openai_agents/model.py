"""Stands in for a routed agent's model on one turn."""

import inspect
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from agents import ItemHelpers, Model, ModelResponse, ModelSettings, ModelTracing, Usage, custom_span
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types import responses

from whoknows import Decision, Reply
from whoknows.adapting import Call, Driver, Lead, Opened, Outcome, Route, call_after_handoffs
from whoknows_openai_agents import items
from whoknows_openai_agents.members import bar
from whoknows_openai_agents.runner import ModelWrapper, Run, input_guardrails_passed

Request = dict[str, Any]
"""The arguments of a model's call, by name."""


class RoutedModel(ModelWrapper):
    def __init__(
        self,
        inner: Model,
        agent: Any,
        driver: Driver,
        routes: Sequence[Route],
        run: Run,
        note: Callable[[Decision], None],
    ) -> None:
        super().__init__(inner)
        self._agent, self._driver, self._routes, self._run, self._note = agent, driver, routes, run, note

    async def get_response(self, *args: Any, **named: Any) -> ModelResponse:
        request, lead, opened = await self._open(args, named)
        if not (outcome := opened.sure):
            try:
                response = await self.inner.get_response(**request)
            except Exception as error:
                outcome = await opened.afail(error)
            else:
                response.output = await self._learn(lead, opened, response.output, response.usage)
                return response
        return ModelResponse(await self._act(lead, outcome), Usage(), response_id=None)

    async def stream_response(self, *args: Any, **named: Any) -> AsyncIterator[Any]:
        request, lead, opened = await self._open(args, named)
        if not (outcome := opened.sure):
            has_begun = False
            try:
                async with aclosing(self._stream(request, lead, opened)) as events:
                    async for event in events:
                        has_begun = True
                        yield event
                return
            except Exception as error:
                if has_begun:
                    raise
                outcome = await opened.afail(error)
        for event in _events(await self._act(lead, outcome)):
            yield event

    async def _stream(self, request: Request, lead: Lead, opened: Opened) -> Any:
        """A call to a member is held back until the response ends, since a correction may replace it."""
        tools, held = {route.tool for route in lead.routes.values()}, list[Any]()
        stream: Any = self.inner.stream_response(**request)
        async with aclosing(stream):
            async for event in stream:
                if event.type == "response.completed":
                    done = [each.item for each in held if each.type == "response.output_item.done"]
                    written = event.response.output or done
                    output = await self._learn(lead, opened, written, event.response.usage)
                    if output is not written:
                        event.response.output, held = output, list(_events(output))[1:-1]
                    for each in [*held, event]:
                        yield each
                    held = []
                elif held or getattr(getattr(event, "item", None), "name", None) in tools:
                    held.append(event)
                else:
                    yield event
        for event in held:
            yield event

    async def _open(self, args: Sequence[Any], named: Request) -> tuple[Request, Lead, Opened]:
        request = inspect.signature(Model.get_response).bind(self, *args, **named).arguments
        del request["self"]
        offered = {each.tool_name: each.tool_description for each in request["handoffs"]}
        offered |= {each.name: getattr(each, "description", "") for each in request["tools"]}
        lead = Lead(route for route in self._routes if route.tool in offered)
        opened = Opened(self._driver, Call(messages=()))
        with self._driver.guard():
            opened = await self._driver.aopen(self._read(request, lead, offered))
        if not self._driver.watches:
            barred = {route.tool for name, route in lead.routes.items() if name not in opened.allowed}
            bar(barred, request["tools"], request["handoffs"])
        request["input"] = items.in_words(request["input"], tells_of_handoffs=True)
        return request, lead, opened

    def _read(self, request: Request, lead: Lead, offered: dict[str, str]) -> Call:
        must_ask = ""
        if self._run.may_be_held:
            must_ask = "the server holds the conversation"
        elif request["model_settings"].tool_choice not in (None, "auto", "required"):
            must_ask = "tool_choice is set"
        instructions = None if self._driver.ignores_system else request["system_instructions"]
        told = [instructions, request["prompt"], *(f"{name}: {text}" for name, text in offered.items())]
        answers_again = self._agent.tool_use_behavior == "run_llm_again" and not request["handoffs"]
        return call_after_handoffs(
            lead,
            self._agent.name,
            list(items.history(request["input"])),
            conversation=self._run.conversation,
            prompt="\n".join(map(str, filter(None, told))),
            model=str(getattr(self.inner, "model", type(self.inner).__name__)),
            state=self._run.context,
            selector=self._ask,
            whole=not answers_again,
            must_ask=must_ask,
        )

    async def _learn(self, lead: Lead, opened: Opened, output: list[Any], usage: Any) -> list[Any]:
        """The items to act on. They are `output` itself, unless a correction or a briefing changes them."""
        outcome = Outcome()
        with self._driver.guard():
            # Anything but a plain call, such as the server's own search, is work that only the model can do.
            work = [each for each in output if each.type not in ("message", "reasoning")]
            calls = [items.tool_call(each.model_dump()) for each in work if each.type == "function_call"]
            reply = Reply("", usage.input_tokens, usage.output_tokens) if usage else ""
            pick = lead.pick(calls if len(calls) == len(work) else [], reply)
            outcome = await opened.alearn(pick)
        acted = await self._act(lead, outcome)
        if outcome.task and not acted and outcome.task != pick.task:
            briefed = work[0].model_copy(update={"arguments": json.dumps({"input": outcome.task})})
            acted = [briefed if each is work[0] else each for each in output]
        return acted or output

    async def _act(self, lead: Lead, outcome: Outcome) -> list[Any]:
        """Note the decision, and return the call that whoknows makes in the model's place, if any."""
        if decision := outcome.decision:
            self._note(decision)
            facts = {"decision": decision.id, "member": decision.member, "reason": str(decision.reason)}
            with custom_span("whoknows", facts):
                pass
        if not (outcome.makes_up and outcome.member):
            return []
        await input_guardrails_passed()
        call = lead.routes[outcome.member].made_up(outcome.task)
        arguments = json.dumps(call["args"], ensure_ascii=False)
        return [
            responses.ResponseFunctionToolCall(
                type="function_call", call_id=call["id"], name=call["name"], arguments=arguments
            )
        ]

    async def _ask(self, prompt: str) -> Reply:
        bare: Any = {"previous_response_id": None, "conversation_id": None, "prompt": None}
        response = await self.inner.get_response(
            None, prompt, ModelSettings(), [], None, [], ModelTracing.DISABLED, **bare
        )
        text = "".join(ItemHelpers.extract_last_text(each) or "" for each in response.output)
        return Reply(text, response.usage.input_tokens, response.usage.output_tokens)


def _events(output: list[Any]) -> Iterator[Any]:
    """What a model would stream if it wrote `output`."""
    response = responses.Response(
        id=FAKE_RESPONSES_ID,
        object="response",
        created_at=time.time(),
        model="whoknows",
        output=[],
        tools=[],
        tool_choice="auto",
        parallel_tool_calls=False,
    )
    yield responses.ResponseCreatedEvent(type="response.created", response=response, sequence_number=0)
    for place, item in enumerate(output):
        fields: Any = {"item": item, "output_index": place, "sequence_number": 0}
        yield responses.ResponseOutputItemAddedEvent(type="response.output_item.added", **fields)
        yield responses.ResponseOutputItemDoneEvent(type="response.output_item.done", **fields)
    response = response.model_copy(update={"output": output, "status": "completed"})
    yield responses.ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)
