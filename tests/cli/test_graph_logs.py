"""Each kind of LangGraph router must give the same turns from every log that is made of it."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypedDict

import langsmith
import pytest
import requests
from google.protobuf.json_format import MessageToDict
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import HumanMessage, convert_to_openai_messages, messages_to_dict
from langchain_core.tracers import LangChainTracer
from langfuse import Langfuse
from langfuse.langchain import CallbackHandler
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from cli.routers import deep_agent, hand_written, model, stock_supervisor, subagent_tools
from cli.traffic import REPLY, SPECIALISTS, Traffic, names, read, refusal, replay, saved, turns
from stores import postgres, postgres_url  # noqa: F401
from whoknows import Member

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

THREADS = ["first", "first", "second"]
SINGLE = [("Refund it", "ledger"), ("Fix the bug", "forge"), ("Blog", "quill")]
MIXED = [("Refund it, then blog", ["ledger", "quill"]), ("Fix the bug", "forge"), ("Hello", [])]
SUPERVISED = [
    *[("Refund it, then blog", "ledger"), (REPLY, "quill"), (REPLY, "FINISH")],
    *[("Fix the bug", "forge"), (REPLY, "FINISH"), ("Hello", "FINISH")],
]
GRAPHS = {
    "supervisor": (lambda url, saver: stock_supervisor(url).compile(saver), MIXED, SUPERVISED),
    "supervisor without hand-off messages": (
        lambda url, saver: stock_supervisor(url, add_handoff_messages=False, supervisor_name="boss").compile(
            saver
        ),
        MIXED,
        SUPERVISED,
    ),
    "unnamed lead": (
        lambda url, saver: create_agent(model(url, "router"), subagent_tools(url), checkpointer=saver),
        MIXED,
        [("Refund it, then blog", "ask_ledger"), ("Fix the bug", "ask_forge"), ("Hello", "FINISH")],
    ),
    "deepagents": (
        lambda url, saver: deep_agent(url, checkpointer=saver),
        MIXED,
        [("Refund it, then blog", "ledger"), ("Fix the bug", "forge"), ("Hello", "FINISH")],
    ),
    "hand-written": (lambda url, saver: hand_written(url).compile(saver), SINGLE, SINGLE),
}


@pytest.fixture
def saver():
    with SqliteSaver.from_conn_string("checkpoints.db") as opened:
        yield opened


class Wire(requests.Session):
    """Keeps what LangSmith's client sends."""

    def __init__(self):
        super().__init__()
        self.sent = {"post": [], "patch": []}

    def request(self, method, url, data=None, **_):
        self.sent[method.lower()].append(json.loads(data))
        response = requests.Response()
        response.status_code = 202
        return response


def run(graph, server, work, *callbacks, **options):
    """The messages after each request."""
    configs = ({"configurable": {"thread_id": each}, "callbacks": list(callbacks)} for each in THREADS)
    texts = Traffic(server).play(work)
    return [
        graph.invoke({"messages": [("user", next(texts))]}, config, **options)["messages"]
        for config in configs
    ]


def exported_by_langfuse(span):
    """A row of its table of observations, which its server makes of the span that its client sends."""
    fields = {key.removeprefix("langfuse.observation."): value for key, value in span["attributes"].items()}
    metadata = {
        key.removeprefix("metadata."): json.loads(fields[key])
        for key in fields
        if key.startswith("metadata.")
    }
    return {
        "id": span["context"]["span_id"],
        "trace_id": span["context"]["trace_id"],
        "parent_observation_id": span["parent_id"],
        "type": fields["type"].upper(),
        "name": span["name"],
        "start_time": span["start_time"],
        "metadata": json.dumps(metadata),
        "input": fields.get("input"),
        "output": fields.get("output"),
    }


@pytest.mark.parametrize("kind", GRAPHS)
def test_checkpoints_and_three_tracers_agree(kind, model_server, saver, tracing):
    make, work, expected = GRAPHS[kind]
    wire = Wire()
    client = langsmith.Client(model_server.url, api_key="-", session=wire, auto_batch_tracing=False, info={})
    keys = {"public_key": kind, "secret_key": "-", "base_url": model_server.url}
    langfuse = Langfuse(**keys, tracer_provider=tracing, span_exporter=InMemorySpanExporter())
    graph = make(model_server.url, saver)
    run(graph, model_server, work, LangChainTracer(client=client), CallbackHandler(public_key=kind))
    langfuse.shutdown()
    of_langfuse = tracing.finished()
    before = Path("checkpoints.db").read_bytes()
    logs = {"checkpoints": read("checkpoints.db")}
    assert Path("checkpoints.db").read_bytes() == before

    tracing.exporter.clear()
    for thread in THREADS:
        saver.delete_thread(thread)
    LangChainInstrumentor().instrument(tracer_provider=tracing)
    try:
        run(graph, model_server, work)
    finally:
        LangChainInstrumentor().uninstrument()

    ended = {each["id"]: each for each in wire.sent["patch"]}
    rows = list(map(exported_by_langfuse, of_langfuse))
    forms = {
        "LangSmith's batch": [wire.sent],
        "LangSmith's posts and patches": [*wire.sent["post"], *wire.sent["patch"]],
        "LangSmith's runs": [{"runs": [each | ended[each["id"]] for each in reversed(wire.sent["post"])]}],
        "Langfuse's spans": of_langfuse,
        "Langfuse's rows": rows,
        "OpenInference": tracing.finished(),
        "OTLP": [MessageToDict(encode_spans(tracing.exporter.get_finished_spans()))],
    }
    logs |= {form: read(saved(*records)) for form, records in forms.items()}
    with Path("langfuse.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    logs["Langfuse's CSV"] = read("langfuse.csv")
    for form, log in logs.items():
        assert (turns(log), len(log.conversations), log.remarks.left_out) == (expected, 2, {}), form
        assert {name.removeprefix("ask_") for name in names(log)} <= {*SPECIALISTS}, form
        assert "transfer" not in str(log.conversations), form


@pytest.mark.parametrize("options", [{}, {"add_handoff_messages": False}, {"output_mode": "full_history"}])
def test_a_supervisors_messages_in_every_form(model_server, saver, options):
    states = run(stock_supervisor(model_server.url, **options).compile(saver), model_server, MIXED)
    forms = {
        "dumpd": [dumpd(state) for state in states],
        "messages_to_dict": [messages_to_dict(state) for state in states],
        "model_dump": [{"values": {"messages": state}} for state in states],
    }
    if "add_handoff_messages" not in options:
        forms["openai"] = [convert_to_openai_messages(state) for state in states[1:]]
    for form, records in forms.items():
        log = read(saved(*records, indent=2))
        assert (turns(log), len(log.conversations), log.remarks.left_out) == (SUPERVISED, 2, {}), form


def test_a_leads_bare_messages_need_its_members(model_server, saver):
    make, work, expected = GRAPHS["unnamed lead"]
    source = saved(*map(dumpd, run(make(model_server.url, saver), model_server, work)))
    assert "--members" in refusal(source)
    assert turns(read(source, Member.roster({f"ask_{name}": "" for name in SPECIALISTS}))) == expected
    report = replay(source, "--encoder", "none")
    assert (report["turns"], report["other_calls"], report["respelled"]["ask_forge"]) == (3, 3, "forge")


@pytest.mark.parametrize("kind", ["deepagents", "hand-written"])
def test_checkpoints_in_postgresql(kind, model_server, postgres_url):  # noqa: F811
    make, work, expected = GRAPHS[kind]
    with PostgresSaver.from_conn_string(postgres_url) as postgres_saver:
        postgres_saver.setup()
        run(make(model_server.url, postgres_saver), model_server, work)
    assert turns(read(postgres_url)) == expected


def test_a_file_from_an_older_saver_is_read_and_not_changed(model_server, saver):
    run(hand_written(model_server.url).compile(saver), model_server, SINGLE)
    saver.conn.executescript("ALTER TABLE writes DROP COLUMN task_path; VACUUM INTO 'older.db'")
    before = Path("older.db").read_bytes()
    assert (turns(read("older.db")), Path("older.db").read_bytes()) == (SINGLE, before)


def test_a_thread_with_only_its_latest_checkpoint(model_server, saver):
    run(stock_supervisor(model_server.url).compile(saver), model_server, MIXED)
    latest = "SELECT max(checkpoint_id) FROM checkpoints WHERE checkpoint_ns = '' GROUP BY thread_id"
    saver.conn.executescript(f"DELETE FROM checkpoints WHERE checkpoint_id NOT IN ({latest})")
    assert turns(read("checkpoints.db")) == SUPERVISED


@pytest.mark.parametrize("kind", ["supervisor", "deepagents"])
def test_a_graph_that_saves_only_when_it_exits(kind, model_server, saver):
    make, work, expected = GRAPHS[kind]
    run(make(model_server.url, saver), model_server, work, durability="exit")
    assert turns(read("checkpoints.db")) == expected


def test_a_router_that_leaves_no_trace_in_such_a_graph_is_refused(model_server, saver):
    run(hand_written(model_server.url).compile(saver), model_server, SINGLE, durability="exit")
    assert "an assistant with no name" in refusal("checkpoints.db")


def test_a_fork_that_was_left_is_not_read(model_server, saver):
    graph = hand_written(model_server.url).compile(saver)
    run(graph, model_server, SINGLE)
    history = graph.get_state_history({"configurable": {"thread_id": "second"}})
    before = next(each for each in history if each.next == ("classify",))
    next(Traffic(model_server).play([("Blog", "forge")]))
    graph.invoke(None, before.config)
    assert turns(read("checkpoints.db")) == [*SINGLE[:2], ("Blog", "forge")]


def test_a_router_that_sends_to_one_member_or_to_several(model_server, saver):
    def send(state):
        return [Send(name, {"query": "Go"}) for name in next(routes)]

    work = [*SINGLE[:2], ("Refund it, then blog", ["ledger", "quill"])]
    routes = iter([["ledger"], ["forge"], ["ledger", "quill"]])
    graph = StateGraph(MessagesState).add_conditional_edges(START, send)
    for name in SPECIALISTS:
        graph.add_node(name, replying(name))
    run(graph.compile(saver), model_server, work)
    assert turns(read("checkpoints.db")) == [*SINGLE[:2], ("Refund it, then blog", "FINISH")]


def replying(name):
    return lambda state: {"messages": [HumanMessage(REPLY, name=name)]}


def test_a_router_that_is_asked_until_it_finishes(model_server, saver):
    def decide(state):
        choice = model(model_server.url, "router").invoke("Who is next?").text
        return END if choice == "FINISH" else choice

    def worker(name):
        return lambda state: replying(name)(model(model_server.url, name).invoke("Go"))

    graph = StateGraph(MessagesState).add_node("boss", lambda state: {})
    graph.add_edge(START, "boss").add_conditional_edges("boss", decide)
    for name in SPECIALISTS:
        graph.add_node(name, worker(name)).add_edge(name, "boss")
    run(graph.compile(saver), model_server, MIXED)
    assert turns(read("checkpoints.db")) == SUPERVISED


def test_a_member_that_follows_another_by_an_edge_is_left_out(model_server, saver):
    graph = StateGraph(MessagesState).add_edge("ledger", "quill")
    graph.add_conditional_edges(START, lambda state: dict(SINGLE)[state["messages"][-1].text])
    for name in SPECIALISTS:
        graph.add_node(name, replying(name))
    run(graph.compile(saver), model_server, SINGLE)
    log = read("checkpoints.db")
    assert turns(log) == SINGLE
    assert log.remarks.left_out == {"turns that a member took with no call by the router": 1}


def test_a_graph_that_never_branches_has_no_picks(model_server, saver):
    graph = StateGraph(MessagesState).add_sequence([(name, replying(name)) for name in SPECIALISTS])
    run(graph.add_edge(START, "ledger").compile(saver), model_server, SINGLE)
    assert "no router chose among agents" in refusal("checkpoints.db")


def test_a_state_without_messages_is_a_row(saver):
    class State(TypedDict):
        ticket: str
        desk: str

    graph = StateGraph(State).add_node("classify", lambda state: {"desk": dict(SINGLE)[state["ticket"]]})
    compiled = graph.add_edge(START, "classify").compile(saver)
    for thread, (text, _) in zip(THREADS, SINGLE, strict=True):
        compiled.invoke({"ticket": text}, {"configurable": {"thread_id": thread}})
    assert "If two of ['ticket', 'desk'] are a request and its member" in refusal("checkpoints.db")
    assert replay("checkpoints.db", "--columns", "ticket,desk", "--encoder", "none")["turns"] == 3


def test_another_kind_of_database_is_refused():
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    assert "cannot be read as checkpoints or sessions (no such table: checkpoints)" in refusal("shop.db")
