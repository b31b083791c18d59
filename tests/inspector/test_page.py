"""The page, in a real browser."""

import re

from playwright.sync_api import expect

from chat import tally, user, warm
from inspector.scenes import CROWD, teach_crowd
from whoknows.queue import Queue, SourceTurn, Target

MARKUP = "<img src=x onerror=alert(1)>"


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_the_page_needs_its_token_and_then_follows_the_store(page, serve, make_team):
    inspector = serve()
    page.goto(inspector.origin)
    expect(page.get_by_role("status")).to_contain_text("with its token")
    page.goto(inspector.url)
    expect(page.locator("#directory")).to_contain_text("No team has used this store yet")
    assert inspector.token not in page.url

    warm(make_team()).route([user("Refund my order")])
    expect(page.locator("#decisions li")).to_contain_text("ledger")
    expect(page.locator("#savings")).to_contain_text("of 1 turn")
    page.get_by_role("button", name=re.compile("^ledger on ")).first.click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"pick\d+ requests"))
    page.reload()
    page.locator("#decisions li").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"Candidatesledger\d+%.*excerpts=True"))
    assert "my order" not in page.content()

    inspector.stop()
    expect(page.locator("#status")).to_contain_text("does not answer")


def test_a_correction_becomes_evidence_although_new_rows_arrive(page, serve, make_team):
    make_team(name="another")
    team = make_team(excerpts=True)
    team.route([user("Refund the invoice for my essay")])
    page.goto(serve().url)
    page.get_by_label("Team").select_option(label="support")
    press(page, "for my essay")
    expect(page.get_by_role("button", name="Save correction")).to_be_disabled()
    page.get_by_label("It should have been").select_option("quill")
    team.route([user("Fix the Python bug")])
    expect(page.locator("#decisions li")).to_have_count(2)
    press(page, "Save correction")
    expect(page.locator("#decisions li").last).to_contain_text("corrected")
    assert (tally(team, "quill"), tally(team, "ledger")) == ("1 pick", "1 rejection")
    press(page, "Python bug")
    press(page, "It was right")
    expect(page.locator("#decisions li").first).to_contain_text("confirmed")
    assert tally(team, "forge") == "1 confirmation"


def test_approve_deny_and_cancel(page, serve, make_queue):
    queue = make_queue()
    ids = [
        queue.delegate(to, "Sign the lease", turn=SourceTurn(source), options={"n": 2**53 + 1}).task_id
        for source, to in [("first", "lawyer"), ("second", "lawyer"), ("third", "editor")]
    ]
    page.goto(serve().url)
    dialog = page.get_by_role("dialog")
    press(page, "first")
    assert "lease" not in page.content()
    expect(page.get_by_role("button", name="Approve for")).to_have_count(0)
    page.get_by_role("button", name="Read to approve").dblclick()
    expect(dialog).to_contain_text(re.compile(f"Sign the lease.*{2**53 + 1}", re.DOTALL))
    assert queue.get(ids[0]).status == "awaiting_approval"
    press(page, "Approve for lawyer")
    expect(dialog.locator(".timeline li").last).to_contain_text("completed")
    assert "lease" not in page.content()
    for source, answer in [("second", "Deny"), ("third", "Cancel task")]:
        press(page, "Close")
        press(page, source)
        press(page, answer)
        expect(dialog.locator(".timeline li").last).to_contain_text("failed")
    assert [queue.get(task_id).reason for task_id in ids] == [None, "approval_denied", "cancelled"]


def test_names_and_text_stay_text(page, serve, make_team, stack):
    team = make_team({MARKUP: MARKUP, "__proto__": "会计", "7": ""}, name=MARKUP, excerpts=True)
    for number in range(4):
        team.teach([user("constructor")], MARKUP, conversation=str(number))
    team.route([user(MARKUP)])
    queue = stack.enter_context(Queue([Target(MARKUP, str, cost="metered")], name=MARKUP, store="store.db"))
    queue.delegate(MARKUP, f"{MARKUP}\u202e\U000e0041", turn=SourceTurn("boss", MARKUP))
    page.goto(serve().url)
    expect(page.locator("tbody th")).to_have_text([MARKUP, "__proto__", "7"])
    expect(page.locator(".cell button")).to_have_count(1)
    for opener in ("#decisions li", "tbody th button", ".cell button", "#tasks li"):
        page.keyboard.press("Escape")
        page.locator(opener).first.click()
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    press(page, "Read to approve")
    expect(page.locator("blockquote")).to_have_text(MARKUP + r"\u{202e}\u{e0041}")
    expect(page.locator("main img, dialog img")).to_have_count(0)


def test_a_hundred_members_can_be_scrolled_and_searched(page, serve, make_team):
    teach_crowd(team := make_team(CROWD))
    page.goto(serve().url)
    expect(page.locator(".cell button")).to_have_count(100)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    scrolled = page.locator(".map").evaluate("map => (map.scrollTop = 300)")
    team.teach([user("Check the northinvoice")], "invoice-south")
    press(page, "Show more")
    expect(page.locator(".cell button")).to_have_count(101)
    expect(page.locator("#decisions li")).to_have_count(team.savings().turns)
    assert page.locator(".map").evaluate("map => map.scrollTop") == scrolled
    page.get_by_role("searchbox").fill("northinv")
    expect(page.locator("tbody th")).to_have_text(["invoice-north", "invoice-south"])
