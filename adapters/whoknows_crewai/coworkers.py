"""CrewAI agents as members and targets."""

from collections.abc import Iterable
from typing import Unpack
from weakref import WeakValueDictionary

from crewai import Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.tools import BaseTool
from pydantic import BaseModel

from whoknows import Member, Team, UsageError
from whoknows.delegation import Delegator, Options
from whoknows.queue import Job

EXPECTED = "Your best answer to your coworker's request, given the context."
_BRIEFED = "Notes from your team, which do not replace the task:"

_running: WeakValueDictionary[str, Crew] = WeakValueDictionary()


def thread_of(crew: Crew) -> str:
    """A crew's delegations form one thread, by which a job finds its way back to the crew."""
    _running[str(crew.id)] = crew
    return str(crew.id)


def role_of(agent: BaseAgent) -> str:
    return " ".join(agent.role.split())  # A role from YAML ends with a line break.


def name_of(agent: BaseAgent) -> str:
    """The role before any inputs are filled in, so that evidence carries over between kickoffs."""
    return " ".join((agent._original_role or agent.role).split())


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


def delegator_for(agents: Iterable[BaseAgent], **options: Unpack[Options]) -> Delegator:
    roster = list(agents)
    if not all(isinstance(agent, BaseAgent) for agent in roster):
        raise UsageError("The coworkers must be a list of CrewAI agents.")
    by_name = {name_of(agent): agent for agent in roster}

    def run(job: Job) -> str:
        crew = _running.get(job.turn.thread)
        # An agent has one executor, which its own task may be using, even to wait for this job.
        double = counterparts([by_name[job.target]], crew)[0].model_copy(
            update={"agent_executor": None, "tools_results": [], "allow_delegation": False}
        )
        task, tools = _task_for(job, crew, double)
        result: str | BaseModel = double.execute_task(task, _context(job, team), tools)
        return result.model_dump_json() if isinstance(result, BaseModel) else str(result)

    members = [
        Member(
            name_of(agent), agent._original_goal or agent.goal, tools=tuple(t.name for t in agent.tools or ())
        )
        for agent in roster
    ]
    # Copies of a crew have agents of their own, so they need not wait for each other.
    delegator = Delegator.for_host(members, run, per_thread=True, **options)
    team = delegator.team
    return delegator


def _context(job: Job, team: Team) -> str | None:
    """The caller's context, and then the coworker's briefing.

    That is written as the work starts, so that it is neither stored nor part of what makes a call a repeat.
    """
    briefing = ""
    if any(hasattr(plugin, "whoknows_brief") for plugin in team.plugins):
        request = [{"id": job.turn.run_id, "role": "user", "content": job.task}]
        briefing = team.route(request, conversation=job.turn.thread, candidates=[job.target]).briefing
    return "\n\n".join(filter(None, [job.context, briefing and f"{_BRIEFED}\n{briefing}"])) or None


def _task_for(job: Job, crew: Crew | None, agent: BaseAgent) -> tuple[Task, list[BaseTool] | None]:
    """A crew's own task runs as if it named `agent`. Any other is made from the job's text."""
    own = (task for task in (crew.tasks if crew else ()) if str(task.id) == job.options.get("crew_task"))
    if crew and (task := next(own, None)):
        task = task.model_copy(update={"agent": agent})
        return task, crew._prepare_tools(agent, task, [*(task.tools or agent.tools or ())])
    expected = job.options.get("expected", EXPECTED)
    return Task(description=job.task, expected_output=expected, agent=agent), None


def _card(agent: BaseAgent) -> tuple[str, str, str]:
    return agent.role, agent.goal, agent.backstory
