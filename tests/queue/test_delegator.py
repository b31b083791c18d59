"""A team and a queue together, as every host's tool uses them."""

import asyncio
import gc
import multiprocessing
import os
import threading
import warnings
from itertools import count

import pytest

from chat import Script, owner, requests, user, warm
from stores import eventually
from whoknows import Conditions, Member, Team, UsageError, hookimpl
from whoknows.delegation import Arguments, Delegator
from whoknows.queue import SourceTurn

MEMBERS = [
    Member("ledger", "Invoices and refunds"),
    Member("forge", "Python and SQL"),
    Member("quill", "Blog posts"),
    Member("boss", "Coordinates"),
]


@pytest.fixture
def make_delegator():
    made = []

    def make(run=lambda job: f"{job.target} did it", members=MEMBERS, **options):
        made.append(Delegator.for_host(members, run, **options))
        return made[-1]

    yield make
    for delegator in made:
        delegator.close()


@pytest.mark.parametrize("name", ["['Ledger']", '"ledger', "Next speaker: **ledger**."])
def test_a_name_as_models_write_it(make_delegator, turn, name):
    assert make_delegator().ask("Refund 7", coworker=name, turn=turn).text == "ledger did it"


@pytest.mark.parametrize("name", ["ledger, forge", "TERMINATE", "ledgers"])
def test_two_names_or_an_unknown_one_get_the_valid_names_and_no_guess(make_delegator, turn, name):
    delegator = make_delegator(team=Team(MEMBERS, selector=lambda prompt: "ledger"))
    answer = delegator.ask("Refund 7", coworker=name, turn=turn)
    assert (answer.receipt.reason, delegator.queue.tasks()) == ("no_target", [])
    assert "one of: ledger, forge, quill." in answer.text


@pytest.mark.parametrize("has_number", [False, True])
def test_an_amount_that_a_tool_returned_leaves_the_choice_to_the_selector(make_delegator, turn, has_number):
    team, rule = Team(MEMBERS, selector=owner), "Refunds over $500 go to boss."
    for text, _ in requests(144):
        team.route([user(text)], conditions=Conditions(prompt=rule))
    selector, conditions = Script(owner), Conditions(prompt=rule, has_number=has_number)
    make_delegator(team=team).submit(
        "Refund the upgrade", turn=turn, selector=selector, conditions=conditions
    )
    assert bool(selector.prompts) is has_number


def test_delegating_to_oneself_fails_and_the_options_leave_the_caller_out(make_delegator, turn):
    answer = make_delegator().ask("Refund 7", coworker="boss", turn=turn)
    assert (answer.receipt.state, answer.receipt.reason, "boss" in answer.text) == ("failed", "self", False)


def test_names_in_any_script_stay_distinct(make_delegator, turn):
    names = ["Data Analyst", "Data", "José", "会計"]
    delegator = make_delegator(members=[Member(name, "Helps") for name in names])
    assert [delegator.ask("Go", coworker=name, turn=turn).member for name in names] == names


def test_names_that_differ_only_in_case_are_an_error(make_delegator):
    with pytest.raises(UsageError, match="'ledger' and 'Ledger'"):
        make_delegator(members=[Member("ledger", "a"), Member("Ledger", "b")])


def test_wrapped_and_missing_arguments_are_the_plain_call():
    wrapped = {"task": {"description": "Refund 7", "type": "str"}, "coworker": {"description": "ledger"}}
    assert Arguments(**wrapped) == Arguments(task="Refund 7", context=None, coworker="ledger")


def test_an_unsure_team_runs_nothing_and_offers_the_candidates(make_delegator, turn):
    delegator = make_delegator()
    answer = delegator.ask("I love this weather", turn=turn)
    assert (answer.receipt.reason, delegator.queue.tasks()) == ("no_target", [])
    assert "ledger, forge, quill" in answer.text


async def test_the_selector_chooses_once_for_a_retried_request(make_delegator, turn):
    picks, loop = ["ledger", "forge"], asyncio.get_running_loop()

    async def selector(prompt):
        assert asyncio.get_running_loop() is loop
        return picks.pop()

    delegator = make_delegator(selector=selector)
    first, again = [await delegator.aask("Look into it", coworker=name, turn=turn) for name in (None, "auto")]
    assert (first.member, again.member, again.receipt.duplicate, picks) == (
        "forge",
        "forge",
        True,
        ["ledger"],
    )


def test_the_callers_choices_teach_the_directory(make_delegator):
    delegator = make_delegator(team=Team(MEMBERS, tolerance=0.3))
    assert delegator.ask("Refund invoice 99", turn=SourceTurn("boss")).member is None
    work = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}", "quill": "Write blog post {}"}
    for number in range(20):
        for name, task in work.items():
            delegator.ask(task.format(number), coworker=name, turn=SourceTurn("boss", f"thread {number}"))
    assert [delegator.ask(task.format(99), turn=SourceTurn("boss")).member for task in work.values()] == list(
        work
    )


@pytest.mark.parametrize(("reply", "kind"), [("!defer", "deferral"), (None, "objection")])
def test_a_refusal_or_failure_becomes_evidence(make_delegator, turn, reply, kind):
    delegator = make_delegator(lambda job: reply)
    answer = delegator.ask("Refund invoice 7", coworker="ledger", turn=turn)
    decision = delegator.team.route([{"role": "user", "content": "Refund invoice 7"}])
    [ledger] = (candidate for candidate in decision.candidates if candidate.name == "ledger")
    assert (answer.ok, answer.may_reroute) == (False, True)
    assert any(kind in clue.kinds for clue in ledger.evidence)


def test_a_ready_teams_other_members_are_not_offered(make_delegator, turn):
    delegator = make_delegator(members=MEMBERS[:2], team=Team(MEMBERS))
    assert "quill" not in delegator.describe() + delegator.ask("Write", coworker="quill", turn=turn).text


def test_a_vetoed_member_cannot_be_named(make_delegator, turn):
    class Veto:
        @hookimpl
        def whoknows_veto(self, member):
            return member == "ledger"

    delegator = make_delegator(plugins=[Veto()])
    assert [delegator.ask("Refund 7", coworker=name, turn=turn).ok for name in ("ledger", "forge")] == [
        False,
        True,
    ]


def test_a_held_call_says_how_to_approve_it_and_then_returns_the_result(make_delegator, turn):
    delegator = make_delegator(terms={"ledger": {"cost": "metered"}})
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: delegator.queue.approve(str(message).split()[-1])
        assert delegator.ask("Refund 7", coworker="ledger", turn=turn).text == "ledger did it"


def test_a_denial_tells_the_model_to_stop(make_delegator, turn):
    class No:
        @hookimpl
        def whoknows_approve(self):
            return False

    delegator = make_delegator(terms={"ledger": {"cost": "metered"}}, plugins=[No()])
    answers = [delegator.ask("Refund 7", coworker=name, turn=turn) for name in ("ledger", "forge")]
    assert {(a.receipt.reason, a.may_reroute, "Do not try" in a.text) for a in answers} == {
        ("approval_denied", False, True)
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [({"terms": {"Ledger": {"cost": "metered"}}}, "Ledger"), ({"term": {}}, "no option 'term'")],
)
def test_a_misspelt_option_cannot_leave_a_member_free(make_delegator, options, message):
    with pytest.raises(UsageError, match=message):
        make_delegator(**options)


async def test_cancelling_the_caller_cancels_the_work(make_delegator, turn):
    started = asyncio.Event()

    async def run(job):
        started.set()
        await asyncio.Event().wait()

    delegator = make_delegator(run)
    asking = asyncio.create_task(delegator.aask("Refund 7", coworker="ledger", turn=turn))
    await started.wait()
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert [task.reason for task in delegator.queue.tasks()] == ["cancelled"]
    await asyncio.to_thread(delegator.close)


def test_a_dropped_delegator_leaves_no_thread_behind(turn):
    before = set(threading.enumerate())
    Delegator.for_host(MEMBERS, lambda job: "Done").ask("Refund 7", coworker="ledger", turn=turn)
    gc.collect()
    eventually(
        lambda: not any(each.name.startswith("whoknows") for each in {*threading.enumerate()} - before)
    )


@pytest.mark.parametrize(("verdict", "reason"), [(True, None), (False, "approval_denied")])
async def test_the_host_can_be_asked_for_approval(make_delegator, turn, verdict, reason):
    delegator = make_delegator(terms={"ledger": {"cost": "metered"}})
    details = {"coworker": "ledger", "turn": turn, "approve": lambda held: verdict}
    answers = [delegator.ask("Refund 7", **details), await delegator.aask("Refund 8", **details)]
    assert [(answer.ok, answer.receipt.reason) for answer in answers] == [(verdict, reason)] * 2


def test_work_stays_held_if_the_host_breaks_off_and_the_first_decision_stands(make_delegator, turn):
    delegator = make_delegator(terms={"ledger": {"cost": "metered"}})
    with pytest.raises(ZeroDivisionError):
        delegator.ask("Refund 7", coworker="ledger", turn=turn, approve=lambda held: 1 / 0)
    assert [task.status for task in delegator.queue.tasks()] == ["awaiting_approval"]

    def too_late(held):
        delegator.queue.deny(held.task_id)
        return True

    answer = delegator.ask("Refund 7", coworker="ledger", turn=turn, approve=too_late)
    assert answer.receipt.reason == "approval_denied"


@pytest.mark.parametrize("how", ["ask", "aask"])
async def test_nothing_runs_when_the_selector_fails_unless_the_team_has_a_fallback(make_delegator, turn, how):
    async def ask(reply, **options):
        delegator = make_delegator(selector=Script(reply), **options)
        queues.append(delegator.queue)
        answer = getattr(delegator, how)("Delete my data", turn=turn)
        return await answer if how == "aask" else answer

    queues = []
    with pytest.raises(PermissionError, match="401"):
        await ask(PermissionError("401"))
    assert "one of: ledger, forge, quill" in (await ask("I cannot help with that.")).text
    assert [queue.tasks() for queue in queues] == [[], []]
    assert (await ask(PermissionError("401"), fallback="quill")).text == "quill did it"
    assert (await ask(PermissionError("401"), fallback="best_bid")).ok


@pytest.fixture
def sure_team():
    with Team(MEMBERS) as team:
        yield warm(team)


def test_the_answer_has_the_id_of_the_decision_that_chose_the_coworker(make_delegator, sure_team, turn):
    delegator = make_delegator(team=sure_team)
    chosen, repeated = (delegator.ask("Refund my order", turn=turn) for _ in range(2))
    assert (chosen.member, repeated.receipt.duplicate) == ("ledger", True)
    assert chosen.decision_id == repeated.decision_id is not None
    assert delegator.ask("Refund it", coworker="ledger", turn=turn).decision_id is None


def test_where_when_is_false_the_team_never_chooses_by_itself(make_delegator, sure_team, turn):
    delegator = make_delegator(team=sure_team, when=lambda call: call.context == "verified")
    assert delegator.ask("Refund my order", turn=turn).receipt.reason == "no_target"
    assert delegator.ask("Refund the upgrade", selector=Script("quill"), turn=turn).member == "quill"
    assert delegator.ask("Refund my order", context="verified", turn=turn).member == "ledger"


def test_the_text_that_task_writes_is_all_that_is_approved_and_run(make_delegator, turn):
    def approve(held):
        shown.append((held.request.steps[0].task, held.request.context))
        return True

    shown, terms = [], {"ledger": {"cost": "metered"}}
    delegator = make_delegator(lambda job: job.prompt, task=lambda call: f"{call.task}, at once", terms=terms)
    answer = delegator.ask("Refund 7", context="Card 4111", coworker="ledger", turn=turn, approve=approve)
    assert (answer.text, shown) == ("Refund 7, at once", [("Refund 7, at once", "")])


@pytest.mark.parametrize("coworker", ["ledger", None])
def test_a_frozen_team_delegates_and_learns_nothing(make_delegator, sure_team, turn, coworker):
    before = sure_team.lines()
    delegator = make_delegator(frozen=True)
    assert delegator.ask("Refund my order", coworker=coworker, turn=turn).text == "ledger did it"
    assert delegator.team.lines() == before


def test_warming_up_needs_a_selector(make_delegator):
    with pytest.raises(UsageError, match="pass a `selector`"):
        make_delegator(warm_up=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_delegates_after_its_parent_did(make_delegator):
    async def selector(prompt):
        return "ledger"

    def ask(delegator):
        assert asyncio.run(delegator.aask("Look into it", turn=SourceTurn("boss"))).text == "ledger did it"

    def child():
        ask(inherited)
        ask(make_delegator(selector=selector))

    ask(inherited := make_delegator(selector=selector))
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0
    ask(inherited)


@pytest.mark.parametrize("coworker", ["ledger", None])
def test_a_briefing_is_approved_stored_and_run_as_one_text(make_delegator, turn, coworker):
    numbers, approved = count(), []

    class Plugin:
        @hookimpl
        def whoknows_brief(self, member):
            return f"Note {next(numbers)} for {member}"

        @hookimpl
        def whoknows_approve(self, job):
            approved.append(job.prompt)
            return True

    delegator = make_delegator(
        lambda job: job.prompt,
        selector=lambda prompt: "ledger",
        plugins=[Plugin()],
        terms={"ledger": {"cost": "metered"}},
    )
    first, repeat = (delegator.ask("Refund 7", coworker=coworker, turn=turn, brief=True) for _ in range(2))
    [stored] = delegator.queue.tasks()
    assert approved == [first.text] == [f"Refund 7\n\nContext:\n{stored.request.context}"]
    assert first.text.endswith("for ledger")
    assert (repeat.receipt.duplicate, repeat.text) == (True, first.text)
