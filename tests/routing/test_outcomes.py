"""What happened outranks what was expected."""

import random

import pytest

from chat import MEMBERS, Script, owner, requests, says, tally, user, warm
from whoknows import Member, UsageError

ASK = user("Refund the deposit on my order")
# The descriptions send these to ledger. They are really quill's.
RECEIPTS = [
    "Reword the thank-you note on our receipts",
    "Please reword the thank-you note on our receipts",
    "Can you reword the thank-you note that is on the receipts?",
    "The thank-you note on our receipts needs rewording",
    "reword our receipts' thank-you note",
]


def misled(prompt):
    latest = prompt.rpartition("[user]")[2]
    return "ledger" if "receipts" in latest else owner(latest)


def sure_count(team, member="ledger"):
    return sum(team.expert(text) == member for text, each in requests(72) if each == member)


@pytest.mark.parametrize("tolerance", [0.03, 0])
def test_a_correction_holds_for_like_requests_whatever_the_selector_says(make, tolerance):
    team = warm(make(selector=misled, tolerance=tolerance))
    for text in RECEIPTS[:2] * 3:
        wrong = team.route([user(text)])
    team.feedback(wrong, False, instead="quill")
    later = [team.route([user(text)]) for text in RECEIPTS * 4]
    assert {decision.member for decision in later} == {"quill"}
    assert tolerance or "the selector picked ledger, who was wrong for like requests" in later[0].notes
    assert all(team.route([user(text)]).member == member for text, member in requests(72))


def test_corrections_towards_a_member_leave_its_other_evidence_alone(make):
    team = warm(make(selector=misled))
    before = sure_count(team, "quill")
    for text in RECEIPTS:
        if (decision := team.route([user(text)])).member != "quill":
            team.feedback(decision, False, instead="quill")
    assert sure_count(team, "quill") == before == 24


def test_a_correction_can_be_undone_or_changed_and_can_name_finish(make):
    team = warm(make(selector=misled, tolerance=0))
    wrong = team.route([user(RECEIPTS[0])], conversation="first")
    team.feedback(wrong, False, instead="quill")
    team.withdraw(wrong)
    assert team.route([user(RECEIPTS[0])], conversation="second").member == "ledger"
    team.feedback(wrong, False, instead="quill")
    team.feedback(wrong, False, instead="boss")
    assert team.route([user(RECEIPTS[0])], conversation="third").member == "boss"

    done = [ASK, says("ledger", "Refunded in full.")]
    team.feedback(team.route(done, can_finish=True), False, instead="FINISH")
    assert team.route(done, can_finish=True, conversation="again").member is None
    with pytest.raises(UsageError, match="pass right=True"):
        team.feedback(wrong, False, instead="ledger")


def test_a_rejection_that_names_nobody_is_told_to_the_selector(make):
    team = warm(make())
    team.feedback(team.route([ASK]), False)
    decision = team.route([ASK], conversation="later", selector=(selector := Script("boss")))
    assert (decision.member, decision.reason) == ("boss", "selector")
    assert "Turned out wrong for such requests:\nledger" in selector.prompts[0]


@pytest.mark.parametrize(
    ("options", "system"), [({"shadow": True}, []), ({}, [{"role": "system", "content": "Never use quill."}])]
)
def test_the_pick_stands_in_shadow_mode_and_under_a_conversations_own_rule(make, options, system):
    team = warm(make(selector=misled, **options))
    team.feedback(team.route([user(RECEIPTS[0])]), False, instead="quill")
    assert team.route([*system, user(RECEIPTS[0])], conversation="later").member == "ledger"


def finishing(make):
    """A team that has learned to finish after one answer, without asking."""
    team = make(
        selector=lambda prompt: "FINISH" if "\n[user]" in prompt.rpartition("\n[")[0] else misled(prompt)
    )
    for text, member in requests(72):
        team.route([user(text)], can_finish=True)
        team.route([user(text), says(member, "That is taken care of.")], can_finish=True)
    assert team.route([ASK, says("ledger", "That is taken care of.")], can_finish=True).sure
    return team


def test_a_decline_in_any_words_goes_to_the_selector_and_then_teaches(make):
    team = finishing(make)
    declines = [
        "Wording isn't something I deal with; one of the others will have to.",
        "You need somebody else for this one.",
        "Je ne m'occupe pas de ce genre de demande.",
        "Das ist Sache einer anderen Abteilung.",
        "这件事不是我负责的。",
    ]
    for number, (text, decline) in enumerate(zip(RECEIPTS, declines, strict=True)):
        chat = [user(text), says("ledger", decline)]
        passed_on = team.route(chat, conversation=str(number), can_finish=True, selector=Script("quill"))
        assert (passed_on.member, passed_on.reason) == ("quill", "selector")
    assert "5 deferrals" in tally(team, "ledger")
    assert team.route([user("Could you reword the thank-you note on the receipts")]).member == "quill"
    assert sure_count(team) == 24

    # A second decline is about the same request, and the first member is not asked again.
    chat.append(says("quill", "Sorry, that is not my area either."))
    third = team.route(chat, conversation=str(number), can_finish=True, selector=Script("boss"))
    assert (third.member, third.turn.refusals, third.turn.request.text) == ("boss", ("ledger", "quill"), text)


def test_the_selector_can_call_a_reply_a_decline_that_no_example_is_like(make):
    team, selector = finishing(make), Script("quill DECLINED")
    team.route([user(RECEIPTS[0]), says("ledger", "ეს ჩემი საქმე არაა")], can_finish=True, selector=selector)
    assert "followed by the word DECLINED" in selector.prompts[0]
    assert "1 deferral" in tally(team, "ledger")


def test_a_denial_is_an_answer_and_counts_against_nobody(make):
    team = finishing(make)
    before, denial = tally(team, "ledger"), "I can't do that, because your manager has not signed it off."
    refunds = [text for text, member in requests(120) if member == "ledger"]
    ends = [
        team.route([user(text), says("ledger", denial)], conversation=str(number), can_finish=True)
        for number, text in enumerate(refunds)
    ]
    assert {end.member for end in ends} == {None} and ends[-1].sure
    # Nor does it when the selector then calls on somebody who can say yes.
    team.route([ASK, says("ledger", "I can't do that without the boss's approval.")], selector=Script("boss"))
    assert (tally(team, "ledger"), sure_count(team)) == (before, 24)


def test_one_user_cannot_erase_what_is_known(make):
    team, dice = warm(make()), random.Random(0)
    for text in ["@quill refund my order", "@quill refund the annual plan"] * 5:
        assert team.route([user(text)], selector=Script("quill")).member == "quill"
    for _ in range(100):
        team.route([user("help me with my thing")], selector=lambda _: dice.choice(list(MEMBERS)))
    assert [sure_count(team, name) for name in ("ledger", "forge", "quill")] == [24] * 3


def test_a_sure_mistake_that_recurs_is_put_to_the_selector(make):
    team = make(selector=lambda prompt: "quill" if "write-up" in prompt else "forge")

    def after(text, number):
        return team.route([user(f"Report {number}"), says("boss", text)], conversation=f"{text}{number}")

    for number, (text, _) in enumerate(requests(30)):
        after(f"The next step for forge: {text}.", number)
    picks = [after("forge has found all we need, so the last step is the write-up", n) for n in range(12)]
    assert [decision.member for decision in picks[1:]] == ["quill"] * 11


def test_a_member_whose_mistakes_cost_more_has_its_own_tolerance(make):
    members = [
        Member(name, text, tolerance=0 if name == "ledger" else None) for name, text in MEMBERS.items()
    ]
    team = warm(make(members, selector=owner))
    assert (sure_count(team), sure_count(team, "forge")) == (0, 24)
    assert team.route([ASK]).notes == ("the directory is unsure: the tolerance for ledger is 0",)
    with pytest.raises(UsageError, match="share of turns"):
        Member("ledger", tolerance=5)


@pytest.mark.parametrize(
    "text",
    [
        "I don't want a blog post, just refund invoice 7",
        "Don't write a blog post about remote work. Refund me",
        "Refund it instead of drafting an article on our launch or the conference",
        "No blog post about hiring or team culture, only the invoice",
    ],
)
def test_what_a_user_does_not_want_is_never_surely_chosen(make, text):
    assert warm(make()).expert(text) in ("ledger", None)


def test_a_whole_task_with_two_parts_is_never_sure(make):
    team, task = (
        warm(make()),
        [user("Write a blog post about our launch and our team culture, and refund me")],
    )
    assert team.route(task).sure and not team.route(task, whole=True).sure
    assert team.route([user("Write a blog post about hiring, and proofread it")], whole=True).sure


def test_a_correction_can_be_reversed_or_passed_on_and_leaves_nothing_when_withdrawn(make):
    team, chat = warm(make(selector=owner, tolerance=0)), [user("Refund my order")]
    for number, right in enumerate(["quill", "ledger", "quill", "boss"]):
        team.feedback(team.route(chat, conversation=f"corrected {number}"), False, instead=right)
        assert {team.route(chat, conversation=f"{number} {later}").member for later in range(3)} == {right}

    team = make(name="new", selector=owner)
    team.feedback(wrong := team.route(chat, conversation="first"), False, instead="boss")
    assert {team.route(chat, conversation=str(later)).member for later in range(12)} == {"boss"}
    team.withdraw(wrong)
    assert (team.route(chat).member, tally(team, "boss")) == ("ledger", "no evidence yet")


def test_a_team_that_goes_by_amounts_leaves_them_to_the_selector(make):
    for instructions, member in [("Refunds over $500 go to boss.", None), ("Use under 50 words.", "ledger")]:
        team = warm(make(name=instructions, instructions=instructions), 72)
        assert (team.expert("Refund 9000 for the upgrade"), team.expert("Refund the upgrade")) == (
            member,
            "ledger",
        )


@pytest.mark.parametrize(
    "earlier", ["My order came to $900.", "It came to nine hundred.", "It came to a lot."]
)
def test_an_amount_counts_wherever_it_stands_in_the_conversation(make, earlier):
    team = make(instructions="Refunds over $500 go to boss.", selector=owner)
    for number, (text, _) in enumerate(requests(144)):
        team.route([user("Hello"), says("boss", "Go on."), user(text)], conversation=str(number))
    begun = team.begin([user(earlier), says("boss", "Go on."), user("Refund the upgrade")])
    assert ("goes by amounts" in str(getattr(begun, "alone", begun))) is ("a lot" not in earlier)


def test_the_end_of_a_long_request_is_heard(make):
    text = "I was charged twice for my order and asked for a refund. " * 12
    assert warm(make()).expert(f"{text}That is solved. Now write a blog post about hiring.") != "ledger"


@pytest.mark.parametrize(
    "reply", ["Here is my part of the work.", "Someone has taken care of that.", "That is taken care of."]
)
def test_an_answer_that_a_colleague_always_follows_is_no_decline(make, reply):
    team = make(selector=lambda prompt: "boss" if reply in prompt else owner(prompt))
    for number, (text, member) in enumerate(requests(30)):
        assert team.route([user(text)], conversation=str(number)).member == member
        reviewed = team.route([user(text), says(member, reply)], conversation=str(number))
    assert (reviewed.member, reviewed.sure, "deferral" in str(team.lines())) == ("boss", True, False)
