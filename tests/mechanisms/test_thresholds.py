import time
from contextlib import ExitStack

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


@pytest.fixture
def jam(monkeypatch):
    """Leaves a task waiting for forge for so many seconds. Its worker's queue is not started."""
    with ExitStack() as stack:

        def jam(plugin, seconds):
            worker = Queue([Target("forge", lambda _: "Done.")], name="work", store="work.db")
            stack.callback(worker.close)
            sender = stack.enter_context(Queue(name="work", store="work.db", plugins=[plugin]))
            task_id = sender.delegate("forge", "An earlier task", turn=SourceTurn("boss")).task_id
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + seconds)
            return worker, task_id

        yield jam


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


@pytest.mark.parametrize(("seconds", "chosen"), [(0, "forge"), (6, "quill"), (600, "quill")])
def test_work_moves_as_the_delay_grows_and_comes_back_whoever_clears_it(trained, jam, seconds, chosen):
    team = trained(plugin := Thresholds(patience=10))
    worker, task_id = jam(plugin, seconds)
    assert team.route([user(BUG)]).member == chosen
    assert worker.start().wait(task_id).result == "Done."
    assert team.route([user(BUG)]).member == "forge"


def test_with_no_capable_member_free_the_selector_is_told_of_the_queue(make, cite, jam):
    team = cite(make(plugin := Thresholds(patience=10)), "forge", BUG, times=12)
    jam(plugin, 11)
    assert team.route([user(BUG)]).reason is Reason.SELECTOR
    assert "forge has a long queue" in team.selector.prompts[0]
