"""Pictures of the page, for the docs and for whoever changes it. `make screenshots` runs this."""

import random
import threading
import time
from functools import partial
from pathlib import Path

import pytest
import time_machine
from playwright.sync_api import expect

from chat import calls, result, says, user
from inspector.scenes import CROWD, teach_crowd
from whoknows import Team
from whoknows.queue import Queue, SourceTurn, Target
from whoknows_cli.demo.requests import MEMBERS, make_requests

FOLDER = Path(__file__).parents[2] / "dist" / "screenshots"


@pytest.fixture
def shoot(page):
    def shoot(name):
        expect(page.get_by_role("status")).to_have_text("Live")
        dialog = page.get_by_role("dialog")
        take = dialog.screenshot if dialog.is_visible() else partial(page.screenshot, full_page=True)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            take(path=FOLDER / f"{name}-{scheme}.png")

    return shoot


def test_empty(page, serve, shoot):
    page.goto(serve().url)
    shoot("empty")


def test_a_hundred_members(page, serve, shoot, make_team):
    teach_crowd(team := make_team(CROWD), rounds=6)
    team.savings()
    page.goto(serve().url)
    shoot("crowd")


def test_typical(page, serve, shoot, stack):
    lots, release = random.Random(1), threading.Event()
    team = Team(MEMBERS, name="help desk", store="store.db", excerpts=True)
    with time_machine.travel(time.time() - 3 * 3600) as clock, team:
        for number, (text, owner) in enumerate(make_requests(400).items()):
            clock.shift(lots.uniform(5, 48))
            chat = [user(text, id=str(number))]
            member = team.route(chat, selector=lambda _, owner=owner: owner).member
            if lots.random() < 0.7:
                team.observe([*chat, calls(member, "look_up"), result("Found it"), says(member, "Done.")])
    targets = [
        Target("ledger", lambda job: "Refunded"),
        Target("forge", lambda job: str(release.wait())),
        Target("quill", lambda job: "Drafted" if job.context else None),
        Target("atlas", lambda job: "Booked", cost="metered"),
    ]
    queue = stack.enter_context(Queue(targets, name="help desk", store="store.db"))
    stack.callback(release.set)
    for to, context in [("ledger", ""), ("quill", "Short"), ("quill", ""), ("ledger", ""), ("ledger", "")]:
        queue.wait(queue.delegate(to, "Do it", turn=SourceTurn("lead"), context=context).task_id)
    for _ in range(2):
        queue.delegate("forge", "Fix the importer", turn=SourceTurn("webhook"))
    trip = {"task": "Book a flight to Lisbon for 12 March", "context": "Economy, under 400 euros."}
    queue.delegate("atlas", turn=SourceTurn("lead"), **trip)

    page.goto(serve().url)
    shoot("inspector")
    for name, opener in {"cell": ".cell button", "decision": "#decisions li", "task": "#tasks li"}.items():
        page.locator(opener).first.click()
        if name == "task":
            page.get_by_role("button", name="Read to approve").click()
            expect(page.get_by_text(trip["task"])).to_be_visible()
        shoot(name)
        page.keyboard.press("Escape")
    page.set_viewport_size({"width": 420, "height": 800})
    shoot("narrow")
