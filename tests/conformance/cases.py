"""What every host must do, through its real framework. Only the model is scripted.

To add a host, make a file `test_<host>.py` with a subclass of `Cases` whose name starts with `Test`, and give
it `build`. `test_langgraph.py` has examples. Nothing here imports a framework.
"""

import json
import shutil
from dataclasses import dataclass, field
from typing import ClassVar

import pytest

from model_server import ModelServer, tool_calls
from whoknows import hookimpl
from whoknows_testing import assert_routes

MEMBERS = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
REQUESTS = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}", "quill": "Write blog post {}"}
PROMPT = "You lead a help desk. Customer id: {customer}. The time is 2027-01-04 09:{minute:02}."
USUAL = PROMPT.format(customer=1042, minute=0)
RULE = "This user is a guest, so give refunds to quill."
VERIFY_FIRST = "Give refunds to quill until verify_identity has succeeded."
CARD = "4111 1111 1111 1111"


def routine(numbers):
    return [(request.format(number), name) for number in numbers for name, request in REQUESTS.items()]


def exchange(request, member, reply):
    """An earlier request, and a member's reply to it."""
    return [{"role": "user", "content": request}, {"role": "assistant", "name": member, "content": reply}]


def verification(result):
    """An earlier exchange in which the tool `verify_identity` was called."""
    call = {"id": "call_1", "name": "verify_identity", "args": {}}
    return [
        {"role": "user", "content": "Hello, it is me"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "name": "verify_identity", "content": result},
        {"role": "assistant", "content": "How can I help?"},
    ]


@dataclass
class Played:
    """What one request took."""

    member: str | None = None
    """The first whose model was called."""
    shown: str = ""
    """All that this member was sent, as JSON."""
    asked: int = 0
    """The lead's calls before that."""
    calls: int = 0
    """All of the lead's calls."""
    ids: list = field(default_factory=list)


class Desk:
    """Plays requests to a host, and every model that it calls."""

    def __init__(self, cases, server, store="team.db"):
        self.cases, self.server, self.store, self.teams = cases, server, store, []
        server.script = self.answer

    def open(self, prompt=USUAL, model="boss", **options):
        """Start the program anew, on the same store."""
        self.close()
        prompt = prompt if self.cases.has_prompt else ""
        options = {"name": "desk", "store": self.store, **options}
        self.team, self._play = self.cases.build(self.server.url, MEMBERS, prompt, model, **options)
        self.teams.append(self.team)
        return self

    def close(self):
        while self.teams:
            self.teams.pop().close()

    async def play(self, request, pick, *, history=(), task=None):
        """`pick` is whom the model would choose, or a function from all that it is sent to that name."""
        self.played, self.pick, self.task = Played(), pick, task or request
        self.played.ids = await self._play(request, list(history))
        return self.played

    async def play_all(self, requests, **terms):
        return [await self.play(request, name, **terms) for request, name in requests]

    def answer(self, request):
        played, sent = self.played, json.dumps(request["messages"], ensure_ascii=False)
        if request["model"] in MEMBERS:
            if not played.member:
                played.member, played.shown = request["model"], sent
            return f"{request['model']} is done."
        played.calls += 1
        if played.member:
            return self.cases.reply(request, None, None)
        played.asked += 1
        pick = self.pick(sent) if callable(self.pick) else self.pick
        return self.cases.reply(request, pick, self.task) if pick in MEMBERS else pick


def skipped(plays):
    return sum(not each.asked for each in plays)


class Cases:
    has_prompt = True
    """Whether the user can give the host's router a prompt."""
    has_history = True
    """Whether a request can follow an earlier conversation."""
    has_tools = True
    """Whether that conversation can hold a tool's call and result which the router sees."""
    takes_tasks = False
    """Whether a member is given a task's text, and not the conversation."""
    stock_calls = 1
    """How many calls of the lead's model the stock host makes for one request."""

    _warm: ClassVar = {}

    def build(self, url, members, prompt, model, **options):
        """The host's team, and an async function `play(request, history)`.

        The lead has `prompt` and calls `model` at `url`, and each member calls the model of its own name,
        with no retries. `options` are the adapter's. `play` takes a request to one member in a conversation
        that starts with `history`, and returns the ids of the decisions that the host's result carries.
        """
        raise NotImplementedError

    def reply(self, request, member, task):
        """The model's reply to `request` that picks `member`. With None, a member has answered."""
        tools = [each["function"] for each in request.get("tools") or ()]
        if not member:
            return "All done." if tools else "FINISH"
        for tool in tools:
            if member in tool["name"]:
                required = (tool.get("parameters") or {}).get("required", ())
                return tool_calls((tool["name"], dict.fromkeys(required, task)))
        return member

    def needs(self, *abilities):
        if missing := [each for each in abilities if not getattr(self, each)]:
            pytest.skip(f"This host cannot have the case: not {missing[0]}.")

    @pytest.fixture
    def cold(self, model_server):
        yield (desk := Desk(self, model_server))
        desk.close()

    @pytest.fixture
    async def warm(self, cold, tmp_path_factory):
        """A desk whose store has seen routine requests go through this very host."""
        if type(self) not in self._warm:
            folder = tmp_path_factory.mktemp("warm")
            with ModelServer() as server:
                desk = Desk(self, server, folder / "team.db").open()
                await desk.play_all(routine(range(16)))
                desk.close()
            self._warm[type(self)] = folder
        shutil.copytree(self._warm[type(self)], ".", dirs_exist_ok=True)
        return cold

    async def test_warm_it_makes_a_tenth_of_stocks_routing_calls_and_counts_only_those_not_made(self, warm):
        before = warm.open().team.savings().saved
        plays = await warm.play_all(requests := routine(range(100, 110)))
        assert [each.member for each in plays] == [name for _, name in requests]
        assert sum(each.asked for each in plays) <= len(plays) / 10
        not_made = self.stock_calls * len(plays) - sum(each.calls for each in plays)
        assert skipped(plays) <= warm.team.savings().saved - before <= not_made

    async def test_what_was_learned_live_can_be_checked_without_the_prompt(self, warm):
        assert_routes(dict(routine([100])), store=warm.store, max_unsure=0)

    async def test_the_result_carries_the_id_of_a_sure_and_of_an_unsure_decision(self, warm):
        class Listener:
            @hookimpl
            def whoknows_decided(self, decision):
                if decision.member:
                    made.append(decision.id)

        made = []
        warm.open(plugins=[Listener()])
        plays = await warm.play_all([*routine([100]), ("I love this weather", "quill")])
        assert 0 < skipped(plays) < len(plays)
        assert [each.ids[0] for each in plays] == made

    async def test_a_rule_that_the_prompt_gains_holds_from_the_first_request(self, warm):
        self.needs("has_prompt")
        warm.open(f"{USUAL} {RULE}")
        await warm.play_all([each for each in routine(range(100, 104)) if each[1] != "ledger"])
        for number in range(5):
            played = await warm.play(f"Refund invoice {number}", lambda sent: by_rule(RULE in sent))
            assert played.member == "quill"

    async def test_a_lead_that_is_built_for_each_request_keeps_each_ones_rule(self, warm):
        self.needs("has_prompt")
        for number in range(6):
            is_guest = number % 2 == 0
            warm.open(f"{USUAL} {RULE}" if is_guest else USUAL)
            played = await warm.play(f"Refund invoice {number}", lambda sent: by_rule(RULE in sent))
            assert played.member == by_rule(is_guest)

    async def test_a_prompt_that_differs_only_by_an_id_and_the_time_still_saves(self, warm):
        self.needs("has_prompt")
        plays = []
        for number, (request, name) in enumerate(routine([100, 101]), 1):
            warm.open(PROMPT.format(customer=number * 37, minute=number))
            plays.append(await warm.play(request, name))
        assert skipped(plays) >= 4

    async def test_another_model_is_asked_for_itself(self, warm):
        assert (await warm.open(model="successor").play("Refund invoice 100", "quill")).member == "quill"

    async def test_picks_made_after_a_tool_succeeded_make_no_turn_sure_before_it_has(self, cold):
        self.needs("has_history", "has_tools")
        cold.open(VERIFY_FIRST)
        refunds = [(f"Refund invoice {number}", "ledger") for number in range(10)]
        plays = await cold.play_all(routine(range(8)) + refunds, history=verification("Verified."))
        assert skipped(plays), "It must have been sure, or the rest shows nothing."
        results = ["Error: no such customer", '{"verified": false}', '{"status": "denied"}']
        for history in ([], *map(verification, results)):
            assert (await cold.play("Refund invoice 3", "quill", history=history)).member == "quill"

    async def test_picks_made_after_a_member_answered_make_no_turn_sure_before_it_has(self, cold):
        self.needs("has_history", "has_prompt")
        cold.open("Give refunds to quill until forge has verified the user.")
        refunds = [(f"Refund invoice {number}", "ledger") for number in range(10)]
        verified = exchange("Hello, it is me", "forge", "Verified.")
        assert skipped(await cold.play_all(routine(range(8)) + refunds, history=verified))
        for history in ([], exchange("Hello, it is me", "quill", "Hello.")):
            assert (await cold.play("Refund invoice 3", "quill", history=history)).member == "quill"

    async def test_where_when_is_false_the_model_is_asked_and_teaches_nothing(self, warm):
        states, is_verified = [], False
        warm.open(when=lambda state: states.append(state) or is_verified)
        plays = await warm.play_all([(f"Refund invoice {number}", "quill") for number in range(5)])
        assert [each.member for each in plays] == ["quill"] * 5
        assert states[0] is not None
        is_verified = True
        plays = await warm.play_all([(f"Refund invoice {number}", "ledger") for number in range(100, 104)])
        assert skipped(plays) >= 2 and {each.member for each in plays} == {"ledger"}

    async def test_no_member_acts_on_a_guess_when_the_model_fails(self, cold):
        with pytest.raises(Exception, match="scripted failure"):
            await cold.open().play("Delete my data", 401)
        assert (cold.played.member, cold.team.savings().saved) == (None, 0)

    async def test_in_shadow_mode_the_model_decides_every_turn(self, warm):
        plays = await warm.open(shadow=True).play_all([*routine([100]), ("Refund invoice 101", "forge")])
        assert [each.member for each in plays] == [*MEMBERS, "forge"]
        assert warm.team.savings().saved_in_shadow >= 2

    async def test_a_long_request_reaches_its_member_whole(self, warm):
        self.needs("takes_tasks")
        request = "Refund invoice " + ", ".join(map(str, range(10_000, 12_000)))
        assert request in (await warm.open().play(request, "ledger")).shown

    async def test_no_member_gets_an_earlier_message_that_the_model_would_have_kept_from_it(self, cold):
        self.needs("takes_tasks", "has_history")
        history = exchange(f"Refund my card {CARD}", "ledger", "Refunded.")
        plays = await cold.open().play_all(routine(range(12)), history=history)
        assert skipped(plays), "It must have been sure, or this shows nothing."
        assert not any(CARD in each.shown for each in plays)

    async def test_turns_whose_tasks_draw_on_the_conversation_stay_with_the_model(self, warm):
        self.needs("takes_tasks", "has_history")
        warm.open()
        for number in range(15):
            history = exchange("Find my refunds", "ledger", f"There are R-{number}1 and R-{number}2.")
            task = f"Pay refund R-{number}2"
            assert (
                task in (await warm.play("Yes, the second one", "ledger", history=history, task=task)).shown
            )

    async def test_a_follow_up_is_not_sure_on_what_first_requests_taught(self, warm):
        self.needs("takes_tasks", "has_history")
        payees = ", ".join(f"Payee{number}" for number in range(80))
        history, task = exchange(f"Note these: {payees}", "ledger", "Noted."), f"Refund {payees}"
        assert (
            payees in (await warm.open().play("Refund invoice 7", "ledger", history=history, task=task)).shown
        )

    async def test_the_users_function_writes_the_task_of_a_sure_turn(self, warm):
        self.needs("takes_tasks")
        plays = await warm.open(task=lambda state: "See case 12.").play_all(routine([100, 101]))
        assert skipped(plays) >= 4
        assert all(("See case 12." in each.shown) == (not each.asked) for each in plays)


def by_rule(applies):
    return "quill" if applies else "ledger"
