"""Every adapter hands every option to its team, and treats its model's failures and tokens alike."""

import json
import re

import autogen
import pytest
from agent_framework import Agent as FrameworkAgent
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatCompletionClient
from autogen_agentchat.agents import UserProxyAgent
from crewai import LLM, Agent, Crew, Process, Task
from openai import APIStatusError

import whoknows_agent_framework
import whoknows_autogen
import whoknows_autogen_classic
import whoknows_crewai
from chat import MEMBERS, requests
from conformance.hosts import HOSTS
from model_server import FAILURES
from whoknows import SelectorError, Team, TeamOptions, UsageError, hookimpl

OPTIONS = {
    "name": "desk",
    "store": "desk.db",
    "instructions": "Be brief.",
    "tolerance": 0,
    "shadow": True,
    "timeout": 5,
    "excerpts": True,
    "fallback": "ledger",
    "ignore_system": True,
    "warm_up": True,
    "encoder": len,
    "frozen": True,
    "plugins": (object(),),
}
ROUTERS = ["autogen", "classic", "agent framework"]


def crew(url, **manager):
    llm = LLM(model="openai/m", base_url=url, api_key="-")
    agents = [Agent(role="ledger", goal="Refunds", backstory="-", llm=llm)]
    tasks = [Task(description="Refund", expected_output="-")]
    boss = {"manager_agent": whoknows_crewai.manager(llm, **manager)} if manager else {"manager_llm": llm}
    return Crew(agents=agents, tasks=tasks, process=Process.hierarchical, **boss)


def framework(url, **options):
    client = OpenAIChatCompletionClient(model="m", base_url=url, api_key="-")
    whoknows_agent_framework.selection_func([FrameworkAgent(client, name="ledger")], client=client, **options)


ADAPTERS = {
    "autogen": lambda url, **options: whoknows_autogen.selector_func([UserProxyAgent("ledger")], **options),
    "autogen watch": lambda url, **options: whoknows_autogen.watch([UserProxyAgent("ledger")], **options),
    "autogen tool": lambda url, **options: whoknows_autogen.delegation_tool(
        [UserProxyAgent("ledger")], selector=str, **options
    ),
    "classic": lambda url, **options: whoknows_autogen_classic.speaker_selection_method(
        [autogen.ConversableAgent("ledger")], **options
    ),
    "agent framework": framework,
    "crewai manager": lambda url, **options: crew(url, **options).kickoff(),
    "crewai watch": lambda url, **options: whoknows_crewai.watch(crew(url), **options),
    "crewai tool": lambda url, **options: whoknows_crewai.delegation_tool(
        crew(url).agents, selector=str, **options
    ),
}


class Made(Exception):
    pass


@pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai.*")
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_every_option_reaches_the_team(adapter, model_server, monkeypatch, tmp_path):
    def make(team, members, selector=None, **options):
        raise Made([member.description for member in members], options)

    assert {*OPTIONS, "team", "descriptions"} == TeamOptions.__annotations__.keys()
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    monkeypatch.setattr(Team, "__init__", make)
    with pytest.raises(Made) as made:
        ADAPTERS[adapter](model_server.url, descriptions={"ledger": "Money"}, **OPTIONS)
    assert made.value.args == (["Money"], OPTIONS)
    with pytest.raises(UsageError, match="no option 'tolerence'"):
        ADAPTERS[adapter](model_server.url, tolerence=0)


@pytest.mark.parametrize("host", ROUTERS)
async def test_nobody_speaks_on_a_guess_when_the_model_fails(host, model_server):
    members = {name: text for name, text in MEMBERS.items() if name != "boss"}
    for options in ({}, {"shadow": True}):
        _, play = HOSTS[host](model_server.url, members, **options)
        for name, failure in FAILURES.items():
            if name == "refusal" and host != "agent framework":
                continue  # Both AutoGens go on when their model names nobody. Their own tests show how.
            model_server.script = lambda _, failure=failure: failure
            with pytest.raises(SelectorError if name == "refusal" else (APIStatusError, ChatClientException)):
                await play("I want to speak to a human and delete my data", 1)
    assert {request["model"] for request in model_server.requests} == {"boss"}

    model_server.script = lambda _: FAILURES["refusal"]
    _, play = HOSTS[host](model_server.url, members, fallback="quill")
    await play("I want to speak to a human and delete my data", 1)
    assert model_server.requests[-1]["model"] == "quill"


@pytest.mark.parametrize("host", ROUTERS)
async def test_the_models_own_count_of_tokens_is_kept(host, model_server):
    class Meter:
        @hookimpl
        def whoknows_event(self, name, data):
            tokens.append((data["inputTokens"], data["outputTokens"]))

    tokens, replies = [], ["Done.", "forge", "Hmm."]
    model_server.script = lambda _: replies.pop()
    _, play = HOSTS[host](model_server.url, {"ledger": "Refunds", "forge": "SQL"}, plugins=[Meter()])
    await play("I love this weather", 1)
    assert tokens == [(2, 2)]  # The scripted server counts one of each for a call.


@pytest.mark.parametrize("host", ROUTERS)
async def test_the_hosts_model_warms_the_team_up_once(host, model_server):
    def model(request):
        prompt = request["messages"][-1]["content"]
        if request["model"] != "boss" or prompt.startswith("Choose who"):
            return "quill"
        member = re.search(r"should go to (\w+)", prompt)
        written.append(member and member[1])
        return json.dumps([text for text, name in requests(72) if name == member[1]] if member else ["Hello"])

    model_server.script, written = model, []
    members = {name: text for name, text in MEMBERS.items() if name != "boss"}
    team, play = HOSTS[host](model_server.url, members, warm_up=True)
    for _ in range(2):
        await play("I love this weather", 1)
    assert sorted(map(str, written)) == ["None", "forge", "ledger", "quill"]
    assert team.warm_up(selector=str).examples > 30
