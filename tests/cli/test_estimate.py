"""A stock router's log is replayed, and the same requests go through the adapter. Models are scripted.

The two SDKs are in tests/sdks/test_logs.py.
"""

import json
import random

import agent_framework
import autogen
import pytest
from agent_framework import observability
from agent_framework.openai import OpenAIChatCompletionClient as FrameworkClient
from agent_framework.orchestrations import GroupChatBuilder
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
from crewai import LLM, Agent, Crew, Process, Task
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

import whoknows
import whoknows_agent_framework
import whoknows_autogen
import whoknows_autogen_classic
import whoknows_crewai
from chat import MEMBERS, requests
from cli.routers import deep_agent, hand_written, model, stock_supervisor, subagent_tools, supervised
from cli.traffic import SPECIALISTS, Traffic, assert_estimate_holds, replay, saved
from whoknows_langgraph import RoutingMiddleware, create_supervisor

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

RULES = "Send each request to a specialist."
WORK = requests(72)
SIGNED_OFF = [(text, [member, "boss"]) for text, member in WORK]


def checkpointed(graph):
    """The host that runs `graph(url, store, saver)` with a thread for each request."""

    async def host(url, texts, store):
        with SqliteSaver.from_conn_string(":memory:" if store else "checkpoints.db") as saver:
            saver.conn.execute("PRAGMA synchronous = OFF")
            compiled = graph(url, store, saver)
            for number, text in enumerate(texts):
                config = {"configurable": {"thread_id": f"{store} {number}"}}
                compiled.invoke({"messages": [("user", text)]}, config, durability="sync")
        return "checkpoints.db"

    return host


@checkpointed
def supervisor(url, store, saver):
    if not store:
        return stock_supervisor(url, prompt=RULES).compile(saver)
    agents, router = supervised(url)
    return create_supervisor(
        agents, model=router, prompt=RULES, descriptions=SPECIALISTS, store=store
    ).compile(saver)


async def test_a_langgraph_supervisor(model_server):
    work = list(WORK)
    work[20:50:7] = [
        (f"{text}, then draft an article on it", {member: 0, "quill": 0}) for text, member in work[20:50:7]
    ]
    work[25:50:9] = [("Good morning", [])] * 3
    await assert_estimate_holds(model_server, supervisor, work, prompt=RULES)


async def test_a_supervisor_that_routes_at_random_is_not_flattered(model_server):
    lots = random.Random(0)
    texts = Traffic(model_server).play([(text, lots.choice([*SPECIALISTS])) for text, _ in requests(40)])
    report = replay(await supervisor(model_server.url, texts, None))
    assert (report["turns"], report["finishes"]["turns"]) == (80, 40)
    assert report["saved"] - report["finishes"]["saved"] < 20


async def test_a_create_agent_lead(model_server):
    @checkpointed
    def host(url, store, saver):
        tools = subagent_tools(url)
        middleware = [RoutingMiddleware(tools, store=store)] if store else []
        return create_agent(
            model(url, "router"), tools, system_prompt="Ask one.", middleware=middleware, checkpointer=saver
        )

    await assert_estimate_holds(
        model_server, host, WORK, {f"ask_{name}": text for name, text in SPECIALISTS.items()}, prompt=None
    )


async def test_deepagents(model_server):
    @checkpointed
    def host(url, store, saver):
        middleware = [RoutingMiddleware(SPECIALISTS, store=store)] if store else []
        return deep_agent(url, middleware=middleware, checkpointer=saver)

    await assert_estimate_holds(model_server, host, WORK, prompt=None)


async def test_a_hand_written_router(model_server):
    @checkpointed
    def host(url, store, saver):
        graph = hand_written(url, whoknows.routes(SPECIALISTS, store=store)) if store else hand_written(url)
        return graph.compile(saver)

    await assert_estimate_holds(model_server, host, WORK, prompt=None)


async def test_autogen(model_server):
    async def host(url, texts, store):
        def client(name):
            info = {
                "vision": False,
                "function_calling": True,
                "json_output": False,
                "structured_output": False,
            }
            return OpenAIChatCompletionClient(
                model=name, base_url=url, api_key="-", model_info=info | {"family": "unknown"}
            )

        agents = [AssistantAgent(name, client(name), description=text) for name, text in MEMBERS.items()]
        select = whoknows_autogen.selector_func(agents, store=store) if store else None
        chat, states = SelectorGroupChat(agents, client("router"), max_turns=2, selector_func=select), []
        for text in texts:
            await chat.run(task=text)
            states.append(await chat.save_state())
            await chat.reset()
        return saved(*states)

    await assert_estimate_holds(model_server, host, SIGNED_OFF, MEMBERS)


async def test_classic_autogen(model_server):
    async def host(url, texts, store):
        def config(name):
            return {"config_list": [{"model": name, "base_url": url, "api_key": "-", "price": [0, 0]}]}

        agents = [
            autogen.ConversableAgent(
                name, description=text, llm_config=config(name), human_input_mode="NEVER"
            )
            for name, text in MEMBERS.items()
        ]
        method = "auto"
        if store:
            method = whoknows_autogen_classic.speaker_selection_method(
                agents, llm_config=config("router"), store=store
            )
        chat = autogen.GroupChat(agents, max_round=3, speaker_selection_method=method)
        manager, logs = autogen.GroupChatManager(chat, llm_config=config("router"), silent=True), []
        person = autogen.ConversableAgent("Admin", human_input_mode="NEVER")
        for text in texts:
            person.initiate_chat(manager, message=text, silent=True)
            logs.append(list(chat.messages))
        return saved(*logs)

    await assert_estimate_holds(model_server, host, SIGNED_OFF, MEMBERS)


async def test_agent_framework(model_server, tracing, monkeypatch):
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: tracing)

    async def host(url, texts, store):
        def client(name):
            return FrameworkClient(model=name, base_url=url, api_key="-")

        for setting in ("enable_instrumentation", "enable_sensitive_data"):
            monkeypatch.setattr(observability.OBSERVABILITY_SETTINGS, setting, not store)
        agents = [
            agent_framework.Agent(client(name), name=name, description=text)
            for name, text in SPECIALISTS.items()
        ]
        if store:
            select = whoknows_agent_framework.selection_func(agents, client=client("router"), store=store)
            routing = {"selection_func": select, "termination_condition": select.finished}
        else:
            routing = {"orchestrator_agent": agent_framework.Agent(client("router"), name="chair")}
        for text in texts:
            await GroupChatBuilder(participants=agents, **routing).build().run(text)
        return None if store else saved(*tracing.finished())

    await assert_estimate_holds(model_server, host, WORK)


async def test_crewai(model_server, monkeypatch, tmp_path):
    """A stock manager makes two calls for a task, so the measure is the tasks that needed it at all."""
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    cards = {
        name: {"role": name, "goal": goal, "backstory": "Skilled."} for name, goal in SPECIALISTS.items()
    }

    async def host(url, texts, store):
        def llm(name):
            return LLM(model=f"openai/{name}", base_url=url, api_key="-")

        agents, outputs = [Agent(**card, llm=llm(name)) for name, card in cards.items()], []
        if store:
            management = {"manager_agent": whoknows_crewai.manager(llm("router"), store=store)}
        else:
            management = {"manager_llm": llm("router")}
        for text in texts:
            tasks = [Task(description=text, expected_output="An answer")]
            crew = Crew(agents=agents, tasks=tasks, process=Process.hierarchical, **management)
            outputs.append(json.loads((await crew.kickoff_async()).model_dump_json()))
        return saved(*outputs)

    await assert_estimate_holds(model_server, host, requests(60), cards, most_calls=1)
