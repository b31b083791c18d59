"""Every example runs as written, on its real framework, against a scripted model."""

import runpy
from pathlib import Path

import pytest

from model_server import tool_calls
from whoknows import Team

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
NOTICE = "Your refund is on its way."


def model(request):
    last = request["messages"][-1]
    if str(last["content"]).startswith("Choose who acts next"):
        return "FINISH" if NOTICE in last["content"] else "ledger"
    if "subagent_type" in str(request.get("tools")) and last["role"] != "tool":
        return tool_calls(("task", {"description": "Draft the notice", "subagent_type": "ledger"}))
    if request.get("tools") and last["role"] != "tool":
        return tool_calls(("delegate_work_to_coworker", {"task": "Draft the notices", "coworker": "ledger"}))
    return NOTICE


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs_a_team_and_prints_the_answer(example, model_server, monkeypatch, capsys, tmp_path):
    model_server.script = model
    monkeypatch.setenv("OPENAI_BASE_URL", model_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    monkeypatch.delenv("MODEL", raising=False)
    runpy.run_path(str(example), run_name="__main__")
    assert NOTICE in capsys.readouterr().out
    [team] = Team.stored()
    with team:
        assert team.name == "forge+ledger+quill"
