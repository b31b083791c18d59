"""What each member's model is really sent, in a graph of one's own."""

import asyncio

import pytest
from langchain_core.messages import SystemMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_host.stage import DESCRIPTIONS, user
from whoknows import hookimpl
from whoknows.mechanisms import room
from whoknows.no_encoder import NoEncoder
from whoknows_langgraph import Router


def speak(request):
    is_polled = any("I back <option>" in message["content"] for message in request["messages"])
    return "I back Birch." if is_polled else f"A fact from {request['model']}."


def graph_of(stage, router, by_edge):
    """One member is a plain node, and the others are agents."""
    model = stage.model("ledger", speak)

    def ledger(state):
        return {"messages": [model.invoke([SystemMessage(router.briefing(state)), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(ledger)
    for name in ("forge", "quill"):
        graph.add_node(name, router.briefed(stage.agent(name, speak)))
    if not by_edge:
        graph.add_node("router", router.node)
    for source in (START, *DESCRIPTIONS):
        if by_edge:
            graph.add_conditional_edges(source, router.edge)
        else:
            graph.add_edge(source, "router")
    return graph.compile()


@pytest.mark.parametrize("by_edge", [False, True])
def test_a_room_hears_evidence_then_positions_and_ends_by_quorum(stage, by_edge):
    router = Router(DESCRIPTIONS, model=stage.boss(), plugins=[*room(opening=3), NoEncoder()])
    state = graph_of(stage, router, by_edge).invoke(user("Alder or Birch?"))
    assert [message.text[:6] for message in state["messages"][1:]] == ["A fact"] * 3 + ["I back"] * 3
    assert [str(request).count("On this turn") for request in stage.server.requests] == [1] * 6


async def test_runs_without_a_thread_keep_their_briefings_apart(stage):
    class Note:
        @hookimpl
        def whoknows_brief(self, member, turn):
            return f"Note for {member} on {turn.task.text}"

    graph = graph_of(
        stage, Router(DESCRIPTIONS, use_model=False, plugins=[Note(), NoEncoder()]), by_edge=True
    )
    tasks = {"ledger": "Invoices", "forge": "Python"}
    await asyncio.gather(*(graph.ainvoke(user(f"{task} {n}")) for task in tasks.values() for n in range(2)))
    assert len(stage.server.requests) == 4
    for request in stage.server.requests:
        task, note = sorted((message["content"] for message in request["messages"]), key=len)
        assert note == f"Note for {request['model']} on {task}"
