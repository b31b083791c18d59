import os
import shutil
import threading
from contextlib import ExitStack
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from chat import MEMBERS
from stores import postgres, postgres_url, store  # noqa: F401
from whoknows import Team
from whoknows.queue import Queue, Target
from whoknows_cli.inspector import Inspector
from whoknows_testing import NoEncoder

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
HASTE = "const wait = setTimeout; setTimeout = (then, delay) => wait(then, Math.min(delay, 150))"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_team(stack):
    def make_team(members=MEMBERS, name="support", at="store.db", plugins=(), **options):
        plugins = [NoEncoder(), *plugins]
        return stack.enter_context(Team(members, name=name, store=at, plugins=plugins, **options))

    return make_team


@pytest.fixture
def make_queue(stack):
    """A free target, one that needs approval, an inbox, whose work stays waiting, and one that fails once."""
    failures = [ConnectionError("The secret is out")]

    def flaky(job):
        if failures:
            raise failures.pop()
        return "Done"

    def make_queue(at="store.db"):
        targets = [
            Target("ledger", lambda job: f"Result of {job.prompt}"),
            Target("lawyer", lambda job: "Signed", cost="metered"),
            Target("editor", None),
            Target("flaky", flaky),
        ]
        return stack.enter_context(Queue(targets, name="support", store=at))

    return make_queue


@pytest.fixture
def serve(stack):
    def serve(*stores):
        inspector = stack.enter_context(Inspector(stores or ["store.db"]))
        thread = threading.Thread(target=inspector.serve)
        thread.start()
        stack.callback(thread.join)
        stack.callback(inspector.stop)
        return inspector

    return serve


@pytest.fixture
def connect(stack, serve):
    """A client that has the token."""

    def connect(*stores):
        inspector = serve(*stores)
        headers = {"Authorization": f"Bearer {inspector.token}"}
        client = httpx.Client(base_url=inspector.origin, headers=headers, timeout=60, trust_env=False)
        return stack.enter_context(client)

    return connect


@pytest.fixture(scope="module")  # Playwright holds this thread's event loop, which other modules need.
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser, stack):
    """A tab that must end with no script error, and with no request to anywhere but loopback."""
    faults, requests = [], []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.add_init_script(HASTE)  # The page then asks more often than once a second.
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert not faults
    assert all(url.startswith("http://127.0.0.1:") for url in requests)


@pytest.fixture
def visit(page, serve):
    """Opens the page for a store, at an address with these fields."""

    def visit(at="store.db", **fields):
        inspector = serve(at)
        page.goto(f"{inspector.url}&{urlencode(fields)}")
        return inspector

    return visit
