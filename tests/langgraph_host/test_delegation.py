import asyncio
import threading

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, RetryPolicy, interrupt

from langgraph_host.stage import THREAD, user
from model_server import tool_calls
from whoknows import UsageError, hookimpl
from whoknows_langgraph import create_supervisor, delegation_tool

METERED = {"name": "office", "terms": {"ledger": {"cost": "metered"}}}


def delegates(*rounds):
    """A model that makes each round of `(coworker, task)` calls, and then repeats the results."""

    def reply(request):
        roles = [message["role"] for message in request["messages"]]
        since = request["messages"][len(roles) - roles[::-1].index("user") :]
        if (made := sum(message["role"] == "assistant" for message in since)) < len(rounds):
            calls = ({"coworker": to, "task": task} for to, task in rounds[made])
            return tool_calls(*(("delegate_work_to_coworker", call) for call in calls))
        return " | ".join(message["content"] for message in since if message["role"] == "tool")

    return reply


REFUND = [("ledger", "Refund invoice 7")]


@pytest.fixture
def lead(stage):
    tools = []

    def lead(*rounds, coworkers=None, checkpointer=None, **options):
        tools.append(delegation_tool(coworkers or stage.agents(), **options))
        return stage.agent("lead", delegates(*rounds), tools=tools[-1:], checkpointer=checkpointer)

    lead.tools = tools
    yield lead
    for each in tools:
        each.delegator.close()


def answer(state):
    return state["messages"][-1].content


def test_a_result_carries_the_id_of_the_decision_that_chose_its_coworker(lead):
    class Listener:
        @hookimpl
        def whoknows_decided(self, decision):
            made.append(decision.id)

    made = []
    agent = lead([(None, "Refund invoice 8")], REFUND, selector=lambda _: "ledger", plugins=[Listener()])
    results = [each for each in agent.invoke(user("Refund both"))["messages"] if each.type == "tool"]
    assert [each.artifact for each in results] == [{"whoknows_decision": made[0]}, None]


def test_parallel_calls_each_get_their_result_and_coworkers_see_only_the_task(lead, stage):
    state = lead([*REFUND, ("['Forge']", "Fix the query")]).invoke(user("A private matter"))
    assert answer(state) == "ledger is done. | forge is done."
    assert [message["content"] for message in stage.calls("ledger")[0]["messages"]] == ["Refund invoice 7"]
    [schema] = stage.calls("lead")[0]["tools"]
    assert list(schema["function"]["parameters"]["properties"]) == ["task", "context", "coworker"]


async def test_an_async_caller_can_use_a_coworker_with_async_tools(lead, stage):
    @tool
    async def look_up() -> str:
        """Find an invoice."""
        return f"found in {threading.current_thread().name}"

    def reply(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else tool_calls(("look_up", {}))

    agent = lead(REFUND, coworkers=[stage.agent("ledger", reply, tools=[look_up])])
    assert answer(await agent.ainvoke(user("Go"))) == f"found in {threading.current_thread().name}"


async def test_waiting_work_runs_the_way_it_was_asked_for_whoever_has_called_since(lead, stage):
    async def refund(state):
        return {"messages": [("ai", "Refunded.")]}

    ledger = StateGraph(MessagesState).add_node(refund).add_edge(START, "refund").compile(name="ledger")
    agent = lead(REFUND, coworkers=[ledger], checkpointer=InMemorySaver(), **METERED)
    [held] = (await agent.ainvoke(user("Go"), THREAD))["__interrupt__"]
    await asyncio.to_thread(agent.invoke, user("Go"), {"configurable": {"thread_id": "two"}})
    queue = lead.tools[0].delegator.queue
    queue.approve(held.value["task_id"])
    assert (await queue.await_task(held.value["task_id"])).result == "Refunded."


@pytest.mark.parametrize("config", [THREAD, None], ids=["thread", "no thread"])
@pytest.mark.parametrize("supervised", [False, True], ids=["alone", "supervised"])
def test_a_repeat_is_a_duplicate_within_a_turn_and_new_work_in_the_next(lead, stage, config, supervised):
    saver = config and InMemorySaver()
    graph = lead(REFUND, REFUND, checkpointer=None if supervised else saver)
    if supervised:
        boss = stage.boss(lambda request: "FINISH" if len(stage.calls("boss")) % 2 == 0 else "lead")
        graph = create_supervisor([graph], model=boss).compile(checkpointer=saver)
    reused = {"messages": [HumanMessage("Go")]}
    for runs in (1, 2):
        state = graph.invoke(user("Go") if config else reused, config)
        assert answer(state) == "ledger is done. | ledger is done."
        assert len(stage.calls("ledger")) == runs


def test_time_travel_returns_the_stored_result(lead, stage):
    agent = lead(REFUND, checkpointer=InMemorySaver())
    agent.invoke({"messages": [HumanMessage("Go", id="request")]}, THREAD)
    for checkpoint in list(agent.get_state_history(THREAD))[1:]:
        assert answer(agent.invoke(None, checkpoint.config)) == "ledger is done."
    assert len(stage.calls("ledger")) == 1


@pytest.mark.parametrize("config", [THREAD, None], ids=["thread", "no thread"])
def test_a_retried_and_interrupted_node_delegates_once(lead, stage, config):
    agent, attempts = lead(REFUND), []

    def node(state):
        attempts.append(agent.invoke(user("A request that the node writes")))
        if len(attempts) == 1:
            raise ConnectionError
        return attempts[-1] if not config or interrupt("Go on?") else None

    graph = StateGraph(MessagesState).add_edge(START, "node")
    graph.add_node(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph = graph.compile(checkpointer=config and InMemorySaver())
    state = graph.invoke(user("Go"), config)
    assert answer(graph.invoke(Command(resume=True), config) if config else state) == "ledger is done."
    assert len(stage.calls("ledger")) == 1


@pytest.mark.parametrize(("verdict", "result"), [(True, "ledger is done."), (False, "approval_denied")])
@pytest.mark.parametrize("is_async", [False, True])
async def test_metered_work_waits_for_an_answer_that_names_it(lead, stage, verdict, result, is_async):
    agent = lead(REFUND, checkpointer=InMemorySaver(), **METERED)

    async def run(given):
        return await (
            agent.ainvoke(given, THREAD) if is_async else asyncio.to_thread(agent.invoke, given, THREAD)
        )

    [held] = (await run(user("Go")))["__interrupt__"]
    assert (held.value["coworker"], held.value["task"]) == REFUND[0]
    for vague in (True, {"another task": True}, {held.value["task_id"]: "no"}):
        assert (await run(Command(resume=vague)))["__interrupt__"][0].value == held.value
    assert not stage.calls("ledger")
    assert result in answer(await run(Command(resume={held.value["task_id"]: verdict})))
    assert len(stage.calls("ledger")) == verdict


def test_an_answer_to_work_approved_elsewhere_does_not_approve_the_next(lead, stage):
    agent = lead(REFUND, [("ledger", "Refund everything")], **METERED)
    graph = StateGraph(MessagesState).add_node(agent).add_edge(START, "lead").compile(InMemorySaver())
    task_id = graph.invoke(user("Go"), THREAD)["__interrupt__"][0].value["task_id"]
    lead.tools[0].delegator.queue.approve(task_id)
    [held] = graph.invoke(Command(resume={task_id: True}), THREAD)["__interrupt__"]
    assert held.value["task"] == "Refund everything"
    assert len(stage.calls("ledger")) == 1


def test_a_run_resumes_after_an_approval_on_the_queue(lead):
    agent = lead(REFUND, checkpointer=InMemorySaver(), **METERED)
    lead.tools[0].delegator.queue.approve(
        agent.invoke(user("Go"), THREAD)["__interrupt__"][0].value["task_id"]
    )
    assert answer(agent.invoke(None, THREAD)) == "ledger is done."


def test_a_coworker_has_its_own_callers_context_and_takes_any_shape_of_argument(stage):
    def refund(state, runtime: Runtime):
        return {"messages": [("ai", f"{state['messages'][0].text} for {runtime.context['customer']}")]}

    def reply(request):
        if (last := request["messages"][-1])["role"] == "tool":
            return last["content"]
        task = {"description": "Refund invoice 7", "type": "str"}
        return tool_calls(("delegate_work_to_coworker", {"task": task, "coworker": ["ledger"]}))

    ledger = StateGraph(MessagesState).add_node(refund).add_edge(START, "refund").compile(name="ledger")
    delegate = delegation_tool([ledger])
    agent = stage.agent("lead", reply, tools=[delegate])
    for name in ("Ada", "Bram"):
        assert answer(agent.invoke(user("Go"), context={"customer": name})) == f"Refund invoice 7 for {name}"
    delegate.delegator.close()


def test_metered_work_needs_a_name(stage):
    with pytest.raises(UsageError, match="Pass a `name`"):
        delegation_tool(stage.agents(), terms=METERED["terms"])


def test_work_cannot_be_passed_on_or_to_oneself(lead, stage):
    onward = delegation_tool([stage.agent("forge")])
    ledger = stage.agent("ledger", delegates([("forge", "You do it")]), tools=[onward])
    state = lead([*REFUND, ("lead", "Do it")], coworkers=[ledger]).invoke(user("Go"))
    assert "too_deep" in answer(state)
    assert "(code: self)" in answer(state)
    assert state["messages"][-2].status == "error"
    assert not stage.calls("forge")


def test_a_coworker_that_interrupts_has_failed_and_does_not_stop_the_caller(lead):
    ledger = StateGraph(MessagesState).add_node("ask", lambda _: interrupt("Sure?")).add_edge(START, "ask")
    agent = lead(REFUND, coworkers=[ledger.compile(name="ledger")], checkpointer=InMemorySaver())
    assert "dispatch_failed" in answer(agent.invoke(user("Go"), THREAD))
