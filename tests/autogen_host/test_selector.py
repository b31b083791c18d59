"""The real SelectorGroupChat and its real OpenAI client. Only the model behind the server is scripted."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from autogen_agentchat.agents import AssistantAgent, UserProxyAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.messages import BaseChatMessage, MultiModalMessage
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import Image
from autogen_ext.models.openai import OpenAIChatCompletionClient
from PIL.Image import new as new_image

from chat import MEMBERS, NOTHING, Script, owner, requests, tally, warm
from model_server import tool_calls
from whoknows import Team, UsageError, WhoknowsError, hookimpl
from whoknows_autogen import NoProgressTermination, saved_chat, selector_func

REFUND = "Refund the upgrade on my order"
INFO = {"vision": True, "function_calling": True, "json_output": False, "structured_output": False}


class Room:
    """Each agent has a model of its own name. "short" is whoknows's selector and "stock" is AutoGen's."""

    def __init__(self, server):
        self.server, self.clients = server, []
        self.scripts = {"short": Script(owner), "stock": Script(owner)}
        server.script = lambda request: self.scripts.get(request["model"], Script("Done."))(
            json.dumps(request["messages"], ensure_ascii=False)
        )

    def client(self, model):
        self.clients.append(
            OpenAIChatCompletionClient(
                model=model,
                base_url=self.server.url,
                api_key="unused",
                max_retries=0,
                model_info=INFO | {"family": "unknown"},
            )
        )
        return self.clients[-1]

    def agents(self, members=MEMBERS, **options):
        return [
            AssistantAgent(name, self.client(name), description=description, **options.get(name, {}))
            for name, description in members.items()
        ]

    def chat(self, agents=None, *, turns=1, select=None, stop=None, **options):
        agents = agents or self.agents()
        options.setdefault("model_client", self.client("short"))
        self.select = select or selector_func(agents, **options)
        self.team = self.select.team
        return SelectorGroupChat(
            agents,
            model_client=self.client("stock"),
            selector_func=self.select,
            termination_condition=stop or NoProgressTermination(self.select),
            max_turns=turns,
        )

    def asked(self, model="short"):
        return len(self.server.calls_to(model))


@pytest.fixture
async def room(model_server):
    yield (room := Room(model_server))
    for client in room.clients:
        await client.close()


async def speakers(chat, task=REFUND):
    result = await chat.run(task=task)
    return [
        each.source for each in result.messages if isinstance(each, BaseChatMessage) and each.source != "user"
    ]


class NoLedger:
    @hookimpl
    def whoknows_veto(self, member):
        return member == "ledger"


@pytest.mark.parametrize("model", ["short", "stock"])
async def test_selector_calls_fall_as_the_team_learns(room, model):
    chat = room.chat(**({"model_client": None} if model == "stock" else {}))
    for request, member in requests(50):
        assert await speakers(chat, request) == [member]
        await chat.reset()
    assert 12 <= room.asked(model) == room.asked("short") + room.asked("stock") < 30


async def test_with_no_model_the_best_bid_speaks(room):
    assert await speakers(room.chat(model_client=None, use_model=False)) == ["ledger"]
    assert room.asked("short") == room.asked("stock") == 0


@pytest.mark.parametrize("reply", ["['Ledger']", '"ledger', "Next speaker: **ledger**."])
async def test_a_name_as_models_write_it(room, reply):
    room.scripts["short"] = Script(reply)
    assert await speakers(room.chat(), "Fix my SQL") == ["ledger"]


@pytest.mark.parametrize("reply", [500, "TERMINATE", "forge or quill", tool_calls(("pick", {}))])
async def test_a_failing_model_does_not_end_the_chat(room, reply):
    room.scripts["short"] = Script(reply)
    assert await speakers(room.chat()) == ["ledger"]
    assert {tally(room.team, name) for name in MEMBERS} == {NOTHING}


async def test_no_repeat_on_any_rung_until_a_user_speaks(room):
    room.scripts["short"] = Script("ledger")
    chat = room.chat(turns=2)
    warm(room.team)
    first, second = await speakers(chat)
    assert first == "ledger" != second
    chat = room.chat()
    assert await speakers(chat) == await speakers(chat, "Refund the renewal") == ["ledger"]
    assert await speakers(room.chat(turns=2, allow_repeated_speaker=True)) == ["ledger", "ledger"]


async def test_autogens_own_selector_keeps_to_the_same_rules(room):
    room.scripts["stock"] = Script("ledger", "boss", "boss", "quill")
    chat = room.chat(turns=2, model_client=None, candidate_func=lambda _: ["ledger", "boss", "quill"])
    warm(room.team)
    assert await speakers(chat) == ["ledger", "boss"]
    assert "from ['boss', 'quill']" in room.scripts["stock"].prompts[0]
    assert (await speakers(chat, "I love this weather"))[0] == "boss"


async def test_candidates_bind_whether_sync_or_async(room):
    async def later(thread):
        return ["forge", "quill"]

    for candidate_func in (later, lambda thread: ["forge", "quill"]):
        assert await speakers(room.chat(candidate_func=candidate_func)) in (["forge"], ["quill"])


async def test_a_veto_binds_and_needs_a_model_client(room):
    assert await speakers(room.chat(plugins=[NoLedger()])) != ["ledger"]
    with pytest.raises(UsageError, match="Pass model_client"):
        selector_func(room.agents(), plugins=[NoLedger()])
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
    room.scripts |= {"short": Script("forge"), "forge": Script("Sorry, that is outside my area.")}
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
    room.scripts |= {"short": Script("quill"), "editor": Script("Published as post 4711.")}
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
        content=[Image(new_image("RGB", (1, 1))), "Debug the crash in this"], source="user"
    )
    assert await speakers(room.chat(), task) == ["forge"]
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
