"""The shared cases, through a real hierarchical crew."""

from functools import cache, partial

import pytest
from crewai import LLM, Agent, Crew, Process, Task, TaskOutput

from conformance.cases import Cases
from model_server import tool_calls
from whoknows.adapting import team_for
from whoknows.delegation import TOOL_NAME
from whoknows_crewai import decision_id, manager

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai.*")


@pytest.fixture(autouse=True)
def crewai_storage(monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))


def model_at(url, name):
    return LLM(model=name, provider="openai", base_url=url, api_key="-", max_retries=0)


def finished_task(history):
    """A task whose result is all that was said before."""
    said = "\n".join(each["content"] for each in history)
    output = TaskOutput(description="Earlier", raw=said, agent=history[-1]["name"])
    return Task(description="Earlier", expected_output="-", output=output)


class TestCrewAI(Cases):
    has_tools = False  # A manager's tools are its coworkers. tests/crewai_host has that case.
    takes_tasks = True
    stock_calls = 2

    def setup_method(self):
        self.llm = cache(model_at)  # Making one takes longer than a request does.

    def build(self, url, members, prompt, model, when=None, task=None, **options):
        llm = partial(self.llm, url)
        agents = [Agent(role=name, goal=text, backstory="-", llm=llm(name)) for name, text in members.items()]
        team = team_for(members, **options)
        boss = manager(llm(model), backstory=prompt, when=when, task=task, team=team)
        boss.max_retry_limit = 0

        async def play(request, history):
            context = [finished_task(history)] if history else None
            tasks = [Task(description=request, expected_output="A line", context=context)]
            crew = Crew(agents=agents, tasks=tasks, process=Process.hierarchical, manager_agent=boss)
            return [decision_id(each) for each in (await crew.kickoff_async()).tasks_output]

        return team, play

    def reply(self, request, member, task):
        if member and request.get("tools"):
            return tool_calls((TOOL_NAME, {"coworker": member, "task": task, "context": ""}))
        results = [each["content"] for each in request["messages"] if each["role"] == "tool"]
        return member or (results[-1] if results else "All done.")  # The manager repeats the answer.
