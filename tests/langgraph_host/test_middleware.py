"""A `create_agent` lead whose subagents are tools."""

from typing import Literal

import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt, wrap_model_call
from langchain.chat_models import init_chat_model
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_host.stage import DESCRIPTIONS, REQUESTS, THREAD, TWO_PARTS, user
from model_server import REFUSAL, tool_calls
from whoknows import Reason, SelectorError, UsageError, hookimpl
from whoknows_langgraph import RoutingMiddleware


@pytest.fixture
def tools(stage):
    def tool_for(agent):
        @tool(agent.name, description=DESCRIPTIONS[agent.name])
        def ask(request: str) -> str:
            return agent.invoke(user(request))["messages"][-1].text

        return ask

    return [tool_for(agent) for agent in stage.agents()]


def answer(state):
    return state["messages"][-1].text


def task(stage, name):
    return stage.calls(name)[-1]["messages"][-1]["content"]


def test_a_warm_lead_gives_the_answers_of_a_plain_one(stage, tools, warm):
    plain = create_agent(stage.boss(name="plain"), tools)
    lead = create_agent(stage.boss(), tools, middleware=[RoutingMiddleware(tools, **warm)])
    for request in (*(each.format(100) for each in REQUESTS.values()), TWO_PARTS, "Good morning"):
        assert answer(lead.invoke(user(request))) == answer(plain.invoke(user(request)))
    assert len(stage.calls("boss")) < len(stage.calls("plain"))


async def test_a_sure_call_is_async_too_and_its_decision_is_in_the_checkpoint(stage, tools, warm):
    class Listener:
        @hookimpl
        def whoknows_decided(self, turn):
            turns.append(turn)

    turns = []
    routing = RoutingMiddleware(tools, plugins=[Listener()], **warm)
    lead = create_agent(stage.boss(), tools, middleware=[routing], checkpointer=InMemorySaver())
    await lead.ainvoke(user("Refund invoice 100"), THREAD)
    [decision] = routing.decisions(lead.get_state(THREAD))
    assert (decision.member, decision.reason, len(stage.calls("boss"))) == ("ledger", Reason.DIRECTORY, 1)
    assert decision.turn.id == turns[0].id


@pytest.mark.parametrize("tolerance", [0.03, 0], ids=["sure", "asked"])
@pytest.mark.parametrize("edit", [None, "Refund half of it"])
def test_the_task_that_an_approver_sees_or_writes_is_the_one_that_is_stored_and_run(
    stage, tools, warm, edit, tolerance
):
    class Note:
        @hookimpl
        def whoknows_brief(self):
            return "Mind the fee."

    def lead():
        routing = RoutingMiddleware(tools, plugins=[Note()], tolerance=tolerance, **warm)
        middleware = [HumanInTheLoopMiddleware({"ledger": True}), routing]
        return create_agent(stage.boss(), tools, middleware=middleware, checkpointer=saver)

    saver = InMemorySaver()
    [held] = lead().invoke(user("Refund invoice 100"), THREAD)["__interrupt__"]
    shown = held.value["action_requests"][0]["args"]["request"]
    assert (shown, bool(stage.calls("boss"))) == ("Refund invoice 100\n\nMind the fee.", not tolerance)
    edited = {"type": "edit", "edited_action": {"name": "ledger", "args": {"request": edit}}}
    state = lead().invoke(Command(resume={"decisions": [edited if edit else {"type": "approve"}]}), THREAD)
    assert task(stage, "ledger") == (edit or shown)
    assert edit or state["messages"][1].tool_calls[0]["args"] == {"request": shown}


def test_a_subagent_that_declines_is_passed_over_although_the_lead_would_pick_it_again(stage, tools):
    def misled(request):
        said = str(request["messages"])
        if "ledger is done." in said:
            return "ledger is done."
        return tool_calls(("ledger" if "outside" in said else "forge", {"request": "Refund the invoice"}))

    stage.replies["forge"] = lambda _: "That is outside my area."
    lead = create_agent(stage.boss(misled), tools, middleware=[RoutingMiddleware(tools)])
    for word in ("late", "double", "wrong", "old", "unpaid", "last"):
        stage.server.requests.clear()
        assert answer(lead.invoke(user(f"Refund my {word} invoice"))) == "ledger is done."
    assert not stage.calls("forge")


def test_a_correction_from_a_result_holds_under_the_leads_prompt(stage, tools):
    routing = RoutingMiddleware(tools)
    lead = create_agent(stage.boss(), tools, system_prompt="Be brief.", middleware=[routing])
    [decision] = routing.decisions(lead.invoke(user("Refund invoice 7")))
    routing.team.feedback(decision, right=False, instead="forge")
    assert routing.decisions(lead.invoke(user("Refund invoice 8")))[0].member == "forge"


def test_one_tool_may_serve_several_subagents(stage, warm):
    @tool
    def assign(agent: Literal["ledger", "forge", "quill"], description: str) -> str:
        """Give a subagent a task."""
        return f"{agent} is done."

    def script(request):
        if "ledger is done." in str(request["messages"]):
            return "ledger is done."
        return tool_calls(("assign", {"agent": "ledger", "description": "Refund it"}))

    lead = create_agent(stage.boss(script), [assign], middleware=[RoutingMiddleware([assign], **warm)])
    for number in range(12):
        lead.invoke(user(f"Refund invoice {number}"))
    assert answer(stage.when_sure(lead.invoke, calls=1)) == "ledger is done."
    with pytest.raises(SelectorError):
        lead.invoke(user("Paint the fence"), {"configurable": {"whoknows_candidates": ["forge"]}})


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_other_middleware_keeps_its_say_on_sure_turns(stage, tools, warm, order):
    @wrap_model_call
    def no_refunds_for_guests(request, handler):
        is_guest = request.runtime.context == {"plan": "guest"}
        return handler(request.override(tools=request.tools[is_guest:]))

    @dynamic_prompt
    def by_plan(request):
        return f"The plan is {request.runtime.context['plan']}."

    def lead(other):
        middleware = [other, RoutingMiddleware(tools, **warm)][::order]
        return create_agent(stage.boss(), tools, middleware=middleware, checkpointer=InMemorySaver())

    request = user("Refund invoice 100")
    lead(no_refunds_for_guests).invoke(request, THREAD, context={"plan": "guest"})
    held = lead(HumanInTheLoopMiddleware({"ledger": True})).invoke(request, THREAD)
    assert "__interrupt__" in held and not stage.calls("ledger")

    prompted = lead(by_plan)
    prompted.invoke(request, THREAD, context={"plan": "member"})
    stage.server.requests.clear()
    prompted.invoke(request, {"configurable": {"thread_id": "two"}}, context={"plan": "guest"})
    assert stage.server.requests[0]["messages"][0]["content"] == "The plan is guest."


def test_on_an_unsure_turn_the_leads_failure_or_refusal_stands(stage, tools):
    lead = create_agent(stage.boss(lambda _: 401), tools, middleware=[RoutingMiddleware(tools)])
    with pytest.raises(openai.AuthenticationError):
        lead.invoke(user("Delete my data"))
    stage.boss(lambda _: REFUSAL)
    assert answer(lead.invoke(user("Delete my data"))) == REFUSAL
    assert len(stage.server.requests) == 2


@pytest.mark.parametrize("swaps_model", [False, True])
def test_a_vetoed_subagent_never_runs_and_the_lead_is_told_so(stage, tools, warm, swaps_model, caplog):
    class Closed:
        @hookimpl
        def whoknows_veto(self, member):
            return member == "ledger"

    def script(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else tool_calls(("ledger", {"request": "Refund"}))

    boss = stage.boss(script)
    swap = wrap_model_call(lambda request, handler: handler(request.override(model=boss)))
    routing = RoutingMiddleware(tools, plugins=[Closed()], instructions="Never guess.", **warm)
    lead = create_agent(boss, tools, middleware=[routing, *[swap] * swaps_model])
    said = answer(lead.invoke(user("Refund invoice 7")))
    assert said == "ledger may not act on this request. These may: forge, quill."
    assert not stage.calls("ledger")
    assert stage.calls("boss")[0]["messages"][0]["content"] == "Never guess."
    assert ("was not routed" in caplog.text) == swaps_model


def test_of_two_calls_at_once_only_the_one_that_is_allowed_runs(stage, tools):
    both = tool_calls(("ledger", {"request": "Refund"}), ("quill", {"request": "Write"}))
    boss = stage.boss(lambda request: "Half done." if len(request["messages"]) > 1 else both)
    lead = create_agent(boss, tools, middleware=[RoutingMiddleware(tools)])
    assert (
        answer(lead.invoke(user(TWO_PARTS), {"configurable": {"whoknows_candidates": ["quill"]}}))
        == "Half done."
    )
    assert [each["model"] for each in stage.server.requests] == ["boss", "quill", "boss"]


def test_under_a_later_middleware_that_adds_to_the_prompt_calls_are_skipped_and_truly_counted(stage, tools):
    @wrap_model_call
    def house_style(request, handler):
        seen.append(type(request.model))
        cooler = request.model.model_copy(update={"temperature": 0.25})
        return handler(request.override(model=cooler, system_message=SystemMessage("Be brief.")))

    seen, routing = [], RoutingMiddleware(tools)
    lead = create_agent(stage.boss(), tools, middleware=[routing, house_style])
    for number in range(12):
        for request in REQUESTS.values():
            lead.invoke(user(request.format(number)))
    assert routing.team.savings().saved == 72 - len(stage.calls("boss")) > 10
    assert seen == [ChatOpenAI] * 72
    assert {each["temperature"] for each in stage.calls("boss")} == {0.25}


def test_what_a_later_middleware_takes_out_of_a_request_does_not_reach_a_subagent(stage, tools, warm):
    @wrap_model_call
    def redact(request, handler):
        first, *rest = request.messages
        redacted = first.model_copy(update={"content": first.text.replace("100", "X")})
        return handler(request.override(messages=[redacted, *rest]))

    lead = create_agent(stage.boss(), tools, middleware=[RoutingMiddleware(tools, **warm), redact])
    for _ in range(15):
        lead.invoke(user("Refund invoice 100"))
        assert task(stage, "ledger") == "Refund invoice X"

    stage.server.requests.clear()
    routing = RoutingMiddleware(tools, fallback="ledger")
    with pytest.raises(openai.AuthenticationError):
        create_agent(stage.boss(lambda _: 401), tools, middleware=[routing, redact]).invoke(user("Pay 100"))
    assert not stage.calls("ledger")


def test_a_rule_in_a_tools_description_holds_although_the_team_has_its_own_descriptions(stage, tools, warm):
    lead = create_agent(stage.boss(), tools, middleware=[RoutingMiddleware(tools, **warm)])
    stage.when_sure(lead.invoke, calls=1)
    tools[0].description += " Never call it for a guest."
    routing = RoutingMiddleware(tools, **warm)
    result = create_agent(stage.boss(), tools, middleware=[routing]).invoke(user("Refund invoice 100"))
    assert routing.decisions(result)[0].reason is Reason.SELECTOR


def test_a_call_that_an_approver_rejects_counts_against_nobody(stage, tools, warm):
    routing = RoutingMiddleware(tools, **warm)
    middleware = [routing, HumanInTheLoopMiddleware({"ledger": True})]
    refund = tool_calls(("ledger", {"request": "Refund"}))
    boss = stage.boss(lambda request: "Sorry." if "rejected" in str(request) else refund)
    lead, reasons = create_agent(boss, tools, middleware=middleware, checkpointer=InMemorySaver()), []
    for number in range(8):
        thread = {"configurable": {"thread_id": number}}
        lead.invoke(user(f"Refund invoice {number}"), thread)
        result = lead.invoke(Command(resume={"decisions": [{"type": "reject"}]}), thread)
        reasons += [each.reason for each in routing.decisions(result)]
    assert len(reasons) == 8 and Reason.SELECTOR not in reasons


def test_a_model_that_is_configured_for_each_run_is_routed_too(stage, tools, warm):
    stage.boss()
    model = init_chat_model(
        "openai:boss", configurable_fields=["model"], base_url=stage.server.url, api_key="-"
    )
    lead = create_agent(model, tools, middleware=[RoutingMiddleware(tools, **warm)])
    assert answer(stage.when_sure(lead.invoke, calls=1)) == "In sum: ledger is done."


def test_a_tool_that_only_a_model_could_call_is_refused_by_name():
    def refund(invoice: int, reason: str) -> str:
        """Pay an invoice back."""

    with pytest.raises(UsageError, match="refund needs invoice, reason"):
        RoutingMiddleware([refund])
    with pytest.raises(UsageError, match="tool or name; got int"):
        RoutingMiddleware([7])
