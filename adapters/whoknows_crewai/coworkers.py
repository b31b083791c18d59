"""CrewAI agents as members and targets."""

from collections.abc import Iterable
from typing import Unpack
from weakref import WeakValueDictionary

from crewai import Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.tools import BaseTool
from crewai.tools.agent_tools.delegate_work_tool import DelegateWorkTool
from pydantic import BaseModel

from whoknows import Member
from whoknows.delegation import Delegator, Options
from whoknows.queue import Job, SourceTurn
from whoknows_crewai.internals import goal_as_written, role_as_written, tools_for

EXPECTED = "Your best answer to your coworker's request, given the context."
ASSIGNED = "crew_task"
"""In a job's options: the id of the crew's own task that it is."""

_running: WeakValueDictionary[str, Crew] = WeakValueDictionary()


def turn_of(caller: BaseAgent | None, crew: Crew | None, task: Task | None) -> SourceTurn:
    """A crew's delegations form one thread, by which a job finds its way back to the crew."""
    source = name_of(caller) if caller else "(agent)"
    if not (crew and task):
        return SourceTurn(source)
    _running[str(crew.id)] = crew
    # A task's start time survives its guardrail retries, and changes with each kickoff.
    return SourceTurn.of(source, str(crew.id), task.id, task.start_time)


def role_of(agent: BaseAgent) -> str:
    return " ".join(agent.role.split())  # A role from YAML ends with a line break.


def name_of(agent: BaseAgent) -> str:
    """The role before any inputs are filled in, so that evidence carries over between kickoffs."""
    return " ".join(role_as_written(agent).split())


def member_of(agent: BaseAgent) -> Member:
    return Member(name_of(agent), goal_as_written(agent), tools=[tool.name for tool in agent.tools or ()])


def offered_in(tools: Iterable[object], crew: Crew) -> list[BaseAgent]:
    """The coworkers that CrewAI's own tool among `tools` offers the crew's manager."""
    stock = next((tool for tool in tools if isinstance(tool, DelegateWorkTool)), None)
    if not stock:
        return []
    # From a task's second run on, older releases offer the manager only itself.
    offered = [agent for agent in stock.agents if agent is not crew.manager_agent]
    return offered or [agent for agent in crew.agents if agent is not crew.manager_agent]


def counterparts(agents: list[BaseAgent], crew: Crew | None) -> list[BaseAgent]:
    """The crew's own copy of each agent. `kickoff_for_each` copies agents, and fills in only the copies."""
    others = crew.agents if crew else []
    own = {id(other) for other in others}
    if all(id(agent) in own for agent in agents):
        return agents
    copies = {mark: other for other in reversed(others) for mark in (other.key, _card(other))}
    return [
        agent if id(agent) in own else copies.get(agent.key) or copies.get(_card(agent), agent)
        for agent in agents
    ]


def delegator_for(roster: list[BaseAgent], **options: Unpack[Options]) -> Delegator:
    by_name = {name_of(agent): agent for agent in roster}

    def run(job: Job) -> str:
        crew = _running.get(job.turn.thread)
        # An agent has one executor, which its own task may be using, even to wait for this job.
        double = counterparts([by_name[job.target]], crew)[0].model_copy(
            update={"agent_executor": None, "tools_results": [], "allow_delegation": False}
        )
        task, tools = _task_for(job, crew, double)
        result: str | BaseModel = double.execute_task(task, job.context or None, tools)
        return result.model_dump_json() if isinstance(result, BaseModel) else str(result)

    # Copies of a crew have agents of their own, so they need not wait for each other.
    return Delegator.for_host(map(member_of, roster), run, per_thread=True, **options)


def _task_for(job: Job, crew: Crew | None, agent: BaseAgent) -> tuple[Task, list[BaseTool] | None]:
    """The text is always the job's, as it was approved. A crew's own task also keeps its tools and format."""
    stored = {
        "description": job.task,
        "expected_output": job.options.get("expected", EXPECTED),
        "agent": agent,
    }
    if crew:
        for own in crew.tasks:
            if str(own.id) == job.options.get(ASSIGNED):
                task = own.model_copy(update=stored | {"prompt_context": job.context})
                return task, tools_for(crew, agent, task)
    return Task(**stored), None


def _card(agent: BaseAgent) -> tuple[str, str, str]:
    return agent.role, agent.goal, agent.backstory
