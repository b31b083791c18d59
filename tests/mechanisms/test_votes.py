"""How a room reads votes: by itself where it cannot be mistaken, and otherwise through the selector."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat import Script, says, user
from whoknows import Reason
from whoknows.mechanisms import Opening, Quorum
from whoknows.mechanisms.options import options_in
from whoknows.mechanisms.votes import read_vote

TASK = "Should we sign with Alder or Birch?"
TRIO = dict.fromkeys(("ada", "bram", "cleo"), "")


@pytest.fixture
def trio(make):
    return lambda *replies, size=None: make(
        Quorum(size), members=TRIO, selector=Script(*replies) if replies else None
    )


def voting(*texts, task=TASK):
    return [user(task), *map(says, TRIO, texts)]


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        ("Which supplier for pest control: Alder, Birch, or Cedar?", "Alder|Birch|Cedar"),
        ("Our finalists are Maria Chen and Dr. Wu. Who should we hire?", "Maria Chen|Dr. Wu"),
        ("Choose between tabs and spaces.", "tabs|spaces"),
        ("React vs. Vue for the dashboard: which one?", "React|Vue"),
        ("Should we lease the office or buy the building?", "lease the office|buy the building"),
        ("Which?\n\n- **Redis**: fast\n- Redis Cluster (big)", "Redis|Redis Cluster"),
        ("Options: (a) build it, (b) buy a licence, or (c) wait. Decide.", "build it|buy a licence|wait"),
        ("Alder or Birch? Bear in mind:\n- the budget\n- the deadline", "Alder|Birch"),
        ("Faut-il signer avec Alder ou Birch ?", "Alder|Birch"),
        ("我们去北京还是上海？", "北京|上海"),
        ("Should we ship on Friday or not?", "yes|no"),
        ("Which database should we use?", ""),
    ],
)
def test_a_requests_options(request_, names):
    assert "|".join(option.name for option in options_in(request_)) == names


@pytest.mark.parametrize(
    ("task", "texts", "option"),
    [
        (
            TASK,
            ["I back Birch", "I back the Birch proposal.", "I back Birch with some reservations."],
            "birch",
        ),
        (TASK, ["I vote Birch", "Trop cher.\n\n**Vote:** `Birch`", "!support #birch"], "birch"),
        (
            TASK,
            ['{"vote": "birch"}', '```json\n{"Vote": "Birch"}\n```', "Detail. " * 1500 + "\nI back Birch."],
            "birch",
        ),
        (TASK, ["My vote goes to Cedar, because it is near.", "I back Cedar.", "I back cedar."], "cedar"),
        (
            "Pick one:\nA) Raise prices\nB) Cut costs",
            ["I vote B.", "I back option B.", "I back Cut costs."],
            "cut costs",
        ),
        ("Redis or Redis Cluster?", ["I back Redis Cluster."] * 3, "redis cluster"),
        ("Redis or Redis Cluster?", ["I back Redis."] * 3, "redis"),
        (
            "Which database?",
            ["I back Postgres.", "I back PostgreSQL.", "I back the Postgres option."],
            "postgres",
        ),
        ("Should we ship on Friday?", ["I vote no.", "Vote: No", '{"vote": false}'], "no"),
    ],
)
def test_votes_that_cannot_be_mistaken_end_a_room_with_no_model_call(trio, task, texts, option):
    team = trio("ada")
    assert team.route(voting(*texts, task=task), can_finish=True).notes[-1] == f"3 of 3 members back {option}"
    assert not team.selector.prompts


@pytest.mark.parametrize(
    "text",
    [
        "Let's go with Birch.",
        "Alder is cheaper, but **Birch** is the better choice overall.",
        "I'm changing my vote from Alder to Birch.",
        "Between Birch and Alder, I'd take the former.",
        "I back Birch. If the price dropped, I would back Alder.",
        "I back Birch. Actually, no, I vote Alder.",
        "Ich bin für Birch.",
        "I don't think Birch is the best choice.",
        "I back Birch if the price falls.",
        "I back dropping Birch.",
        "I back Birch because it is near, unless the audit fails.",
        "I hardly back Birch.",
        "I back Birch?",
        "Birch wins on price.",
        "Ada said: I back Birch.",
        'Ada wrote "Fine. I back Birch."',
        "```\nI back Birch.\n```",
        "Should I back Birch?",
        '{"reason": "Birch is near.", "vote": null}',
    ],
)
def test_other_wordings_are_no_vote_without_the_selector(text):
    assert read_vote(text, options_in(TASK), False) is None


PROSE = ("Let's go with Birch.", "Birch gets my vote.", "I'm leaning towards Birch.")


def test_the_selector_reads_each_vote_in_prose_once(trio):
    team = trio("<think>Alder?</think> **Birch**.")
    assert team.route(voting(PROSE[0])).reason is Reason.RULE
    decision = team.route(voting(*PROSE), can_finish=True)
    assert (decision.member, decision.notes[-1]) == (None, "3 of 3 members back birch")
    assert all(text in prompt for text, prompt in zip(PROSE, team.selector.prompts, strict=True))


def test_evidence_that_was_asked_for_and_an_empty_vote_field_cost_no_call(make):
    team, chat = make(Opening(2), Quorum(), members=TRIO), [user(TASK)]
    for text in ("Birch is near.", "Alder is far.", '{"reason": "Birch is dear.", "vote": null}'):
        chat.append(says(team.route(chat).member, text))
    assert team.route(chat).reason is Reason.RULE and not team.selector.prompts


def test_words_that_look_like_a_vote_count_only_as_the_selector_reads_them(trio):
    chat = voting(
        "I back Birch.", "Oh sure, let's go with Birch over Alder and lose the lot.", "I back Alder."
    )
    assert trio("Alder").route(chat, can_finish=True).notes[-1] == "2 of 3 members back alder"
    assert trio("NONE").route(chat, can_finish=True).member == "bram"


@pytest.mark.parametrize(
    "replies", [(), (TimeoutError(),), ("Both have merit, Alder and Birch.",), ("Oak",), ("Alder",)]
)
def test_with_no_answer_from_a_selector_members_are_asked_to_use_the_form(trio, replies):
    team, chat = trio(*replies), voting(*PROSE)
    while (decision := team.route(chat, can_finish=True)).member:
        assert decision.briefing.endswith("I back <option>. The options are: Alder; Birch.")
        chat.append(says(decision.member, "I back Birch."))
    assert (len(chat), decision.notes[-1]) == (7, "3 of 3 members back birch")


def test_a_polled_members_reply_in_any_language_is_put_to_the_selector(trio):
    team, chat = trio("Birch"), [user(TASK)]
    while (decision := team.route(chat, can_finish=True)).member:
        chat.append(says(decision.member, "Kannatan Birchiä."))
    assert (len(chat), decision.notes[-1]) == (4, "3 of 3 members back birch")


def test_a_change_of_mind_in_unknown_words_is_not_overlooked(trio):
    chat = [*voting("I back Birch.", "I back Birch.", "I back Alder."), says("ada", "Ehkä sittenkin Alder.")]
    assert trio("Alder").route(chat, can_finish=True).notes[-1] == "2 of 3 members back alder"


def test_a_decline_in_words_lowers_the_quorum_only_once_it_is_confirmed(trio):
    chat = voting("That is outside my area.", "I abstain.", "I back Birch.")
    assert trio("ABSTAIN").route(chat, can_finish=True).notes[-1] == "1 of 1 members back birch"
    assert (
        trio("ABSTAIN").route(voting(PROSE[0], "I abstain.", "I back Birch."), can_finish=True).member
        == "ada"
    )
    decision = trio().route(chat, can_finish=True)
    assert decision.member == "ada" and "I abstain" in decision.briefing


@pytest.mark.parametrize("task", ["Should we fire Tom?", "Should we fire Tom or hire a coach?"])
def test_backing_a_name_is_no_sure_vote_for_getting_rid_of_it(trio, task):
    assert trio().route(voting(*["I back Tom."] * 3, task=task), can_finish=True).member


def test_siding_with_a_colleague_is_no_vote_for_its_name(trio):
    assert trio().route(voting("I back Birch.", "I back Ada.", "I back Ada."), can_finish=True).member


WORDS = "I back vote Birch Alder or the former last option A B ( ) , . ? : - \n { } * # ! yes no 还是 北京"


@settings(derandomize=True, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(WORDS.split(" ")), max_size=12).map(" ".join) | st.text()] * 2)
def test_any_request_and_any_reply_can_be_read(request, text):
    for options in (options_in(request), options_in(TASK)):
        vote = read_vote(text, options, not options)
        assert not vote or not vote.option or vote.option.name.strip()


@pytest.mark.parametrize("unit", ["A", "Alder or ", "- Birch\n", "I back ", "*", " ", '"a ', "Birch, ", "\n"])
def test_no_long_text_makes_the_patterns_hang(unit):
    text = f"Which? {(unit * 8000)[:7900]} or x?"
    assert len(options_in(text)) <= 26
    assert not read_vote(text, options_in(TASK), True)
