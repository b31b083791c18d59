"""Sure is measured: risks, audits and the ledger."""

import random
from contextlib import closing

import pytest

from chat import MEMBERS, Script, owner, requests, user, warm
from whoknows import Decision, Question, Reason
from whoknows.directory import charges
from whoknows.directory.charges import Charge, Totals, audit_chance
from whoknows.directory.ledger import Ledger
from whoknows.routing import spending
from whoknows.store.database import open_database
from whoknows.store.journal import Journal, Report

ASK = user("Refund the deposit on my order")


def spend(risk_of, true_risk, tolerance=0.03, turns=4000, seed=0):
    """Put turns to a ledger. Returns the shares that were missed and asked, and the charges."""
    dice, ledger, charged, missed, asked = random.Random(seed), Ledger(), [], 0, 0
    for _ in range(turns):
        charge = Charge(risk := risk_of(dice))
        is_miss, is_asked = dice.random() < true_risk(risk), True
        if ledger.allows(charge, tolerance, tolerance):
            is_asked = dice.random() < audit_chance(risk)
            charge = charge._replace(audit_chance=audit_chance(risk), missed=is_miss if is_asked else None)
        ledger.add([charge])
        charged.append(charge)
        missed, asked = missed + (is_miss and not is_asked), asked + is_asked
    return missed / turns, asked / turns, charged


def spread_out(dice):
    return dice.random() ** 3 / 2


@pytest.mark.parametrize("tolerance", [0.01, 0.03, 0.08])
def test_with_true_risks_most_of_the_tolerance_is_spent_and_no_more(tolerance):
    missed, _, charged = spend(spread_out, lambda risk: risk, tolerance)
    assert 0.6 * tolerance < missed < 1.15 * tolerance
    measured = Totals.of(charged).disagreement()
    assert measured.low <= missed <= measured.high


def test_audits_narrow_the_gate_where_the_risks_are_too_low():
    _, asked_if_true, _ = spend(spread_out, lambda risk: risk, turns=10_000)
    missed, asked, charged = spend(spread_out, lambda risk: min(4 * risk, 1), turns=10_000)
    assert asked > asked_if_true + 0.05
    assert Totals.of(charged).scale > 1.5
    assert missed < 0.06  # Unchecked, it would be 0.12.


def test_easy_turns_among_members_pay_for_no_users_turns():
    ledger = Ledger()
    ledger.add([Charge(0.0, is_relay=True, audit_chance=0.01)] * 400 + [Charge(0.2)] * 400)
    assert ledger.allows(Charge(0.2, is_relay=True), 0.03, 0.03)
    assert not ledger.allows(Charge(0.2), 0.03, 0.03)


def test_savings_give_the_disagreement_beside_the_tolerance(make):
    team = make(selector=owner)
    assert team.savings().disagreement is None
    for text, _ in requests(300):
        team.route([user(text)])
    savings = team.savings()
    assert savings.disagreement.low == 0 < savings.disagreement.share < savings.tolerance == 0.03
    assert f"{savings.disagreement}, against a tolerance of 3.0%" in str(savings)


def test_in_shadow_mode_the_disagreement_is_counted_and_not_estimated(make):
    team = warm(make(shadow=True), 72)
    for number, (text, member) in enumerate(requests(50)):
        team.route([user(text)], selector=Script("boss" if number == 49 else member))
    assert team.savings().disagreement.share == pytest.approx(1 / 50, abs=0.001)


def test_a_recurring_choice_is_audited_with_a_new_process_for_each_turn(make, monkeypatch):
    monkeypatch.setattr(charges, "_LEAST_AUDITED", 0.3)
    warm(make(), 12).close()
    reasons = set()
    for turn in range(15):  # Teams that differ in a setting share nothing but the store.
        with make(tolerance=0.1 + turn / 1e9, selector=owner) as team:
            reasons.add(team.route([user("Refund my order")]).reason)
    assert {"audit", "directory"} <= reasons


def test_what_audits_have_found_in_other_processes_counts_here(make, monkeypatch):
    monkeypatch.setattr(spending, "_FRESH", 0)
    team = warm(make(name="desk"))
    assert team.expert(ASK["content"]) == "ledger"
    with closing(open_database(None)) as database:
        journal = Journal(database, "desk")
        for missed in [None, True] * 200:
            report = Report(conversation="", charge=Charge(0.0005, audit_chance=0.5, missed=missed))
            journal.note(Decision("ledger", Reason.DIRECTORY, True, ()), report)
        journal.write()
    team.teach([user("Fix the importer")], "forge")  # So that it looks at the store at once.
    assert team.expert(ASK["content"]) is None


def test_a_selector_that_slips_at_random_does_not_close_the_gate(make):
    dice = random.Random(0)
    selector = Script(lambda prompt: dice.choice(list(MEMBERS)) if dice.random() < 0.15 else owner(prompt))
    team = make(selector=selector)
    late = [(team.route([user(text)]), member) for text, member in requests(400)][200:]
    assert sum(decision.reason == "directory" for decision, _ in late) > 170
    assert sum(decision.member == member for decision, member in late) > 196


def test_a_disagreement_with_a_sure_leader_counts_only_if_it_repeats(make):
    team = warm(make())

    def audit():
        turns = (team.begin([ASK]) for _ in range(2000))
        return next(each for each in turns if isinstance(each, Question))

    slip, steady = Script("boss", "ledger"), Script("boss")
    assert (audit().ask(slip).member, len(slip.prompts), team.savings().agreed) == ("ledger", 2, 1)
    assert (audit().ask(steady).member, len(steady.prompts), team.savings().agreed) == ("boss", 2, 1)


def test_a_ledger_can_begin_with_a_certain_audit_on_which_the_selector_was_down():
    ledger = Ledger()
    ledger.add([Charge(0.01, audit_chance=1)])
    assert ledger.allows(Charge(0.001), 0.03, 0.03)
