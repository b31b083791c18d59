"""The delegation tool."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Self, Unpack

from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.hooks import ToolCallHookContext, get_before_tool_call_hooks, register_before_tool_call_hook
from crewai.tools import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure
from crewai.types.callback import SerializableCallable
from pydantic import BaseModel, PrivateAttr

from whoknows.delegation import TOOL_NAME, Answer, Arguments, Delegator, Options
from whoknows.queue import SourceTurn
from whoknows_crewai.coworkers import counterparts, delegator_for, name_of, role_of, thread_of

# CrewAI tells a hook who is calling, but not the tool itself.
_call: ContextVar[ToolCallHookContext | None] = ContextVar("whoknows_call", default=None)


def _note_call(context: ToolCallHookContext) -> None:
    _call.set(context)


def never_cache(*_: object) -> bool:
    """The queue knows a retry from a later request. CrewAI's cache would answer both from memory."""
    return False


class DelegationTool(BaseTool):
    name: str = TOOL_NAME
    args_schema: type[BaseModel] = Arguments
    cache_function: SerializableCallable = never_cache

    _delegator: Delegator = PrivateAttr()
    _agents: list[BaseAgent] = PrivateAttr()

    @classmethod
    def over(cls, delegator: Delegator, agents: list[BaseAgent]) -> Self:
        """A tool that reaches `agents`, who are some or all of the delegator's members."""
        tool = cls(description=delegator.describe({name_of(agent): role_of(agent) for agent in agents}))
        tool._delegator, tool._agents = delegator, agents
        return tool

    @property
    def delegator(self) -> Delegator:
        return self._delegator

    def to_structured_tool(self) -> CrewStructuredTool:
        # CrewAI calls this before each task, so the hook is back even if the global ones were cleared.
        if _note_call not in get_before_tool_call_hooks():
            register_before_tool_call_hook(_note_call)
        return super().to_structured_tool()

    def _run(self, task: str, context: str | None = None, coworker: str | None = None) -> str | ToolFailure:
        answer = self._ask(task, context, coworker)
        if answer.receipt.state == "failed":
            return ToolFailure(message=answer.text, code=answer.receipt.reason)
        return answer.text

    def _ask(self, task: str, context: str | None, coworker: str | None) -> Answer:
        call = _call.get()
        _call.set(None)
        copies = counterparts(self._agents, call.crew if call else None)
        names = dict(zip(map(role_of, copies), map(name_of, self._agents), strict=True))
        return self._delegator.ask(
            task, turn=_turn(call), context=context, coworker=coworker, among=names.values(), aliases=names
        )


def delegation_tool(agents: Iterable[BaseAgent], **options: Unpack[Options]) -> DelegationTool:
    """A tool that gives a task to one of `agents` and returns the answer.

    Give it to an agent with `allow_delegation=False`, the default: otherwise CrewAI replaces it
    with its own tool of the same name. A hierarchical crew uses `manager` instead.
    """
    roster = list(agents)
    return DelegationTool.over(delegator_for(roster, **options), roster)


def _turn(call: ToolCallHookContext | None) -> SourceTurn:
    source = name_of(call.agent) if call and isinstance(call.agent, BaseAgent) else "(agent)"
    if not (call and call.crew and call.task):
        return SourceTurn(source)
    # A task's start time survives its guardrail retries, and changes with each kickoff.
    return SourceTurn.of(source, thread_of(call.crew), call.task.id, call.task.start_time)
