"""A delegation tool for LangGraph agents, on the durable queue."""

from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Unpack

from cachetools import LRUCache
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt
from pydantic import Field

from whoknows import UsageError, WhoknowsError
from whoknows.adapting import DECISION_KEY, lock_held_across_forks
from whoknows.delegation import TOOL_NAME, Answer, Arguments, Delegator, Options
from whoknows.queue import Delegation, Job, SourceTurn
from whoknows.steps import Steps, arun, call, run
from whoknows_langgraph.caller import Callers
from whoknows_langgraph.members import Agent, listed, member_of
from whoknows_langgraph.state import as_message

_TURNS = 4096

_Result = tuple[str, dict[str, str] | None]
"""What the model reads, and the `artifact` that only the program sees."""


class _Caller(NamedTuple):
    is_async: bool
    context: Any = None


class Coworkers:
    """Runs jobs on agents, each as a run of its own that has the caller's runtime context and no more."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        self._agents = {agent.get_name(): agent for agent in agents}
        self._callers: LRUCache[str, _Caller] = LRUCache(_TURNS)
        self._was_last_async = False
        self._lock = lock_held_across_forks()

    def expect(self, turn: SourceTurn, context: Any, *, is_async: bool) -> SourceTurn:
        """Run a turn's jobs as it was run: an agent's tools or checkpointer may work only one way."""
        with self._lock:
            self._callers[turn.run_id], self._was_last_async = _Caller(is_async, context), is_async
        return turn

    def run(self, job: Job) -> str | Awaitable[str]:
        with self._lock:
            caller = self._callers.get(job.turn.run_id, _Caller(self._was_last_async))
        steps = self._work(job, caller.context)
        return arun(steps) if caller.is_async else run(steps)

    def _work(self, job: Job, context: Any) -> Steps[str]:
        agent, request = self._agents[job.target], {"messages": [HumanMessage(job.prompt)]}
        with _detached(job) as config:
            return _reply((yield from call(agent.invoke, agent.ainvoke, request, config, context=context)))


class DelegationTool(StructuredTool):
    """What `delegation_tool` returns."""

    delegator: Delegator = Field(exclude=True)


def delegation_tool(agents: Iterable[Agent], **options: Unpack[Options]) -> DelegationTool:
    """A tool that gives a task to one of `agents` and returns the answer.

    Work for an agent that is not free calls `interrupt()`. Resume with `{task_id: True or False}`.
    Where the team chose, the result's `artifact` has the decision's id under `whoknows_decision`.

    Args:
        agents: Compiled graphs, each with a name.
        options: Those of every delegation tool, such as `name`, `store`, `terms` and `limits`.

    Returns:
        The tool `delegate_work_to_coworker(task, context, coworker)`. Work that fails comes back to the
        model as an error result that says what to do next. The tool's `delegator` has its team and queue.

    Raises:
        UsageError: An agent has no name, an option cannot work, or work needs approval and has no `name`.
    """
    roster = listed(agents)
    members = [member_of(agent) for agent in roster]
    if not options.get("name") and any(
        terms.get("cost", "free") != "free" for terms in options.get("terms", {}).values()
    ):
        raise UsageError(
            "Pass a `name`: an approval may come after a restart, which only named work outlives."
        )
    coworkers, callers = Coworkers(roster), Callers()
    delegator = Delegator.for_host(members, coworkers.run, per_thread=True, **options)

    def delegate(task: str, runtime: ToolRuntime[Any, Any], **details: Any) -> _Result:
        turn = coworkers.expect(callers.turn(runtime), runtime.context, is_async=False)
        return _result(delegator.ask(task, turn=turn, approve=_approve, **details))

    async def adelegate(task: str, runtime: ToolRuntime[Any, Any], **details: Any) -> _Result:
        turn = coworkers.expect(callers.turn(runtime), runtime.context, is_async=True)
        return _result(await delegator.aask(task, turn=turn, approve=_approve, **details))

    return DelegationTool(
        func=delegate,
        coroutine=adelegate,
        name=TOOL_NAME,
        description=delegator.describe(),
        args_schema=Arguments,
        handle_tool_error=True,
        response_format="content_and_artifact",
        delegator=delegator,
    )


def _approve(held: Delegation) -> bool:
    """Only an answer that names the task counts.

    LangGraph matches answers to interrupts by their order, so a bare True could land on other work.
    """
    question = {
        "task_id": held.task_id,
        "coworker": held.target,
        "task": held.request.steps[held.step].task,
        "context": held.request.context,
        "resume_with": "{task_id: True} to approve, or {task_id: False} to deny",
    }
    while True:
        answer = interrupt(question)
        if isinstance(answer, Mapping) and isinstance(verdict := answer.get(held.task_id), bool):
            return verdict


@contextmanager
def _detached(job: Job) -> Iterator[RunnableConfig]:
    """A job may start in the caller's context, where LangGraph would take it for the caller's subgraph."""
    token = var_child_runnable_config.set(None)
    try:
        yield {"configurable": {"thread_id": job.task_id}}
    finally:
        var_child_runnable_config.reset(token)


def _reply(output: Any) -> str:
    if "__interrupt__" in output:
        raise WhoknowsError("A coworker called interrupt(), and nobody can resume delegated work.")
    return str(as_message(output["messages"][-1]).text)


def _result(answer: Answer) -> _Result:
    if answer.receipt.state == "failed":
        raise ToolException(f"{answer.text} (code: {answer.receipt.reason})")
    return answer.text, {DECISION_KEY: answer.decision_id} if answer.decision_id else None
