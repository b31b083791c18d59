"""A stock router's log is replayed, and the same requests go through the adapter. Models are scripted."""

import json
import random
from pathlib import Path

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
from crewai import LLM, Agent, Crew, Process, Task
from typer.testing import CliRunner

from chat import MEMBERS, requests
from cli.routers import stock_supervisor, supervised
from cli.traffic import REPLY, SPECIALISTS, Traffic
from whoknows import Team
from whoknows_autogen import selector_func
from whoknows_cli import app
from whoknows_crewai import manager
from whoknows_langgraph import create_supervisor

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def replay(records, *options, members=SPECIALISTS):
    Path("log.jsonl").write_text("\n".join(json.dumps(record, default=str) for record in records))
    Path("members.json").write_text(json.dumps(members))
    arguments = ["replay", "log.jsonl", "--members", "members.json", "--json", *options]
    outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.stderr
    return json.loads(outcome.stdout)


def assert_close(report, turns, asked):
    estimate, live = report["saved"] / report["turns"], 1 - asked / turns
    print(f"estimate {estimate:.1%}, live {live:.1%}, of {turns} turns")
    assert report["turns"] == turns
    assert 0.1 < live < 0.98
    assert estimate == pytest.approx(live, abs=0.05)


def dumps(graph, traffic, work):
    states = (graph.invoke({"messages": [("user", text)]}) for text in traffic.play(work))
    return [{"messages": [message.model_dump() for message in state["messages"]]} for state in states]


def test_langgraph(model_server):
    traffic, work = Traffic(model_server), requests(48)
    work[20::7] = [
        (f"{text}, then draft an article on it", [member, "quill"]) for text, member in work[20::7]
    ]
    work[25::9] = [("Good morning", [])] * 3
    work = [(text, [*dict.fromkeys(route)] if isinstance(route, list) else route) for text, route in work]
    log = dumps(stock_supervisor(model_server.url).compile(), traffic, work)
    turns = traffic.router_calls()
    agents, model = supervised(model_server.url)
    dumps(create_supervisor(agents, model=model, descriptions=SPECIALISTS).compile(), traffic, work)
    assert_close(replay(log), turns, traffic.router_calls())

    replay(log, "--learn", "--store", "warm.db")
    with Team(SPECIALISTS, store="warm.db") as team:
        assert [team.expert(text) for text, _ in work[:5]] == [member for _, member in work[:5]]


def test_a_supervisor_that_routes_at_random_is_not_flattered(model_server):
    lots = random.Random(0)
    work = [(text, lots.choice([*SPECIALISTS])) for text, _ in requests(40)]
    report = replay(dumps(stock_supervisor(model_server.url).compile(), Traffic(model_server), work))
    assert (report["turns"], report["finishes"]["turns"]) == (80, 40)
    assert report["saved"] - report["finishes"]["saved"] < 20


async def test_autogen(model_server):
    def client(model):
        info = {"vision": False, "function_calling": True, "json_output": False, "structured_output": False}
        info["family"] = "unknown"
        return OpenAIChatCompletionClient(
            model=model, base_url=model_server.url, api_key="-", model_info=info
        )

    async def states(**selection):
        chat, saved = SelectorGroupChat(agents, router, max_turns=2, **selection), []
        for text in traffic.play([(text, [member, "boss"]) for text, member in requests(40)]):
            results.append((await chat.run(task=text)).model_dump())
            saved.append(await chat.save_state())
            await chat.reset()
        return saved

    traffic, router, results = Traffic(model_server), client("router"), []
    agents = [AssistantAgent(name, client(name), description=text) for name, text in MEMBERS.items()]
    log, turns = await states(), traffic.router_calls()
    await states(selector_func=selector_func(agents, model_client=router))
    assert_close(replay(log, members=MEMBERS), turns, traffic.router_calls())
    assert replay(results[:3], members=MEMBERS) == replay(log[:3], members=MEMBERS)


def test_crewai(model_server, monkeypatch, tmp_path):
    """A stock manager makes two calls for a task, so the measure is the tasks that needed it at all."""
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))

    def llm(model):
        return LLM(model=f"openai/{model}", base_url=model_server.url, api_key="-")

    def outputs(**management):
        for text in traffic.play(requests(30)):
            tasks = [Task(description=text, expected_output="An answer")]
            crew = Crew(agents=agents, tasks=tasks, process=Process.hierarchical, **management)
            yield json.loads(crew.kickoff().model_dump_json()), traffic.router_calls()

    traffic = Traffic(model_server)
    cards = {
        name: {"role": name, "goal": goal, "backstory": "Skilled."} for name, goal in SPECIALISTS.items()
    }
    agents = [Agent(**card, llm=llm(name)) for name, card in cards.items()]
    log = [output for output, _ in outputs(manager_llm=llm("router"))]
    live = list(outputs(manager_agent=manager(llm("router"))))
    assert {output["raw"] for output, _ in live} == {REPLY}
    assert_close(replay(log, members=cards), len(log), sum(calls > 0 for _, calls in live))
