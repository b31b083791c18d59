"""Each log that the Agents SDK or ADK writes must give the same turns."""

import pytest
from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, SQLiteSession, handoff
from agents.tracing import get_trace_provider, set_trace_provider, trace
from agents.tracing.provider import DefaultTraceProvider
from google import genai
from google.adk import runners, telemetry
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models import Gemini
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.agent_tool import AgentTool
from openai import AsyncOpenAI
from openinference.instrumentation.google_adk import GoogleADKInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from chat import requests
from cli.traffic import (  # noqa: F401
    REPLY,
    SPECIALISTS,
    Traffic,
    assert_estimate_holds,
    names,
    read,
    refusal,
    saved,
    tracing,
    turns,
)
from model_server import tool_calls
from whoknows_adk import RoutingPlugin
from whoknows_openai_agents import routed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

WORK = [("Refund it", "ledger"), ("Fix the bug", "forge"), ("Hello", [])]
TURNS = [("Refund it", "ledger"), ("Fix the bug", "forge"), ("Hello", "FINISH")]


def openai_agent(url, name, model=None, api=OpenAIResponsesModel, **options):
    return Agent(name, model=api(model or name, AsyncOpenAI(base_url=url, api_key="-")), **options)


def openai_lead(url, shape, api=OpenAIResponsesModel):
    agents = [
        openai_agent(url, name, api=api, handoff_description=text) for name, text in SPECIALISTS.items()
    ]
    if shape == "hand-offs":
        return openai_agent(url, "triage", "router", api, handoffs=agents)
    tools = [agent.as_tool(agent.name, agent.handoff_description) for agent in agents]
    return openai_agent(url, "lead", "router", api, tools=tools)


@pytest.fixture
def openinference(tracing):  # noqa: F811
    """The Agents SDK traces to OpenInference alone, and not to OpenAI."""
    earlier, provider = get_trace_provider(), DefaultTraceProvider()
    provider.set_disabled(False)
    set_trace_provider(provider)
    OpenAIAgentsInstrumentor().instrument(tracer_provider=tracing)
    yield tracing
    OpenAIAgentsInstrumentor().uninstrument()
    set_trace_provider(earlier)


@pytest.mark.parametrize("api", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
@pytest.mark.parametrize("shape", ["hand-offs", "agent tools"])
async def test_the_agents_sdks_items_sessions_and_spans(model_server, openinference, shape, api):
    lead, items = openai_lead(model_server.url, shape, api), []
    for text in Traffic(model_server).play(WORK):
        session = SQLiteSession(text, "sessions.db")
        items.append((await Runner.run(lead, text, session=session)).to_input_list())
        session.close()
    spans = read(saved(*openinference.finished()))
    # Only a trace shows that an agent ran inside a tool.
    members = spans.conversations[0].members if shape == "agent tools" else ()
    for log in (spans, read(saved(*items), members), read("sessions.db", members)):
        assert (turns(log), names(log), log.remarks.left_out) == (TURNS, ["forge", "ledger"], {})
        assert [each["content"] for each in log.conversations[0].messages] == ["Refund it", REPLY]
        assert log.rules.whole == (shape == "hand-offs")


async def test_a_follow_up_at_the_last_agent_is_no_turn(model_server, openinference):
    desk = openai_agent(model_server.url, "Ledger Desk", "ledger")
    targets = [handoff(desk, tool_name_override="escalate_ledger"), openai_agent(model_server.url, "forge")]
    agent, items = openai_agent(model_server.url, "triage", "router", handoffs=targets), []
    for text in Traffic(model_server).play([("Refund it", "ledger"), ("The second one", [])]):
        with trace("support", group_id="one"):
            outcome = await Runner.run(agent, [*items, {"role": "user", "content": text}])
        agent, items = outcome.last_agent, outcome.to_input_list()
    for records in ([items], openinference.finished()):
        log = read(saved(*records))
        assert turns(log) == [("Refund it", "Ledger Desk")]
        assert log.remarks.left_out == {"turns that a member took with no call by the router": 1}


def adk_agent(url, name, model=None, **options):
    client = genai.Client(api_key="-", http_options={"base_url": url})
    return LlmAgent(name=name, model=Gemini(model=model or name, client=client), **options)


def adk_lead(url, shape):
    agents = [adk_agent(url, name, description=text) for name, text in SPECIALISTS.items()]
    reach = {"sub_agents": agents} if shape == "transfers" else {"tools": list(map(AgentTool, agents))}
    return adk_agent(url, "root", "router", **reach)


async def adk_sessions(root, conversations, plugins=()):
    """Each conversation is its user's messages."""
    service, sessions = SqliteSessionService("sessions.db"), []
    runner = runners.Runner(agent=root, app_name="shop", session_service=service, plugins=list(plugins))
    for texts in conversations:
        session = await service.create_session(app_name="shop", user_id="ann")
        for text in texts:
            said = genai.types.UserContent(text)
            async for _ in runner.run_async(user_id="ann", session_id=session.id, new_message=said):
                pass
        sessions.append(await service.get_session(app_name="shop", user_id="ann", session_id=session.id))
    return sessions


@pytest.mark.parametrize("tracer", ["GenAI", "ADK's first format", "OpenInference"])
@pytest.mark.parametrize("shape", ["transfers", "agent tools"])
async def test_adks_sessions_and_spans(model_server, tracing, monkeypatch, request, shape, tracer):  # noqa: F811
    monkeypatch.setattr(telemetry.tracer, "_real_tracer", tracing.get_tracer("adk"))
    if tracer == "GenAI":
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    elif tracer == "OpenInference":
        GoogleADKInstrumentor().instrument(tracer_provider=tracing)
        request.addfinalizer(GoogleADKInstrumentor().uninstrument)
    else:
        monkeypatch.setenv("ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN", "1")
    texts = Traffic(model_server).play(WORK)
    sessions = await adk_sessions(adk_lead(model_server.url, shape), ([text] for text in texts))
    spans = read(saved(*tracing.finished()))
    members = spans.conversations[0].members if shape == "agent tools" else ()
    dumps = [[each.model_dump(mode="json", by_alias=camel) for each in sessions] for camel in (True, False)]
    for log in (spans, read("sessions.db", members), *(read(saved(each), members) for each in dumps)):
        assert (turns(log), names(log), log.remarks.left_out) == (TURNS, ["forge", "ledger"], {})
        assert [each["content"] for each in log.conversations[0].messages] == ["Refund it", REPLY]


async def test_a_sub_agent_that_keeps_the_conversation_and_then_transfers_back(model_server):
    def transfer(name):
        return tool_calls(("transfer_to_agent", {"agent_name": name}))

    replies = iter([transfer("ledger"), REPLY, REPLY, transfer("root"), transfer("forge"), REPLY])
    model_server.script = lambda _: next(replies)
    await adk_sessions(adk_lead(model_server.url, "transfers"), [["Refund it", "The second", "Fix the bug"]])
    log = read("sessions.db")
    assert (turns(log), names(log), log.rules.router) == (TURNS[:2], ["forge", "ledger"], "root")
    assert log.remarks.left_out == {"turns that a member took with no call by the router": 2}


async def test_a_sequence_of_agents_is_refused(model_server):
    agents = [adk_agent(model_server.url, name) for name in SPECIALISTS]
    await adk_sessions(SequentialAgent(name="steps", sub_agents=agents), [["Refund it"]])
    assert "no router chose among agents" in refusal("sessions.db")


async def test_the_estimate_for_the_agents_sdk(model_server):
    async def host(url, texts, store):
        triage = openai_lead(url, "hand-offs")
        triage = routed(triage, store=store) if store else triage
        return saved(*[(await Runner.run(triage, text)).to_input_list() for text in texts])

    await assert_estimate_holds(model_server, host, requests(72), prompt=None)


async def test_the_estimate_for_adk(model_server):
    async def host(url, texts, store):
        plugins = [RoutingPlugin(store=store)] if store else []
        sessions = await adk_sessions(adk_lead(url, "transfers"), ([text] for text in texts), plugins)
        return saved(*(each.model_dump(mode="json") for each in sessions))

    await assert_estimate_holds(model_server, host, requests(72), prompt=None)
