import threading
import time

import pytest

from chat import says, user
from whoknows import Reason
from whoknows.mechanisms import Thresholds
from whoknows.queue import Queue, SourceTurn, Target

BUG = "Fix the crash in the importer"


@pytest.fixture
def trained(make, cite):
    """A team in which forge is the specialist for BUG, and quill is nearly as good."""
    return lambda plugin: cite(cite(make(plugin), "forge", BUG, times=7), "quill", BUG, times=6)


def wait_for(plugin, target, seconds, status="waiting", revision=1):
    event = {"taskId": target, "target": target, "status": status, "revision": revision}
    plugin.whoknows_event("delegation.status", event | {"updatedAt": time.time() - seconds})


def test_success_makes_a_specialist_and_failure_unmakes_it(make, cite):
    team = cite(make(Thresholds()), "forge", BUG)
    assert team.route([user(BUG)]).member == "forge"
    assert team.route([user("Plan a picnic")]).member == "boss"
    for number in range(3):
        team.observe([user(BUG), says("forge", "", is_error=True)], conversation=f"failed {number}")
    assert team.route([user(BUG)]).member == "boss"


def test_switching_topic_costs_a_close_contest(trained):
    team = trained(Thresholds())
    assert (
        team.route([user("Fix the crash in the exporter"), says("forge", "Done."), user(BUG)]).member
        == "forge"
    )
    assert team.route([user("Plan a picnic"), says("forge", "Done."), user(BUG)]).member == "quill"


def test_work_moves_as_the_delay_grows_and_comes_back(trained):
    team = trained(plugin := Thresholds(patience=1000))
    wait_for(plugin, "forge", 1)
    assert team.route([user(BUG)]).member == "forge"
    wait_for(plugin, "forge", 600, revision=2)
    assert team.route([user(BUG)]).member == "quill"
    wait_for(plugin, "forge", 0, "running", revision=4)
    wait_for(plugin, "forge", 600, revision=3)
    assert team.route([user(BUG)]).member == "forge"


def test_with_no_capable_member_free_the_selector_is_told_of_the_queue(make, cite):
    team = cite(make(plugin := Thresholds(patience=1000)), "forge", BUG, times=12)
    wait_for(plugin, "forge", 1001)
    assert team.route([user(BUG)]).reason is Reason.SELECTOR
    assert "forge has a long queue" in team.selector.prompts[0]


def test_the_delay_is_read_from_a_real_queue(trained, monkeypatch):
    team, release = trained(plugin := Thresholds(patience=10)), threading.Event()
    with Queue(
        [Target("forge", lambda _: str(release.wait(20)))], store=":memory:", plugins=[plugin]
    ) as queue:
        for task in ("first", "second"):
            queue.delegate("forge", task, turn=SourceTurn("boss"))
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda now=time.time: now() + 9)
            chosen = team.route([user(BUG)]).member
        release.set()
    assert chosen == "quill"
