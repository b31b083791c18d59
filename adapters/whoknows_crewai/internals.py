"""All that this adapter needs of CrewAI and cannot get in a public way, or in one way from every release.

Whatever private name a later release takes away fails here, by name.
"""

from importlib.util import find_spec
from typing import Any

import crewai
from crewai import Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.hooks import ToolCallHookContext, tool_hooks
from crewai.tools import BaseTool
from crewai.utilities import agent_utils

from whoknows.adapting import Internals

_CREWAI = Internals(f"crewai {crewai.__version__}", instead="an earlier CrewAI")
COUNTS_DELEGATIONS = hasattr(agent_utils, "track_delegation_if_needed")
"""Whether CrewAI adds a call of our tool to the task's `delegations`. Older releases know only their own."""
_RUNS_HOOKS = hasattr(tool_hooks, "run_before_tool_call_hooks")
"""Whether CrewAI has a function that runs its hooks. Older releases only list them."""


def role_as_written(agent: BaseAgent) -> str:
    """Before any inputs are filled in."""
    return str(_CREWAI.read(agent, "_original_role") or agent.role)


def goal_as_written(agent: BaseAgent) -> str:
    return str(_CREWAI.read(agent, "_original_goal") or agent.goal)


def tools_for(crew: Crew, agent: BaseAgent, task: Task) -> list[BaseTool]:
    """Those of the task or the agent, and those that the crew adds."""
    return list(_CREWAI.read(crew, "_prepare_tools")(agent, task, list(task.tools or agent.tools or ())))


def is_blocked_by_hooks(call: ToolCallHookContext) -> bool:
    """Run the user's hooks before a tool call. They may also edit its `tool_input`."""
    if _RUNS_HOOKS:
        return tool_hooks.run_before_tool_call_hooks(call)
    return any(hook(call) is False for hook in tool_hooks.get_before_tool_call_hooks())


def result_after_hooks(call: ToolCallHookContext, result: str) -> str:
    """Run the user's hooks after a tool call. Each may replace its result."""
    call.tool_result = result
    if _RUNS_HOOKS:
        call.raw_tool_result = result
        tool_hooks.run_after_tool_call_hooks(call)
    else:
        for hook in tool_hooks.get_after_tool_call_hooks():
            if (replaced := hook(call)) is not None:
                call.tool_result = replaced
    return call.tool_result or ""


def tool_failure(message: str, code: str | None) -> Any:
    """A tool's result that says it failed. To older releases, that is plain text."""
    if not find_spec("crewai.tools.tool_failure"):
        return f"{message} (code: {code})"
    from crewai.tools.tool_failure import ToolFailure

    return ToolFailure(message=message, code=code)
