"""A supervisor's tools: one to hand over to each agent, and any of its own."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from whoknows import Member, UsageError
from whoknows.adapting import FINISH, Lead, Pick, Route
from whoknows_langgraph.handoffs import (
    FORWARD,
    create_handoff_tool,
    default_description,
    destination_of,
    handoff_name,
)
from whoknows_langgraph.selector import counted
from whoknows_langgraph.subagents import schema_of

Tools = Sequence[BaseTool | Callable[..., Any]] | ToolNode | None

_SETTINGS = ("handle_tool_errors", "messages_key", "wrap_tool_call", "awrap_tool_call")
_TASK = re.compile(r"(?:task_?)?(?:task|description|instructions?|request|query|question|message|input)")


class Toolbox:
    """`prefix`, `keeps_messages` and `descriptions` shape the hand-off tools, unless `tools` has its own."""

    def __init__(
        self,
        names: Sequence[str],
        tools: Tools,
        prefix: str | None,
        keeps_messages: bool,
        descriptions: Mapping[str, str],
    ) -> None:
        given = tools if isinstance(tools, ToolNode) else ToolNode(tools or [])
        covered = set(filter(None, map(destination_of, given.tools_by_name.values())))
        if covered and (missing := [name for name in names if name not in covered]):
            raise UsageError(
                f"With hand-off tools of your own, `tools` needs one for each agent. Missing: {missing}."
            )
        added = [
            create_handoff_tool(
                agent_name=name,
                name=handoff_name("transfer_to_" if prefix is None else prefix, name),
                description=descriptions.get(name),
                add_handoff_messages=keeps_messages,
            )
            for name in ([] if covered else names)
        ]
        if not isinstance(tools, ToolNode):
            self.node = ToolNode([*given.tools_by_name.values(), *added])
        else:
            self.node = _extended(tools, added) if added else tools
        self.tools: Mapping[str, BaseTool] = self.node.tools_by_name
        found = {name: destination_of(tool) for name, tool in self.tools.items()}
        self.destinations = {name: agent for name, agent in found.items() if agent and agent in names}
        """The agent of each hand-off tool."""
        if len(self.destinations) < len(names):
            raise UsageError(f"The names {list(names)} give two hand-off tools one name. Rename an agent.")
        self.own = [name for name in self.tools if name not in self.destinations and name != FORWARD]
        """The tools with which the supervisor does work itself."""
        self.lead = Lead(map(self._route, names))

    def roster(self, agents: Sequence[Member], supervisor: str) -> list[Member]:
        """The agents as the user's hand-off tools describe them, and the supervisor if it has its own."""
        texts = {agent: self.tools[name].description for name, agent in self.destinations.items()}
        given = {agent: text for agent, text in texts.items() if text != default_description(agent)}
        members = [replace(each, description=given.get(each.name, each.description)) for each in agents]
        about = " ".join(self.tools[name].description for name in self.own)
        return [*members, Member(supervisor, about)] if self.own else members

    def offered(self, agents: Collection[str]) -> list[BaseTool]:
        """All but the hand-offs to agents other than these."""
        barred = {name for name, agent in self.destinations.items() if agent not in agents}
        return [tool for name, tool in self.tools.items() if name not in barred]

    def handed_to(self, message: AIMessage) -> list[str]:
        named = (self.destinations.get(call["name"]) for call in message.tool_calls)
        return [agent for agent in named if agent]

    def pick(self, reply: AIMessage, supervisor: str) -> Pick:
        """What the model did in `reply`. Work with the supervisor's own tools is a pick of the supervisor."""
        handed, names = self.handed_to(reply), {call["name"] for call in reply.tool_calls}
        pick = self.lead.pick(reply.tool_calls, counted(reply, reply.text))
        if names & {*self.own}:
            return replace(pick, choice=supervisor)
        if handed and pick.choice == FINISH:  # Several at once, or by an agent's second tool.
            return replace(pick, choice=handed[0], needs_model=True)
        is_garbled = reply.invalid_tool_calls or not names <= self.tools.keys()
        return replace(pick, choice=None) if is_garbled else pick

    def _route(self, agent: str) -> Route:
        """Only a model can choose between an agent's tools, or write an argument that is not its task."""
        name, *others = (name for name, each in self.destinations.items() if each == agent)
        try:
            route, *variants = Route.all_of(name, schema_of(self.tools[name]))
        except UsageError:
            return Route(agent, name, needs_model=True)
        if others or variants or (route.task and not _TASK.fullmatch(route.task)):
            return Route(agent, name, needs_model=True)
        return replace(route, member=agent)


def _extended(node: ToolNode, added: Sequence[BaseTool]) -> ToolNode:
    """A node with `node`'s settings and more tools. ToolNode has no public way to read those settings."""
    if missing := [key for key in _SETTINGS if not hasattr(node, f"_{key}")]:
        raise UsageError(
            f"This release of LangGraph has no ToolNode._{missing[0]}, so its settings cannot be kept. "
            "Put a hand-off tool for each agent in the ToolNode, from create_handoff_tool."
        )
    kept = {key: getattr(node, f"_{key}") for key in _SETTINGS}
    return ToolNode([*node.tools_by_name.values(), *added], tags=list(node.tags or ()), **kept)
