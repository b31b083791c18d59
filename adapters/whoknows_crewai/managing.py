"""A crew's manager that delegates through the queue, and gives a task whole to the coworker it is for."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self, Unpack
from uuid import UUID

from crewai import Agent, Crew, Task, TaskOutput
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.hooks import ToolCallHookContext
from crewai.tools import BaseTool
from crewai.tools.agent_tools.ask_question_tool import AskQuestionTool
from crewai.tools.agent_tools.delegate_work_tool import DelegateWorkTool
from crewai.utilities.types import LLMMessage
from pydantic import PrivateAttr

from whoknows import Conditions, Decision, Team, UsageError, WhoknowsError, read_prose
from whoknows.adapting import DECISION_KEY, FINISH, Call, Driver, Opened, Outcome, PerProcess
from whoknows.delegation import Answer, Arguments, Delegator, QueueOptions, check_options
from whoknows_crewai.coworkers import ASSIGNED, delegator_for, name_of, offered_in, role_of
from whoknows_crewai.internals import COUNTS_DELEGATIONS, is_blocked_by_hooks, result_after_hooks
from whoknows_crewai.runs import Run, Runs, selector_for, stock_persona
from whoknows_crewai.tool import DelegationTool, accept_any_coworker

_EXPECTED, _CONTEXT = 400, 1000
"""How many characters of each the manager's model is shown when it only names a coworker."""
_LIKELY = 0.5
_MARK = f"{DECISION_KEY}: "

# CrewAI reads an agent's `last_messages` just after a task, and one manager may be running several.
_reported: ContextVar[tuple[UUID, list[LLMMessage]] | None] = ContextVar("whoknows_messages", default=None)


@dataclass
class _Shared:
    """What the copies of one manager share: a delegator and a driver for each roster that they have led."""

    options: QueueOptions
    assigns: bool = True
    when: Callable[[Task], object] | None = None
    write_task: Callable[[Task], str | None] | None = None
    runs: Runs = field(default_factory=Runs)
    _led: dict[tuple[str, ...], tuple[Delegator, Driver]] = field(default_factory=dict)
    _lock: PerProcess[threading.Lock] = field(default_factory=lambda: PerProcess(threading.Lock))

    def for_roster(self, agents: list[BaseAgent]) -> tuple[Delegator, Driver]:
        roster = tuple(agent.key for agent in agents)
        with self._lock.get():
            if roster not in self._led:
                delegator = delegator_for(agents, **self.options)
                self._led[roster] = delegator, Driver(delegator.team, when=self.when, task=self.write_task)
            return self._led[roster]

    def teams(self) -> list[Team]:
        with self._lock.get():
            return [driver.team for _, driver in self._led.values()]


@dataclass(frozen=True, slots=True)
class _Finished:
    """How one run of a task ended."""

    result: Any
    messages: list[LLMMessage]
    decision: Decision | None = None


class TaskTool(DelegationTool):
    """The manager's tool for one run of a task. It notes whom the manager turned to."""

    _noted: Run = PrivateAttr(default_factory=Run)
    _conditions: Conditions = PrivateAttr(default_factory=Conditions)

    def _ask(self, call: ToolCallHookContext | None, given: Arguments, **details: Any) -> Answer:
        # The manager's pick is learned once, for the task's own words, when the run has ended.
        answer = super()._ask(call, given, teach=False, conditions=self._conditions, **details)
        if answer.member and _is_done(answer):
            self._noted.note(answer.member, given)
            self._noted.result = answer.text
        self._noted.has_delegated = True
        self._noted.left_choice_open |= bool(answer.decision_id)
        return answer

    def assign(self, crew: Crew, task: Task, text: str, decision: Decision) -> tuple[bool, str]:
        """Make the call that the manager's model would have, through the same hooks.

        Returns:
            True and the task's result, or False and what the manager is to be told.

        Raises:
            WhoknowsError: The work was denied or cut short, and so must not be tried another way.
        """
        [role] = (role_of(agent) for agent in self._agents if name_of(agent) == decision.member)
        arguments = {"task": text, "context": decision.briefing, "coworker": role}
        call = ToolCallHookContext(
            self.name, arguments, self.to_structured_tool(), crew.manager_agent, task, crew
        )
        if is_blocked_by_hooks(call):
            return False, f"A hook blocked the call that gave this task to {role}."
        if COUNTS_DELEGATIONS:  # CrewAI would have, on a call by the model.
            task.delegations += 1
        options = {ASSIGNED: str(task.id), "expected": task.expected_output}
        answer = self._ask(call, Arguments.model_validate(call.tool_input), options=options)
        if answer.member and not (answer.ok or answer.may_reroute):
            raise WhoknowsError(f"{answer.member} did not finish the task: {answer.receipt.reason}.")
        if not answer.ok:
            return False, f"{role} was given this task, and did not do it."
        result = result_after_hooks(call, answer.text)
        if not _is_done(answer):
            return False, f"{role} was given this task, and replied: {result}"
        return True, result


class Manager(Agent):
    """Made by `manager`. It steps in as each task starts, when CrewAI has had its say on the tools."""

    _shared: _Shared = PrivateAttr(default_factory=lambda: _Shared({}))
    _one_task: threading.RLock = PrivateAttr(default_factory=threading.RLock)

    @property
    def teams(self) -> list[Team]:
        """The team of each roster that this manager or its copies have led. It is empty before a kickoff."""
        return self._shared.teams()

    @property
    def last_messages(self) -> list[LLMMessage]:
        """Those of the task that this manager last ran for the caller."""
        owner, messages = _reported.get() or (None, [])
        return messages if owner == self.id else super().last_messages

    def copy(self) -> Self:  # type: ignore[override]
        """A copy that shares this manager's teams and queues."""
        double = super().copy()
        double._shared = self._shared
        return double

    def execute_task(
        self, task: Task, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> Any:
        """Called by CrewAI to have `task` done, with earlier tasks' `context` and the crew's `tools`."""
        return self._report(self._take(task, context, tools or []))

    async def aexecute_task(
        self, task: Task, context: str | None = None, tools: list[BaseTool] | None = None
    ) -> Any:
        """As `execute_task`, without blocking the event loop."""
        return self._report(await asyncio.to_thread(self._take, task, context, tools or []))

    def _take(self, task: Task, context: str | None, tools: list[BaseTool]) -> _Finished:
        accept_any_coworker(task)
        crew = self.crew
        if not isinstance(crew, Crew) or not (offered := offered_in(tools, crew)):
            return self._manage(task, context, tools)
        self._adopt_persona(crew)
        delegator, driver = self._shared.for_roster([agent for agent in crew.agents if agent is not self])
        call = self._shared.runs.read_call(driver, self, crew, task, offered)
        if (context or "") != (task.prompt_context or ""):
            call = replace(call, must_ask="a guardrail or a hook has something to tell the manager")
        opened = driver.open(call if self._shared.assigns else _for_the_manager(call))
        tool = TaskTool.over(delegator, offered)
        tool._noted, tool._conditions = self._shared.runs.start(task), opened.conditions

        if outcome := opened.sure or self._ask_briefly(opened, task):
            if outcome.makes_up and outcome.decision and opened.task:
                is_done, text = tool.assign(crew, task, opened.task, outcome.decision)
                if is_done:
                    return _Finished(text, [], outcome.decision)
                context = f"{context or ''}\n\n{text}".lstrip()
            opened = driver.open(_for_the_manager(call))

        kept = [each for each in tools if not isinstance(each, DelegateWorkTool | AskQuestionTool)]
        finished = self._manage(task, context, [*kept, tool])
        return replace(finished, decision=opened.learn(tool._noted.pick(str(finished.result))).decision)

    def _ask_briefly(self, opened: Opened, task: Task) -> Outcome | None:
        """Ask only who should take the task. None if that would leave out something that the manager does."""
        question, conditions = opened.question, opened.conditions
        if not question or conditions.must_ask or conditions.prompt or conditions.follows_up:
            return None
        # If the manager is likely to be needed in any case, the question would be one call more than stock.
        is_for_one = sum(each.score for each in question.alone.candidates) >= _LIKELY
        if not is_for_one or question.alone.member in conditions.needs_model:
            return None
        try:
            return opened.ask(prompt=f"{question.prompt}\n{_details(task)}")
        except Exception:
            # CrewAI's manager now calls the same model, and retries or fails just as it would have.
            logging.getLogger("whoknows").warning("A task is left to the manager.", exc_info=True)
            return None

    def _manage(self, task: Task, context: str | None, tools: list[BaseTool]) -> _Finished:
        """Run CrewAI's own manager."""
        if not self._one_task.acquire(blocking=False):
            # An agent's executor refuses a second task, and mixes it up with the first.
            double = self.model_copy(update={"agent_executor": None, "tools_results": []})
            double._one_task = threading.RLock()
            return double._manage(task, context, tools)
        try:
            result = super().execute_task(task, context, tools)
            return _Finished(result, super().last_messages)
        finally:
            self._one_task.release()

    def _adopt_persona(self, crew: Crew) -> None:
        """A crew's `prompt_file` speaks to the manager that CrewAI would make, and so to this one."""
        stock = stock_persona()
        for key, text in stock_persona(crew.prompt_file).items():
            if getattr(self, key) == stock[key]:
                setattr(self, key, text)

    def _report(self, finished: _Finished) -> Any:
        """CrewAI puts these very messages in the task's output, which has no other place for an id."""
        if finished.decision:
            finished.messages.append({"role": "system", "content": _MARK + finished.decision.id})
        _reported.set((self.id, finished.messages))
        return finished.result


def manager(
    llm: Any,
    *,
    role: str | None = None,
    goal: str | None = None,
    backstory: str | None = None,
    assign: bool = True,
    when: Callable[[Task], object] | None = None,
    task: Callable[[Task], str | None] | None = None,
    **options: Unpack[QueueOptions],
) -> Manager:
    """Make the `manager_agent` of a hierarchical crew.

    If the role, goal and backstory hold no rule, `ignore_system=True` keeps the short prompt and the old
    picks when they change. With `task`, the short prompt also holds the last 1,000 characters of the earlier
    results. A task's `delegations` and `processed_by_agents` record an assigned coworker.

    Args:
        llm: What you would pass as `manager_llm`.
        role: In place of the one that CrewAI gives its manager.
        goal: Likewise.
        backstory: Likewise. Picks that were made under another role, goal or backstory are checked again.
        assign: Whether a task for a single coworker may go straight to it, with no call of CrewAI's manager.
        when: Takes the `Task`. Where it returns false, CrewAI's manager takes the task.
        task: Takes the `Task`, and returns the text that an assigned coworker gets in place of its
            description, or None to leave it to the manager. Earlier results are in its `prompt_context`.
        options: Those of the team and the queue, such as `name`, `store`, `tolerance` and `terms`.

    Returns:
        The agent. A kickoff raises `WhoknowsError` if an assigned task is denied, cancelled or cut short.

    Raises:
        UsageError: An option is unknown. One that cannot work is found at the first kickoff.
    """
    check_options(options, also=["role", "goal", "backstory", "assign"])
    if options.get("warm_up"):
        options.setdefault("selector", selector_for(llm))
    given = {"role": role, "goal": goal, "backstory": backstory}
    persona = {key: given[key] or stock for key, stock in stock_persona().items()}
    agent = Manager(**persona, llm=llm, allow_delegation=True)
    agent._shared = _Shared(options, assign, when, task)
    return agent


def decision_id(output: TaskOutput) -> str | None:
    """For `team.rate`: the id of the decision on who did a task.

    Args:
        output: One of a kickoff's `tasks_output`. The id is in the last of its `messages`.

    Returns:
        The id. None if the task was not `manager`'s.

    Raises:
        UsageError: `output` is not a `TaskOutput`.
    """
    if not isinstance(output, TaskOutput):
        raise UsageError(f"Pass one of a kickoff's tasks_output; got a {type(output).__name__}.")
    last = output.messages[-1] if output.messages else None
    if not last or last["role"] != "system" or not str(last["content"]).startswith(_MARK):
        return None
    return str(last["content"]).removeprefix(_MARK)


def _for_the_manager(call: Call) -> Call:
    """The same turn, on which no choice saves a call. The manager's pick is still learned."""
    return replace(call, needs_model=[*call.takes_task, FINISH])


def _is_done(answer: Answer) -> bool:
    """A reply that only reads like a decline may be the right answer. The manager settles that."""
    return answer.ok and not read_prose(answer.text).refuses


def _details(task: Task) -> str:
    """A crew's context holds every earlier result, so only its end is shown."""
    details = {
        "The task's expected output": task.expected_output[:_EXPECTED],
        "The end of the earlier results": (task.prompt_context or "")[-_CONTEXT:],
    }
    lines = (f"{title}: {' '.join(text.split())}" for title, text in details.items() if text)
    return "\n".join([*lines, "If the task needs several of the members, or none, reply FINISH."])
