"""AutoGen agents and teams as members."""

import inspect
from collections.abc import Iterable

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import ChatAgent, Team

from whoknows import Member, UsageError

Participant = ChatAgent | Team

_STOCK_DESCRIPTION = inspect.signature(AssistantAgent).parameters["description"].default


def listed(agents: Iterable[Participant]) -> list[Participant]:
    if not isinstance(agents, Iterable):
        raise UsageError(f"Pass a list of AutoGen agents or teams; got one {type(agents).__name__}.")
    roster = list(agents)
    if strangers := [type(each) for each in roster if not isinstance(each, Participant)]:
        raise UsageError(
            f"Pass a list of AutoGen agents or teams (autogen_agentchat); got {strangers[0]} in it."
        )
    return roster


def member_of(agent: Participant) -> Member:
    """AutoGen's default description is the same for all, and so says nothing."""
    description = "" if agent.description == _STOCK_DESCRIPTION else agent.description
    return Member(agent.name, description, tools=[tool.name for tool in getattr(agent, "_tools", ())])
