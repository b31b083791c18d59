import operator
from dataclasses import dataclass
from itertools import count
from typing import Annotated

import langgraph_supervisor
import pytest
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.pregel.remote import RemoteGraph
from langgraph.runtime import Runtime
from pydantic import BaseModel

from langgraph_host.stage import DESCRIPTIONS, THREAD, authors, by_topic, is_selection, user
from model_server import tool_calls
from whoknows import Team, UsageError, hookimpl
from whoknows_langgraph import create_supervisor

TWO_PARTS = "Refund invoice 7, then write a blog post"


@tool
def refund(invoice: int) -> str:
    """Pay an invoice back."""
    return f"refunded {invoice}"


def refunds(request):
    return (
        "Refunded." if request["messages"][-1]["role"] == "tool" else tool_calls(("refund", {"invoice": 7}))
    )


def graph_of(name, node, schema=MessagesState):
    return StateGraph(schema).add_node("work", node).add_edge(START, "work").compile(name=name)


def test_once_learned_a_request_takes_no_supervisor_call_and_ends_on_the_workers_answer(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss(), descriptions=DESCRIPTIONS).compile()
    requests = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}", "quill": "Write blog post {}"}
    costs = []
    for number in range(30):
        for name, request in requests.items():
            before = len(stage.calls("boss"))
            state = graph.invoke(user(request.format(number)))
            costs.append(len(stage.calls("boss")) - before)
            assert authors(state) == ["human", name]
            assert state["messages"][-1].content == f"{name} is done."
    assert costs[0] == 2
    assert costs[-20:].count(0) > 15
    assert authors(graph.invoke(user(TWO_PARTS))) == ["human", "ledger", "quill"]


async def test_async_runs_take_the_same_path(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss()).compile()
    assert authors(await graph.ainvoke(user(TWO_PARTS))) == ["human", "ledger", "quill"]
    assert authors(await graph.ainvoke(user("Hello"))) == ["human", "supervisor"]


def test_no_worker_is_handed_a_chat_that_ends_on_an_assistant(stage):
    create_supervisor(stage.agents(), model=stage.boss()).compile().invoke(user(TWO_PARTS))
    [request] = stage.calls("quill")
    assert [message["role"] for message in request["messages"]] == ["user", "assistant", "assistant", "tool"]


@pytest.mark.parametrize("prompt", ["Be brief.", SystemMessage("Be brief.")])
def test_the_prompt_guides_the_selector_and_the_answer_to_a_request_for_nobody(stage, prompt):
    graph = create_supervisor(stage.agents(), model=stage.boss(), prompt=prompt, supervisor_name="chief")
    state = graph.compile().invoke(user("Good morning"))
    assert authors(state) == ["human", "chief"]
    assert state["messages"][-1].content == "Hello from the supervisor."
    assert [call["messages"][0]["content"] for call in stage.calls("boss")] == ["Be brief."] * 2


def test_tools_describe_an_agent_that_has_no_description(stage):
    agents = [stage.agent("ledger", tools=[refund]), stage.agent("quill")]
    create_supervisor(agents, model=stage.boss()).compile().invoke(user("Refund invoice 7"))
    assert (
        "- ledger: Tools: refund (Pay an invoice back)." in stage.calls("boss")[0]["messages"][0]["content"]
    )


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("last_message", ["human", "ledger"]), ("full_history", ["human", "ledger", "refund", "ledger"])],
)
def test_output_modes(stage, mode, expected):
    agents = [stage.agent("ledger", refunds, tools=[refund]), stage.agent("quill")]
    graph = create_supervisor(agents, model=stage.boss(), output_mode=mode).compile()
    assert authors(graph.invoke(user(TWO_PARTS))) == [*expected, "quill"]


def test_results_that_end_a_turn_stay_with_their_call(stage):
    direct = refund.model_copy(update={"return_direct": True})
    both = tool_calls(("refund", {"invoice": 7}), ("refund", {"invoice": 8}))
    graph = create_supervisor([stage.agent("ledger", lambda _: both, tools=[direct])], model=stage.boss())
    assert authors(graph.compile().invoke(user("Refund invoices"))) == ["human", "ledger", "refund", "refund"]


class Typed(MessagesState):
    total: int


class Modelled(BaseModel):
    messages: Annotated[list, add_messages]
    total: int = 0


@dataclass
class Appended:
    messages: Annotated[list, operator.add]
    total: int = 0


@pytest.mark.parametrize("schema", [Typed, Modelled, Appended])
def test_state_and_context_reach_the_workers(stage, schema):
    def ledger(state, runtime: Runtime):
        return {"messages": [("ai", "Refunded.")], "total": state["total"] + runtime.context["fee"]}

    agents = [graph_of("ledger", ledger, Typed), stage.agent("quill")]
    graph = create_supervisor(agents, model=stage.boss(), state_schema=schema, context_schema=dict).compile()
    state = graph.invoke(user(TWO_PARTS) | {"total": 5}, context={"fee": 2})
    assert state["total"] == 7
    assert [message.content for message in state["messages"][1:]] == ["Refunded.", "quill is done."]


def test_a_worker_that_says_nothing_runs_once_and_the_supervisor_answers(stage):
    runs = []
    graph = create_supervisor([graph_of("ledger", runs.append)], model=stage.boss()).compile()
    assert graph.invoke(user("Refund invoice 7"))["messages"][-1].name == "supervisor"
    assert len(runs) == 1


def test_the_supervisor_answers_what_every_worker_refuses(stage):
    agents = [stage.agent("ledger", lambda _: "That is outside my area.")]
    state = create_supervisor(agents, model=stage.boss()).compile().invoke(user("Frame invoice 7"))
    assert authors(state) == ["human", "ledger", "supervisor"]
    assert state["messages"][-1].content == "Hello from the supervisor."


def test_the_supervisor_is_not_handed_a_chat_that_ends_on_an_assistant(stage):
    agents = [stage.agent("ledger", lambda _: "That is outside my area.")]
    create_supervisor(agents, model=stage.boss()).compile().invoke(user("Frame invoice 7"))
    roles = [message["role"] for message in stage.calls("boss")[-1]["messages"]]
    assert roles == ["user", "assistant", "user"]


def test_full_history_keeps_a_workers_edit_of_an_earlier_message(stage):
    def ledger(state):
        edited = state["messages"][1].model_copy(update={"content": "(redacted)"})
        return {"messages": [edited, ("ai", "Refunded.")]}

    graph = create_supervisor([graph_of("ledger", ledger)], model=stage.boss(), output_mode="full_history")
    state = graph.compile().invoke({"messages": ["Hello", "My card is 1234", "Refund invoice 7"]})
    contents = [message.content for message in state["messages"]]
    assert contents == ["Hello", "(redacted)", "Refund invoice 7", "Refunded."]


def test_a_worker_that_repeats_itself_is_stopped(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss(lambda _: "ledger")).compile()
    state = graph.invoke(user("Refund invoice 7"))
    assert "said nothing new" in state["messages"][-1].response_metadata["whoknows_stopped"]
    assert len(stage.calls("ledger")) < 6


def test_the_turn_limit_is_for_each_request(stage):
    steps = count()
    agents = stage.agents(ledger=lambda _: f"Step {next(steps)} is done.")
    graph = create_supervisor(agents, model=stage.boss(lambda _: "ledger"), max_turns=3)
    graph = graph.compile(checkpointer=InMemorySaver())
    for turns in (3, 6):
        state = graph.invoke(user("Refund invoice 7"), THREAD)
        assert state["messages"][-1].content == "Stopped: the request is unfinished after 3 turns."
        assert len(stage.calls("ledger")) == turns


def test_work_that_ends_on_the_last_turn_is_not_called_stopped(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss(), max_turns=2).compile()
    assert authors(graph.invoke(user(TWO_PARTS))) == ["human", "ledger", "quill"]


def test_a_vetoed_worker_never_runs(stage):
    class Closed:
        @hookimpl
        def whoknows_veto(self, member):
            return member == "ledger"

    graph = create_supervisor([stage.agent("ledger")], model=stage.boss(), plugins=[Closed()]).compile()
    assert authors(graph.invoke(user("Refund invoice 7"))) == ["human", "supervisor"]


def test_teams_nest_and_each_has_its_own_directory(stage):
    ledger, forge, quill = stage.agents()
    inner = create_supervisor([ledger, forge], model=stage.boss(by_topic({"ledger": "invoice"}), "clerk"))
    boss = stage.boss(by_topic({"office": "invoice", "quill": "blog"}))
    outer = create_supervisor([inner.compile(name="office"), quill], model=boss)
    assert authors(outer.compile().invoke(user(TWO_PARTS))) == ["human", "ledger", "quill"]
    assert "- office: Leads: ledger, forge." in stage.calls("boss")[0]["messages"][0]["content"]
    assert "[office] ledger is done." in stage.calls("boss")[1]["messages"][0]["content"]
    assert {team.name for team in Team.stored()} == {"forge+ledger", "office+quill"}


async def test_streams_show_workers_and_answers_but_not_the_selector(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss()).compile()
    options = {"stream_mode": "messages", "subgraphs": True}
    streamed = [message.content for _, (message, _) in graph.stream(user(TWO_PARTS), **options)]
    assert "".join(streamed) == "ledger is done.quill is done."
    streamed = [message.content async for _, (message, _) in graph.astream(user("Hello"), **options)]
    assert "".join(streamed) == "Hello from the supervisor."


def test_a_failing_selector_still_gets_the_request_answered(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss(lambda _: 500), descriptions=DESCRIPTIONS)
    assert authors(graph.compile().invoke(user("Refund invoice 7"))) == ["human", "ledger"]


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_a_thread_of_the_stock_supervisor_carries_on(stage):
    def stock_boss(request):
        return tool_calls(("transfer_to_ledger", {})) if len(request["messages"]) == 1 else "All done."

    saver, agents = InMemorySaver(), stage.agents()
    stock = langgraph_supervisor.create_supervisor(agents, model=stage.boss(stock_boss, "stock"))
    stock.compile(checkpointer=saver).invoke(user("Refund invoice 7"), THREAD)
    ours = create_supervisor(agents, model=stage.boss()).compile(checkpointer=saver)
    assert authors(ours.invoke(user("Write a blog post"), THREAD))[-2:] == ["human", "quill"]
    assert is_selection(request := stage.calls("boss")[0])
    assert "Transferring back" not in request["messages"][0]["content"]


def test_a_remote_agent_gets_a_thread_of_its_own(stage):
    threads = []

    class Remote(RemoteGraph):
        def invoke(self, state, config):
            threads.append(config["configurable"]["thread_id"])
            return {"messages": [each.model_dump() for each in (*state["messages"], AIMessage("Refunded."))]}

    graph = create_supervisor([Remote("ledger", url=stage.server.url)], model=stage.boss()).compile()
    for _ in range(2):
        assert graph.invoke(user("Refund invoice 7"), THREAD)["messages"][-1].content == "Refunded."
    assert threads[0] == threads[1] != "one"


@pytest.mark.parametrize(
    "arguments",
    [
        {"tools": [refund]},
        {"response_format": Modelled},
        {"pre_model_hook": print},
        {"post_model_hook": print},
        {"parallel_tool_calls": True},
        {"add_handoff_messages": True},
        {"add_handoff_back_messages": True},
        {"handoff_tool_prefix": "ask_"},
        {"include_agent_name": "inline"},
        {"prompt": lambda state: []},
        {"output_mode": "all"},
        {"supervisor_name": "ledger"},
        {"state_schema": Team},
        {"max_turns": 0},
        {"model": "openai:gpt"},
        {"model": None},
        {"promt": "Be brief."},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_what_cannot_be_honoured_is_refused_by_name(stage, arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        create_supervisor([stage.agent("ledger")], **{"model": stage.boss()} | arguments)


def test_stock_arguments_that_ask_for_nothing_are_accepted(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss(), tools=[], add_handoff_back_messages=False)
    assert list(graph.nodes) == ["supervisor", "ledger", "forge", "quill"]


def test_agents_need_distinct_names(stage):
    with pytest.raises(UsageError, match="Give each agent a name"):
        create_supervisor([graph_of(None, print)], model=stage.boss())
    with pytest.raises(UsageError, match="same name"):
        create_supervisor([stage.agent("ledger"), stage.agent("Ledger")], model=stage.boss())
