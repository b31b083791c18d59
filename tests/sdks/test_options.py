"""Each of these adapters hands every option to its team."""

import pytest
from agents import Agent
from google.adk.agents import LlmAgent

from whoknows import Team, TeamOptions, UsageError, routes
from whoknows_adk import RoutingPlugin
from whoknows_openai_agents import routed

ADAPTERS = {
    "agents": lambda **options: routed(Agent("lead", handoffs=[Agent("ledger")]), **options),
    "adk": lambda **options: RoutingPlugin(**options).team_of(
        LlmAgent(name="lead", sub_agents=[LlmAgent(name="ledger")])
    ),
    "routes": lambda **options: routes({"ledger": "Refunds"}, **options),
}


class Made(Exception):
    pass


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_every_option_reaches_the_team(adapter, monkeypatch):
    def make(team, members, **options):
        raise Made([member.description for member in members], options)

    options = {name: f"the {name}" for name in TeamOptions.__annotations__.keys() - {"team", "descriptions"}}
    monkeypatch.setattr(Team, "__init__", make)
    with pytest.raises(Made) as made:
        ADAPTERS[adapter](descriptions={"ledger": "Money"}, **options)
    assert made.value.args == (["Money"], options)
    with pytest.raises(UsageError, match="no option 'tolerence'"):
        ADAPTERS[adapter](tolerence=0)
