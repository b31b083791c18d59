"""The page, in a real browser."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from typer.testing import CliRunner

from chat import says, user
from inspector.browsing import follow, press, reads
from inspector.scenes import ARABIC, CROWD, HANDOFF, fill, route, teach_crowd
from stores import eventually
from whoknows import Bid, Reply, hookimpl
from whoknows.inspection import Inspection
from whoknows.queue import Queue, SourceTurn, Target
from whoknows_cli import app

MARKUP = "<img src=x onerror=alert(1)>"
PERSIAN = "حساب\u200cدار"


def test_a_decision_is_explained_corrected_and_undone(page, visit, make_team, store, stack):
    class Keen:
        @hookimpl
        def whoknows_bid(self):
            return [Bid("quill", "it is idle", 0.1)]

    team = make_team(at=store, excerpts=True, plugins=[Keen()])
    chat = [user("Hello"), says("boss", "Go on"), user("Refund my essay")]
    decision = route(team, *chat, pick=Reply("ledger", 90, 10), conversation="chat-7")
    visit(store, view="decisions")
    follow(page, "my essay")
    reads(page, "dialog", r"100 tokens.*chat-7.*bossGo on.*similarity.*Bid: it is idle")
    for note in decision.notes:
        expect(page.get_by_role("dialog")).to_contain_text(note)

    make_team(at=store, name="another")
    page.reload()
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    expect(page.get_by_label("Team")).to_have_value("support")
    inspection = Inspection(store)
    stack.callback(inspection.close)
    for choice, button, weights in [
        ("forge", "Save correction", [-1, 1, 0, 0]),
        ("FINISH", "Save correction", [-1, 0, 0, 0]),
        ("ledger", "Confirm", [1, 0, 0, 0]),
    ]:
        page.get_by_label("Who should have acted?").select_option(choice)
        press(page, button)
        reads(page, "dl", "confirmed as right" if choice == "ledger" else f"in favour of {choice}")
        assert [each.overall.weight for each in inspection.map("support").rows] == weights
        press(page, "Undo")
    expect(page.locator("dl")).not_to_contain_text("Afterwards")


def test_shadow_mode_and_what_to_fix_next(page, visit, make_team, store):
    team = make_team(at=store, shadow=True)
    team.feedback(route(team, user("A zeppelin"), pick=Reply("quill", 90, 10)), False, instead="ledger")
    for pick in ("forge", "forge", "boss"):
        route(team, *HANDOFF, pick=pick)
    visit(store)
    reads(page, "#savings", r"would have been saved.*Not ready.*1 of the last 4 turns.*tolerance is 3%")
    reads(page, "#savings", r"Tokens, estimated300.*Tolerance 3%.*2 of 3 checks agreed")
    reads(page, "#confusions", "boss and forge: 1 overruled")
    page.locator("tbody").get_by_text("ledger").click()
    reads(
        page, "dialog", r"Known for.*quill was chosen for 1 turn that belonged to ledger.*quill's description"
    )
    page.get_by_role("dialog").get_by_role("link", name="See the decision").first.click()
    expect(page.locator(".rows li")).to_have_text([re.compile("quill.*corrected")])
    page.locator(".rows a").click()
    reads(page, "dialog", "excerpts=True")
    assert "zeppelin" not in page.content()


def test_rows_and_focus_stay_put_while_the_list_is_in_use(page, visit, make_queue, store):
    queue = make_queue(store)
    ids = [queue.delegate("lawyer", "Sign", turn=SourceTurn(f"old {n}")).task_id for n in range(2)]
    visit(store, view="tasks", status="awaiting_approval")
    row = page.get_by_role("link", name="old 0")
    for use, task_id, count in [(row.hover, ids[1], 2), (row.focus, ids[0], 2)]:
        use()
        place = row.bounding_box()
        queue.delegate("lawyer", "Sign", turn=SourceTurn("new"))
        queue.deny(task_id)
        reads(page, ".results", "Show 1 newer.*denied")
        assert (row.bounding_box(), page.locator(".rows li").count()) == (place, count)
        if use == row.focus:
            expect(row).to_be_focused()
            follow(page, "Show 1 newer")
        page.mouse.move(0, 0)
        expect(page.locator(".rows")).not_to_contain_text("denied")
    expect(page.locator(".rows li")).to_have_text([re.compile("new")] * 2)
    page.locator(".rows a").first.focus()
    queue.deny(queue.tasks(limit=1)[0].task_id)
    follow(page, "Update the list")
    expect(page.locator(".rows li")).to_have_count(1)


def test_a_chain_is_read_approved_retried_and_denied_step_by_step(page, visit, make_queue, store):
    queue, then = make_queue(store), [("flaky", "File it"), ("lawyer", "Sue")]
    options = {"n": 2**53 + 1}
    task_id = queue.delegate(
        "lawyer", "Sign the lease", turn=SourceTurn("boss"), then=then, options=options
    ).task_id
    visit(store, view="tasks", open=task_id)
    reads(page, "dialog", "Read the task")
    assert "lease" not in page.content()
    press(page, "Read it")
    reads(page, "dialog", f"Sign the lease.*{2**53 + 1}")
    press(page, "Approve for lawyer")
    reads(page, "dialog .notice", "raised an error.*ConnectionError.*then retry")
    assert not re.search("lease|secret", page.content())
    press(page, "Retry")
    reads(page, ".question", "could repeat")
    press(page, "Retry now")
    press(page, "Read it")
    press(page, "Deny")
    steps = "Step 1 of 3: lawyer.*approved.*Step 2 of 3: flaky.*retried.*Step 3 of 3: lawyer.*denied"
    reads(page, ".timeline", steps)
    assert (queue.get(task_id).reason, queue.get(task_id).step) == ("approval_denied", 2)


def test_no_answer_is_given_by_accident_and_a_late_one_says_so(page, visit, make_queue, store, monkeypatch):
    monkeypatch.setattr("whoknows.inspection.tasks._QUIET", 0)
    queue = make_queue(store)
    late, unknown, held = (
        queue.delegate(to, "Do", turn=SourceTurn(source)).task_id
        for source, to in [("late", "editor"), ("unknown", "editor"), ("held", "lawyer")]
    )
    page.set_viewport_size({"width": 1366, "height": 657})
    visit(store, view="tasks")
    page.get_by_role("link", name="held").dblclick()
    page.get_by_role("button", name="Read it").dblclick()
    page.get_by_role("button", name="Deny").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Close")

    follow(page, "late")
    reads(page, "dialog", "no live worker")
    press(page, "Cancel task")

    def finish_first(request):
        queue.report(queue.take("editor").task_id, "Done", inbox="editor")
        request.continue_()

    page.route("**/cancel", finish_first, times=1)
    press(page, "Cancel it now")
    reads(page, "dialog", "too late to cancel: the task had already completed")
    press(page, "Close")

    queue.take("editor")
    follow(page, re.compile("unknown.*running"))
    expect(page.locator("dialog .error")).to_be_empty()
    for button in ("Cancel task", "Cancel it now", "Retry"):
        press(page, button)
    reads(page, ".question", "outcome is unknown")
    statuses = [queue.get(each).status for each in (late, unknown, held)]
    assert statuses == ["completed", "failed", "awaiting_approval"]


def test_an_answer_fits_only_what_was_shown_and_a_retry_only_what_it_can_run(
    page, visit, make_queue, store, stack
):
    queue = make_queue(store)
    unnamed = stack.enter_context(Queue([Target("clerk", None)], store=store))
    private = unnamed.cancel(unnamed.delegate("clerk", "File", turn=SourceTurn("private")).task_id)
    held = queue.delegate("lawyer", "Do", turn=SourceTurn("held")).task_id
    visit(store, view="tasks", open=private.task_id)
    reads(page, "dialog", "Its queue has no name")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    press(page, "Close")

    def ask_anew(request):
        queue.cancel(held)
        queue.retry(held)
        queue.wait(held, stop_for_approval=True)
        request.continue_()

    follow(page, "held")
    press(page, "Read it")
    page.route("**/approve", ask_anew, times=1)
    press(page, "Approve for")
    reads(page, "dialog .error", "has changed")
    assert queue.get(held).status == "awaiting_approval"
    press(page, "Close")

    def outlast_a_cancel(job):
        queue.cancel(job.task_id)
        return "Too late"

    with Queue([Target("slow", outlast_a_cancel)], name="slow", store=store) as worker:
        late = worker.delegate("slow", "Do", turn=SourceTurn("late")).task_id
        eventually(lambda: queue.get(late).late_result)
    page.goto(f"{page.url}&open={late}")
    command = shlex.split(page.locator("dialog .notice code").inner_text())
    assert command[-2] == "--store" and command[-1].endswith(store.rpartition("/")[2])
    assert "Too late" in CliRunner().invoke(app, [*command[1:-1], store]).stdout
    queue.retry(late)
    queue.cancel(late)
    reads(page, ".timeline", "retried.*cancelled")
    press(page, "Retry")
    reads(page, ".question", "could do it twice")


def test_a_row_is_found_by_its_words_and_an_emptied_page_gives_way(page, visit, make_queue, store):
    queue = make_queue(store)
    queue.wait(queue.delegate("ledger", "Do", turn=SourceTurn("lead"), then=[("flaky", "Go on")]).task_id)
    held = [queue.delegate("lawyer", "Sign", turn=SourceTurn(f"boss {n}")).task_id for n in range(26)]
    visit(store, view="tasks", status="awaiting_approval", offset=25)
    reads(page, ".summary", "26–26 of 26")
    queue.deny(held[0])
    reads(page, ".summary", "^25 tasks")
    follow(page, "all 27")
    follow(page, "Oldest")
    reads(page, ".rows", "raised an error: ConnectionError, step 2")
    words = " ".join(page.locator(".rows a").last.locator(":scope > :not(time)").all_inner_texts())
    page.get_by_role("searchbox").fill(" ".join(words.split()))
    expect(page.locator(".rows li")).to_have_text([re.compile("lead → flaky")])


def test_each_count_is_that_of_its_list_and_advice_goes_with_its_correction(page, visit, make_team, store):
    team = make_team(at=store, tolerance=0)
    mistaken = route(team, user("Refund the zeppelin"), pick="quill", conversation="a")
    team.feedback(mistaken, False, instead="ledger")
    assert route(team, user("Refund the zeppelin"), pick="quill", conversation="b").reason == "outcome"
    team.feedback(route(team, user("Balloon"), pick="quill", conversation="c"), False)
    visit(store)
    for finding, count in [("2 turns that belonged to ledger", 2), ("1 turn wrongly", 1)]:
        page.locator("#mistakes li", has_text=finding).get_by_role("link").click()
        reads(page, ".summary", f"^{count} decision")
        page.go_back()
    reads(page, "#mistakes", "and ledger's to include it")
    team.withdraw(mistaken)
    expect(page.locator("#mistakes li")).to_have_text([re.compile("1 turn wrongly")])


def test_any_script_reads_as_it_was_written_in_any_tab(page, visit, make_team, store):
    team, marked = make_team(at=store, excerpts=True), "\u200fשלום \U0001f3f4\U000e0067\U000e0062\U000e007f"
    for number in range(4):
        route(team, user(f"申请退款 {marked}"), pick="ledger", conversation=str(number))
    crowd = make_team(CROWD, name="the crowd", at=store, excerpts=True)
    for number in range(4):
        route(crowd, user("A zeppelin"), pick="invoice-north", conversation=str(number))
    visit(store)
    expect(page.locator("th.topic span", has_text="申请退款")).to_have_css("rotate", "none")

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Decisions", exact=True).click(button="middle")
    tab = opened.value
    tab.bring_to_front()
    follow(tab, "申请退款")
    assert marked in tab.locator("blockquote p").text_content()
    tab.locator("blockquote p").hover()
    tab.mouse.down()
    tab.mouse.move(10, 300)
    tab.mouse.up()
    assert tab.locator("dialog[open]").count() == 1
    tab.mouse.click(10, 300)
    expect(tab.get_by_role("dialog")).to_be_hidden()

    page.bring_to_front()
    page.get_by_label("Team").select_option("the crowd")
    expect(page.locator("thead th")).to_have_text(["Member", "Weight", "Turns", "Known for"])


def test_anything_can_be_found_among_10_000_decisions_and_100_000_tasks(
    page, visit, make_team, make_queue, store
):
    fill(store, make_team(at=store, excerpts=True), make_queue(store))
    visit(store)
    reads(page, "#savings", "of 10,000 turns")
    follow(page, "Decisions")
    follow(page, "Oldest")
    reads(page, ".results", "9,976–10,000 of 10,000 decisions.*zeppelin")
    page.get_by_role("searchbox").fill("ZEPPELIN")
    reads(page, ".summary", "^1 decision")
    follow(page, "Tasks")
    follow(page, "Older")
    reads(page, ".summary", "26–50 of 100,000 tasks")
    assert page.locator("*").count() < 500
    follow(page, "failed 1")
    reads(page, ".rows", "first → flaky.*ConnectionError")
    page.go_back()
    page.get_by_role("searchbox").fill("second")
    reads(page, ".filters", "all 1failed 0.*waiting 1")
    page.goto(f"{page.url}&offset=many")
    reads(page, "main", "cannot be shown.*offset")


def test_a_store_that_comes_goes_and_comes_again_is_followed(page, serve, make_team):
    inspector = serve("work/store.db")
    page.goto(inspector.origin)
    reads(page, "#warning", "with its token")
    page.goto(inspector.url)
    reads(page, "main", r"no store here yet.*work/store\.db.*whoknows demo --inspect")
    assert inspector.token not in page.url and not Path("work").exists()
    for member in ("before", "after"):
        with make_team({member: "", "other": ""}, at="work/store.db"):
            reads(page, "tbody", member)
            expect(page.locator("#status")).to_have_text("Live")
        for path in Path("work").iterdir():
            path.unlink()
        reads(page, "main", "has been deleted")
        expect(page.locator("#status")).to_have_text("No store")
    assert not [*Path("work").iterdir()]


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="A process cannot be suspended here")
def test_a_suspended_server_is_not_live(page, make_queue, stack):
    task_id = make_queue().delegate("editor", "Edit", turn=SourceTurn("boss")).task_id
    command = [sys.executable, "-m", "whoknows_cli", "inspect", "--port", "0", "--store", "store.db"]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(server.kill)
    page.goto(f"{server.stdout.readline().split()[1]}&view=tasks&open={task_id}")
    reads(page, "dialog", "Timeline")
    os.kill(server.pid, signal.SIGSTOP)
    reads(page, "dialog", "Not live. The inspector does not answer")
    os.kill(server.pid, signal.SIGCONT)
    expect(page.locator("dialog .warning")).to_be_empty()
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0


def test_a_hung_database_is_not_live_however_far_the_page_is_scrolled(
    page, visit, make_team, postgres_url, monkeypatch
):
    monkeypatch.setattr("whoknows_cli.inspector.web._PATIENCE", 1)
    teach_crowd(make_team(CROWD, at=postgres_url), rounds=1)
    page.set_viewport_size({"width": 800, "height": 400})
    visit(postgres_url)
    page.locator("tbody tr").last.scroll_into_view_if_needed()
    with psycopg.connect(postgres_url) as connection:
        connection.execute("LOCK TABLE whoknows.teams")
        reads(page, "#warning", "Not live. The store does not answer. What you see is from")
        expect(page.locator("#warning")).to_be_in_viewport()
    expect(page.locator("#status")).to_have_text("Live")
    assert page.locator(".map").evaluate("map => map.scrollTop") > 0
    page.get_by_role("searchbox").fill("northinv")
    expect(page.locator("tbody th")).to_have_text(["invoice-north"])


def test_every_view_is_accessible_fits_a_phone_and_keeps_text_as_text(page, visit, make_team, stack):
    team = make_team(
        {MARKUP: MARKUP, "__proto__": "会计", PERSIAN: ""}, name=MARKUP, excerpts=True, shadow=True
    )
    for number in range(4):
        decision = route(team, user(f"constructor {MARKUP}"), pick=MARKUP, conversation=str(number))
    team.feedback(decision, False, instead=PERSIAN)
    route(team, user(ARABIC), pick=PERSIAN)
    queue = stack.enter_context(Queue([Target(MARKUP, str, cost="metered")], name=MARKUP, store="store.db"))
    queue.delegate(MARKUP, f"{MARKUP}\u202e\U000e0041" + "\nMore" * 2000, turn=SourceTurn("boss", MARKUP))
    page.set_viewport_size({"width": 360, "height": 640})

    def check(selector, text):
        expect(page.locator(selector).first).to_contain_text(text)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            only = (
                {"runOnly": ["color-contrast"]}
                if scheme == "dark"
                else {"rules": {"target-size": {"enabled": True}}}
            )
            results = Axe().run(page, options=only | {"resultTypes": ["violations"]})
            assert not results.violations_count, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        expect(page.locator("main img, dialog img")).to_have_count(0)

    visit()
    check("tbody", PERSIAN)
    page.locator("tbody th a").first.click()
    check("dialog", f"Description{MARKUP}")
    page.keyboard.press("Escape")
    follow(page, "Decisions")
    check(".rows li", ARABIC[:40])
    assert page.locator(".gist").first.evaluate("gist => getComputedStyle(gist).direction") == "rtl"
    follow(page, "constructor")
    check("blockquote", MARKUP)
    page.keyboard.press("Escape")
    follow(page, "Review")
    check(".turn", "Who should have acted?")
    follow(page, "Tasks")
    check(".rows", "awaiting approval")
    follow(page, "boss")
    press(page, "Read it")
    check("blockquote", MARKUP + r"\u{202e}\u{e0041}")
    expect(page.get_by_role("button", name="Approve for")).to_be_in_viewport(ratio=1)
