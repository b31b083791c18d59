"""What was once learned does not outrank what is true now."""

from itertools import count

import pytest

from chat import MEMBERS, Script, calls, owner, requests, result, says, tally, user, warm
from whoknows import Conditions
from whoknows.fold import weights

REFUNDS = [text for text, member in requests(72) if member == "ledger"]
conversations = map(str, count())


def serve(team, text, declining=(), selector=owner):
    """Take a request to its answer, and return who got it first. After a decline the selector names boss."""
    chat, conversation = [user(text)], next(conversations)
    first = member = team.route(chat, conversation=conversation, selector=selector).member
    if member in declining:
        chat.append(says(member, "!defer"))
        member = team.route(chat, conversation=conversation, selector=Script("boss")).member
    team.observe([*chat, says(member, "That is taken care of.")], conversation=conversation)
    return first


def test_a_member_gets_its_work_back_after_an_outage(make):
    team = warm(make(), 72)
    during = [serve(team, text, declining=["ledger"]) for text in REFUNDS * 4]
    assert 0 < during[-48:].count("ledger") < 20
    assert [serve(team, text) for text in (REFUNDS * 5)[:100]].count("ledger") >= 90


def test_declines_of_one_subject_hold_and_are_tested_now_and_then(make):
    team = warm(make(), 72)
    others = [text for text in REFUNDS if text.startswith("Refund")]
    twice = [text for text in REFUNDS if "twice" in text]

    def play(rounds, declining):
        firsts = []
        for moved, kept in list(zip(twice, others, strict=True)) * rounds:
            firsts.append(serve(team, moved, declining))
            serve(team, kept)
        return firsts

    assert play(10, ["ledger"])[-36:].count("boss") >= 27
    assert play(45, [])[-30:].count("ledger") >= 27


def test_new_instructions_outrank_old_declines(make):
    team = warm(make(), 72)
    for text in REFUNDS * 2:
        serve(team, text, declining=["ledger"])
    team = make(instructions="All of these are now for ledger.")
    assert {team.route([user(text)], selector=owner).member for text in REFUNDS * 2} == {"ledger"}


def test_declines_in_one_conversation_move_no_other(make):
    team, chat = warm(make(), 72), []
    for text in REFUNDS[:4]:
        chat += [user(text), says("ledger", "!defer")]
        assert team.route(chat, conversation="one", selector=Script("quill")).member == "quill"
    selector = Script(owner)
    assert {team.route([user(text)], selector=selector).member for text in REFUNDS} == {"ledger"}
    assert not any("Turned out wrong" in prompt for prompt in selector.prompts)


def test_a_new_member_gets_the_work_that_others_used_to_get(make):
    warm(make(name="desk"), 72)
    team = make(MEMBERS | {"disputes": "Takes up complaints"}, name="desk")

    def selector(prompt):
        return "disputes" if "charged twice" in prompt else owner(prompt)

    decisions = [(text, team.route([user(text)], selector=selector)) for text, _ in requests(360, seed=1)]
    assert [each.member for text, each in decisions if "twice" in text] == ["disputes"] * 30
    assert sum(each.sure for _, each in decisions[-72:]) > 65


def test_a_member_who_was_not_on_offer_is_not_passed_over_once_it_is(make):
    team = make()
    for text, _ in requests(72):
        team.route([user(text)], candidates=["ledger", "forge", "quill"], selector=owner)
    assert team.route([user(REFUNDS[0])], candidates=["ledger", "forge"], selector=owner).sure
    assert team.route([user(REFUNDS[1])], selector=Script("boss")).member == "boss"


@pytest.mark.parametrize(
    "changed",
    [
        Conditions("Lead the desk.", "successor"),
        Conditions("Lead the desk. Guests get no refunds.", "model"),
        Conditions("Lead the desk.", "model", done=frozenset({"refund"})),
        Conditions("Lead the desk.", "model", follows_up=True),
    ],
)
def test_picks_hold_only_under_their_conditions(make, changed):
    team, usual = make(), Conditions("Lead the desk.", "model")

    def play(conditions, selector):
        return [
            team.route([user(text)], conditions=conditions, selector=selector) for text, _ in requests(72)
        ]

    def moved(prompt):
        return "boss" if "charged twice" in prompt else owner(prompt)

    play(usual, owner)
    for conditions, selector in [(changed, moved), (usual, owner), (changed, moved)]:
        decisions = play(conditions, selector)
        assert [each.member for each in decisions] == [selector(text) for text, _ in requests(72)]
    assert sum(each.sure for each in decisions) > 55


def test_a_team_that_works_under_many_prompts_grows_sure_under_each(make):
    team, decisions = make(selector=owner), []
    for number, (text, member) in enumerate(requests(12) * 72):
        conditions = Conditions(f"Rules of plan {number % 11}.")
        decisions.append(team.route([user(text)], conversation=str(number), conditions=conditions))
        assert decisions[-1].member == member
    assert sum(each.sure for each in decisions[-100:]) > 90


def test_taught_picks_count_for_the_first_model_that_is_named_and_for_no_prompt(make):
    team, chat = warm(make()), [user(REFUNDS[0])]
    assert team.route(chat, conditions=Conditions(model="first")).sure
    team.route([user("Plan the offsite")], conditions=Conditions(model="first"), selector=Script("boss"))
    assert not team.route(chat, conditions=Conditions(model="second")).sure
    assert not team.route(chat, conditions=Conditions("No refunds for guests.", "first")).sure


def test_a_correction_sends_nobody_to_a_member_that_a_rule_may_bar(make):
    team, chat = make(), [user("Refund my order")]
    verified, guest = Conditions("Verify first.", done=frozenset({"verify"})), Conditions("Verify first.")
    team.feedback(team.route(chat, conditions=verified, selector=Script("quill")), False, instead="ledger")
    assert (
        team.route(chat, conversation="2", conditions=verified, selector=Script("quill")).member == "ledger"
    )
    assert team.route(chat, conversation="3", conditions=guest, selector=Script("quill")).member == "quill"


def test_a_correction_holds_whoever_else_the_selector_names(make):
    team, chat = warm(make(tolerance=0)), [user("Refund my order")]
    team.feedback(team.route(chat, selector=owner), False, instead="boss")
    later = [team.route(chat, conversation=str(number), selector=Script("forge")) for number in range(20)]
    assert {decision.member for decision in later} == {"boss"}


def test_confirmations_do_not_wear_out_a_correction(make, monkeypatch):
    monkeypatch.setattr(weights, "STEP", 4)
    team, chat = make(selector=owner, tolerance=0), [user("Refund my order")]
    team.feedback(team.route(chat), False, instead="boss")
    for text in [text for text, member in requests(72) if member != "ledger"]:
        team.feedback(team.route([user(text)]), True)
    assert team.route(chat, conversation="later").member == "boss"


def test_worded_declines_stop_where_markers_do(make):
    members = {f"desk{number}": f"Desk number {number}" for number in range(10)}
    team, chat, names = make(members), [user("Launch the rocket")], iter(members)

    def selector(_):
        return f"{next(names)} DECLINED"

    while (decision := team.route(chat, conversation="c", can_finish=True, selector=selector)).member:
        chat.append(says(decision.member, f"Sorry, that is not my area, try somebody else{'!' * len(chat)}"))
    assert (decision.reason, len(chat), tally(team, "desk3")) == ("no_progress", 4, "no evidence yet")


def test_a_team_grows_sure_although_whoever_spoke_last_is_never_on_offer(make):
    team, last, decisions = make(selector=owner), "boss", []
    for text, member in requests(216):
        if member != last:
            decisions.append(team.route([user(text)], candidates={"ledger", "forge", "quill"} - {last}))
            last = member
    assert sum(each.sure for each in decisions[-50:]) > 44


def test_a_correction_holds_after_a_worded_decline(make):
    team, ask = warm(make(tolerance=0)), user("Refund the customs duty")
    team.feedback(team.route([ask], conversation="first", selector=Script("boss")), False, instead="quill")
    chat = [ask, says("ledger", "Sorry, that is not my area. Please ask another team.")]
    decision = team.route(chat, conversation="second", selector=Script("boss DECLINED"))
    assert (decision.member, decision.reason) == ("quill", "outcome")


def test_requests_with_no_conversation_id_are_still_learned_after_an_outage(make):
    team = make()
    for text in REFUNDS[:4]:
        team.observe([user(text), says("ledger", "!defer")])
    team.observe([user(REFUNDS[4]), says("ledger", "That is taken care of.")])
    team.teach([user(REFUNDS[0])], "boss")
    assert tally(team, "boss") == "1 pick"


def test_a_change_of_duties_outlasts_busy_traffic_and_a_restart(make, monkeypatch):
    monkeypatch.setattr(weights, "STEP", 16)
    team = warm(make(), 72)
    moved = (team.route([user(text)], selector=Script("boss")) for text in REFUNDS[:6] * 100)
    assert any("duties of" in note for decision in moved for note in decision.notes)
    for number in range(80):
        team.observe([user("Fix it"), calls("forge", "run"), result("Passed")], conversation=f"bug {number}")
    decision = make(tolerance=0.1).route([user(REFUNDS[-1])], selector=Script("boss"))
    assert "have not been checked" in decision.notes[0]


def test_prompts_whose_evidence_has_aged_out_take_no_room(make, monkeypatch):
    monkeypatch.setattr(weights, "STEP", 2)
    team = make()
    for number, (text, member) in enumerate(requests(40)):
        team.teach([user(text)], member, conditions=Conditions(prompt=f"You serve customer {number}."))
    for text, member in requests(12):
        team.teach([user(text)], member, conversation="new", conditions=Conditions(prompt="Route it."))
    with team.standing.directory() as directory:
        assert len(directory.table.wordings._wordings) <= 6


def test_declines_take_no_request_from_the_member_whom_a_person_named(make):
    team, text = warm(make(), 72), "Refund the customs duty"
    team.feedback(team.route([user(text)], selector=owner), False, instead="quill")
    assert [serve(team, text, declining=["quill"]) for _ in range(3)] == ["quill"] * 3
    assert {serve(team, text) for _ in range(10)} == {"quill"}
