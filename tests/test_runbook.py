"""Runs every command of the runbook, in order, beside a live team that a bad correction misleads."""

import json
import os
import re
import shlex
import shutil
import time
from pathlib import Path

from typer.testing import CliRunner

from chat import owner, requests, user
from whoknows import Conditions, Team
from whoknows_cli import app

ROOT = Path(__file__).parents[1]
RUNBOOK = (ROOT / "docs/runbook.md").read_text("utf-8")
RULES = "Send each request to one specialist."
REFUND = "I was charged twice for my order"


def run_section(title):
    """Runs the commands under a heading, and yields the output of each."""
    section = RUNBOOK.partition(f"## {title}\n")[2].partition("\n## ")[0]
    for line in "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).replace("\\\n", "").splitlines():
        program, *arguments = map(os.path.expandvars, shlex.split(line, comments=True))
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, result.exit_code) == ("whoknows", int(line.endswith("# fails"))), result.output
        yield result.stdout


def route(team, text, conversation=None):
    conditions = Conditions(prompt=RULES, model="gpt-4o-mini")
    return team.route([user(text)], conversation=conversation, conditions=conditions)


def comes_to_route(team, text, member):
    deadline = time.monotonic() + 10
    while (decision := route(team, text)).member != member and time.monotonic() < deadline:
        time.sleep(0.05)
    return decision.member == member


def test_the_runbook_sees_a_team_through_a_regression_and_its_changes(model_server, monkeypatch):
    shutil.copytree(ROOT / "examples/service", ".", dirs_exist_ok=True)
    members = json.loads(Path("members.json").read_text())
    model_server.script = lambda request: '["Read this contract", "Is this clause lawful?"]'
    settings = {"OPENAI_BASE_URL": model_server.url, "OPENAI_API_KEY": "sk-scripted"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    with Team(members, name="support", selector=owner) as team:
        for number, (text, _) in enumerate(requests(72)):
            route(team, text, f"ticket-{number + 1}")
        [_] = run_section("Keep a point to return to")
        mistaken = route(team, REFUND, "misjudged")
        team.feedback(mistaken, False, instead="quill")
        monkeypatch.setenv("DECISION", mistaken.id)
        assert route(team, REFUND).member == "quill"

        steps = run_section("Routing has gone wrong")
        assert "Paused" in next(steps) and comes_to_route(team, REFUND, "ledger")
        assert REFUND in next(steps)
        assert mistaken.id in next(steps)
        withdrawn, _, checked, resumed = steps
        assert "Withdrew" in withdrawn and " 0 wrong" in checked and "Resumed" in resumed
        mended = route(team, REFUND)
        assert mended.member == "ledger"

    [directory] = run_section("The saving has dropped")
    assert "turns needed no selector" in directory
    Path("members.json").write_text(json.dumps(members | {"counsel": "Contracts"}))
    [_] = run_section("Add an agent")
    assert json.loads(Path("examples.json").read_text())["members"]["counsel"]["examples"]
    monkeypatch.setenv("DECISION", mended.id)
    forgotten = [*run_section("A user asks to be forgotten")]
    [retired] = run_section("Retire an agent")
    assert ["support: erased" in each for each in (*forgotten, retired)] == [True] * 3
    assert RUNBOOK.count("```sh") == 9  # A new block needs a step here.
