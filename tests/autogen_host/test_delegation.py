"""Real AutoGen agents and their real OpenAI client, with a scripted model."""

import asyncio
import json
import threading

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ToolCallExecutionEvent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient

from model_server import tool_calls
from whoknows.mechanisms import Lines
from whoknows_autogen import delegation_tool

INFO = {"vision": False, "function_calling": True, "json_output": False, "structured_output": False}


def delegate(*pairs):
    return tool_calls(*(("delegate_work_to_coworker", {"task": task, "coworker": to}) for to, task in pairs))


def results(run):
    events = (message for message in run.messages if isinstance(message, ToolCallExecutionEvent))
    return [result for event in events for result in event.content]


@pytest.fixture
async def agent(model_server):
    """Makes an agent whose model gives `reply()`, or else says what it did."""
    replies, clients = {}, []

    def script(request):
        reply = replies[request["model"]]
        return reply() if reply else f"{request['model']} did {request['messages'][-1]['content']}"

    def make(name, reply=None, **details):
        replies[name] = reply
        info = INFO | {"family": "unknown"}
        clients.append(
            OpenAIChatCompletionClient(
                model=name, base_url=model_server.url, api_key="-", model_info=info, max_retries=0
            )
        )
        return AssistantAgent(name, clients[-1], description=f"Work for {name}", **details)

    model_server.script = script
    yield make
    for client in clients:
        await client.close()


async def test_each_call_of_one_reply_gets_exactly_one_result(agent, model_server):
    tool = delegation_tool([agent("ledger"), agent("forge")])
    calls = [("ledger", "a"), ("Ledger", "b"), ("forge", "c"), ("ledger", "a")]
    answers = results(await agent("boss", lambda: delegate(*calls), tools=[tool]).run(task="Go"))
    assert [answer.content for answer in answers] == [f"{to.lower()} did {task}" for to, task in calls]
    assert len({answer.call_id for answer in answers}) == 4
    # The repeated call ran once, and neither task saw the other.
    assert [len(request["messages"]) for request in model_server.calls_to("ledger")] == [2, 2]


async def test_a_later_turn_in_a_team_is_new_work(agent, model_server):
    ledger = agent("ledger")
    tool = delegation_tool([ledger])
    boss = agent("the_boss", lambda: delegate(("ledger", "a")), tools=[tool])
    await RoundRobinGroupChat([boss, agent("quill")], max_turns=3).run(task="Go")
    first, second = tool.delegator.queue.tasks()
    assert (first.source, first.thread, len(model_server.calls_to("ledger"))) == (
        "the_boss",
        second.thread,
        2,
    )


async def test_a_followed_agents_rounds_of_tool_calls_are_one_turn(agent, model_server):
    tool = delegation_tool([agent("ledger")])
    boss = agent("boss", lambda: delegate(("ledger", "a")), tools=[tool], max_tool_iterations=3)
    tool.follow(boss)
    for turns in (1, 2):
        assert [answer.content for answer in results(await boss.run(task="Go"))] == ["ledger did a"] * 3
        assert len(model_server.calls_to("ledger")) == turns


async def test_a_failure_is_an_error_result_that_says_what_to_do(agent):
    tool = delegation_tool([agent("ledger", lambda: 500), agent("forge")])
    [answer] = results(await agent("boss", lambda: delegate(("ledger", "a")), tools=[tool]).run(task="Go"))
    assert (answer.is_error, "another coworker (forge)" in answer.content) == (True, True)


async def test_delegated_work_cannot_be_passed_on(agent, model_server):
    ledger = agent("ledger", lambda: delegate(("forge", "b")), tools=[delegation_tool([agent("forge")])])
    boss = agent("boss", lambda: delegate(("ledger", "a")), tools=[delegation_tool([ledger])])
    [answer] = results(await boss.run(task="Go"))
    assert ("too_deep" in answer.content, model_server.calls_to("forge")) == (True, [])


@pytest.mark.parametrize("in_team", [False, True])
async def test_cancelling_the_run_cancels_the_work_and_does_not_hang(agent, in_team):
    started, released, token = threading.Event(), threading.Event(), CancellationToken()
    ledger = agent("ledger", lambda: started.set() or str(released.wait(30)))
    tool = delegation_tool([RoundRobinGroupChat([ledger], name="ledger", max_turns=1) if in_team else ledger])
    boss = agent("boss", lambda: delegate(("ledger", "a")), tools=[tool])
    run = asyncio.create_task(boss.run(task="Go", cancellation_token=token))
    await asyncio.to_thread(started.wait, 30)
    token.cancel()
    await asyncio.wait([run], timeout=10)
    [task] = tool.delegator.queue.tasks()
    released.set()
    assert (run.done(), task.reason) == (True, "cancelled")
    await asyncio.to_thread(tool.delegator.close)


async def test_a_team_can_be_a_coworker(agent):
    desk = RoundRobinGroupChat([agent("ledger"), agent("quill")], name="desk", max_turns=2)
    boss = agent("boss", lambda: delegate(("desk", "a")), tools=[delegation_tool([desk])])
    assert [answer.content for answer in results(await boss.run(task="Go"))] == ["quill did ledger did a"]


async def test_concurrent_runs_share_the_tool_but_not_their_turns(agent, model_server):
    tool = delegation_tool([agent("ledger")])
    bosses = [agent(name, lambda: delegate(("ledger", "a")), tools=[tool]) for name in ("one", "two")]
    await asyncio.gather(*(boss.run(task="Go") for boss in bosses))
    assert len(model_server.calls_to("ledger")) == 2
    assert "- ledger: Work for ledger" in json.dumps(model_server.calls_to("one")[0]["tools"])


async def test_a_team_does_each_task_afresh_and_keeps_its_own_state(agent, model_server):
    desk = RoundRobinGroupChat([agent("ledger")], name="desk", max_turns=1)
    await desk.run(task="own work")
    tool = delegation_tool([desk])
    for task in ("Ann's secret", "Bob's secret"):
        await agent("boss", lambda task=task: delegate(("desk", task)), tools=[tool]).run(task="Go")
    await desk.run(task="more")
    heard = [
        [each["content"] for each in request["messages"][1:]] for request in model_server.calls_to("ledger")
    ]
    assert heard[1:] == [["Ann's secret"], ["Bob's secret"], ["own work", "ledger did own work", "more"]]


async def test_a_coworker_is_shown_its_briefing(agent, model_server):
    tool = delegation_tool([agent("ledger", lambda: "Done."), agent("forge")], plugins=[Lines()])
    await agent("boss", lambda: delegate(("ledger", "a")), tools=[tool]).run(task="Go")
    assert [each["model"] for each in model_server.requests if "Who knows what" in str(each)] == ["ledger"]
    [stored] = tool.delegator.queue.tasks()
    assert "Who knows what" in stored.request.context
