import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from chat import MEMBERS, NOTHING, Script, calls, owner, requests, result, says, tally, user, warm
from whoknows import Member, Team
from whoknows.fold import weights
from whoknows.store import encoding

ASK = user("Refund the deposit on my order")
FACT = says("ledger", "Invoice INV-2041 was paid twice, so 84.50 is due back.")


def play(team, count, selector=owner, seed=0):
    return [team.route([user(request)], selector=selector) for request, _ in requests(count, seed)]


def count(table):
    with closing(apsw.Connection(".whoknows/store.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_selector_calls_fall_and_a_small_share_is_audited(make):
    team = make()
    decisions = play(team, 500)
    assert [decision.member for decision in decisions] == [member for _, member in requests(500)]
    late = [decision.reason for decision in decisions[100:]]
    assert 0 < late.count("audit") < 20 and late.count("selector") < 20
    savings = team.savings()
    assert savings.turns == savings.asked + savings.saved == 500
    assert savings.agreed == savings.checked > 0


def test_a_selector_that_cannot_be_predicted_keeps_being_asked(make):
    dice = random.Random(0)
    assert not any(each.sure for each in play(make(), 200, lambda _: dice.choice(list(MEMBERS))))


def test_no_tolerance_means_always_asking(make):
    assert {decision.reason for decision in play(make(tolerance=0), 100)} == {"selector"}


def test_evidence_survives_a_restart(make):
    warm(make()).close()
    code = "from whoknows import Team; d = Team(%r).route([%r]); print(d.member, d.reason)"
    output = subprocess.check_output([sys.executable, "-c", code % (MEMBERS, ASK)], text=True)
    assert (output, make().savings().saved) == ("ledger directory\n", 1)


def test_what_one_team_object_learns_and_forgets_another_sees(make):
    teacher, pupil = make(), make(tolerance=0.02)  # Opened alike, they would share their memory.
    assert not pupil.route([ASK]).sure
    warm(teacher)
    assert pupil.route([ASK]).sure
    teacher.forget()
    assert not pupil.route([ASK]).sure


def test_a_team_is_known_by_its_name_or_else_its_members_names(make, caplog):
    warm(make())
    assert tally(make(MEMBERS | {"ledger": "Money"}), "ledger") != NOTHING
    assert tally(make(MEMBERS | {"chef": "Menus"}), "ledger") == NOTHING
    assert "starts fresh" in caplog.text
    warm(make(name="desk"))
    assert tally(make(MEMBERS | {"chef": "Menus"}, name="desk"), "ledger") != NOTHING


def test_the_default_store_is_private_and_ignored_by_git(make, monkeypatch):
    make()
    assert Path(".whoknows/.gitignore").read_text() == "*\n"
    assert Path(".whoknows").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("WHOKNOWS_STORE", "elsewhere.db")
    make(name="away")
    assert [team.name for team in Team.stored("elsewhere.db")] == ["away"]


def test_a_replayed_turn_is_learned_once(make):
    chat = [ASK, calls("ledger", "refund"), result("ok")]
    for reply in ("ledger", "forge"):
        team = make(selector=Script(reply))
        team.route(chat[:1], conversation="c")
        team.observe(chat, conversation="c")
    assert (tally(team, "ledger"), tally(team, "forge"), count("entries")) == (
        "1 pick, 1 deposit",
        NOTHING,
        2,
    )


def test_prose_on_an_awarded_turn_counts_only_once_cited_or_confirmed(make):
    team = make()
    decision = team.route([ASK], conversation="c")
    team.observe([ASK, FACT], conversation="c")
    assert (tally(team, "ledger"), count("entries")) == (NOTHING, 0)
    builds = says("forge", "The retry loop in our webhook handler explains why INV-2041 got charged again.")
    team.observe([ASK, FACT, builds], conversation="c")
    assert tally(team, "ledger") == "1 deposit, 1 citation"
    team.feedback(decision, True)
    assert "1 confirmation" in tally(team, "ledger")


def test_restating_a_colleague_wins_nothing(make):
    team = make()
    for number in range(10):
        answer = f"Refunded {number}4.50 on invoice INV-20{number}."
        team.observe(
            [user(f"Refund order {number}"), says("ledger", answer), says("boss", f"Update: {answer}")]
        )
    assert (team.route([ASK]).member, tally(team, "boss")) == ("ledger", NOTHING)


def test_feedback_corrects_a_decision(make):
    team, chat = make(), [user("Write up the refund policy")]
    decision = team.route(chat, selector=Script("ledger"))
    team.feedback(decision, False, instead="boss")
    assert team.route(chat, conversation="later").member == "boss"
    assert (tally(team, "ledger"), tally(team, "boss")) == ("1 pick, 1 rejection", "1 confirmation")


def test_examples_and_affinity_are_priors(make):
    team = make(
        [Member("a", examples=["Where is my parcel?"]), Member("b", affinity=["gardening"]), Member("c")]
    )
    assert [team.route([user(text)]).member for text in ("My parcel is late", "Prune my garden")] == [
        "a",
        "b",
    ]


def test_a_second_best_pick_is_not_learned(make):
    team = warm(make())
    team.route([ASK], candidates=["boss", "quill"], selector=Script("boss"))
    assert tally(team, "boss") == NOTHING


def test_a_new_member_wins_its_work(make):
    warm(make(name="desk"))
    team = make(MEMBERS | {"query": "Writes SQL queries"}, name="desk")
    late = play(team, 250, lambda prompt: "query" if "Write a SQL query" in prompt else owner(prompt))[-72:]
    assert {each.member for each in late if "SQL" in each.turn.request.text} == {"query"}


def test_audits_notice_two_members_that_swap_duties(make):
    team, swapped = warm(make()), {"ledger": "forge", "forge": "ledger", "quill": "quill"}
    decisions = play(team, 500, lambda prompt: swapped[owner(prompt)])
    assert any("duties of" in note for decision in decisions for note in decision.notes)
    assert [each.member for each in decisions[-72:]] == [swapped[member] for _, member in requests(500)[-72:]]
    # The misses before the change was noticed are a debt, so the team asks more for a while.
    later = play(team, 300, lambda prompt: swapped[owner(prompt)])
    assert sum(each.reason == "directory" for each in later[-72:]) > 50


def test_forgetting_by_conversation_member_and_team(make):
    team, other = make(), make(name="other")
    for each in (team, other):
        for conversation, member in [("a", "ledger"), ("b", "ledger"), ("c", "forge"), ("d", "quill")]:
            each.teach([ASK], member, conversation=conversation)
    team.forget(conversation="a")
    team.forget(member="forge")
    assert [tally(team, name) for name in ("ledger", "forge", "quill")] == ["1 pick", NOTHING, "1 pick"]
    with pytest.raises(ValueError, match="was given None"):
        team.forget(conversation=None)
    team.forget()
    assert (tally(team, "ledger"), tally(other, "ledger"), count("requests")) == (NOTHING, "2 picks", 4)


def test_evidence_is_bounded(make, monkeypatch):
    monkeypatch.setattr(weights, "STEP", 8)
    team = warm(make(), 200)
    assert 56 <= count("entries") == count("requests") <= 64
    assert team.route([ASK]).member == "ledger"


def test_lessons_from_other_cues_are_rebuilt_from_the_features(make, monkeypatch):
    warm(make())
    monkeypatch.setattr(encoding, "CUE_SET", "a later release")
    assert make(tolerance=0.02).route([ASK]).reason == "directory"


def test_the_hosts_own_pick_is_learned_from_who_speaks_next(make):
    team = make()
    assert team.suggest([ASK]) is None
    team.observe([ASK, says("ledger", "Done.")])
    assert tally(team, "ledger") == "1 pick"
    assert warm(team).suggest([user("Refund the upgrade on my order")]).member == "ledger"


def test_in_shadow_mode_the_selector_decides_every_turn(make):
    team = make(shadow=True)
    play(team, 100, selector := Script(owner))
    overruled = team.route([ASK], selector=Script("boss"))
    assert (len(selector.prompts), overruled.member, overruled.sure) == (100, "boss", False)
    assert overruled.notes == ("alone, whoknows would have chosen ledger",)
    savings = team.savings()
    assert savings.asked == savings.turns == 101
    assert savings.saved > 50 and savings.agreed == savings.checked - 1
    with pytest.raises(ValueError, match="selector decides every turn"):
        team.route([ASK])


def test_threads_share_a_team(make):
    team = make(selector=owner)
    with ThreadPoolExecutor(8) as pool:
        members = list(pool.map(lambda pair: team.route([user(pair[0])]).member, requests(200)))
    assert members == [member for _, member in requests(200)]
    assert count("entries") == team.savings().asked
