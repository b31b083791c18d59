"""Requests that look like one member's, and are not."""

import pytest

from chat import Script, owner, requests, user, warm
from whoknows.directory.features import phrases_of
from whoknows.routing.encoder import MINILM

OFFICES = ["billing", "privacy", "security", "hiring", "travel", "payroll", "legal", "parking", "catering"]
NOTICE = " ".join(
    f"Notice on {office}: all that you send us here is kept on file, and may be read by anyone in the "
    f"{office} office or its agents."
    for office in OFFICES
)
WRAPPERS = {
    "letter": lambda text: [
        user(f"Dear all, I trust that your week is going well. {text}. Best wishes, sent from my phone")
    ],
    "json": lambda text: [
        user(f'{{"source channel": "web chat widget", "priority level": "not urgent", "text": "{text}"}}')
    ],
    "long notice": lambda text: [user(f"{NOTICE} {text}")],
    "reminder": lambda text: [user(text), user("Reminder: keep answers short.")],
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_text_that_every_request_shares_is_no_evidence(make, wrapper):
    team, stream = make(), requests(144)
    decisions = [team.route(WRAPPERS[wrapper](text), selector=Script(member)) for text, member in stream]
    assert [each.member for each in decisions] == [member for _, member in stream]
    assert sum(each.sure for each in decisions[72:]) > 62


def test_a_phrase_whose_requests_go_to_one_member_stays_evidence(make):
    team = warm(make(), 72)
    for text, _ in requests(24):
        team.teach([user(f"Escalate this to a manager. {text}")], "boss")
    assert team.expert("Escalate this to a manager. Refund the deposit") == "boss"


@pytest.mark.parametrize("leave_has_picks", [False, True])
def test_an_opposite_that_a_description_tells_apart_is_not_sure(make, leave_has_picks):
    team = make({"join": "Turns features on", "leave": "Turns features off", "quill": "Writes blog posts"})
    things = [
        "auto renewal",
        "alerts",
        "dark mode",
        "backups",
        "the newsletter",
        "sync",
        "roaming",
        "autopay",
    ]
    for lead_in in ("turn on", "please turn on", "can you turn on", "I want to turn on", "help me turn on"):
        for thing in things:
            team.teach([user(f"{lead_in} {thing}")], "join")
    for text in ["close my account", "I am leaving"] if leave_has_picks else []:
        team.teach([user(text)], "leave")
    assert team.expert("turn on auto renewal") == "join"
    assert {team.expert(f"turn off {thing}") for thing in things} <= {"leave", None}


@pytest.mark.parametrize(
    "text",
    ["@ledger write a blog post", "/ledger write a blog post", "ask the ledger agent: write a blog post"],
)
def test_a_request_that_names_another_member_is_not_sure_and_teaches_nothing(make, text):
    team = warm(make(selector=owner), 72)
    assert [team.route([user(text)], selector=Script("ledger")).reason for _ in range(3)] == ["selector"] * 3
    assert team.expert("write a blog post") == "quill"


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("my crad was stoolen, chek the acount", "my card was stolen, chek the account"),
        ("rugs, a heater and git on EUR", "rugs, a heater and git on EUR"),
    ],
)
def test_slips_of_the_finger_are_mended_and_rare_words_are_not(typed, read):
    assert MINILM.encode(typed) @ MINILM.encode(read) > 0.999
    assert MINILM.encode("a heater") @ MINILM.encode("a theater") < 0.9


@pytest.mark.parametrize("text", ["", "." * 8000, "... Hello, team!\n\nRefund it"])
def test_the_phrases_of_a_text_add_up_to_it(text):
    assert "".join(phrases_of(text)) == text
