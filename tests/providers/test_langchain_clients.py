"""Each provider accepts every request of a conversation in which whoknows has made some of the calls."""

import time

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_host.stage import DESCRIPTIONS, THREAD, Stage, is_selection, user
from model_server import ModelServer, tool_calls
from providers.servers import CLIENTS, Providers
from whoknows import Bid, hookimpl
from whoknows.adapting import NoEncoder, Route
from whoknows_langgraph import Router, RoutingMiddleware, create_supervisor
from whoknows_langgraph.outgoing import made_up


class Refunds:
    """Makes refunds sure, and no other turn."""

    @hookimpl
    def whoknows_bid(self, turn):
        is_new_refund = turn.task.text.startswith("Refund") and not turn.replies
        return [Bid("ledger", "a refund", 1, decisive=True)] if is_new_refund else []


def subagent(name):
    def ask(request: str) -> str:
        return f"{name} is done."

    return StructuredTool.from_function(ask, name=name, description=DESCRIPTIONS[name])


TOOLS = [*map(subagent, DESCRIPTIONS)]
OPTIONS = {"plugins": [Refunds(), NoEncoder()], "tolerance": 0}


@pytest.fixture
def stage(model_server):
    return Stage(model_server)


@pytest.fixture
def provider(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    with ModelServer() as server:
        server.RequestHandlerClass, server.refusals = Providers, []
        server.client = lambda name: CLIENTS[name](f"http://127.0.0.1:{server.server_port}/{name}")
        yield server


@pytest.mark.parametrize("name", ["claude", "bedrock", "gemini", "deepseek"])
def test_the_provider_would_refuse_a_made_up_call_as_it_is(provider, name):
    call = made_up(Route("ledger", "ledger", "request"), "Refund")
    result = ToolMessage("Done.", tool_call_id=call.tool_calls[0]["id"])
    with pytest.raises(Exception, match=r"thinking block|thought_signature|reasoning_content"):
        provider.client(name).bind_tools(TOOLS).invoke([HumanMessage("Refund"), call, result])


@pytest.mark.parametrize("name", CLIENTS)
def test_a_lead_goes_through_sure_and_unsure_turns_a_limit_and_an_unrelated_error(provider, name):
    def script(request):
        last = request["messages"][-1]
        if "is done." in str(last["content"]) or last["role"] == "tool":
            return "All done."
        return 400 if "essay" in str(last["content"]) else tool_calls(("quill", {"request": "Write it"}))

    provider.script, routing = script, RoutingMiddleware(TOOLS, **OPTIONS)
    lead = create_agent(
        provider.client(name),
        TOOLS,
        system_prompt="Lead.",
        middleware=[routing],
        checkpointer=InMemorySaver(),
    )
    other, limited = {"thread_id": "two"}, {"thread_id": "one", "whoknows_candidates": ["ledger", "quill"]}
    lead.invoke(user("Refund invoice 1"), {"configurable": other})
    with pytest.raises(Exception, match="Too long"):
        lead.invoke(user("Write an essay"), {"configurable": other})
    provider.requests.clear()
    # DeepSeek's client drops the reasoning of the model's own calls too, so with it only made-up ones work.
    requests = ["Refund invoice 7"] if name == "deepseek" else ["Refund invoice 7", "Write a blog post"]
    for config in (THREAD, {"configurable": limited}):
        for request in requests:
            assert lead.invoke(user(request), config)["messages"][-1].text == "All done."
    assert (provider.refusals, len(provider.requests)) == ([], 2 if name == "deepseek" else 6)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_supervisor_goes_through_sure_short_and_full_turns(provider, stage, name):
    picks = iter(["FINISH", "quill", "forge", "FINISH", "FINISH", "FINISH"])
    provider.script = lambda request: next(picks) if is_selection(request) else "All done."
    graph = create_supervisor(stage.agents(), model=provider.client(name), prompt="Lead.", **OPTIONS)
    graph = graph.compile(checkpointer=InMemorySaver())
    requests = "Refund invoice 7", "Write a blog post, and fix the bug", "Good morning", "Refund invoice 8"
    answers = [graph.invoke(user(each), THREAD)["messages"][-1].text for each in requests]
    assert answers == ["ledger is done.", "All done.", "All done.", "ledger is done."]
    assert not provider.refusals


def test_the_clients_own_timeout_applies_unless_the_team_is_given_one(stage):
    def decide(**options):
        router = Router(DESCRIPTIONS, model=boss, **options)
        graph = StateGraph(MessagesState).add_node("decide", lambda state: router.decide(state) and None)
        return graph.add_edge(START, "decide").compile().invoke(user("Hello"))

    boss = stage.model("boss", lambda _: time.sleep(1) or "ledger", timeout=0.3)
    with pytest.raises(openai.APITimeoutError):
        decide()
    with pytest.raises(TimeoutError, match="the team's `timeout`"):
        decide(timeout=0.05)
