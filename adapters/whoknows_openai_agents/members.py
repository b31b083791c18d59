"""An agent's hand-offs and agent tools, as members and the routes to them."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

from agents import Agent, FunctionTool, Handoff, ToolOriginType, handoff
from agents.tool import get_function_tool_origin

from whoknows import Member
from whoknows.adapting import BARRED, Route


def members_of(agent: Agent[Any]) -> Iterator[tuple[Member, Route]]:
    """A hand-off is known by its agent's name, and an agent tool by the tool's."""
    handoffs = [handoff(each) if isinstance(each, Agent) else each for each in agent.handoffs]
    tools = [tool for tool in agent.tools if isinstance(tool, FunctionTool) and _is_agent(tool)]
    names = [each.agent_name for each in handoffs] + [tool.name for tool in tools]
    for each in handoffs:
        name = each.agent_name if names.count(each.agent_name) == 1 else each.tool_name
        opening = f"Handoff to the {each.agent_name} agent to handle the request."
        member = Member(name, each.tool_description.removeprefix(opening).strip())
        yield member, Route(name, each.tool_name, needs_model=bool(each.input_json_schema.get("properties")))
    for tool in tools:
        is_plain = [*tool.params_json_schema["properties"]] == ["input"] and tool.qualified_name == tool.name
        route = Route(tool.name, tool.name, "input" if is_plain else None, needs_model=not is_plain)
        yield Member(tool.name, tool.description), route


def _is_agent(tool: FunctionTool) -> bool:
    origin = get_function_tool_origin(tool)
    return origin is not None and origin.type is ToolOriginType.AGENT_AS_TOOL


def bar(names: Collection[str], tools: list[Any], handoffs: list[Handoff[Any, Any]]) -> None:
    """Have a call to any of these tools refused. The lists are the runner's own, made for one turn."""

    async def refuse(*_: object) -> str:
        return BARRED

    async def fail(*_: object) -> Any:
        raise PermissionError(BARRED)

    for place, tool in enumerate(tools):
        if isinstance(tool, FunctionTool) and tool.name in names:
            tools[place] = copy.copy(tool)
            tools[place].on_invoke_tool, tools[place].needs_approval = refuse, False
    for place, each in enumerate(handoffs):
        if each.tool_name in names:
            handoffs[place] = copy.copy(each)
            handoffs[place].on_invoke_handoff, handoffs[place].failure_error_function = fail, refuse
