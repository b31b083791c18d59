"""A crew's manager that delegates through the queue, and assigns the tasks that the directory is sure of."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Any, Self, Unpack

from crewai import Agent, Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.tools import BaseTool
from crewai.tools.agent_tools.ask_question_tool import AskQuestionTool
from crewai.tools.agent_tools.delegate_work_tool import DelegateWorkTool
from crewai.utilities.i18n import get_i18n
from pydantic import PrivateAttr

from whoknows import WhoknowsError
from whoknows.delegation import Answer, Delegator, Options
from whoknows.queue import SourceTurn
from whoknows_crewai.coworkers import delegator_for, name_of, thread_of
from whoknows_crewai.tool import DelegationTool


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

    def assign(self, task: Task, context: str | None, turn: SourceTurn) -> str | None:
        """The result of the coworker that the directory is sure of, or None if the manager is needed."""
        member = self.delegator.suggest(task.description, turn, [name_of(agent) for agent in self._agents])
        if member is None:
            return None
        options = {"crew_task": str(task.id), "expected": task.expected_output}
        answer = self.delegator.ask(
            task.description, turn=turn, context=context, coworker=member, teach=False, options=options
        )
        if answer.member and not (answer.ok or answer.may_reroute):
            raise WhoknowsError(f"{member} did not finish the task: {answer.receipt.reason}.")
        return answer.text if answer.ok else None

    def learn(self, task: Task, turn: SourceTurn) -> None:
        """The manager rewords what it delegates, so its pick is also taught for the task's own words."""
        members = {answer.member for answer in self._answers if answer.ok}
        if len(members) == 1 and (member := members.pop()):
            self.delegator.teach(task.description, member, turn)


class Manager(Agent):
    """Made by `manager`. It steps in as each task starts, when CrewAI has had its say on the tools."""

    _office: Office = PrivateAttr(default_factory=lambda: Office({}, assigns=True))

    def copy(self) -> Self:  # type: ignore[override]
        double = super().copy()
        double._office = self._office
        return double

    def execute_task(
        self, task: Task, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> Any:
        tools, tool, turn = self._equip(tools or [])
        if tool and self._office.assigns and (result := tool.assign(task, context, turn)) is not None:
            return result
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

    With `assign`, a task that the directory is sure of goes straight to its coworker.
    """
    persona = {
        key: get_i18n().retrieve("hierarchical_manager_agent", key) for key in ("role", "goal", "backstory")
    }
    agent = Manager(**persona, llm=llm, allow_delegation=True)
    agent._office = Office(options, assign)
    return agent
