import threading
import time

import pytest

from stores import eventually
from whoknows.errors import UsageError
from whoknows.hooks import hookimpl
from whoknows.queue import SourceTurn, Target
from whoknows.queue.runner import Runner


class Approver:
    def __init__(self, answer):
        self.answer = answer

    @hookimpl
    def whoknows_approve(self, job):
        return self.answer(job) if callable(self.answer) else self.answer


@pytest.fixture
def runs():
    return []


@pytest.fixture
def targets(runs):
    def run(job):
        runs.append(job.target)
        if job.task == "fail":
            raise RuntimeError
        return "done"

    return Target("paid", run, cost="metered"), Target("stranger", run, cost="unknown"), Target("free", run)


@pytest.mark.parametrize("to", ["paid", "stranger"])
def test_approvals_hold_work_until_a_yes(make_queue, targets, runs, turn, to):
    queue = make_queue(*targets)
    receipt = queue.delegate(to, "a", turn=turn)
    assert (receipt.state, receipt.reason) == ("queued", "awaiting_approval")
    assert (queue.wait(receipt.task_id, stop_for_approval=True).status, runs) == ("awaiting_approval", [])
    make_queue(start=False).approve(receipt.task_id)
    assert queue.wait(receipt.task_id).result == "done"


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ([True], "done"),
        ([None, True], "done"),
        ([None], "awaiting_approval"),
        ([False], "approval_denied"),
        ([True, False], "approval_denied"),
        ([False, True], "approval_denied"),
        ([True, lambda job: 1 / 0], "approval_unavailable"),
        (["yes"], "approval_unavailable"),
    ],
)
def test_every_approver_has_a_say_and_an_error_is_a_no(make_queue, targets, turn, answers, outcome):
    queue = make_queue(*targets, plugins=map(Approver, answers))
    task = queue.wait(queue.delegate("paid", "a", turn=turn).task_id, stop_for_approval=True)
    assert (task.result or task.reason) == outcome


def test_silence_until_expiry_is_a_no(make_queue, targets, runs, turn):
    queue = make_queue(*targets, limits={"age": 0.05, "lease": 0.6})
    task = queue.wait(queue.delegate("paid", "a", turn=turn).task_id)
    assert (task.reason, runs) == ("approval_unavailable", [])


def test_a_yes_after_expiry_is_too_late(make_queue, targets, turn):
    queue = make_queue(*targets, name="support", start=False, limits={"age": 1e-6})
    assert queue.approve(queue.delegate("paid", "a", turn=turn).task_id).reason == "approval_unavailable"


def test_repeating_rerouting_chaining_and_retrying_never_get_round_a_denial(make_queue, targets, runs, turn):
    queue = make_queue(*targets)
    denied = queue.deny(queue.delegate("paid", "a", turn=turn).task_id)
    attempts = [
        queue.delegate("paid", "a", turn=turn),
        queue.delegate("free", "a", turn=turn),
        queue.delegate(lambda: "free", "a", turn=turn, context="Please"),
        queue.delegate("free", "b", then=[("free", "a")], turn=turn),
    ]
    assert {(receipt.state, receipt.reason) for receipt in attempts} == {("failed", "approval_denied")}
    for decide in (queue.retry, queue.approve):
        with pytest.raises(UsageError, match="approval_denied"):
            decide(denied.task_id)
    assert runs == []
    assert queue.delegate("paid", "a", turn=SourceTurn("boss")).reason == "awaiting_approval"


def test_each_step_of_a_chain_needs_its_own_yes(make_queue, targets, runs, turn):
    queue = make_queue(*targets)
    task_id = queue.delegate("paid", "a", then=[("paid", "b"), ("free", "c")], turn=turn).task_id
    queue.approve(task_id, step=0)
    assert queue.wait(task_id, stop_for_approval=True).step == 1
    with pytest.raises(UsageError, match="another step"):
        queue.approve(task_id, step=0)
    assert (queue.deny(task_id).reason, runs) == ("approval_denied", ["paid"])


def test_a_retry_needs_a_new_yes(make_queue, targets, turn):
    queue = make_queue(*targets)
    task = queue.wait(queue.approve(queue.delegate("paid", "fail", turn=turn).task_id).task_id)
    assert queue.retry(task.task_id).status == "awaiting_approval"


def test_an_old_answer_cannot_land_on_a_retry_of_the_same_step(make_queue, targets, turn):
    queue = make_queue(*targets)
    shown = queue.get(queue.delegate("paid", "fail", turn=turn).task_id)
    failed = queue.wait(queue.approve(shown.task_id, revision=shown.revision).task_id)
    queue.retry(failed.task_id, revision=failed.revision)
    for answer in (queue.approve, queue.deny):
        with pytest.raises(UsageError, match="changed since it was shown"):
            answer(shown.task_id, revision=shown.revision)
    queue.cancel(shown.task_id)
    with pytest.raises(UsageError, match="changed since it was shown"):
        queue.retry(failed.task_id, revision=failed.revision)


def test_a_retry_from_elsewhere_is_put_to_the_workers_approver_even_after_a_yes(
    make_queue, targets, runs, turn
):
    with make_queue(*targets, name="support", plugins=[Approver(True)]) as worker:
        task = worker.wait(worker.delegate("paid", "fail", turn=turn).task_id)
    person = make_queue(apart=True)
    person.approve(person.retry(task.task_id).task_id)
    worker = make_queue(*targets, name="support", plugins=[Approver(False)])
    assert (worker.wait(task.task_id).reason, runs) == ("approval_denied", ["paid"])


def test_another_process_cannot_declare_a_workers_target_free(make_queue, targets, runs, turn):
    worker = make_queue(*targets, name="support")
    task_id = make_queue(name="support", start=False, paid=str).delegate("paid", "a", turn=turn).task_id
    assert (worker.wait(task_id, stop_for_approval=True).status, runs) == ("awaiting_approval", [])


def test_closing_waits_for_an_approver_that_is_still_deciding(make_queue, targets):
    def refuse_slowly(job):
        time.sleep(0.1)
        return False

    queue = make_queue(*targets, name="support", plugins=[Approver(refuse_slowly)])
    task_id = queue.delegate("paid", "a", turn=SourceTurn("boss")).task_id
    queue.close()
    assert make_queue(name="support").get(task_id).reason == "approval_denied"


@pytest.mark.parametrize(("answer", "outcome"), [(False, "approval_denied"), (None, "done"), (True, "done")])
def test_a_persons_yes_waits_for_a_slow_approver(make_queue, targets, runs, turn, apart, answer, outcome):
    decided = threading.Event()
    queue = make_queue(*targets, name="support", plugins=[Approver(lambda job: decided.wait(30) and answer)])
    task_id = queue.delegate("paid", "a", turn=turn).task_id
    make_queue(*targets, name="support", apart=apart).approve(task_id)
    assert (queue.get(task_id).status, runs) == ("waiting", [])
    decided.set()
    task = queue.wait(task_id)
    assert (task.result or task.reason) == outcome


def test_the_approver_of_a_queue_that_only_delegates_may_outlast_a_lease(make_queue, targets, runs, turn):
    decided = threading.Event()
    worker = make_queue(*targets, name="support", apart=True)
    approver = Approver(lambda job: not decided.wait(30))
    source = make_queue(name="support", start=False, plugins=[approver], limits={"lease": 3})
    task_id = source.delegate("paid", "a", turn=turn).task_id
    reserved = worker.approve(task_id)
    eventually(lambda: worker.get(task_id).lease_until > reserved.lease_until)
    decided.set()
    assert (worker.wait(task_id).reason, runs) == ("approval_denied", [])


def test_work_whose_queue_closed_during_its_review_goes_to_the_next_workers_approver(
    make_queue, targets, turn
):
    decided = threading.Event()
    queue = make_queue(*targets, name="support", plugins=[Approver(lambda job: decided.wait(30))])
    task_id = queue.delegate("paid", "a", turn=turn).task_id
    queue.close(grace=0)
    decided.set()
    successor = make_queue(*targets, name="support", plugins=[Approver(False)])
    assert successor.wait(task_id, timeout=10).reason == "approval_denied"


def test_a_renewal_during_a_close_does_not_take_back_the_review_that_was_given_up(
    make_queue, targets, turn, monkeypatch
):
    def renew_then_deactivate(runner, worker):
        runner._renewed_at = 0.0
        runner._renew()
        deactivate(runner, worker)

    decided, deactivate = threading.Event(), Runner._deactivate
    queue = make_queue(*targets, name="support", plugins=[Approver(lambda job: decided.wait(30))])
    task_id = queue.delegate("paid", "a", turn=turn).task_id
    monkeypatch.setattr(Runner, "_deactivate", renew_then_deactivate)
    queue.close(grace=0)
    decided.set()
    assert make_queue(start=False).get(task_id).lease_until <= time.time()


def test_work_that_is_with_the_approvers_counts_towards_the_backlog(make_queue, targets, turn):
    decided = threading.Event()
    queue = make_queue(*targets, plugins=[Approver(lambda job: decided.wait(30))], limits={"backlog": 1})
    reasons = [queue.delegate("paid", task, turn=turn).reason for task in "ab"]
    decided.set()
    assert reasons == ["awaiting_approval", "too_many"]
