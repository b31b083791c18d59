"""Runs every command of the guide, in order, on a real LangGraph service whose model is scripted."""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_supervisor import create_supervisor
from typer.testing import CliRunner

from chat import owner, requests
from model_server import tool_calls
from stores import postgres, postgres_url  # noqa: F401
from whoknows import Team
from whoknows_cli import app

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/production.md").read_text("utf-8")
SERVICE = ROOT / "examples/service"
ANSWER = "That is taken care of."
LOGGED, UNSEEN = requests(72)[:40], requests(72)[40:]


def model(request):
    said = "\n".join(str(message["content"]) for message in request["messages"])
    if said.startswith("A router sends"):
        member = re.search(r"should go to (\w+)", said)
        examples = [f"- {text}" for text, name in UNSEEN if member and name == member[1]]
        return "{}" if "JSON object" in said else "\n".join(examples) or '["Tell me a joke"]'
    if said.startswith("Your work"):
        return ANSWER
    if request.get("tools"):
        return "Glad to help." if ANSWER in said else tool_calls((f"transfer_to_{owner(said)}", {}))
    return "FINISH" if ANSWER in said else owner(said)


def log_the_stock_service():
    chat = ChatOpenAI(model="gpt-4o-mini")
    agents = [
        create_agent(chat, name=name, system_prompt="Your work") for name in ("ledger", "forge", "quill")
    ]
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        graph = create_supervisor(agents, model=chat).compile(checkpointer=saver)
        for text, _ in LOGGED:
            graph.invoke(
                {"messages": [("user", text)]}, {"configurable": {"thread_id": text}}, durability="exit"
            )


def test_the_guide_takes_a_service_through_all_four_steps(model_server, postgres_url, monkeypatch, capsys):  # noqa: F811
    model_server.script = model
    monkeypatch.setenv("OPENAI_BASE_URL", model_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    monkeypatch.setenv("PRODUCTION", postgres_url)
    shutil.copytree(SERVICE, ".", dirs_exist_ok=True)
    log_the_stock_service()

    runs = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).replace("\\\n", "").splitlines():
        model_server.requests.clear()
        match [os.path.expandvars(word) for word in shlex.split(line)]:
            case ["export", setting]:
                monkeypatch.setenv(*setting.split("=", 1))
            case ["python", *arguments]:
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0], run_name="__main__")
                runs.append(("service", capsys.readouterr().out, len(model_server.requests)))
            case [program, command, *arguments]:
                result = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
                assert (program, result.exit_code) == ("whoknows", 0), (line, result.output)
                runs.append((command, result.stdout, len(model_server.requests)))

    def outputs(name):
        return [output for command, output, _ in runs if command == name]

    calls = {command: count for command, _, count in runs if count}
    assert calls.keys() == {"warm-up", "service"} and calls["warm-up"] == 3 + 1
    assert re.search(rf"Turns: +{2 * len(LOGGED)}\b", outputs("replay")[0])
    trained, shipped = outputs("check")
    assert trained == shipped and " 0 wrong" in shipped
    assert outputs("service") == [f"ledger: {ANSWER}\nforge: {ANSWER}\nquill: {ANSWER}\n"]
    asked = calls["service"] - 3  # Each request also makes one call for its agent.
    assert asked <= 2  # The stock supervisor makes 6. A sure turn may still be checked.
    assert outputs("directory")[0].startswith(f"support: {6 - asked} of 6 turns needed no selector")
    with Team.reopen("support", "trained.db") as before, Team.reopen("support") as after:
        assert before.instructions == after.instructions
        assert before.lines() == after.lines()


def test_the_guides_change_is_the_one_in_the_example():
    added = re.findall(r"^\+(.+)", GUIDE, re.MULTILINE)
    assert added and set(added) <= set((SERVICE / "service.py").read_text().splitlines())
