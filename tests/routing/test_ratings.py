"""A rating is weak evidence of how well a member did."""

import subprocess
import sys
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from typer.testing import CliRunner

from chat import MEMBERS, Script, owner, requests, says, user, warm
from whoknows import Conditions, Member, UsageError
from whoknows.inspection import Inspection
from whoknows.maintenance import export_teams, import_teams
from whoknows_cli import app
from whoknows_testing import assert_routes

TWICE = [text for text, _ in requests(72) if "twice" in text]
conversations = map(str, count())


def play(team, able, rounds):
    """Duplicate charges go well only with those who are `able`. Returns who got each of them."""
    firsts = []
    for text, member in requests(72) * rounds:
        decision = team.route([user(text)], conversation=next(conversations), selector=owner)
        team.rate(decision, decision.member in (able if text in TWICE else [member]))
        if text in TWICE:
            firsts.append(decision.member)
        else:
            assert decision.member == member
    return firsts


def test_work_that_a_member_steadily_fails_goes_to_one_who_does_better_at_no_more_calls(make):
    team = warm(make(), 72)
    assert play(team, ["quill"], 6)[-12:].count("quill") >= 10
    assert team.savings().asked < 20


def test_a_member_whose_tolerance_is_0_is_never_tried(make):
    members = [Member(name, text, tolerance=0 if name == "boss" else None) for name, text in MEMBERS.items()]
    assert {"forge", "quill"} <= set(firsts := play(warm(make(members), 72), ["boss"], 4))
    assert "boss" not in firsts


def test_ratings_take_no_work_from_a_member_whose_tolerance_is_0(make):
    members = [
        Member(name, text, tolerance=0 if name == "ledger" else None) for name, text in MEMBERS.items()
    ]
    assert set(play(warm(make(members), 72), ["quill"], 3)) == {"ledger"}


def test_ratings_do_not_overrule_a_pick_that_may_go_by_an_amount(make):
    team = warm(make(instructions="Refunds over $500 go to boss."), 72)
    for text in TWICE * 3:
        team.rate(team.route([user(text)], conversation=next(conversations), selector=owner), 0)
    assert team.route([user(TWICE[0])], selector=owner).member != "ledger"
    assert {team.route([user(f"{text} It was $90.")], selector=owner).member for text in TWICE} == {"ledger"}


def test_one_conversation_cannot_move_a_subject_and_the_selector_hears_nothing_of_ratings(make):
    team, selector = warm(make(tolerance=0.001), 72), Script(owner)
    for text in TWICE * 3:
        chat = [user(text, id=next(conversations))]
        team.rate(team.route(chat, conversation="one", selector=selector), 0)
    assert {team.route([user(text)], selector=selector).member for text in TWICE} == {"ledger"}
    assert not any("wrong" in prompt for prompt in selector.prompts)


def test_ratings_can_come_later_by_id_from_another_process(make):
    team = warm(make(name="desk"), 72)
    ids = [
        team.route([user(text)], conversation=next(conversations), selector=owner).id for text in TWICE * 2
    ]
    code = f"from whoknows import Team; team = Team.reopen('desk'); [team.rate(each, 0) for each in {ids}]"
    subprocess.run([sys.executable, "-c", code], check=True)
    decision = make(name="desk").route([user(TWICE[0])], selector=owner)
    assert (decision.replaced, decision.member != "ledger") == ("ledger", True)
    assert "rated poorly" in decision.notes[-1]


def test_unfair_ratings_can_be_forgotten_while_the_picks_stay(make):
    team = warm(make(name="desk"), 72)
    for text in TWICE * 2:
        team.rate(team.route([user(text)], conversation=next(conversations), selector=owner), 0)
    assert team.expert(TWICE[0]) != "ledger"

    def forget(*options):
        return CliRunner().invoke(app, ["forget", "--ratings", *options])

    assert "needs --name" in forget().stderr
    assert "no rating of the member 'ghost'" in forget("--name", "desk", "--member", "ghost").stderr
    assert forget("--name", "desk", "--member", "ledger").exit_code == 0
    assert team.expert(TWICE[0]) == "ledger"
    forget("--name", "desk")
    assert "no rating of any member" in forget("--name", "desk").stderr
    assert team.expert(TWICE[0]) == "ledger"


def test_a_rating_has_the_wording_of_its_decision_and_not_that_of_the_rater(make):
    team = warm(make(name="desk", instructions="Be careful.", selector=owner), 72)
    ids = [team.route([user(text)], conversation=next(conversations)).id for text in TWICE * 2]
    rater = make(dict.fromkeys(MEMBERS, ""), name="desk")
    for each in ids:
        rater.rate(each, 0)
    assert team.route([user(TWICE[0])]).replaced == "ledger"
    assert not rater.route([user(TWICE[0])], selector=owner).replaced


def test_a_decisions_wording_outlasts_an_import_and_the_evidence_that_shared_it(make):
    warm(make(name="desk"), 72)
    export_teams("earlier.zip")
    team = make(name="desk", instructions="Be careful.", selector=owner)
    ids = [team.route([user(text)], conversation=next(conversations)).id for text in TWICE * 2]
    team.forget(member="boss")
    import_teams("earlier.zip", replace=True)
    (rater := make(name="desk")).forget(member="boss")
    for each in ids:
        rater.rate(each, 0)
    assert team.route([user(TWICE[0])]).replaced == "ledger"


def test_a_rating_of_the_last_turn_counts_for_the_request_and_a_later_one_replaces_it(make):
    team, ends = warm(make(), 72), []
    for text in TWICE * 2:
        conversation, chat = next(conversations), [user(text), says("ledger", "That is taken care of.")]
        team.route(chat[:1], conversation=conversation, selector=owner)
        ends.append(team.route(chat, conversation=conversation, can_finish=True, selector=Script("FINISH")))
    for score, replaced in [(0.1, "ledger"), (0.9, "")]:
        for end in ends:
            team.rate(end.id, score)
        assert team.route([user(TWICE[0])], selector=owner).replaced == replaced


@pytest.mark.parametrize("score", [5, -1, float("nan"), "up", None])
def test_a_bad_score_is_refused(make, score):
    with pytest.raises(UsageError, match="from 0 to 1"):
        (team := make()).rate(team.route([user("Refund me")]), score)


def test_an_unknown_id_is_refused(make):
    with pytest.raises(UsageError, match="has no decision 'abc'"):
        make().rate("abc", 1)


@pytest.mark.parametrize("is_prompt", [False, True])
def test_ratings_stop_counting_when_the_selector_is_told_something_new(make, is_prompt):
    team = warm(make(), 72)
    for text in TWICE * 2:
        team.rate(team.route([user(text)], conversation=next(conversations), selector=owner), np.float32(0))
    assert team.route([user(TWICE[0])], selector=owner).replaced == "ledger"

    told = "Ledger can now undo duplicate charges."
    team, conditions = make(instructions="" if is_prompt else told), Conditions(prompt=told * is_prompt)
    for text, member in requests(36):
        assert team.route([user(text)], conditions=conditions, selector=owner).member == member


def test_a_persons_confirmation_outranks_ratings(make):
    team = warm(make(selector=owner), 72)
    decisions = [team.route([user(text)], conversation=next(conversations)) for text in TWICE * 2]
    for decision in decisions:
        team.rate(decision, 0)
    assert team.route([user(TWICE[0])]).replaced == "ledger"
    team.feedback(decisions[0], True)
    assert {team.route([user(TWICE[0])]).member for _ in range(4)} == {"ledger"}


def test_a_frozen_team_tries_nobody_and_follows_what_tries_have_shown(make):
    team = warm(make(selector=owner), 72)
    for decision in [team.route([user(text)], conversation=next(conversations)) for text in TWICE]:
        team.rate(decision, 0)
    assert make(frozen=True, selector=owner).route([user(TWICE[0])]).member == "ledger"
    play(team, ["quill"], 4)
    assert make(frozen=True, selector=owner).route([user(TWICE[0])]).member == "quill"


@pytest.fixture
def moved(make):
    """A team whose ratings have just taken duplicate charges from ledger, and who gets them now."""
    team = warm(make(name="desk", selector=owner), 72)
    for decision in [team.route([user(text)], conversation=next(conversations)) for text in TWICE]:
        team.rate(decision, 0)
    decision = team.route([user(TWICE[0])])
    assert decision.replaced == "ledger"
    return team, decision.member


def pause():
    with closing(Inspection(None)) as inspection:
        inspection.pause("desk")


def test_a_check_reports_the_member_who_is_being_tried_also_during_a_pause(moved):
    team, tried = moved
    assert team.expert(TWICE[0]) == tried
    assert_routes({TWICE[0]: tried})
    assert_routes({TWICE[0]: "ledger"}, preview=False)
    pause()
    with pytest.raises(AssertionError, match=f"expected ledger, got {tried}"):
        assert_routes({TWICE[0]: "ledger"})


@pytest.mark.parametrize("shadow", [False, True], ids=["paused", "shadow"])
def test_an_audit_names_the_member_who_would_be_tried_and_is_judged_by_the_leader(make, moved, shadow):
    team, tried = moved
    before = team.savings()
    if not shadow:
        pause()
    decision = (team := make(name="desk", selector=owner, shadow=shadow)).route([user(TWICE[0])])
    assert (decision.member, decision.reason) == ("ledger", "audit")
    assert decision.notes[-1].startswith(f"alone, whoknows would have chosen {tried}, since ledger")
    assert (team.savings().checked, team.savings().agreed) == (before.checked + 1, before.agreed + 1)


def test_a_paused_turn_is_asked_and_not_saved_and_the_directory_says_why(make):
    before = warm(make(name="desk"), 72).savings()
    assert "paused" not in CliRunner().invoke(app, ["directory"]).output
    pause()
    team = make(name="desk", selector=owner)
    assert "the team is paused" in team.route([user(TWICE[0])]).notes
    after = team.savings()
    assert (after.asked, after.checked) == (before.asked + 1, before.checked + 1)
    assert (after.saved, after.shadow, after.saved_in_shadow) == (before.saved, False, 0)
    output = CliRunner().invoke(app, ["directory"]).output
    assert "This team is paused" in output
    assert "would have" not in output
