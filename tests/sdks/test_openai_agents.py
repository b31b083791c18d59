"""`routed`, on the real SDK and both of OpenAI's APIs."""

import asyncio
import json
from dataclasses import replace

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIProvider,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    handoff,
    input_guardrail,
    set_trace_processors,
    set_tracing_disabled,
)
from agents.run_internal import run_loop
from agents.tracing import TracingProcessor
from openai import AsyncOpenAI
from pydantic import BaseModel

from conformance.cases import MEMBERS, Cases
from model_server import tool_calls
from sdks.desk import BriefedCases, Veto, last_said, teach, who_is_asked
from whoknows import UsageError
from whoknows_openai_agents import decisions, routed, runner, team_of

CLIENTS = {}


def client_at(url):
    """One for each server, since a client is slow to make."""
    if url not in CLIENTS:
        CLIENTS[url] = AsyncOpenAI(base_url=url, api_key="-", max_retries=0)
    return CLIENTS[url]


@pytest.fixture(autouse=True)
async def close_clients():
    yield
    while CLIENTS:
        await CLIENTS.popitem()[1].close()


async def run(agent, given, streams=False, **terms):
    if not streams:
        return await Runner.run(agent, given, **terms)
    result = Runner.run_streamed(agent, given, **terms)
    result.events = [event async for event in result.stream_events()]
    return result


class SdkCases(BriefedCases):
    api, streams = OpenAIResponsesModel, False

    def build(self, url, members, prompt, model, **options):
        client = client_at(url)
        agents = [Agent(name, text, model=self.api(name, client)) for name, text in members.items()]
        lead = Agent("lead", instructions=prompt, model=self.api(model, client))
        if self.takes_tasks:
            lead.tools = [agent.as_tool(agent.name, agent.handoff_description) for agent in agents]
        else:
            lead.handoffs = agents
        routed(lead, **options)

        async def play(request, history):
            earlier = [item for message in history for item in self.items(message)]
            result = await run(lead, [*earlier, {"role": "user", "content": request}], self.streams)
            return [decision.id for decision in decisions(result)]

        return team_of(lead), play

    def items(self, message):
        def call(name):
            return {"type": "function_call", "call_id": "call_1", "name": name, "arguments": "{}"}

        def result(text):
            return {"type": "function_call_output", "call_id": "call_1", "output": text}

        if message.get("tool_calls"):
            return [call(message["tool_calls"][0]["name"])]
        if message["role"] == "tool":
            return [result(message["content"])]
        said = {"role": message["role"], "content": message["content"]}
        if not (name := message.get("name")):
            return [said]
        if self.takes_tasks:
            return [call(name), result(message["content"]), said]
        return [call(f"transfer_to_{name}"), result(json.dumps({"assistant": name})), said]


class TestHandoffs(SdkCases):
    pass


class TestAgentToolsStreamedOverChatCompletions(SdkCases):
    api, streams, takes_tasks, stock_calls = OpenAIChatCompletionsModel, True, True, 2


class Desk:
    """A triage agent whose model goes by a request's first word."""

    def __init__(self, server, api=OpenAIResponsesModel):
        self.server, client = server, client_at(server.url)
        self.agents = {name: Agent(name, text, model=api(name, client)) for name, text in MEMBERS.items()}
        self.lead = Agent("lead", model=api("boss", client), handoffs=[*self.agents.values()])
        server.script = self.answer

    def answer(self, request):
        if request["model"] != "boss":
            return f"{request['model']} is done."
        return Cases().reply(request, who_is_asked(request), last_said(request))

    async def warm(self, **options):
        routed(self.lead, **options)
        await teach(lambda request: Runner.run(self.lead, request), team_of(self.lead))
        self.server.requests.clear()
        return self.lead

    @property
    def called(self):
        return [request["model"] for request in self.server.requests]


@pytest.fixture
def desk(model_server):
    return Desk(model_server)


streaming = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


@streaming
async def test_no_member_acts_before_a_slow_guardrail_has_passed_the_request(desk, streams):
    @input_guardrail
    async def slow(context, agent, given):
        await asyncio.sleep(0.2)
        return GuardrailFunctionOutput(None, tripwire_triggered="13" in str(given))

    handed = []
    desk.lead.handoffs[0] = handoff(desk.agents["ledger"], on_handoff=handed.append)
    lead, config = await desk.warm(), RunConfig(input_guardrails=[slow])
    handed.clear()
    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(lead, "Refund invoice 13", streams, run_config=config)
    assert (handed, desk.called) == ([], [])
    await run(lead, "Refund invoice 14", streams, run_config=config)
    assert (len(handed), desk.called) == (1, ["ledger"])


@pytest.mark.parametrize("api", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
async def test_a_streamed_sure_turn_has_stocks_events_and_counts_no_request(model_server, api):
    def kinds(result):
        return [getattr(each, "name", each.type) for each in result.events if "raw" not in each.type]

    desk = Desk(model_server, api)
    stock = await run(desk.lead, "Refund invoice 70", streams=True)
    ours = await run(await desk.warm(), "Refund invoice 70", streams=True)
    assert (kinds(ours), ours.final_output, ours.last_agent) == (
        kinds(stock),
        "ledger is done.",
        stock.last_agent,
    )
    assert (desk.called, ours.context_wrapper.usage.requests) == (["ledger"], 1)


async def test_an_input_filter_and_a_session_see_the_handoff_and_no_model_does(desk):
    def forget_the_past(data):
        seen.append([item.type for item in data.new_items])
        return data.clone(input_history=data.input_history[-1:])

    seen, session = [], SQLiteSession("ticket-1")
    desk.lead.handoffs[1] = handoff(desk.agents["forge"], input_filter=forget_the_past)
    routed(desk.lead)
    await teach(
        lambda request: Runner.run(desk.lead, [{"role": "user", "content": request}]), team_of(desk.lead)
    )
    desk.server.requests.clear()
    result = await Runner.run(desk.lead, "Fix Python bug 70", session=session)
    assert seen[-1] == ["handoff_call_item", "handoff_output_item"]
    assert [item.get("type") for item in await session.get_items()][1:3] == [
        "function_call",
        "function_call_output",
    ]
    await Runner.run(result.last_agent, "Thanks", session=session)
    assert desk.called == ["forge", "forge"]
    sent = [message["content"] for message in desk.server.requests[-1]["messages"]]
    assert sent == ["Fix Python bug 70", "forge is done.", "Thanks"]


async def test_a_handoff_that_is_not_enabled_is_not_taken(desk):
    desk.lead.handoffs[0] = handoff(desk.agents["ledger"], is_enabled=lambda run, _: run.context != "guest")
    result = await Runner.run(await desk.warm(), "Refund invoice 70", context="guest")
    assert result.last_agent is desk.lead


async def test_a_handoff_whose_input_only_the_model_can_write_stays_with_it(desk):
    class Escalation(BaseModel):
        reason: str

    reasons = []
    desk.lead.handoffs[0] = handoff(
        desk.agents["ledger"], on_handoff=lambda _, given: reasons.append(given.reason), input_type=Escalation
    )
    lead = await desk.warm()
    for request in ("Refund invoice 70", "Fix Python bug 70"):
        await Runner.run(lead, request)
    assert (desk.called, reasons[-1]) == (["boss", "ledger", "forge"], "Refund invoice 70")


@streaming
async def test_the_model_is_called_wherever_the_server_holds_the_conversation(desk, streams):
    lead = await desk.warm()
    first = await run(lead, "Refund invoice 70", streams)
    held = {"previous_response_id": first.last_response_id, "conversation_id": "conv_1"}
    for option, value in (*held.items(), ("auto_previous_response_id", True)):
        desk.server.requests.clear()
        await run(lead, "Fix Python bug 70", streams, **{option: value})
        assert desk.called == ["boss", "forge"]
        assert last_said(desk.server.requests[-1]) == "Fix Python bug 70"


async def test_a_models_name_goes_to_the_runs_provider_with_stocks_settings(desk):
    def sent_to_lead():
        return desk.server.calls_to("gpt-5")[-1]["sent"]

    desk.server.script = lambda _: "Hello."
    lead = Agent("lead", model="gpt-5", handoffs=desk.lead.handoffs)
    config = RunConfig(model_provider=OpenAIProvider(openai_client=client_at(desk.server.url)))
    await Runner.run(lead, "Hello", run_config=config)
    stock = sent_to_lead()
    await Runner.run(routed(lead), "Hello", run_config=config)
    assert sent_to_lead() == stock is not sent_to_lead()
    result = await Runner.run(routed(desk.lead), "Hello", run_config=replace(config, model="gpt-5"))
    assert decisions(result), "The run's own model is routed too."


async def test_a_forced_tool_choice_is_left_to_the_model(desk):
    config = RunConfig(model_settings=ModelSettings(tool_choice="none"))
    await Runner.run(await desk.warm(), "Refund invoice 70", run_config=config)
    assert desk.called[0] == "boss"


async def test_a_request_that_is_handed_back_goes_to_the_model_and_a_new_subject_does_not(desk):
    def answer(request):
        if request["model"] in ("ledger", "forge") and last_said(request) != "Refund invoice 70":
            return tool_calls(("transfer_to_lead", {}))
        return tool_calls(("transfer_to_quill", {})) if request["model"] == "boss" else "Done."

    desk.agents["ledger"].handoffs = desk.agents["forge"].handoffs = [desk.lead]
    lead = await desk.warm()
    desk.server.script = answer
    first = await Runner.run(lead, "Refund invoice 70")

    async def follow_up(request):
        desk.server.requests.clear()
        await Runner.run(first.last_agent, [*first.to_input_list(), {"role": "user", "content": request}])
        return desk.called

    assert ["ledger", "quill"] in [await follow_up(f"Write blog post {number}") for number in range(11)]
    assert await follow_up("Refund invoice 72") == ["ledger", "boss", "quill"]
    desk.server.requests.clear()
    await Runner.run(lead, "Fix Python bug 71")
    assert desk.called == ["forge", "boss", "quill"]


@streaming
async def test_a_correction_replaces_the_models_own_handoff(desk, streams):
    lead = routed(desk.lead)
    [decision] = decisions(await run(lead, "Refund invoice 7", streams))
    team_of(lead).feedback(decision.id, right=False, instead="quill")
    result = await run(lead, "Refund invoice 7", streams)
    assert result.last_agent.name == "quill"
    assert "transfer_to_ledger" not in str([getattr(e, "data", "") for e in getattr(result, "events", ())])


@streaming
async def test_a_fallback_acts_when_the_model_fails(desk, streams):
    desk.server.script = lambda request: 500 if request["model"] == "boss" else "Done."
    result = await run(routed(desk.lead, fallback="quill"), "Hello", streams)
    assert result.last_agent.name == "quill"


@pytest.mark.parametrize("as_tools", [False, True])
async def test_a_vetoed_member_is_refused_though_the_model_calls_it(desk, as_tools):
    if as_tools:
        desk.lead.tools, desk.lead.handoffs = [each.as_tool(None, "") for each in desk.lead.handoffs], []
    lead = routed(desk.lead, plugins=[Veto()])
    await Runner.run(lead, "Refund the forbidden invoice")
    assert desk.called == ["boss", "boss"]
    assert "may not take this request" in desk.server.requests[-1]["messages"][-1]["content"]
    await Runner.run(lead, "Refund invoice 7")
    assert "ledger" in desk.called


async def test_a_sure_call_to_an_agent_tool_awaits_approval_and_the_lead_is_told_its_result(desk):
    async def is_large(context, arguments, call_id):
        return "70" in arguments["input"]

    tools = [
        each.as_tool(None, each.handoff_description, needs_approval=is_large) for each in desk.lead.handoffs
    ]
    desk.lead.tools, desk.lead.handoffs = tools, []
    paused = await Runner.run(await desk.warm(), "Refund invoice 70")
    assert desk.called == []
    (state := paused.to_state()).approve(*paused.interruptions)
    await Runner.run(desk.lead, state)
    assert desk.called == ["ledger", "boss"]
    [told] = desk.server.requests[-1]["messages"]
    assert told["role"] == "user" and "ledger is done." in told["content"]


async def test_a_trace_shows_the_decision_and_the_handoff(desk):
    class Collector(TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

        def on_span_end(self, span):
            spans.append(span.span_data.export())

    spans, lead = [], await desk.warm()
    set_trace_processors([Collector()])
    set_tracing_disabled(False)
    try:
        [decision] = decisions(await Runner.run(lead, "Refund invoice 70"))
    finally:
        set_tracing_disabled(True)
    facts = {"decision": decision.id, "member": "ledger", "reason": "directory"}
    assert {"type": "custom", "name": "whoknows", "data": facts} in spans
    assert {"type": "handoff", "from_agent": "lead", "to_agent": "ledger"} in spans


async def test_the_leads_model_writes_the_examples_of_a_warm_up(desk):
    desk.server.script = lambda request: (
        json.dumps(["Refund it", "Fix it"]) if not request["tools"] else "Hi."
    )
    await Runner.run(routed(desk.lead, warm_up=True), "Hello")
    assert team_of(desk.lead).warm_up(selector=str).examples


def test_mistakes_and_a_changed_sdk_are_named(desk, monkeypatch):
    with pytest.raises(UsageError, match="ledger has nobody to route to"):
        routed(desk.agents["ledger"])
    with pytest.raises(UsageError, match="no option 'tolerence'"):
        routed(desk.lead, tolerence=0)
    with pytest.raises(UsageError, match="not routed"):
        team_of(desk.lead)
    monkeypatch.delattr(run_loop, "get_new_response")
    with pytest.raises(UsageError, match=r"run_loop\.get_new_response"):
        runner.step_in(print, print)
