"""A lead agent's subagents as members, and the routes to them among its tools."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from whoknows import Member, UsageError
from whoknows.adapting import Lead, Route
from whoknows_langgraph.members import listed

Given = Mapping[str, str] | Iterable[BaseTool | Callable[..., Any] | Mapping[str, Any] | Member | str]

_TASK_TOOL = "task"
"""Both deepagents and LangChain's guide call the tool that serves all subagents by this name."""


class Subagents:
    def __init__(self, given: Given) -> None:
        if isinstance(given, BaseTool | str):
            raise UsageError("Pass a list of the subagents' tools or names; got one.")
        entries = [Member(*each) for each in given.items()] if isinstance(given, Mapping) else listed(given)
        self._named = [member for each in entries if (member := _named(each))]
        tools = [_tool(each) for each in entries if not _named(each)]
        self._routes = {tool.name: self._routes_of(tool) for tool in tools}
        described = {member.name: member for member in self._named}
        for tool in tools:
            for route in self._routes[tool.name]:
                described.setdefault(
                    route.member, Member(route.member, "" if route.fixed else tool.description)
                )
        self.roster = Member.roster(described.values())

    @property
    def lead(self) -> Lead:
        """Every route that is known. Named subagents have theirs once the model was offered their tool."""
        return Lead(route for routes in list(self._routes.values()) for route in routes)

    def offered(self, tools: Sequence[Any]) -> list[str]:
        """The members whose tools are among `tools`."""
        by_name = {each.name: each for each in tools if isinstance(each, BaseTool)}
        if self._named and _TASK_TOOL in by_name and _TASK_TOOL not in self._routes:
            names = {member.name for member in self._named}
            routes = self._routes_of(by_name[_TASK_TOOL])
            self._routes[_TASK_TOOL] = [route for route in routes if route.member in names]
        return [name for name, route in self.lead.routes.items() if route.tool in by_name]

    def _routes_of(self, tool: BaseTool) -> list[Route]:
        return Route.all_of(tool.name, schema_of(tool), [member.name for member in self._named])


def schema_of(tool: BaseTool) -> dict[str, Any]:
    """The JSON schema of the arguments that a model gives."""
    return dict(convert_to_openai_tool(tool)["function"].get("parameters", {}))


def _named(entry: object) -> Member | None:
    """A name, a `Member`, or one of deepagents' specifications."""
    if isinstance(entry, Mapping):
        return Member(entry.get("name", ""), entry.get("description", ""))
    if isinstance(entry, str):
        return Member(entry)
    return entry if isinstance(entry, Member) else None


def _tool(entry: Any) -> BaseTool:
    if not isinstance(entry, BaseTool) and not callable(entry):
        raise UsageError(f"Pass each subagent's tool or name; got {type(entry).__name__}.")
    return entry if isinstance(entry, BaseTool) else as_tool(entry)
