"""Pictures of the page, for the docs and for whoever changes it. `make screenshots` runs this."""

import random
import threading
import time
from pathlib import Path

import pytest
import time_machine
from playwright.sync_api import expect

from chat import calls, result, says, user
from inspector.scenes import ARABIC, CROWD, route, teach_crowd
from whoknows import Reply, Team
from whoknows.inspection import Inspection
from whoknows.queue import Queue, SourceTurn, Target
from whoknows_cli.demo.help_desk import MEMBERS, make_requests

FOLDER = Path(__file__).parents[2] / "dist" / "screenshots"
SIZES = {"": {"width": 1280, "height": 860}, "-phone": {"width": 375, "height": 720}}


@pytest.fixture
def shoot(page, monkeypatch):
    monkeypatch.setattr(Inspection, "name", "/srv/help-desk/.whoknows/store.db")

    def shoot(name, ready):
        expect(page.locator(ready).first).to_be_visible()
        for suffix, size in SIZES.items():
            page.set_viewport_size(size)
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                is_whole = not page.locator("dialog[open], .rows").count()
                page.screenshot(path=FOLDER / f"{name}{suffix}-{scheme}.png", full_page=is_whole)
        page.set_viewport_size(SIZES[""])

    return shoot


def help_desk(count, **options):
    """Its selector gives the writer too much, and people correct half of its mistakes."""
    lots = random.Random(1)
    team = Team(MEMBERS, name="help desk", store="store.db", **options)
    with time_machine.travel(time.time() - 3 * 3600) as clock, team:
        for number, (text, owner) in enumerate(make_requests(count).items()):
            clock.shift(lots.uniform(5, 48))
            chat = [user(text, id=str(number))]
            picked = "quill" if text.startswith(("Write", "Review", "I need")) else owner

            def selector(_, picked=picked):
                time.sleep(0.05)
                return Reply(picked, 420, 3)

            decision = team.route(chat, selector=selector)
            if (member := decision.member) != owner and lots.random() < 0.5:
                team.feedback(decision, right=False, instead=owner)
            elif member == owner and lots.random() < 0.7:
                team.observe([*chat, calls(member, "look_up"), result("Found it"), says(member, "Done.")])


def test_empty(page, serve, shoot):
    page.goto(serve().url)
    shoot("empty", "#welcome")


def test_a_hundred_members(page, serve, shoot, make_team):
    teach_crowd(team := make_team(CROWD, excerpts=True))
    team.route([user(ARABIC)])
    team.savings()
    page.goto(serve().url)
    shoot("crowd", "table")
    page.get_by_role("link", name="Decisions", exact=True).click()
    shoot("crowd-decisions", ".rows")


def test_chinese(page, serve, shoot, make_team):
    team = make_team({"会计": "发票和退款", "技术": "程序和数据库"}, excerpts=True)
    for number in range(4):
        for member, text in [("会计", "申请退款，invoice"), ("技术", "系统崩溃，crash")]:
            route(team, user(text), pick=member, conversation=f"{member} {number}")
    page.goto(serve().url)
    shoot("chinese", "table")


def test_shadow_mode(page, serve, shoot):
    help_desk(300, shadow=True)
    page.goto((inspector := serve()).url)
    shoot("shadow", ".notice")
    inspector.stop()
    shoot("stopped", "#warning:not(:empty)")


def test_typical(page, serve, shoot, stack):
    help_desk(400, excerpts=True)
    release = threading.Event()

    def draft(job):
        raise ConnectionError

    targets = [
        Target("ledger", lambda job: "Refunded"),
        Target("forge", lambda job: str(release.wait())),
        Target("quill", draft),
        Target("atlas", lambda job: "Booked", cost="metered"),
    ]
    queue = stack.enter_context(Queue(targets, name="help desk", store="store.db"))
    stack.callback(release.set)
    for then in ([], [], [("quill", "Write to the customer")], [], []):
        queue.wait(queue.delegate("ledger", "Refund it", turn=SourceTurn("lead"), then=then).task_id)
    for _ in range(2):
        queue.delegate("forge", "Fix the importer", turn=SourceTurn("webhook"))
    trip = {"task": "Book a flight to Lisbon for 12 March", "context": "Economy, under 400 euros."}
    queue.delegate("atlas", turn=SourceTurn("lead"), **trip)

    def follow(name):
        page.keyboard.press("Escape")
        page.get_by_role("link", name=name).first.click()

    page.goto(serve().url)
    shoot("inspector", "table")
    page.locator("tbody th a").first.click()
    shoot("member", "dl")
    follow("See the decision")
    page.locator(".rows a").first.click()
    shoot("decision", "dl")
    follow("Decisions")
    shoot("decisions", ".filters [aria-current][data-key='']")
    follow("Review")
    expect(page.locator(".choices small").last).to_contain_text("moves")
    page.keyboard.press("1")
    expect(page.locator(".latest")).to_contain_text("Corrected")
    shoot("review", ".choices button:last-child small:not(:empty)")
    page.get_by_role("button", name="Pause whoknows").click()
    shoot("paused", "#paused")
    follow("Tasks")
    shoot("tasks", "#tasks")
    follow("ConnectionError")
    page.get_by_role("button", name="Retry").click()
    shoot("failure", ".question")
    follow("atlas")
    page.get_by_role("button", name="Read it").click()
    shoot("approval", "blockquote")
