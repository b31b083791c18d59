"""A crew's manager that delegates through the queue, and gives a task whole to the coworker it is for."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Any, Self, Unpack

from crewai import Agent, BaseLLM, Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.tools import BaseTool
from crewai.tools.agent_tools.ask_question_tool import AskQuestionTool
from crewai.tools.agent_tools.delegate_work_tool import DelegateWorkTool
from crewai.utilities.i18n import get_i18n
from pydantic import PrivateAttr

from whoknows import UsageError, WhoknowsError
from whoknows.delegation import Answer, Delegator, Options
from whoknows.queue import SourceTurn
from whoknows_crewai.coworkers import delegator_for, name_of, thread_of
from whoknows_crewai.tool import DelegationTool

_EXPECTED, _CONTEXT = 400, 1000
"""How many characters of each the manager's model is shown when it only names a coworker."""


@dataclass
class Office:
    """What the copies of one manager share: a delegator for each roster that they have led."""

    options: Options
    assigns: bool
    _delegators: dict[tuple[str, ...], Delegator] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def delegator(self, agents: list[BaseAgent]) -> Delegator:
        roster = tuple(agent.key for agent in agents)
        with self._lock:
            if roster not in self._delegators:
                self._delegators[roster] = delegator_for(agents, **self.options)
            return self._delegators[roster]


class TaskTool(DelegationTool):
    """The manager's tool for one task. It remembers whom the manager turned to."""

    _answers: list[Answer] = PrivateAttr(default_factory=list)

    def _ask(self, task: str, context: str | None, coworker: str | None) -> Answer:
        answer = super()._ask(task, context, coworker)
        self._answers.append(answer)
        return answer

    def assign(self, task: Task, context: str | None, turn: SourceTurn, llm: BaseLLM) -> Answer | None:
        """Give the whole task to one coworker. None if it is not for any single one."""

        def select(prompt: str) -> str:
            return str(llm.call([{"role": "user", "content": _question(prompt, task, context)}]))

        among = [name_of(agent) for agent in self._agents]
        member = self.delegator.choose(task.description, turn, among, selector=select, can_finish=True)
        if member is None:
            return None
        options = {"crew_task": str(task.id), "expected": task.expected_output}
        answer = self.delegator.ask(
            task.description, turn=turn, context=context, coworker=member, teach=False, options=options
        )
        if answer.member and not (answer.ok or answer.may_reroute):
            raise WhoknowsError(f"{member} did not finish the task: {answer.receipt.reason}.")
        return answer

    def learn(self, task: Task, turn: SourceTurn) -> None:
        """The manager rewords what it delegates, so its pick is also taught for the task's own words."""
        members = {answer.member for answer in self._answers if answer.ok}
        if len(members) == 1 and (member := members.pop()):
            self.delegator.teach(task.description, member, turn)


class Manager(Agent):
    """Made by `manager`. It steps in as each task starts, when CrewAI has had its say on the tools."""

    _office: Office = PrivateAttr(default_factory=lambda: Office({}, assigns=True))
    _one_task: threading.RLock = PrivateAttr(default_factory=threading.RLock)

    def copy(self) -> Self:  # type: ignore[override]
        double = super().copy()
        double._office = self._office
        return double

    def execute_task(
        self, task: Task, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> Any:
        tools, tool, turn = self._equip(tools or [])
        if tool and self._office.assigns and isinstance(self.llm, BaseLLM):
            answer = tool.assign(task, context, turn, self.llm)
            if answer and answer.ok:
                self._last_messages = []  # CrewAI would report those of an earlier task as this one's.
                return answer.text
            if answer and answer.member:
                context = (
                    f"{context or ''}\n\n{answer.member} was given this task, and did not do it.".lstrip()
                )
        with self._one_task:  # An agent's executor refuses a second task, and mixes it up with the first.
            result = super().execute_task(task, context, tools)
        if tool:
            tool.learn(task, turn)
        return result

    async def aexecute_task(
        self, task: Task, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> Any:
        return await asyncio.to_thread(self.execute_task, task, context, tools)

    def _equip(self, tools: list[BaseTool]) -> tuple[list[BaseTool], TaskTool | None, SourceTurn]:
        """Put our tool in the place of CrewAI's pair, reaching the same coworkers."""
        stock = next((tool for tool in tools if isinstance(tool, DelegateWorkTool)), None)
        if stock is None or not isinstance(self.crew, Crew):
            return tools, None, SourceTurn(name_of(self))
        delegator = self._office.delegator([agent for agent in self.crew.agents if agent is not self])
        ours = TaskTool.over(delegator, list(stock.agents))
        kept = [tool for tool in tools if not isinstance(tool, DelegateWorkTool | AskQuestionTool)]
        return [*kept, ours], ours, SourceTurn(name_of(self), thread_of(self.crew))


def manager(llm: Any, *, assign: bool = True, **options: Unpack[Options]) -> Manager:
    """The `manager_agent` of a hierarchical crew. `llm` is what you would pass as `manager_llm`.

    With `assign`, a task for a single coworker goes straight to it. `llm` is asked who that is, with a
    short prompt, only while the directory is unsure.
    """
    if unknown := options.keys() - Options.__annotations__.keys():  # Or it would fail only at a kickoff.
        raise UsageError(
            f"There is no option {min(unknown)!r}. Use assign, {', '.join(Options.__annotations__)}."
        )
    persona = {
        key: get_i18n().retrieve("hierarchical_manager_agent", key) for key in ("role", "goal", "backstory")
    }
    agent = Manager(**persona, llm=llm, allow_delegation=True)
    agent._office = Office(options, assign)
    return agent


def _question(prompt: str, task: Task, context: str | None) -> str:
    """A crew's context holds every earlier result, so only its end is shown."""
    details = {
        "The task's expected output": task.expected_output[:_EXPECTED],
        "The end of the earlier results": (context or "")[-_CONTEXT:],
    }
    lines = (f"{title}: {' '.join(text.split())}" for title, text in details.items() if text)
    return "\n".join([prompt, *lines, "If the task needs several of the members, or none, reply FINISH."])
