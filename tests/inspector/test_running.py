"""Pausing a team, reviewing and correcting its turns, and forgetting: on the page and by command."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from chat import MEMBERS, user
from inspector.browsing import press
from inspector.scenes import route
from stores import eventually
from whoknows import UsageError
from whoknows.inspection import Inspection
from whoknows_cli import app

SURE = "Refund my order"
ZEPPELINS = [f"Book the zeppelin hangar for {day}" for day in ("Monday", "Tuesday", "Friday", "Sunday")]


def run(store, *arguments):
    outcome = CliRunner().invoke(app, [*arguments, "--store", store], catch_exceptions=False)
    return outcome.exit_code, outcome.output


@pytest.fixture
def inspection(stack, store):
    return stack.enter_context(closing(Inspection(store)))


def test_with_no_ids_a_verdict_belongs_to_its_own_decision(page, visit, make_team, inspection, store):
    team = make_team(at=store, excerpts=True)
    first = route(team, user("A zeppelin"), pick="quill")
    team.feedback(first, False, instead="ledger")
    again = route(team, user("A zeppelin"), pick="quill")
    assert again.member == "ledger"
    visit(store, view="decisions", open=again.id)
    page.get_by_label("Who should have acted?").select_option("ledger")
    press(page, "Confirm")
    press(page, "Undo the confirmation")
    expect(page.locator("dl")).not_to_contain_text("Afterwards")
    assert [(each.id, each.wrong, each.right) for each in inspection.corrections("support")] == [
        (first.id, "quill", "ledger")
    ]


def test_corrections_are_listed_and_withdrawn_after_their_decisions_have_gone(make_team, store, monkeypatch):
    monkeypatch.setattr("whoknows.store.journal._KEPT", 1)
    team = make_team(at=store)
    wrong, right = (route(team, user(text), pick="quill") for text in ("A zeppelin", "An essay"))
    team.feedback(wrong, False, instead="ledger")
    team.feedback(right, True)
    when = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+"
    latest, earlier = run(store, "corrections")[1].splitlines()
    assert re.match(f"{right.id}  {when}  support: quill was right", latest)
    assert re.match(f"{wrong.id}  {when}  support: quill was wrong, and ledger", earlier)
    assert run(store, "corrections", "--withdraw", wrong.id)[1].startswith(f"Withdrew {wrong.id}")
    assert run(store, "corrections", "--withdraw", wrong.id)[0] == 1
    assert run(store, "corrections")[1].count("\n") == 1
    eventually(lambda: route(team, user("A zeppelin"), pick="quill").member == "quill")


def test_forget_says_how_much_it_erased_and_fails_on_an_unknown_id(make_team, inspection, store):
    decisions = [
        route(make_team(name=name, at=store), user("A zeppelin"), pick="quill", conversation="chat-7")
        for name in ("sales", "support")
    ]
    for wrong in (["--conversation", "chat-8"], ["--member", "quil"], [], ["--everything"]):
        assert run(store, "forget", *wrong)[0] == 1
    erased = "erased 1 piece of evidence and 1 decision."
    assert run(store, "forget", "--conversation", "chat-7") == (0, f"sales: {erased}\nsupport: {erased}\n")
    with pytest.raises(UsageError, match="forgotten"):
        inspection.correct("support", decisions[1].id, instead="ledger")
    assert [member.name for member in inspection.members("support")] == [*MEMBERS]


def test_only_the_latest_decisions_keep_their_features(make_team, inspection, store, monkeypatch):
    monkeypatch.setattr("whoknows.store.journal._FEATURES_KEPT", 2)
    team = make_team(at=store)
    for text in ZEPPELINS:
        route(team, user(text))
    assert [past.can_teach for past in inspection.decisions("support", 9)] == [True, True, False, False]
