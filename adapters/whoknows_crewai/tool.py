"""The delegation tool."""

import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Self, Unpack

from crewai import Task, hooks
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.hooks import LLMCallHookContext, ToolCallHookContext
from crewai.tools import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from pydantic import BaseModel, PrivateAttr

from whoknows.adapting import checked_agents
from whoknows.delegation import TOOL_NAME, Answer, Arguments, Delegator, Options
from whoknows_crewai.coworkers import counterparts, delegator_for, name_of, role_of, turn_of
from whoknows_crewai.internals import COUNTS_DELEGATIONS, tool_failure

# CrewAI tells a hook who is calling, but not the tool itself.
_call: ContextVar[ToolCallHookContext | None] = ContextVar("whoknows_call", default=None)


class _Roles(set[str]):
    """CrewAI adds the model's raw `coworker` to a task's `processed_by_agents`. A list would raise."""

    def add(self, role: object) -> None:
        if isinstance(role, str):
            super().add(role)


def accept_any_coworker(task: Task) -> None:
    if not isinstance(task.processed_by_agents, _Roles):
        task.processed_by_agents = _Roles(task.processed_by_agents)


def _before_model_call(call: LLMCallHookContext) -> None:
    if call.task and _has_ours(getattr(call.executor, "original_tools", None)):
        accept_any_coworker(call.task)
    elif call.task and getattr(call.agent, "allow_delegation", False) and _has_ours(call.agent.tools):
        advice = "CrewAI has put its own delegation tool in place of whoknows's. Set allow_delegation=False."
        warnings.warn(advice, RuntimeWarning, stacklevel=1)


def _has_ours(tools: Iterable[object] | None) -> bool:
    return any(isinstance(tool, DelegationTool) for tool in tools or ())


def _before_tool_call(call: ToolCallHookContext) -> None:
    _call.set(call)


def _register_hooks() -> None:
    if _before_model_call not in hooks.get_before_llm_call_hooks():
        hooks.register_before_llm_call_hook(_before_model_call)
    if _before_tool_call not in hooks.get_before_tool_call_hooks():
        hooks.register_before_tool_call_hook(_before_tool_call)


def never_cache(*_: object) -> bool:
    """The queue knows a retry from a later request. CrewAI's cache would answer both from memory."""
    return False


class DelegationTool(BaseTool):
    """What `delegation_tool` returns. Its `delegator` has the `team` and the `queue`."""

    name: str = TOOL_NAME
    args_schema: type[BaseModel] = Arguments

    _delegator: Delegator = PrivateAttr()
    _agents: list[BaseAgent] = PrivateAttr()

    @classmethod
    def over(cls, delegator: Delegator, agents: list[BaseAgent]) -> Self:
        """A tool that reaches `agents`, who are some or all of the delegator's members."""
        _register_hooks()
        description = delegator.describe({name_of(agent): role_of(agent) for agent in agents})
        tool = cls(description=description, cache_function=never_cache)
        tool._delegator, tool._agents = delegator, agents
        return tool

    @property
    def delegator(self) -> Delegator:
        """What the tool delegates through. It has the `team` and the `queue`."""
        return self._delegator

    def to_structured_tool(self) -> CrewStructuredTool:
        """The tool in the form that CrewAI runs, with its results never cached."""
        # CrewAI calls this before each task, so the hooks are back even if the global ones were cleared.
        _register_hooks()
        structured = super().to_structured_tool()
        structured.cache_function = never_cache  # Older releases do not pass it on.
        return structured

    def _run(self, task: object, context: object = None, coworker: object = None) -> Any:
        # Some releases pass a model's arguments on without reading them through the schema.
        given = Arguments.model_validate({"task": task, "context": context, "coworker": coworker})
        call = _call.get()
        _call.set(None)
        answer = self._ask(call, given, brief=True)
        if answer.receipt.state == "failed":
            return tool_failure(answer.text, answer.receipt.reason)
        return answer.text

    def _ask(self, call: ToolCallHookContext | None, given: Arguments, **details: Any) -> Answer:
        crew, task = (call.crew, call.task) if call else (None, None)
        caller = call.agent if call and isinstance(call.agent, BaseAgent) else None
        copies = counterparts(self._agents, crew)
        names = dict(zip(map(role_of, copies), map(name_of, self._agents), strict=True))
        answer = self._delegator.ask(
            given.task,
            turn=turn_of(caller, crew, task),
            context=given.context,
            coworker=given.coworker,
            among=names.values(),
            aliases=names,
            **details,
        )
        if task:
            if not COUNTS_DELEGATIONS:
                task.delegations += 1
            task.processed_by_agents.update(each.role for each in copies if name_of(each) == answer.member)
        return answer


def delegation_tool(agents: Iterable[BaseAgent], **options: Unpack[Options]) -> DelegationTool:
    """Make a tool that gives a task to a coworker, through the queue, and returns its answer.

    Args:
        agents: The coworkers.
        options: Those of the team and the queue, such as `name`, `store`, `terms`, `when` and `task`.

    Returns:
        A tool for an agent with `allow_delegation=False`, the default. Otherwise CrewAI replaces it with
        its own tool of the same name. A hierarchical crew uses `manager` instead.

    Raises:
        UsageError: `agents` are not CrewAI's, or an option is unknown or cannot work.
    """
    roster = checked_agents(agents, BaseAgent, "CrewAI agents")
    return DelegationTool.over(delegator_for(roster, **options), roster)
