"""The docs' code runs on the real frameworks, and their links lead somewhere."""

import re
from pathlib import Path
from textwrap import indent

import pytest

from model_server import tool_calls

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TESTED_ELSEWHERE = {"testing.md", "openai-agents.md", "adk.md", "own-router.md"}

# What a reader is assumed to have at hand, by the package that a block imports.
GIVEN = {
    "whoknows": "ask_model = lambda prompt: 'billing'",
    "whoknows_autogen": """
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
model = model_client = OpenAIChatCompletionClient(model="gpt-4o")
agents = ledger, forge = [AssistantAgent(name, model) for name in ("ledger", "forge")]
""",
    "whoknows_autogen_classic": """
from autogen import ConversableAgent, GroupChat
llm_config = {"config_list": [{"model": "gpt-4o"}]}
agents = [ConversableAgent(name, llm_config=llm_config) for name in ("ledger", "forge")]
""",
    "whoknows_agent_framework": """
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import GroupChatBuilder
client = OpenAIChatCompletionClient(model="gpt-4o")
agents = [Agent(client, name=name) for name in ("ledger", "forge")]
""",
    "whoknows_crewai": """
from crewai import LLM, Agent, Crew, Process, Task
llm = LLM(model="gpt-4o")
ledger, forge = [Agent(role=role, goal=role, backstory=role, llm=llm) for role in ("ledger", "forge")]
agents = specialists = [ledger, forge]
tasks = [Task(description="Refund invoice 7", expected_output="A receipt")]
""",
    "whoknows_langgraph": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command
model, saver, builder = ChatOpenAI(model="gpt-4o"), InMemorySaver(), StateGraph(MessagesState)
*agents, auditor = [create_agent(model, name=name) for name in ("ledger", "forge", "quill", "auditor")]
ledger, forge, quill = agents
request, config = {"messages": [("user", "Check the books")]}, {"configurable": {"thread_id": "1"}}
""",
}
STAND_INS = {
    "\n...\n": "\ngraph = create_agent(model, tools=[tool], name='lead', checkpointer=saver)\n",
    "postgresql://app@db/agents": "shared.db",
}
WORKER_WAITS = "    threading.Event().wait()\n"


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def model(request):
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        return tool_calls(("delegate_work_to_coworker", {"task": "Check the books", "coworker": "auditor"}))
    if (prompt := str(request["messages"][0]["content"])).startswith("Choose who acts next"):
        return "FINISH" if "FINISH" in prompt else re.search(r"^- (\w+)", prompt, re.MULTILINE)[1]
    return "Done."


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.name not in TESTED_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_a_pages_code_runs_from_top_to_bottom(page, model_server, monkeypatch, tmp_path):
    model_server.script = model
    monkeypatch.setenv("OPENAI_BASE_URL", model_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    monkeypatch.setattr("logging.root.handlers", [])
    names, remaining = {"__name__": "page"}, iter(blocks(page))
    for code in remaining:
        if WORKER_WAITS in code:  # The next block is another process, which runs meanwhile.
            code = code.replace(WORKER_WAITS, indent(next(remaining), "    "))
        for shown, stand_in in STAND_INS.items():
            code = code.replace(shown, stand_in)
        for package in re.findall(r"^from (whoknows\w*) import", code, re.MULTILINE):
            exec(GIVEN.get(package, ""), names)
        exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
