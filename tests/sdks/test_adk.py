"""`RoutingPlugin`, on the real ADK and Gemini's client. The server refuses a call that is unsigned."""

import json
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google import genai
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models import Gemini, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool
from google.genai import types
from pydantic import BaseModel

from conformance.cases import CARD, MEMBERS
from model_server import tool_calls
from sdks.desk import BriefedCases, Veto, last_said, teach, who_is_asked
from whoknows import UsageError, hookimpl
from whoknows.adapting import DECISION_KEY
from whoknows_adk import RoutingPlugin

CLIENTS = {}


def agent_at(url, name, model=None, **fields):
    if url not in CLIENTS:  # A client is slow to make.
        CLIENTS[url] = genai.Client(api_key="-", http_options={"base_url": url})
    return LlmAgent(name=name, model=Gemini(model=model or name, client=CLIENTS[url]), **fields)


@pytest.fixture(autouse=True)
async def close_clients():
    yield
    while CLIENTS:
        await CLIENTS.popitem()[1].aio.aclose()


class Chat:
    """Conversations with an agent."""

    def __init__(self, lead, *plugins, streams=False):
        self.runner = InMemoryRunner(app=App(name="desk", root_agent=lead, plugins=[*plugins]))
        self.config = RunConfig(streaming_mode=StreamingMode.SSE if streams else StreamingMode.NONE)

    async def start(self, request, earlier=(), state=None):
        sessions = self.runner.session_service
        self.session = await sessions.create_session(app_name="desk", user_id="ada", state=state)
        for event in earlier:
            await sessions.append_event(self.session, event)
        return await self.say(request)

    async def say(self, request):
        events = self.runner.run_async(
            user_id="ada",
            session_id=self.session.id,
            new_message=types.UserContent(request),
            run_config=self.config,
        )
        return [event async for event in events]


def ids_in(events):
    return [
        each.custom_metadata[DECISION_KEY] for each in events if DECISION_KEY in (each.custom_metadata or {})
    ]


class AdkCases(BriefedCases):
    streams = False

    def build(self, url, members, prompt, model, **options):
        agents = [
            agent_at(url, name, description=text, disallow_transfer_to_parent=True)
            for name, text in members.items()
        ]
        staff = {"tools": [*map(AgentTool, agents)]} if self.takes_tasks else {"sub_agents": agents}
        lead = agent_at(url, "lead", model, instruction=prompt, **staff)
        chat = Chat(lead, plugin := RoutingPlugin(**options), streams=self.streams)

        async def play(request, history):
            return ids_in(
                await chat.start(request, [event for each in history for event in self.events(each)])
            )

        return plugin.team_of(lead), play

    def events(self, message):
        def event(author, role, **part):
            return Event(author=author, content=types.Content(role=role, parts=[types.Part(**part)]))

        def call(name, **arguments):
            return event("lead", "model", function_call={"id": "adk-1", "name": name, "args": arguments})

        def result(name, text):
            return event(
                "lead", "user", function_response={"id": "adk-1", "name": name, "response": {"result": text}}
            )

        name, text = message.get("name"), message.get("content")
        if message.get("tool_calls"):
            return [call(message["tool_calls"][0]["name"])]
        if message["role"] == "tool":
            return [result(name, text)]
        if message["role"] == "user":
            return [event("user", "user", text=text)]
        if not name:
            return [event("lead", "model", text=text)]
        if self.takes_tasks:
            return [call(name, request="-"), result(name, text), event("lead", "model", text=text)]
        transfer = "transfer_to_agent"
        return [call(transfer, agent_name=name), result(transfer, None), event(name, "model", text=text)]

    def reply(self, request, member, task):
        tools = [each["function"]["name"] for each in request["tools"]]
        if member in tools:
            return tool_calls((member, {"request": task}))
        return tool_calls(("transfer_to_agent", {"agent_name": member})) if member else "All done."


class TestTransfers(AdkCases):
    pass


class TestAgentToolsStreamed(AdkCases):
    streams, takes_tasks, stock_calls = True, True, 2


class Desk:
    """A root agent whose model goes by a request's first word."""

    def __init__(self, server):
        self.server = server
        self.agents = [agent_at(server.url, name, description=text) for name, text in MEMBERS.items()]
        server.script = self.answer

    def answer(self, request):
        if request["model"] != "boss":
            return f"{request['model']} is done."
        return AdkCases().reply(request, who_is_asked(request), last_said(request))

    def lead(self, as_tools=False, **fields):
        staff = {"tools": [*map(AgentTool, self.agents)]} if as_tools else {"sub_agents": self.agents}
        return agent_at(self.server.url, "lead", "boss", **staff | fields)

    async def warm(self, lead, *others, **options):
        chat = Chat(lead, plugin := RoutingPlugin(**options), *others)
        await teach(chat.start, plugin.team_of(lead))
        self.server.requests.clear()
        return chat

    @property
    def called(self):
        return [request["model"] for request in self.server.requests]


@pytest.fixture
def desk(model_server):
    return Desk(model_server)


def text(words):
    return LlmResponse(content=types.ModelContent(words))


async def test_later_plugins_and_the_agents_callbacks_all_run_and_may_stop_a_sure_turn(desk):
    class Audit(BasePlugin):
        async def before_model_callback(self, *, callback_context, llm_request):
            ran.append(f"plugin before {callback_context.agent_name}")

        async def after_model_callback(self, *, callback_context, llm_response):
            ran.append(f"plugin after {callback_context.agent_name}")

    def before(callback_context, llm_request):
        ran.append("before")
        return text("Blocked before.") if "13" in llm_request.contents[-1].parts[0].text else None

    def after(callback_context, llm_response):
        ran.append("after")
        return text("Blocked after.") if callback_context.state.get("guest") else None

    ran = []
    lead = desk.lead(before_model_callback=before, after_model_callback=after)
    chat = await desk.warm(lead, Audit("audit"))
    ran.clear()
    await chat.start("Refund invoice 70")
    assert ran[:4] == ["plugin before lead", "before", "plugin after lead", "after"]
    assert (await chat.start("Refund invoice 13"))[-1].content.parts[0].text == "Blocked before."
    assert (await chat.start("Refund invoice 71", state={"guest": True}))[-1].content.parts[
        0
    ].text == "Blocked after."
    assert desk.called == ["ledger"]

    await Chat(lead).start("Refund invoice 70")
    assert desk.called[1:] == ["boss", "ledger"], "A runner without the plugin is as it was."


async def test_a_task_is_the_request_as_a_callback_redacted_it(desk):
    def redact(callback_context, llm_request):
        part = llm_request.contents[0].parts[0]
        part.text = part.text.replace(CARD, "7")

    chat = await desk.warm(desk.lead(as_tools=True, before_model_callback=redact))
    await chat.start(f"Refund invoice {CARD}")
    assert desk.called == ["ledger", "boss"]
    assert CARD not in json.dumps(desk.server.requests)
    assert "ledger is done." in last_said(desk.server.requests[-1])


async def test_a_result_that_is_not_summed_up_is_the_members_and_not_the_users(desk, caplog):
    class Reader:
        @hookimpl
        def whoknows_decided(self, decision):
            read.append([(each.role, each.speaker) for each in decision.turn.messages])

    read, tools = [], [AgentTool(agent, skip_summarization=True) for agent in desk.agents]
    chat = await desk.warm(desk.lead(as_tools=True, tools=tools), plugins=[Reader()])
    await chat.start("Refund invoice 70")
    assert desk.called == ["ledger"] and "missing token usage" not in caplog.text
    await chat.say("Hello")
    assert read[-1] == [("user", None), ("member", "ledger"), ("user", None)]
    assert json.dumps(desk.server.requests[-1]["messages"]).count("ledger is done.") == 1


async def test_a_rule_beside_a_static_instruction_is_one_of_the_conditions(desk):
    chat = await desk.warm(desk.lead(static_instruction="You lead a desk.", instruction="Rules: {rule?}"))
    await chat.start("Refund invoice 70")
    await chat.start("Refund invoice 71", state={"rule": "never refund"})
    assert desk.called[:2] == ["ledger", "boss"]


async def test_a_request_that_is_sent_back_goes_to_the_model_and_a_new_subject_does_not(desk):
    def answer(request):
        said = [each["content"] for each in request["messages"] if each["role"] == "user"]
        latest = [each for each in said if not each.startswith("For context")][-1]
        if request["model"] in ("ledger", "forge") and latest != "Refund invoice 70":
            return tool_calls(("transfer_to_agent", {"agent_name": "lead"}))
        return AdkCases().reply(request, "quill" if request["model"] == "boss" else None, None)

    chat = await desk.warm(desk.lead())
    desk.server.script = answer

    async def follow_up(request):
        await chat.start("Refund invoice 70")
        desk.server.requests.clear()
        await chat.say(request)
        return desk.called

    assert ["ledger", "quill"] in [await follow_up(f"Write blog post {number}") for number in range(11)]
    assert await follow_up("Refund invoice 72") == ["ledger", "boss", "quill"]
    desk.server.requests.clear()
    await chat.start("Fix Python bug 71")
    assert desk.called == ["forge", "boss", "quill"]


async def test_each_lead_of_a_tree_has_a_team_and_the_options_for_its_own_members(desk):
    def answer(request):
        if request["model"] == "front":
            return tool_calls(("transfer_to_agent", {"agent_name": "lead"}))
        return AdkCases().reply(request, "forge" if request["model"] == "boss" else None, None)

    desk.server.script, lead = answer, desk.lead()
    root = agent_at(desk.server.url, "front", sub_agents=[lead, agent_at(desk.server.url, "other")])
    plugin = RoutingPlugin(name="desk", descriptions={"forge": "Code"}, fallback="quill")
    assert len(ids_in(await Chat(root, plugin).start("Fix Python bug 1"))) == 2
    teams = [plugin.team_of(each) for each in (root, lead)]
    assert [team.name for team in teams] == ["desk", "desk/lead"]
    assert teams[1].members[1].description == "Code"
    with pytest.raises(UsageError, match="quil"):
        RoutingPlugin(fallback="quil").team_of(root)
    with pytest.raises(UsageError, match="forge has no sub-agents"):
        plugin.team_of(desk.agents[1])


async def test_single_turn_agents_are_routed_unless_only_the_model_can_write_their_input(desk):
    class Bug(BaseModel):
        number: int

    def answer(request):
        is_bug = request["model"] == "boss" and who_is_asked(request) == "forge"
        return tool_calls(("forge", {"number": 1})) if is_bug else desk.answer(request)

    for agent in desk.agents:
        agent.mode = "single_turn"
    desk.agents[1].input_schema, desk.server.script = Bug, answer
    chat = await desk.warm(desk.lead())
    for request in ("Refund invoice 70", "Fix Python bug 70"):
        await chat.start(request)
    assert desk.called == ["ledger", "boss", "boss", "forge", "boss"]


async def test_a_leads_own_answer_is_streamed_as_in_stock(desk):
    def shown(events):
        return [(event.partial, event.content.parts[0].text) for event in events]

    lead = desk.lead()
    stock = await Chat(lead, streams=True).start("Hello")
    ours = await Chat(lead, RoutingPlugin(), streams=True).start("Hello")
    assert shown(ours) == shown(stock) and len(stock) > 1
    assert len(ids_in(ours)) == 1


async def test_a_correction_by_an_events_id_replaces_the_models_own_transfer(desk):
    chat = Chat(lead := desk.lead(), plugin := RoutingPlugin())
    [decision] = ids_in(await chat.start("Refund invoice 7"))
    plugin.team_of(lead).feedback(decision, right=False, instead="quill")
    assert (await chat.start("Refund invoice 7"))[-1].author == "quill"


async def test_when_the_model_fails_a_fallback_acts_or_else_the_agents_callback(desk):
    desk.server.script = lambda request: 400 if request["model"] == "boss" else "Done."
    lead = desk.lead(on_model_error_callback=lambda **_: text("Try later."))
    assert (await Chat(lead, RoutingPlugin()).start("Hello"))[-1].content.parts[0].text == "Try later."
    assert (await Chat(lead, RoutingPlugin(fallback="quill")).start("Hello"))[-1].author == "quill"


@pytest.mark.parametrize("as_tools", [False, True])
async def test_a_vetoed_member_is_refused_though_the_model_calls_it(desk, as_tools):
    chat = Chat(desk.lead(as_tools), RoutingPlugin(plugins=[Veto()]))
    await chat.start("Refund the forbidden invoice")
    assert desk.called == ["boss", "boss"]
    assert "may not take this request" in desk.server.requests[-1]["messages"][-1]["content"]
    await chat.start("Refund invoice 7")
    assert "ledger" in desk.called


async def test_the_leads_model_writes_the_examples_of_a_warm_up(desk):
    desk.server.script = lambda request: "Hi." if request["tools"] else json.dumps(["Refund it", "Fix it"])
    await Chat(lead := desk.lead(), plugin := RoutingPlugin(warm_up=True)).start("Hello")
    assert plugin.team_of(lead).warm_up(selector=str).examples


def test_a_child_that_is_forked_while_a_team_opens_can_open_its_own():
    parent, opening, forked = os.getpid(), threading.Event(), threading.Event()

    class Slow:
        @hookimpl
        def whoknows_team_opened(self):
            if os.getpid() == parent:
                opening.set()
                forked.wait(60)

    plugin = RoutingPlugin(plugins=[Slow()])
    lead = LlmAgent(name="lead", sub_agents=[LlmAgent(name=name, description=name) for name in MEMBERS])
    with ThreadPoolExecutor() as threads:
        threads.submit(plugin.team_of, lead)
        assert opening.wait(60)
        child = multiprocessing.get_context("fork").Process(target=plugin.team_of, args=[lead], daemon=True)
        child.start()
        forked.set()
    child.join(30)
    assert child.exitcode == 0
