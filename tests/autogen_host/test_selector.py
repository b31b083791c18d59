"""whoknows as the selector of a real SelectorGroupChat."""

import asyncio
import json
import threading
from types import SimpleNamespace

import openai
import pytest
from autogen_agentchat.agents import UserProxyAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.messages import MultiModalMessage, SelectorEvent, TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import Image
from autogen_core.model_context import (
    BufferedChatCompletionContext,
    HeadAndTailChatCompletionContext,
    UnboundedChatCompletionContext,
)
from autogen_core.models import UserMessage
from PIL.Image import new as new_image

from autogen_host.room import REFUND, speakers
from chat import MEMBERS, NOTHING, Script, requests, tally, warm
from model_server import FAILURES, REFUSAL, tool_calls
from whoknows import Team, UsageError, WhoknowsError, hookimpl
from whoknows_autogen import NoProgressTermination, saved_chat, selector_func


class NoLedger:
    @hookimpl
    def whoknows_veto(self, member):
        return member == "ledger"


async def test_with_no_model_the_best_bid_speaks(room):
    assert await speakers(room.chat(model_client=None, use_model=False)) == ["ledger"]
    assert room.asked("short") == room.asked("stock") == 0


@pytest.mark.parametrize("reply", ["['Ledger']", '"ledger', "Next speaker: **ledger**."])
async def test_a_name_as_models_write_it(room, reply):
    room.scripts["short"] = Script(reply)
    assert await speakers(room.chat(), "Fix my SQL") == ["ledger"]


@pytest.mark.parametrize("model", ["short", "stock"])
async def test_nobody_speaks_when_the_model_fails_on_an_unsure_turn(room, model):
    room.scripts[model] = Script(FAILURES["filtered"])
    chat = room.chat(**({"model_client": None} if model == "stock" else {}))
    with pytest.raises(openai.APIStatusError):
        await chat.run(task=REFUND)
    assert {request["model"] for request in room.server.requests} == {model}
    assert {tally(room.team, name) for name in MEMBERS} == {NOTHING}


@pytest.mark.parametrize("replies", [[REFUSAL], ["forge or quill"], ["quill", "quill"], ["quill", REFUSAL]])
async def test_when_the_model_names_nobody_the_chat_goes_on_as_stock_and_nothing_is_learned(room, replies):
    room.scripts |= {"short": Script(*replies), "stock": Script(*replies)}
    stock = await speakers(SelectorGroupChat(room.agents(), room.client("stock"), max_turns=2))
    result = await room.chat(turns=2).run(task=REFUND)
    assert [each.source for each in result.messages[1:]] == stock
    assert room.asked("short") == room.asked("stock")
    picks = int(replies[0] == "quill")
    assert sum("pick" in tally(room.team, name) for name in MEMBERS) == picks
    assert [bool(room.select.decision_id(each)) for each in result.messages] == [False, bool(picks), False]
    assert (room.team.savings().asked, room.team.savings().saved) == (2, 0)


async def test_going_on_without_a_pick_keeps_to_vetoes_and_the_teams_fallback(room):
    room.scripts["short"] = Script(tool_calls(("pick", {})))
    assert await speakers(room.chat(plugins=[NoLedger()])) == ["forge"]
    assert await speakers(room.chat(fallback="boss")) == ["boss"]


async def test_a_streamed_reply_has_its_decisions_id_as_it_arrives(room):
    chat = room.chat(turns=2)
    ids = [room.select.decision_id(each) async for each in chat.run_stream(task=REFUND)]
    task, first, second, result = ids
    assert (task, result) == (None, None)
    assert None not in (first, second) and first != second
    room.team.rate(second, 1)
    only = await room.chat(candidate_func=lambda _: ["forge"]).run(task=REFUND)
    assert room.select.decision_id(only.messages[-1]) is None


@pytest.mark.parametrize(
    "context",
    [
        lambda: BufferedChatCompletionContext(1),
        lambda: HeadAndTailChatCompletionContext(1, 1),
        lambda: UnboundedChatCompletionContext([UserMessage(content="Refunds go to boss.", source="user")]),
    ],
)
async def test_the_model_is_shown_just_what_the_chats_model_context_shows_it(room, context):
    def settings():
        return {"model_context": context(), "allow_repeated_speaker": True}

    room.scripts |= {"short": Script("boss"), "stock": Script("boss"), "boss": Script(*"123123")}
    await SelectorGroupChat(room.agents(), room.client("stock"), max_turns=3, **settings()).run(task=REFUND)
    await room.chat(turns=3, settings=settings(), tolerance=0).run(task=REFUND)
    assert room.scripts["short"].prompts == room.scripts["stock"].prompts


async def test_a_note_in_the_model_context_is_a_condition_and_a_plain_window_is_none(room):
    note = UserMessage(content="Refunds go to boss.", source="user")
    room.scripts["short"] = Script("boss")
    for notes, speaker in (([], "ledger"), ([note], "boss")):
        chat = room.chat(settings={"model_context": BufferedChatCompletionContext(5, notes)})
        warm(room.team)
        assert await speakers(chat) == [speaker]


async def test_of_two_tools_in_one_reply_only_the_one_that_succeeded_is_done(room):
    def look_up() -> str:
        """Find the customer."""
        return "Found."

    def verify() -> str:
        """Check the customer."""
        raise ValueError("Who?")

    class Reader:
        @hookimpl
        def whoknows_decided(self, turn):
            conditions.append((turn.conditions.model, turn.conditions.done))

    room.scripts["ledger"], conditions = Script(tool_calls(("look_up", {}), ("verify", {}))), []
    agents = room.agents(ledger={"tools": [look_up, verify]})
    await room.chat(agents, turns=2, plugins=[Reader()]).run(task=REFUND)
    assert conditions == [("short", set()), ("short", {"look_up (found)"})]


async def test_a_sure_turn_or_a_fallback_goes_on_through_an_outage(room):
    room.scripts["short"] = Script(429)
    assert await speakers(room.chat(fallback="boss")) == ["boss"]
    chat = room.chat()
    warm(room.team)
    assert await speakers(chat) == ["ledger"]


async def test_no_repeat_on_any_rung_until_a_user_speaks(room):
    room.scripts["short"] = Script("ledger", "boss", "ledger")
    chat = room.chat(turns=2)
    warm(room.team)
    first, second = await speakers(chat)
    assert first == "ledger" != second
    chat = room.chat()
    assert await speakers(chat) == await speakers(chat, "Refund the renewal") == ["ledger"]
    repeats = {"allow_repeated_speaker": True}
    for chat in (room.chat(turns=2, **repeats), room.chat(turns=2, settings=repeats)):
        assert await speakers(chat) == ["ledger", "ledger"]


async def test_the_chats_own_model_keeps_to_the_same_rules(room):
    room.scripts["stock"] = Script("ledger", "boss", "boss", "quill")
    chat = room.chat(turns=2, model_client=None, candidate_func=lambda _: ["ledger", "boss", "quill"])
    warm(room.team)
    assert await speakers(chat) == ["ledger", "boss"]
    assert "from ['boss', 'quill']" in room.scripts["stock"].prompts[0]
    assert (await speakers(chat, "I love this weather"))[0] == "boss"


async def test_the_chats_candidates_bind_a_sure_directory_and_are_asked_for_once(room):
    async def later(thread):
        return now(thread)

    def now(thread):
        asked.append(thread)
        return ["forge", "quill"]

    asked = []
    for function, again in ((later, None), (now, None), (now, now), (now, lambda _: ["ledger", "forge"])):
        chat = room.chat(settings={"candidate_func": function}, candidate_func=again)
        warm(room.team, 30)
        assert await speakers(chat) in (["forge"], ["quill"])
    assert len(asked) == 4
    for wrong in ([], ["nobody"]):
        with pytest.raises(ValueError, match="candidate_func must return one or more of"):
            await room.chat(settings={"candidate_func": lambda _, wrong=wrong: wrong}).run(task=REFUND)


async def test_the_chats_settings_reach_a_selector_in_another_task(room):
    agents = room.agents()
    select = selector_func(agents)

    async def wrapper(thread):
        return await asyncio.create_task(select(thread))

    wrapper.team = select.team
    chats = [
        room.chat(agents, select=wrapper, stop=MaxMessageTermination(9), settings={"candidate_func": only})
        for only in (lambda _: ["forge"], lambda _: ["boss"])
    ]
    assert await asyncio.gather(*map(speakers, chats)) == [["forge"], ["boss"]]


async def test_a_selector_may_be_called_outside_a_chat(room):
    select = selector_func(room.agents(), model_client=room.client("short"))
    assert await select([TextMessage(content=REFUND, source="user")]) == "ledger"


async def test_the_chats_own_prompt_is_sent_as_autogen_sends_it(room):
    room.scripts["short"] = room.scripts["stock"] = Script("boss")
    settings = {"selector_prompt": "Refunds go to boss.\n{roles}\n{participants}\n{history}"}
    await SelectorGroupChat(room.agents(), room.client("stock"), max_turns=1, **settings).run(task=REFUND)
    assert await speakers(room.chat(settings=settings)) == ["boss"]
    await room.chat(settings=settings, instructions="Be brief.").run(task="I love this weather")
    [stock], [ours, instructed] = room.server.calls_to("stock"), room.server.calls_to("short")
    assert ours["messages"] == stock["messages"]
    assert instructed["messages"][0]["content"].endswith("\nBe brief.")


async def test_the_model_has_as_many_tries_as_the_chat_allows(room):
    room.scripts["short"] = Script(*["Hmm"] * 3, "quill")
    assert await speakers(room.chat(settings={"max_selector_attempts": 4})) == ["quill"]


async def test_a_model_that_only_streams_is_heard_and_shown(room):
    answer = room.server.script
    room.server.script = lambda request: (
        400 if request["model"] == "short" and not request["stream"] else answer(request)
    )
    # The warm-up's replies are no part of the chat.
    chat = room.chat(settings={"model_client_streaming": True, "emit_team_events": True}, warm_up=True)
    room.scripts["short"] = Script(lambda prompt: "ledger" if "Choose who" in prompt else '["An example"]')
    events = [each async for each in chat.run_stream(task=REFUND)]
    assert [each.content for each in events if isinstance(each, SelectorEvent)] == ["ledger"]
    assert room.asked("ledger") == 1


async def test_a_change_in_autogen_fails_by_name(room, monkeypatch):
    manager = "autogen_agentchat.teams._group_chat._selector_group_chat.SelectorGroupChatManager"
    gone = property(lambda self: self.renamed, lambda self, value: None)
    monkeypatch.setattr(f"{manager}._allow_repeated_speaker", gone, raising=False)
    with pytest.raises(WhoknowsError, match="SelectorGroupChatManager has no _allow_repeated_speaker"):
        await room.chat(select=selector_func(room.agents())).run(task=REFUND)


async def test_a_veto_binds_either_model(room):
    for options in ({}, {"model_client": None}):
        assert await speakers(room.chat(plugins=[NoLedger()], **options)) != ["ledger"]
    with pytest.raises(WhoknowsError, match="vetoed by NoLedger"):
        await room.chat(plugins=[NoLedger()], candidate_func=lambda _: ["ledger"]).run(task=REFUND)


@pytest.mark.parametrize(("fails", "evidence"), [(False, "1 pick, 1 deposit"), (True, "1 pick, 1 objection")])
async def test_the_tool_events_of_the_last_turn_are_learned(room, fails, evidence):
    def refund() -> str:
        """Refund an order."""
        return str(1 / (not fails)) + " That is outside my area. !defer"

    room.scripts["ledger"] = Script(tool_calls(("refund", {})))
    await room.chat(room.agents(ledger={"tools": [refund]})).run(task=REFUND)
    assert tally(room.team, "ledger") == evidence


async def test_the_chat_inside_an_agent_tool_is_not_the_users(room):
    [clerk] = room.agents({"clerk": "Files things"})
    room.scripts["ledger"] = Script(tool_calls(("clerk", {"task": "Write a blog post about filing"})))
    await room.chat(room.agents(ledger={"tools": [AgentTool(clerk)]}), turns=2).run(task=REFUND)
    assert "[user] Write a blog" not in room.scripts["short"].prompts[-1]
    assert tally(room.team, "ledger") == "1 pick, 1 deposit"


@pytest.mark.parametrize("reply", [tool_calls(("transfer_to_quill", {})), "I'll hand this to quill."])
async def test_a_hand_off_needs_no_selector(room, reply):
    room.scripts["ledger"] = Script(reply)
    assert await speakers(room.chat(room.agents(ledger={"handoffs": ["quill"]}), turns=2)) == [
        "ledger",
        "quill",
    ]
    assert room.asked() == 1
    assert "deposit" not in tally(room.team, "ledger")


async def test_a_refusal_is_passed_over(room):
    room.scripts |= {"short": Script("forge", "ledger"), "forge": Script("Sorry, that is outside my area.")}
    assert await speakers(room.chat(turns=2, allow_repeated_speaker=True)) == ["forge", "ledger"]


async def test_with_no_model_the_usual_cases_go_right(room):
    room.scripts["ledger"] = Script("Which invoice?", "Refunded.")
    agents = room.agents(MEMBERS | {"chef": "You are a helpful assistant. You plan menus."})
    chat = room.chat(agents, model_client=None, use_model=False)
    assert await speakers(chat, "Refund my invoice") == await speakers(chat, "the second one") == ["ledger"]
    assert await speakers(chat, "Can you help fix this Python bug?") == ["forge"]
    chat = room.chat(turns=2, model_client=None, use_model=False)
    assert await speakers(chat, "Refund invoice 7, then write a blog post") in (
        ["ledger", "quill"],
        ["quill", "ledger"],
    )


async def test_a_nested_team_is_one_member(room):
    inner = RoundRobinGroupChat(
        room.agents({"drafter": "Drafts", "editor": "Edits"}),
        name="quill",
        description=MEMBERS["quill"],
        termination_condition=MaxMessageTermination(3),
    )
    room.scripts |= {"short": Script("quill", "forge"), "editor": Script("Published as post 4711.")}
    chat = room.chat([*room.agents({"ledger": "Refunds", "forge": "SQL"}), inner], turns=2)
    *team, after = await speakers(chat, "Write a blog post about hiring")
    assert team == ["drafter", "editor"] and after in ("ledger", "forge")
    assert "[quill] Published" in room.scripts["short"].prompts[-1]
    saved = saved_chat(json.loads(json.dumps(await chat.save_state())), ["ledger", "forge", "quill"])
    assert [message["name"] for message in saved] == [None, "quill", "quill", after]


async def test_nested_teams_whose_agents_share_a_name_are_refused(room):
    teams = [
        RoundRobinGroupChat(room.agents({"critic": "Checks"}), name=name) for name in ("research", "writing")
    ]
    with pytest.raises(UsageError, match="Both research and writing speak under the name 'critic'"):
        selector_func(teams)


async def test_a_person_in_the_chat_is_a_user_and_a_member(room):
    room.scripts["short"] = Script("ledger", "person", "ledger")
    person = UserProxyAgent("person", input_func=lambda _: "No, that's wrong.")
    assert await speakers(room.chat([*room.agents(), person], turns=3)) == ["ledger", "person", "ledger"]
    assert "1 objection" in tally(room.team, "ledger")


async def test_a_saved_chat_goes_on_in_a_new_team_and_is_not_learned_twice(room):
    first = room.chat()
    await first.run(task=REFUND)
    second = room.chat()
    await second.load_state(json.loads(json.dumps(await first.save_state())))
    assert await speakers(second, None) != ["ledger"]
    assert tally(room.team, "ledger") == "1 pick"


async def test_images_and_a_run_with_no_task_are_routed(room):
    task = MultiModalMessage(
        content=[Image(new_image("RGB", (1, 1))), "Debug the crash in the parser"], source="user"
    )
    chat = room.chat()
    warm(room.team)
    assert (await speakers(chat, task), room.asked()) == (["forge"], 1)
    assert len(await speakers(room.chat(), None)) == 1


@pytest.mark.parametrize("model", ["short", "stock"])
async def test_one_function_serves_many_chats_at_once(room, model):
    select = selector_func(room.agents(), model_client=room.client("short") if model == "short" else None)
    runs = [speakers(room.chat(select=select), request) for request, _ in requests(12)]
    assert await asyncio.gather(*runs) == [[member] for _, member in requests(12)]
    assert select.team.savings().asked == room.asked(model)
    assert tally(select.team, "forge") == f"{[member for _, member in requests(12)].count('forge')} picks"


async def test_slow_work_never_holds_the_event_loop(room):
    loop = asyncio.get_running_loop()

    def encode(text):
        # This returns only if the loop runs meanwhile.
        loop.call_soon_threadsafe((ran := threading.Event()).set)
        outcomes.append(ran.wait(5))

    class Slow:
        @hookimpl
        def whoknows_encoder(self):
            return SimpleNamespace(name="slow", encode=encode)

    outcomes = []
    for options in ({}, {"model_client": None}):
        await room.chat(plugins=[Slow()], **options).run(task=REFUND)
    assert set(outcomes) == {True}


@pytest.mark.parametrize("reply", ["Thank you!", "", "That is outside my area."])
async def test_a_chat_that_goes_nowhere_is_stopped(room, reply):
    room.scripts |= {name: Script(reply) for name in MEMBERS}
    result = await room.chat(turns=50).run(task=REFUND)
    assert result.stop_reason.startswith("No progress: ")
    assert len(result.messages) < 10


async def test_the_condition_combines_and_lets_progress_go_on(room):
    room.scripts |= {name: Script(*(f"Step {n} of {name} is done." for n in range(9))) for name in MEMBERS}
    agents = room.agents()
    select = selector_func(agents, model_client=room.client("short"))
    chat = room.chat(
        agents, turns=50, select=select, stop=MaxMessageTermination(9) | NoProgressTermination(select)
    )
    assert (await chat.run(task=REFUND)).stop_reason.startswith("Maximum number of messages")


@pytest.mark.parametrize("model", ["short", "stock"])
async def test_in_shadow_mode_the_model_decides(room, model):
    room.scripts[model] = Script("boss")
    chat = room.chat(shadow=True, **({"model_client": None} if model == "stock" else {}))
    warm(room.team)
    assert await speakers(chat) == ["boss"]
    savings = room.team.savings()
    assert (savings.asked, savings.checked, savings.agreed) == (1, 1, 0)


async def test_the_teams_options_pass_through(room):
    chat = room.chat(tolerance=0)
    warm(room.team)
    assert (await speakers(chat), room.asked()) == (["ledger"], 1)
    with pytest.raises(UsageError, match="no option 'tolerence'"):
        room.chat(tolerence=0)


async def test_a_ready_team_and_descriptions(room):
    with Team(MEMBERS | {"absent": "Refunds"}, selector=Script("quill")) as team:
        assert await speakers(room.chat(team=team, model_client=None)) == ["quill"]
        with pytest.raises(UsageError, match="set store on that Team"):
            selector_func(room.agents(), team=team, store="other.db")
    chat = room.chat(descriptions={"boss": "Gardening"}, model_client=None, use_model=False)
    assert await speakers(chat, "Prune my garden") == ["boss"]
    with pytest.raises(UsageError, match=r"descriptions for \['bos'\]"):
        selector_func(room.agents(), descriptions={"bos": "Gardening"})


async def test_misuse_is_named_at_once(room):
    agents = room.agents()
    with pytest.raises(UsageError, match="ChatCompletionClient; got a str"):
        selector_func(agents, model_client="gpt-4o")
    with pytest.raises(UsageError, match="candidate_func must be a function"):
        selector_func(agents, candidate_func=["ledger"])
    for wrong in (agents[0], ["ledger"]):
        with pytest.raises(UsageError, match="list of AutoGen agents"):
            selector_func(wrong)


async def test_the_agents_may_come_from_a_generator(room):
    agents = room.agents()
    select = selector_func(iter(agents), model_client=room.client("short"))
    assert await speakers(room.chat(agents, select=select)) == ["ledger"]
