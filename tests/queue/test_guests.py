"""A guest's work is bound by the rules of the queue that has its target."""

import subprocess
import sys
import threading
from contextlib import closing

import pytest

from stores import eventually
from whoknows import Team, UsageError, hookimpl
from whoknows.delegation import Delegator
from whoknows.queue import Queue, Target
from whoknows_testing import NoEncoder


class Approver:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    @hookimpl
    def whoknows_approve(self, job):
        self.asked.append(job.task)
        return self.answer() if callable(self.answer) else self.answer


class NoSecrets:
    @hookimpl
    def whoknows_veto(self, turn):
        return "secret" in turn.request.text


def done(job):
    return "done"


FREE, PAID = Target("ledger", done), Target("ledger", done, cost="metered")


@pytest.fixture
def worker(make_queue):
    return lambda *targets, **options: make_queue(*targets, name="support", **options)


@pytest.fixture
def guest(worker):
    return worker(guest=True, apart=True)


@pytest.fixture
def send(guest, turn):
    return lambda task="a", **details: guest.delegate("ledger", task, turn=turn, **details).task_id


def outcome(queue, task_id):
    task = queue.wait(task_id, stop_for_approval=True)
    return task.result or task.reason


def test_a_guest_needs_a_name():
    with pytest.raises(UsageError, match="needs the name"):
        Queue(guest=True)


def test_the_workers_limits_replace_the_guests(worker, send):
    queue = worker(FREE, limits={"size": 20, "steps": 1, "attempts": 7, "age": 600, "keep": 60})
    assert outcome(queue, send("x" * 20)) == outcome(queue, send(then=[("ledger", "b")])) == "too_large"
    task = queue.wait(send())
    assert (task.result, task.max_attempts, task.max_age) == ("done", 7, 600)
    assert task.expires_at == task.updated_at + 60


def test_work_that_is_too_old_for_the_worker_does_not_run(worker, send):
    queue = worker(FREE, start=False, limits={"age": 1e-6})
    task_id = send()
    assert outcome(queue.start(), task_id) == "max_age_exceeded"


def test_the_oldest_work_fills_the_workers_line_and_the_rest_is_refused(worker, send):
    queue = worker(FREE, start=False, limits={"backlog": 2})
    ids = [send(task) for task in "abcd"]
    assert [outcome(queue.start(), each) for each in ids] == ["done", "done", "too_many", "too_many"]


def test_a_guests_own_backlog_counts_the_line_and_the_unscreened(worker, turn):
    queue, guest = worker(FREE, start=False), worker(guest=True, limits={"backlog": 3})
    queue.delegate("ledger", "own", turn=turn)
    assert [guest.delegate("ledger", task, turn=turn).reason for task in "abc"][1:] == [
        "accepted",
        "too_many",
    ]


def test_guests_share_the_targets_capacity(worker, send, gate, turn):
    queue = worker(ledger=gate)
    queue.delegate("ledger", "own", turn=turn)
    gate.started()
    task_id = send()
    eventually(lambda: queue.get(task_id).lane == "")
    assert queue.get(task_id).status == "waiting"
    gate.open()
    assert outcome(queue, task_id) == "did a"


def test_a_veto_binds_a_retry_too(worker, guest, send):
    queue = worker(FREE, plugins=[NoSecrets()])
    task_id = send("a secret")
    assert (outcome(queue, task_id), outcome(queue, send())) == ("no_target", "done")
    guest.retry(task_id)
    assert outcome(queue, task_id) == "no_target"


def test_the_veto_of_a_delegators_team_binds(worker, send):
    queue = worker(FREE, start=False)
    with Team({"ledger": "Refunds"}, store=":memory:", plugins=[NoEncoder(), NoSecrets()]) as team:
        Delegator(team, queue)
        assert outcome(queue.start(), send("a secret")) == "no_target"


@pytest.mark.parametrize(
    ("answer", "alone", "after_a_yes"),
    [
        (True, "done", "done"),
        (None, "awaiting_approval", "done"),
        (False, "approval_denied", "approval_denied"),
        (lambda: 1 / 0, "approval_unavailable", "approval_unavailable"),
    ],
)
def test_the_workers_approver_is_asked_once_even_after_a_yes(worker, guest, send, answer, alone, after_a_yes):
    approver = Approver(answer)
    queue = worker(PAID, start=False, plugins=[approver])
    ids = send("a"), guest.approve(send("b")).task_id
    assert [outcome(queue.start(), each) for each in ids] == [alone, after_a_yes]
    assert sorted(approver.asked) == ["a", "b"]


def test_a_slow_approver_holds_the_work_against_a_yes_and_other_workers(worker, guest, send):
    decided = threading.Event()
    approver = Approver(lambda: not decided.wait(30))
    queue, _ = (worker(PAID, plugins=[approver], limits={"lease": 3}, apart=True) for _ in range(2))
    task_id = send()
    eventually(lambda: approver.asked)
    reserved = guest.approve(task_id)
    eventually(lambda: guest.get(task_id).lease_until > reserved.lease_until)
    decided.set()
    assert (queue.wait(task_id).reason, approver.asked) == ("approval_denied", ["a"])


DIES_WHILE_RULING = """
import os, sys, time
from whoknows import hookimpl
from whoknows.queue import Limits, Queue, Target

class Fatal:
    @hookimpl
    def whoknows_veto(self):
        os._exit(7)

limits = Limits(lease=0.5)
with Queue([Target("ledger", str)], name="support", store=sys.argv[1], plugins=[Fatal()], limits=limits):
    time.sleep(60)
"""


def test_another_worker_takes_over_from_one_that_died_while_ruling(worker, send, store):
    queue = worker(FREE, start=False)
    task_id = send()
    assert subprocess.run([sys.executable, "-c", DIES_WHILE_RULING, store]).returncode == 7
    assert outcome(queue.start(), task_id) == "done"


def test_a_retry_of_a_workers_own_task_is_not_held_to_the_rules_for_guests(worker, turn):
    queue = worker(FREE, start=False, plugins=[NoSecrets()], limits={"backlog": 1})
    task_id = queue.cancel(queue.delegate("ledger", "a secret", turn=turn).task_id).task_id
    queue.delegate("ledger", "fills the line", turn=turn)
    queue.retry(task_id)
    assert outcome(queue.start(), task_id) == "done"


def test_an_inbox_gets_only_what_passes(worker, send):
    queue = worker(Target("ledger", None), start=False, plugins=[NoSecrets()])
    vetoed, allowed = send("a secret"), send()
    with pytest.raises(UsageError, match="failed"):
        queue.report(vetoed, "done", inbox="ledger")
    assert (queue.take("ledger").task_id, queue.take("ledger")) == (allowed, None)


def test_an_event_hook_may_take_from_the_inbox_that_is_being_screened(worker, send):
    taken = []

    class Fetcher:
        @hookimpl
        def whoknows_event(self, data):
            if data["reason"] == "no_target":
                taken.append(queue.take("ledger"))

    queue = worker(Target("ledger", None), start=False, plugins=[NoSecrets(), Fetcher()])
    first, _, last = send("first"), send("a secret"), send("last")
    assert (queue.take("ledger").task_id, taken[0].task_id) == (last, first)


def test_imported_work_is_put_to_the_workers_approver(worker, make_queue, turn):
    with closing(Queue([PAID], name="support", store=":memory:")) as elsewhere:
        task_id = elsewhere.delegate("ledger", "a", turn=turn).task_id
        document = elsewhere.export()
    queue, person = worker(PAID, start=False, plugins=[Approver(False)]), make_queue()
    person.load(document)
    person.approve(task_id)
    assert outcome(queue.start(), task_id) == "approval_denied"


def test_an_export_does_not_let_work_in(worker, guest, send):
    worker(FREE, start=False)
    task_id = send("a secret")
    with closing(Queue([FREE], name="support", store=":memory:", plugins=[NoSecrets()])) as queue:
        queue.load(guest.export())
        assert outcome(queue.start(), task_id) == "no_target"


class SlowVeto:
    """Has no objection, but does not say so of the task "slow" until the test lets it."""

    def __init__(self):
        self.asked, self.decided = [], threading.Event()

    @hookimpl
    def whoknows_veto(self, turn):
        self.asked.append(turn.task.text)
        return turn.task.text == "slow" and not self.decided.wait(30)


def test_a_slow_veto_holds_up_no_lease_and_no_guest_that_has_passed(worker, guest, send, gate, turn):
    veto, options = SlowVeto(), {"limits": {"lease": 3}}
    queue = worker(FREE, forge=gate, start=False, plugins=[veto], **options)
    first, slow, last = send("first"), send("slow"), send("last")
    running = queue.start().delegate("forge", "long", turn=turn).task_id
    assert outcome(queue, first) == "done"
    eventually(lambda: "slow" in veto.asked)
    worker(FREE, plugins=[veto], **options)
    leases = {each: guest.get(each).lease_until for each in (running, slow, last)}
    eventually(lambda: all(guest.get(each).lease_until > until for each, until in leases.items()))
    veto.decided.set()
    assert (outcome(queue, last), veto.asked) == ("done", ["first", "slow", "last"])


def test_a_closing_worker_leaves_the_rest_of_its_guests_to_others(worker, send):
    veto = SlowVeto()
    queue = worker(FREE, start=False, plugins=[veto], limits={"lease": 600})
    _, last = send("slow"), send("last")
    queue.start()
    eventually(lambda: veto.asked)
    threading.Timer(0.5, veto.decided.set).start()
    queue.close()
    assert (worker(FREE).wait(last, 30).result, veto.asked) == ("done", ["slow"])


def test_an_inbox_that_has_just_started_gets_the_guests_that_waited(worker, send):
    queue = worker(Target("ledger", None), start=False, plugins=[NoSecrets()])
    task_id = send()
    assert queue.start().take("ledger").task_id == task_id
