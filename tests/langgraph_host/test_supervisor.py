import json
import operator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Annotated

import langgraph_supervisor
import openai
import pytest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.pregel.remote import RemoteGraph
from langgraph.runtime import Runtime
from pydantic import BaseModel

from langgraph_host.stage import (
    THREAD,
    TOPICS,
    TWO_PARTS,
    authors,
    by_topic,
    is_selection,
    signing,
    user,
)
from model_server import FILTERED, REFUSAL, tool_calls
from whoknows import Bid, Reason, SelectorError, Team, UsageError, hookimpl
from whoknows_langgraph import create_handoff_tool, create_supervisor, watch

BOTH = ["human", "ledger", "quill", "supervisor"]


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


def test_a_sure_request_takes_no_supervisor_call_and_ends_on_the_workers_answer(stage, warm):
    graph = create_supervisor(stage.agents(), model=stage.boss(), **warm).compile()
    assert authors(stage.when_sure(graph.invoke)) == ["human", "ledger"]
    state = graph.invoke(user(TWO_PARTS))
    assert authors(state) == BOTH
    assert state["messages"][-1].content == "In sum: ledger is done. quill is done."


def test_a_request_that_the_model_answers_itself_comes_to_cost_one_call_and_saves_none(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss())
    for number in range(12):
        stage.server.requests.clear()
        graph.compile().invoke(user(f"Good morning, number {number}"))
    assert (len(stage.server.requests), graph.team.savings().saved) == (1, 0)


async def test_async_runs_take_the_same_path(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss()).compile()
    assert authors(await graph.ainvoke(user(TWO_PARTS))) == BOTH
    assert authors(await graph.ainvoke(user("Hello"))) == ["human", "supervisor"]


@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": False, "handoff_tool_prefix": "ask_"}])
def test_every_request_is_one_that_a_strict_provider_accepts(stage, arguments):
    class Order:
        @hookimpl
        def whoknows_bid(self, turn):
            return [Bid(name, "next in line", 1, decisive=True) for name in names[len(turn.replies) :][:1]]

    names = ["Travel Desk", "会计", "法务"]
    agents = [stage.agent(name, signing(lambda _: "Done.")) for name in names]
    boss = stage.boss(signing(lambda request: "FINISH" if is_selection(request) else "All done."))
    graph = create_supervisor(agents, model=boss, plugins=[Order()], **arguments)
    assert authors(graph.compile().invoke(user("Plan the trip"))) == ["human", *names, "supervisor"]
    assert len({each["name"] for each in stage.calls("boss")[-1]["messages"] if "name" in each}) == 3


@pytest.mark.parametrize("prompt", ["Be brief.", SystemMessage("Be brief.")])
def test_the_prompt_guides_the_selector_and_the_answer_to_a_request_for_nobody(stage, prompt):
    graph = create_supervisor(stage.agents(), model=stage.boss(), prompt=prompt, supervisor_name="chief")
    state = graph.compile().invoke(user("Good morning"))
    assert authors(state) == ["human", "chief"]
    assert state["messages"][-1].content == "Hello from the supervisor."
    assert [call["messages"][0]["content"] for call in stage.calls("boss")] == ["Be brief."] * 2


def in_french(request, spelling="FINISH RESTATE."):
    """A supervisor that follows "Answer in French", and says so if it is given the word for that."""
    reply = by_topic(TOPICS)(request)
    if reply == "FINISH" and "FINISH RESTATE" in request["messages"][-1]["content"]:
        return spelling
    return "C'est fait." if str(reply).startswith("In sum") else reply


@pytest.mark.parametrize("is_rebuilt", [False, True])
@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": True}])
def test_a_prompts_rule_for_the_answer_is_never_skipped(stage, arguments, is_rebuilt):
    agents, boss, calls = stage.agents(), stage.boss(in_french), []

    def build():
        return create_supervisor(agents, model=boss, prompt="Answer in French.", **arguments).compile()

    graph = build()
    for number in range(40):
        stage.server.requests.clear()
        state = (build() if is_rebuilt else graph).invoke(user(f"Refund invoice {number}"))
        assert state["messages"][-1].content == "C'est fait."
        calls.append(len(stage.calls("boss")))
    # The hand-off is still saved. A new graph has to put its short question again.
    assert min(calls) == (2 if is_rebuilt and not arguments else 1)


@pytest.mark.parametrize("spelling", ["Finish restate", "FINISH_RESTATE", "**FINISH** (restate)", "Restate."])
def test_the_model_may_say_in_any_spelling_that_it_has_a_rule_for_the_answer(stage, spelling):
    boss = stage.boss(partial(in_french, spelling=spelling))
    graph = create_supervisor(stage.agents(), model=boss, prompt="Answer in French.").compile()
    assert graph.invoke(user("Refund invoice 7"))["messages"][-1].content == "C'est fait."


def test_under_a_prompt_the_model_writes_the_answer_where_when_is_false(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss(), prompt="Be kind.", when=lambda _: False)
    state = graph.compile().invoke(user("Refund invoice 7"))
    assert (state["messages"][-1].content, len(stage.calls("boss"))) == ("In sum: ledger is done.", 2)


@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": True}])
def test_a_prompt_that_leaves_the_answer_alone_saves_both_calls(stage, arguments):
    graph = create_supervisor(stage.agents(), model=stage.boss(), prompt="Route well.", **arguments).compile()
    for number in range(30):
        graph.invoke(user(f"Refund invoice {number}"))
    assert stage.when_sure(graph.invoke)["messages"][-1].content == "ledger is done."


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_watching_learns_that_a_prompt_governs_the_answer(stage):
    agents, arguments = stage.agents(), {"model": stage.boss(in_french), "prompt": "Answer in French."}
    watched = watch(langgraph_supervisor.create_supervisor(agents, **arguments).compile(), name="desk")
    for number in range(30):
        watched.invoke(user(f"Refund invoice {number}"))
    graph = create_supervisor(agents, name="desk", **arguments).compile()
    assert graph.invoke(user("Refund invoice 99"))["messages"][-1].content == "C'est fait."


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
    assert authors(graph.invoke(user(TWO_PARTS))) == [*expected, "quill", "supervisor"]


def test_an_early_answer_is_summed_up_however_much_a_later_worker_writes(stage):
    quill = graph_of("quill", lambda _: {"messages": [("ai", f"Draft {number}.") for number in range(60)]})
    picks = iter(["ledger", "quill"])
    boss = stage.boss(lambda request: next(picks, "FINISH") if is_selection(request) else "Both done.")
    graph = create_supervisor([stage.agent("ledger"), quill], model=boss, output_mode="full_history")
    assert graph.compile().invoke(user(TWO_PARTS))["messages"][-1].text == "Both done."


def test_results_that_end_a_turn_stay_with_their_call(stage):
    direct = refund.model_copy(update={"return_direct": True})
    both = tool_calls(("refund", {"invoice": 7}), ("refund", {"invoice": 8}))
    graph = create_supervisor([stage.agent("ledger", lambda _: both, tools=[direct])], model=stage.boss())
    assert authors(graph.compile().invoke(user("Refund invoices"))) == ["human", "ledger", "refund", "refund"]


class Typed(MessagesState):
    total: int
    log: Annotated[list, operator.add]


class Modelled(BaseModel):
    messages: Annotated[list, add_messages]
    log: Annotated[list, operator.add]
    total: int = 0


@dataclass
class Appended:
    messages: Annotated[list, operator.add]
    log: Annotated[list, operator.add]
    total: int = 0


@pytest.mark.parametrize("schema", [Typed, Modelled, Appended])
def test_state_and_context_reach_the_workers(stage, schema):
    def ledger(state, runtime: Runtime):
        total = state["total"] + runtime.context["fee"]
        return {"messages": [("ai", "Refunded.")], "total": total, "log": ["refunded"]}

    agents = [
        graph_of("ledger", ledger, Typed),
        graph_of("quill", lambda _: {"messages": [("ai", "quill is done.")]}, Typed),
    ]
    graph = create_supervisor(agents, model=stage.boss(), state_schema=schema, context_schema=dict).compile()
    state = graph.invoke(user(TWO_PARTS) | {"total": 5, "log": ["opened"]}, context={"fee": 2})
    assert state["total"] == 7
    assert [message.content for message in state["messages"][1:3]] == ["Refunded.", "quill is done."]
    assert state["log"] == ["opened", "refunded"]


def test_a_worker_that_says_nothing_runs_once_and_the_supervisor_answers(stage):
    runs = []
    graph = create_supervisor([graph_of("ledger", runs.append)], model=stage.boss()).compile()
    assert graph.invoke(user("Refund invoice 7"))["messages"][-1].name == "supervisor"
    assert len(runs) == 1


@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": True}], ids=["short", "full"])
def test_a_decline_passes_the_request_on_and_overrules_the_model_next_time(stage, arguments):
    agents = stage.agents(forge=lambda _: "That is outside my area.")
    boss = stage.boss(by_topic({"forge": "invoice", "ledger": "invoice"}))
    graph = create_supervisor(agents, model=boss, **arguments).compile()
    first = graph.invoke(user("Refund my invoice"))
    assert arguments or authors(first) == ["human", "forge", "ledger"]
    for word in ("late", "double", "wrong", "old"):
        state = graph.invoke(user(f"Refund my {word} invoice"))
    assert graph.builder.decisions(state)[0].member == "ledger"


def test_a_decision_in_the_result_names_the_member_whom_ratings_replaced(stage, warm):
    supervisor = create_supervisor(stage.agents(), model=stage.boss(), **warm)
    graph = supervisor.compile()
    for _ in range(12):
        first = supervisor.decisions(graph.invoke(user("Refund invoice 7")))[0]
        if first.member != "ledger":
            break
        supervisor.team.rate(first.id, 0)
    assert first.replaced == "ledger"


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
    assert authors(graph.invoke(user(TWO_PARTS))) == BOTH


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
    limits = {"configurable": {"whoknows_candidates": ["office"]}}
    assert authors(outer.compile().invoke(user("Refund invoice 7"), limits)) == ["human", "ledger"]
    assert "- office: Leads: ledger, forge." in stage.calls("boss")[0]["messages"][0]["content"]
    assert "[office] ledger is done." in stage.calls("boss")[1]["messages"][0]["content"]
    assert {team.name for team in Team.stored()} == {"forge+ledger", "office+quill"}


async def test_streams_show_workers_and_answers_but_not_the_selector(stage):
    graph = create_supervisor(stage.agents(), model=stage.boss()).compile()
    options = {"stream_mode": "messages", "subgraphs": True}
    streamed = [message.content for _, (message, _) in graph.stream(user("Refund invoice 7"), **options)]
    assert "".join(streamed) == "ledger is done."
    streamed = [message.content async for _, (message, _) in graph.astream(user("Hello"), **options)]
    assert "".join(streamed) == "Hello from the supervisor."

    events = [each async for each in graph.astream_events(user("Fix this Python"))]
    tokens = [each["data"]["chunk"].text for each in events if each["event"] == "on_chat_model_stream"]
    assert "".join(tokens) == "forge is done."
    assert not any(each["name"] == "whoknows_selector" for each in events)

    chunks = [each["supervisor"] for each in graph.stream(user("Write a blog post")) if "supervisor" in each]
    assert [each["messages"][-1].text for each in chunks] == ["Write a blog post", "quill is done."]


@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": True}], ids=["short", "full"])
def test_the_selectors_tokens_are_counted_by_the_team_and_by_the_users_callbacks(stage, arguments):
    class Tokens:
        @hookimpl
        def whoknows_event(self, data):
            counted.append(data.get("inputTokens", 0) + data.get("outputTokens", 0))

    counted = []
    graph = create_supervisor(stage.agents(), model=stage.boss(), plugins=[Tokens()], **arguments)
    with get_usage_metadata_callback() as usage:
        graph.compile().invoke(user("Refund invoice 7"))
    assert sum(counted) == usage.usage_metadata["boss"]["total_tokens"] == 4


@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": True}], ids=["short", "full"])
def test_no_worker_runs_on_a_guess(stage, arguments):
    def play(reply, **options):
        boss = stage.boss(lambda _: reply)
        graph = create_supervisor(agents, model=boss, store=":memory:", **arguments, **options)
        return graph.compile().invoke(user("I want to speak to a human and delete my data"))

    agents = stage.agents()
    for failure in (401, 429, FILTERED):
        with pytest.raises(openai.APIStatusError):
            play(failure, shadow=failure == 429)
    state = play(REFUSAL)
    assert (authors(state), state["messages"][-1].text) == (["human", "supervisor"], REFUSAL)
    assert play({"content": None, "refusal": REFUSAL})["messages"][-1].additional_kwargs["refusal"] == REFUSAL
    assert {request["model"] for request in stage.server.requests} == {"boss"}
    assert "quill" in authors(play(401, fallback="quill", max_turns=1))


def test_a_reply_that_names_no_single_worker_is_never_acted_on_or_shown(stage):
    boss = stage.boss(lambda request: "ledger or forge" if is_selection(request) else "Which do you mean?")
    graph = create_supervisor(stage.agents(), model=boss).compile()
    assert graph.invoke(user("Refund invoice 7"))["messages"][-1].text == "Which do you mean?"
    assert len(stage.calls("boss")[-1]["tools"]) == 3
    stage.boss(lambda request: "TERMINATE" if is_selection(request) else "Goodbye.")
    assert graph.invoke(user("Refund invoice 7"))["messages"][-1].text == "Goodbye."
    assert {request["model"] for request in stage.server.requests} == {"boss"}


def test_a_sure_turn_goes_on_through_an_outage(stage, warm):
    graph = create_supervisor(stage.agents(), model=stage.boss(lambda _: 500), **warm).compile()
    assert authors(graph.invoke(user("Refund invoice 100"))) == ["human", "ledger"]


def test_a_system_message_or_an_image_is_put_to_the_model(stage, warm):
    graph = create_supervisor(stage.agents(), model=stage.boss(), **warm).compile()
    stage.when_sure(graph.invoke)
    graph.invoke({"messages": [("system", "A guest: no refunds."), ("user", "Refund invoice 7")]})
    assert "A guest: no refunds." in stage.calls("boss")[0]["messages"][0]["content"]
    stage.server.requests.clear()
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    graph.invoke(user([{"type": "text", "text": "Refund invoice 7"}, image]))
    assert "with image_url" in stage.calls("boss")[0]["messages"][0]["content"]


def test_a_decision_is_read_from_a_checkpoint_and_corrected_by_another_supervisor(stage):
    def build():
        return create_supervisor(stage.agents(), model=stage.boss(), store="team.db")

    with SqliteSaver.from_conn_string("threads.db") as saver:
        graph = build().compile(checkpointer=saver)
        graph.invoke(user("Fix this Python"), THREAD)
        result = graph.invoke(user(TWO_PARTS), THREAD)
        assert [each.member for each in graph.builder.decisions(result)] == ["ledger", "quill", None]
        graph.builder.team.close()
    with SqliteSaver.from_conn_string("threads.db") as saver:
        later = build()
        snapshot = later.compile(checkpointer=saver).get_state(THREAD)
    first, _ = later.decisions(snapshot.values["messages"][:2])
    assert (first.member, first.reason, first.sure) == ("forge", Reason.SELECTOR, False)
    assert later.decisions(snapshot) == graph.builder.decisions(result)
    later.team.feedback(first, right=False, instead="quill")
    assert later.team.route([{"role": "user", "content": "Fix this Python"}]).member == "quill"


@pytest.mark.parametrize("arguments", [{}, {"add_handoff_messages": True}], ids=["short", "full"])
def test_one_run_can_be_limited_to_some_workers(stage, warm, arguments):
    def limited(*names):
        return {"configurable": {"whoknows_candidates": list(names)}}

    graph = create_supervisor(stage.agents(), model=stage.boss(), **warm, **arguments).compile()
    stage.boss(by_topic({"forge": "invoice"}))
    assert "ledger" not in authors(graph.invoke(user("Refund invoice 7"), limited("forge", "quill")))
    assert "ledger" not in json.dumps(stage.calls("boss"))
    stage.boss(lambda _: tool_calls(("transfer_to_ledger", {})))
    with pytest.raises(SelectorError):
        graph.invoke(user("Paint the fence"), limited("forge", "quill"))
    assert not stage.calls("ledger")
    with pytest.raises(UsageError, match="whoknows_candidates must be"):
        graph.invoke(user("Refund invoice 7"), limited("chef"))


def test_a_workers_structured_response_reaches_the_caller_for_that_request_only(stage):
    class Receipt(BaseModel):
        euros: int

    ledger = stage.agent(
        "ledger", lambda _: tool_calls(("Receipt", {"euros": 40})), response_format=ToolStrategy(Receipt)
    )
    graph = create_supervisor([ledger, stage.agent("quill")], model=stage.boss()).compile()
    state = graph.invoke(user("Refund invoice 7"))
    assert state["structured_response"] == Receipt(euros=40)
    state["messages"].append(("user", "Write a blog post"))
    assert graph.invoke(state)["structured_response"] is None


def test_every_team_option_is_taken(stage):
    options = {"warm_up": True, "timeout": 9, "excerpts": True, "tolerance": 0, "ignore_system": True}
    graph = create_supervisor(stage.agents(), model=stage.boss(), instructions="Prefer ledger.", **options)
    assert authors(graph.compile().invoke(user("Refund invoice 7"))) == ["human", "ledger"]
    assert "Prefer ledger." in json.dumps(stage.calls("boss"))
    assert not is_selection(stage.calls("boss")[0])  # It is asked for examples first.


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
        {"tools": [create_handoff_tool(agent_name="forge")]},
        {"response_format": Modelled, "state_schema": Typed},
        {"include_agent_name": "aside"},
        {"prompt": 7},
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
def test_what_cannot_work_is_refused_by_name(stage, arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        create_supervisor([stage.agent("ledger")], **{"model": stage.boss()} | arguments)


def test_agents_need_distinct_names(stage):
    with pytest.raises(UsageError, match="Give each agent a name"):
        create_supervisor([graph_of(None, print)], model=stage.boss())
    with pytest.raises(UsageError, match="same name"):
        create_supervisor([stage.agent("ledger"), stage.agent("Ledger")], model=stage.boss())
