"""The examples and pages for these SDKs run as written, against a scripted model."""

import re
import runpy
from pathlib import Path

import pytest

from model_server import tool_calls
from whoknows import Team

ROOT = Path(__file__).parents[2]
NOTICE = "Your refund is on its way."


def model(request):
    tools = {each["function"]["name"]: each["function"] for each in request.get("tools", ())}
    if "transfer_to_ledger" in tools:
        return tool_calls(("transfer_to_ledger", {}))
    if "final_result" in tools:
        return tool_calls(("final_result", {"desk" if "urgent" in str(tools) else "response": "ledger"}))
    if 'name is "desk"' in str(request["messages"][0]["content"]):
        return tool_calls(("transfer_to_agent", {"agent_name": "ledger"}))
    return NOTICE


@pytest.fixture(autouse=True)
def providers(model_server, monkeypatch):
    model_server.script = model
    for variable in ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, model_server.url)
    for variable in ("OPENAI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(variable, "scripted")
    for variable in ("MODEL", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/sdks/*.py")), ids=lambda path: path.name)
def test_an_example_routes_and_prints_the_answer(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert NOTICE in capsys.readouterr().out
    [team] = Team.stored()
    with team:
        assert team.name == "forge+ledger+quill"


@pytest.mark.parametrize("name", ["openai-agents.md", "adk.md", "own-router.md"])
def test_a_pages_code_runs_from_top_to_bottom(name, capsys):
    [page], names = (ROOT / "docs").rglob(name), {"__name__": "page"}
    for code in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        exec(compile(code, name, "exec"), names)
    assert "turns needed no selector" in capsys.readouterr().out
