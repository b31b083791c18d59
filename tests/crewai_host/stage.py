"""Real crews and their real OpenAI client, with a scripted model."""

import re

import pytest
from crewai import LLM, Agent, Crew, Process, Task
from crewai.utilities import agent_utils

from model_server import tool_calls
from whoknows_crewai import delegation_tool, manager

TOOL = "delegate_work_to_coworker"
ROLES = {"ledger": "Invoices and refunds", "forge": "Python and SQL"}
JOBS = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}"}

HAS_TOOL_CALLS = hasattr(agent_utils, "convert_tools_to_openai_schema")
needs_tool_calls = pytest.mark.skipif(not HAS_TOOL_CALLS, reason="this release of CrewAI calls tools in text")


def latest(request):
    """The messages of the current task. Some releases keep those of earlier tasks ahead of them."""
    messages = request["messages"]
    starts = (place for place, each in enumerate(messages) if "Current Task: " in (each["content"] or ""))
    return messages[max(starts) :]


def task_of(request):
    return re.search("Current Task: (.*)", latest(request)[0]["content"])[1]


def delegates(*calls):
    """A model that makes these `(coworker, task)` calls in one reply, and then repeats their results.

    Some releases run only a reply's first call, so the rest are made again.
    """

    def reply(request):
        answers = [message["content"] for message in latest(request) if message["role"] == "tool"]
        if not (left := calls[len(answers) :]):
            return " | ".join(answers)
        return tool_calls(*((TOOL, {"coworker": to, "task": task, "context": ""}) for to, task in left))

    return reply


def in_text(reply, request):
    """Older releases have the model write its tool calls as text, one in each reply."""
    said = [message["content"] for message in request["messages"] if message["role"] == "assistant"]
    results = [text.partition("Observation: ")[2].split("\n")[0] for text in said]
    answer = reply(
        {"messages": [*request["messages"], *({"role": "tool", "content": each} for each in results)]}
    )
    if isinstance(answer, dict):
        name = TOOL if TOOL in request["messages"][0]["content"] else "Delegate work to coworker"
        arguments = answer["tool_calls"][0]["function"]["arguments"]
        return f"Thought: Delegate.\nAction: {name}\nAction Input: {arguments}"
    return f"Thought: Done.\nFinal Answer: {answer}" if isinstance(answer, str) else answer


class Stage:
    def __init__(self, server):
        self.server, self.replies = server, {}
        self.questions, self.pick = [], lambda prompt: "FINISH"
        server.script = self.reply

    def reply(self, request):
        """Short questions on who should take a task are answered by `pick`, and counted apart."""
        if (prompt := request["messages"][0]["content"]).startswith("Choose who acts next"):
            self.server.requests.remove(request)
            self.questions.append(prompt)
            return self.pick(prompt)
        reply = self.replies[request["model"]]
        return reply(request) if HAS_TOOL_CALLS else in_text(reply, request)

    def llm(self, model, reply=None):
        self.replies[model] = reply or (lambda request: f"{model} did {task_of(request)}")
        return LLM(model=model, provider="openai", base_url=self.server.url, api_key="-", max_retries=0)

    def agent(self, model, reply=None, **details):
        card = {"role": model, "goal": f"Work for {model}", "backstory": "Capable."}
        return Agent(**card | details, llm=self.llm(model, reply), max_retry_limit=0)

    def crew(self, process, coworkers, reply, task=None, write_task=None, **options):
        options["task"] = write_task
        task = {"description": "Settle the accounts", "expected_output": "A line", **(task or {})}
        if process is Process.hierarchical:
            boss = manager(self.llm("boss", reply), **options)
            return Crew(agents=coworkers, tasks=[Task(**task)], process=process, manager_agent=boss)
        boss = self.agent("boss", reply, tools=[delegation_tool(coworkers, **options)])
        return Crew(agents=[boss, *coworkers], tasks=[Task(**task, agent=boss)], cache=True)

    def calls(self, model):
        return len(self.server.calls_to(model))
