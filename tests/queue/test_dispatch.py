"""How stored work gets run, and how it ends."""

import asyncio
import contextvars
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import apsw
import pytest

from stores import eventually
from whoknows.errors import StoreError, UsageError
from whoknows.hooks import hookimpl
from whoknows.queue import Limits, NotSubmitted, Queue, SourceTurn, Target


def echo(job):
    return job.prompt


def raising(error):
    def run(job):
        raise error

    return run


def until_cancelled(job):
    cancelled = threading.Event()
    job.on_cancel(cancelled.set)
    cancelled.wait(30)
    return ""


def send(queue, turn, *tasks, to="ledger"):
    return [queue.delegate(to, task, turn=turn).task_id for task in tasks]


@pytest.fixture
def no_polling(monkeypatch):
    """With this and a long lease, only an event can wake a queue."""
    monkeypatch.setattr("whoknows.queue.runner.TICK", 3600)
    return {"lease": 36000}


def test_busy_wakeup_runs_waiting_work_in_order(make_queue, turn, gate, no_polling):
    queue = make_queue(ledger=gate, limits=no_polling)
    receipts = [queue.delegate("ledger", task, turn=turn) for task in "abcd"]
    assert [receipt.reason for receipt in receipts] == ["accepted"] + ["target_busy"] * 3
    assert queue.get(receipts[-1].task_id).attempts == 0
    gate.open()
    assert queue.wait(receipts[-1].task_id).attempts == 1
    assert [job.task for job in gate.jobs] == list("abcd")


def test_busy_wakeup_crosses_queues_in_both_directions(make_queue, turn, gate, no_polling, apart):
    make_queue(name="support", ledger=gate, limits=no_polling)
    producer = make_queue(name="support", limits=no_polling, apart=apart)
    *_, last = send(producer, turn, "a", "b")
    gate.started()
    assert producer.wait(last, timeout=0.01).state == "queued"
    gate.open()
    assert producer.wait(last, timeout=30).result == "did b"


def test_work_that_arrives_just_as_the_target_finishes_is_run_once(make_queue, turn, no_polling, apart):
    done, busy = [], threading.Lock()

    def run(job):
        assert busy.acquire(blocking=False)
        done.append(job.task)
        busy.release()
        return ""

    queues = [make_queue(name="support", ledger=run, limits=no_polling, apart=apart) for _ in "12"]

    def ask(number):
        queue = queues[number % 2]
        return queue.wait(*send(queue, turn, str(number)), timeout=30).state

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, range(200))) == {"completed"}
    assert sorted(map(int, done)) == list(range(200))


def test_a_target_runs_as_much_as_its_capacity(make_queue, turn, gate):
    queue = make_queue(Target("ledger", gate, capacity=2))
    *_, third = send(queue, turn, "a", "b", "c")
    assert {gate.started().task, gate.started().task} == {"a", "b"}
    assert queue.get(third).reason == "target_busy"


def test_a_per_thread_target_has_a_line_for_each_thread(make_queue, gate):
    queue = make_queue(Target("ledger", gate, per_thread=True), start=False)
    ids = [
        queue.delegate("ledger", task, turn=SourceTurn("boss", task[0])).task_id
        for task in ("x1", "x2", "y1")
    ]
    queue.start()
    assert {gate.started().task, gate.started().task} == {"x1", "y1"}
    assert queue.get(ids[1]).status == "waiting"


def test_unnamed_queues_never_run_each_others_work(make_queue, turn):
    idle = make_queue(start=False, researcher=lambda job: "mine")
    other = make_queue(researcher=lambda job: "theirs")
    [task_id] = send(idle, turn, "a", to="researcher")
    other.wait(*send(other, turn, "b", to="researcher"))
    assert idle.get(task_id).status == "waiting"
    assert idle.start().wait(task_id).result == "mine"


def test_a_queue_started_for_one_thread_leaves_the_others_work(make_queue):
    queues = {thread: make_queue(name="s", start=False, ledger=lambda _, by=thread: by) for thread in "xy"}
    ids = {
        thread: queues["x"].delegate("ledger", "a", turn=SourceTurn("boss", thread)).task_id
        for thread in "yx"
    }
    assert queues["x"].start("x").start().wait(ids["x"]).result == "x"
    assert queues["x"].get(ids["y"]).status == "waiting"
    assert queues["y"].start("y").wait(ids["y"]).result == "y"


def test_opening_a_store_starts_nothing(make_queue, turn, gate):
    [task_id] = send(make_queue(name="support", start=False, ledger=gate), turn, "a")
    assert make_queue(name="support", start=False, ledger=gate).wait(task_id, 0.05).status == "waiting"


def test_dispatch_is_accepted_only_after_submission_and_the_ownership_mark(make_queue, turn):
    seen = []

    class Witness:
        @hookimpl
        def whoknows_dispatch_accepted(self, task_id):
            seen.append(("accepted", queue.get(task_id).status))

    def submit(job):
        seen.append(("submitted", queue.get(job.task_id).status))
        return "ticket"

    queue = make_queue(Target("ledger", lambda job: job.handle, submit=submit), plugins=[Witness()])
    assert queue.wait(*send(queue, turn, "a")).result == "ticket"
    assert seen == [("submitted", "dispatching"), ("accepted", "running")]


def test_submitted_work_that_cannot_be_marked_is_stopped_and_not_accepted(make_queue, turn, observer, gate):
    stopped = threading.Event()

    def submit(job):
        make_queue(start=False).cancel(job.task_id)
        job.on_cancel(stopped.set)

    queue = make_queue(Target("ledger", gate, submit=submit))
    send(queue, turn, "a")
    assert stopped.wait(30)
    queue.close()
    assert observer.accepted == gate.jobs == []


def test_late_dispatch_failure_reaches_the_error_hook_and_is_not_retried(make_queue, turn, observer):
    error = ConnectionResetError()
    queue = make_queue(ledger=raising(error))
    task = queue.wait(*send(queue, turn, "a"))
    assert (task.reason, task.attempts) == ("dispatch_failed", 1)
    assert (observer.accepted, observer.errors.get_nowait()) == ([task.task_id], (task.task_id, error))


def test_retry_expiry_ends_a_submission_that_keeps_failing(make_queue, turn, observer):
    queue = make_queue(Target("ledger", echo, submit=raising(NotSubmitted())))
    task = queue.wait(*send(queue, turn, "a"))
    assert (task.reason, task.attempts) == ("retry_limit_exceeded", 3)
    assert (observer.accepted, observer.errors.qsize()) == ([], 3)


def test_a_failed_submission_keeps_its_place_in_line(make_queue, turn):
    tries = []

    def submit(job):
        tries.append(job.task)
        if len(tries) == 1:
            raise NotSubmitted

    queue = make_queue(Target("ledger", echo, submit=submit), start=False)
    _, last = send(queue, turn, "a", "b")
    queue.start().wait(last)
    assert tries == ["a", "a", "b"]


def test_age_expiry_ends_waiting_and_running_work(make_queue, turn, gate):
    queue = make_queue(ledger=gate, limits={"age": 0.3, "lease": 0.6})
    assert [queue.wait(task_id).reason for task_id in send(queue, turn, "a", "b")] == ["max_age_exceeded"] * 2
    assert len(gate.jobs) <= 1


def test_work_past_its_age_is_not_started(make_queue, turn, gate):
    queue = make_queue(name="support", start=False, ledger=gate, limits={"age": 1e-6})
    [task_id] = send(queue, turn, "a")
    assert (queue.start().wait(task_id).reason, gate.jobs) == ("max_age_exceeded", [])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "misbehave",
    [raising(ValueError()), raising(asyncio.CancelledError()), lambda job: sys.exit(), lambda job: None],
)
async def test_a_thrown_drain_ends_one_task_and_the_batch_goes_on(make_queue, turn, misbehave, is_async):
    def run(job):
        return misbehave(job) if job.task == "bad" else "ok"

    async def arun(job):
        return run(job)

    queue = make_queue(start=False, ledger=arun if is_async else run)
    receipts = [await queue.adelegate("ledger", task, turn=turn) for task in ("a", "bad", "c")]
    async with queue:
        tasks = [await queue.await_task(receipt.task_id) for receipt in receipts]
    assert [task.result or task.reason for task in tasks] == ["ok", "dispatch_failed", "ok"]


def test_observers_that_raise_change_nothing(make_queue, turn):
    class Broken:
        @hookimpl
        def whoknows_event(self):
            raise RuntimeError

        @hookimpl
        def whoknows_dispatch_accepted(self):
            raise RuntimeError

    queue = make_queue(ledger=echo, plugins=[Broken()])
    assert queue.wait(*send(queue, turn, "a")).result == "a"


def test_an_oversized_result_fails_by_name(make_queue, turn):
    queue = make_queue(ledger=lambda job: "x" * 101, limits={"size": 100})
    assert queue.wait(*send(queue, turn, "a")).reason == "result_too_large"


def test_a_worker_that_takes_ten_leases_runs_once(make_queue, turn):
    def slow(job):
        time.sleep(5)
        return "done"

    queues = [
        make_queue(Target("ledger", slow, retry_safe=True), name="s", limits={"lease": 0.5}, apart=True)
        for _ in "12"
    ]
    task = queues[0].wait(*send(queues[0], turn, "a"))
    assert (task.result, task.attempts) == ("done", 1)


@pytest.mark.parametrize("slow", ["event", "error", "on_cancel"])
def test_one_queues_slow_code_costs_another_queue_nothing(make_queue, turn, gate, slow):
    """Its calls never return here, while the other queue's tasks outlive several leases."""
    stuck, released, lease = threading.Event(), threading.Event(), {"lease": 1.5}

    def hang_if(kind):
        if kind == slow:
            stuck.set()
            released.wait(60)

    class Hooks:
        @hookimpl
        def whoknows_event(self, data):
            if data["reason"] == "timed_out":
                hang_if("event")

        @hookimpl
        def whoknows_dispatch_error(self):
            hang_if("error")

    def overrun(job):
        job.on_cancel(lambda: hang_if("on_cancel"))
        return released.wait(60) and ""

    healthy = make_queue(Target("ledger", gate, capacity=4), name="healthy", limits=lease)
    rescuer = make_queue(name="healthy", limits=lease, apart=True)
    troubled = make_queue(
        Target("ledger", overrun, capacity=100, timeout=0.1), plugins=[Hooks()], limits=lease
    )
    try:
        ids = send(healthy, turn, *"abcd")
        overdue = send(troubled, turn, *map(str, range(100)))
        assert stuck.wait(30)
        assert {troubled.wait(task_id, 30).reason for task_id in overdue} == {"timed_out"}
        first_lease = rescuer.get(ids[0]).lease_until
        eventually(lambda: rescuer.get(ids[0]).renewed_at > first_lease, seconds=20)
        gate.open()
        assert [rescuer.wait(task_id, 30).state for task_id in ids] == ["completed"] * 4
    finally:
        released.set()


def test_cancelled_work_keeps_its_slot_until_it_stops(make_queue, turn, gate):
    queue = make_queue(ledger=gate)
    running, dropped, last = send(queue, turn, "a", "b", "c")
    job = gate.started()
    assert [queue.cancel(task_id).reason for task_id in (running, dropped)] == ["cancelled"] * 2
    assert (job.cancelled, queue.get(last).status) == (True, "waiting")
    with pytest.raises(UsageError, match="not stopped yet"):
        queue.retry(running)
    gate.open()
    queue.wait(last)
    assert (queue.get(running).result, queue.cancel(last).result) == (None, "did c")
    assert (queue.get(running).late_result, queue.get(last).late_result) == ("did a", None)
    assert [job.task for job in gate.jobs] == ["a", "c"]


def test_a_cancellation_from_elsewhere_reaches_the_job(make_queue, turn, gate, no_polling, apart):
    stopped = threading.Event()
    [task_id] = send(make_queue(ledger=gate, limits=no_polling), turn, "a")
    gate.started().on_cancel(stopped.set)
    make_queue(start=False, apart=apart).cancel(task_id)
    assert stopped.wait(30)


def test_a_timeout_stops_async_work_and_frees_the_target(make_queue, turn, observer):
    async def run(job):
        return await asyncio.sleep(3600 if job.task == "hang" else 0, "ok")

    queue = make_queue(Target("ledger", run, timeout=0.3), limits={"lease": 0.6})
    hung, after = map(queue.wait, send(queue, turn, "hang", "b"))
    assert (hung.reason, after.result) == ("timed_out", "ok")
    assert isinstance(observer.errors.get(timeout=30)[1], TimeoutError)


def test_a_chain_passes_results_on_and_a_retry_resumes_at_the_failed_step(make_queue, turn):
    runs = []

    def run(job):
        runs.append(job.target)
        if runs == ["ledger", "quill"]:
            raise RuntimeError
        return f"{job.task}({job.previous})"

    queue = make_queue(ledger=run, quill=run, forge=run)
    receipt = queue.delegate("ledger", "a", then=[("quill", "b"), ("forge", "c")], turn=turn)
    failed = queue.wait(receipt.task_id)
    assert (failed.reason, failed.target, failed.result) == ("dispatch_failed", "quill", None)
    queue.retry(receipt.task_id)
    assert queue.wait(receipt.task_id).result == "c(b(a(None)))"
    assert runs == ["ledger", "quill", "quill", "forge"]
    with pytest.raises(UsageError, match="completed"):
        queue.retry(receipt.task_id)


def test_an_unnamed_queues_task_is_for_that_queue_alone_to_retry(make_queue, turn):
    queue = make_queue(ledger=raising(RuntimeError()))
    task = queue.wait(*send(queue, turn, "a"))
    assert not task.can_be_retried
    with pytest.raises(UsageError, match="another queue, which has no name"):
        make_queue().retry(task.task_id)
    assert queue.get(task.task_id).revision == task.revision


def test_the_warning_that_work_may_have_run_survives_a_retry_and_a_cancel(make_queue, turn):
    with make_queue(name="support", ledger=echo, quill=raising(RuntimeError())) as worker:
        failed = worker.wait(*send(worker, turn, "a", to="quill"))
        worker.register(Target("editor", None))
        chain = worker.delegate("ledger", "a", then=[("editor", "b")], turn=turn)
        eventually(lambda: worker.get(chain.task_id).step == 1)
    person = make_queue(name="support")
    person.retry(failed.task_id)
    ids = [failed.task_id, chain.task_id, *send(person, turn, "never started")]
    shown = [person.cancel(task_id).redacted() for task_id in ids]
    assert [(each["canBeRetried"], each["mayHaveRun"]) for each in shown] == [
        (True, True),
        (True, False),
        (True, False),
    ]


def test_work_for_a_withdrawn_target_fails(make_queue, turn, gate):
    queue = make_queue(ledger=gate, quill=echo)
    chain = queue.delegate("ledger", "a", then=[("quill", "b")], turn=turn).task_id
    [waiting] = send(queue, turn, "c")
    queue.unregister("ledger")
    queue.unregister("quill")
    gate.open()
    assert [queue.wait(task_id).reason for task_id in (chain, waiting)] == ["target_missing"] * 2


def test_closing_settles_unnamed_work_and_keeps_a_result_that_still_comes(make_queue, turn, gate):
    queue = make_queue(ledger=gate)
    ids = send(queue, turn, "a", "b")
    job = gate.started()
    queue.close(grace=0)
    reasons = [make_queue(start=False).get(task_id).reason for task_id in ids]
    assert (reasons, job.cancelled) == (
        ["dispatch_outcome_unknown_after_restart", "source_turn_failed"],
        True,
    )
    gate.open()
    reader = make_queue(start=False)
    assert eventually(lambda: reader.get(ids[0]).late_result) == "did a"
    assert reader.get(ids[0]).state == "failed"


async def test_closing_tells_those_who_wait_for_named_work(make_queue, turn):
    queue = make_queue(name="support", start=False, ledger=echo)
    waiting = asyncio.create_task(queue.await_task(*send(queue, turn, "a")))
    await asyncio.sleep(0)
    queue.close()
    with pytest.raises(StoreError, match="closed"):
        await waiting


async def test_async_work_runs_in_the_callers_loop_and_context(turn):
    user, loop = contextvars.ContextVar("user"), asyncio.get_running_loop()

    async def run(job):
        back = await queue.adelegate("ledger", "Again", turn=SourceTurn("quill"))
        return f"{user.get()} {asyncio.get_running_loop() is loop} {back.reason}"

    async with Queue([Target("ledger", run)], store=":memory:") as queue:
        user.set("ada")
        receipt = await queue.adelegate("ledger", "a", turn=turn)
        assert (await queue.await_task(receipt.task_id)).result == "ada True too_deep"


async def test_an_async_wait_can_time_out_without_ending_the_task(make_queue, turn, gate):
    queue = make_queue(ledger=gate)
    [task_id] = send(queue, turn, "a")
    assert (await queue.await_task(task_id, 0.01)).state == "queued"
    gate.open()
    assert (await queue.await_task(task_id)).result == "did a"


def test_status_events_follow_the_whole_life(make_queue, turn, observer):
    with make_queue(ledger=echo) as queue:
        queue.wait(*send(queue, turn, "a"))
        send(queue, turn, "a", to="nobody")
    assert {name for name, _ in observer.events} == {"delegation.status"}
    statuses = [data["status"] for _, data in observer.events]
    assert statuses == ["waiting", "dispatching", "running", "completed", "refused"]


def test_metadata_redaction_keeps_text_out_of_events_logs_and_reprs(make_queue, turn, observer, caplog):
    caplog.set_level(logging.INFO)
    queue = make_queue(ledger=echo, quill=raising(ValueError("SECRET")))
    details = {"context": "SECRET", "options": {"k": "SECRET"}, "then": [("quill", "SECRET")]}
    task = queue.wait(queue.delegate("ledger", "SECRET", turn=turn, **details).task_id)
    assert task.reason == "dispatch_failed"
    assert "SECRET" not in f"{observer.events} {caplog.text} {task} {task.request} {task.redacted()}"


@pytest.mark.parametrize("store", ["store.db"])
def test_text_is_erased_with_its_receipt_while_the_store_is_open(make_queue, turn):
    def is_on_disk():
        # By another process, because closing a file would drop this one's locks on it.
        return not subprocess.run(["grep", "-rq", "SECRET", "."]).returncode

    queue = make_queue(name="support", start=False, ledger=echo, limits={"keep": 0.01})
    [task_id] = send(queue, turn, "SECRET")
    queue.cancel(task_id)
    assert is_on_disk()
    eventually(lambda: queue.recover() or not queue.get(task_id))
    assert not is_on_disk()


@pytest.mark.parametrize("store", ["store.db"])
def test_no_query_on_the_way_of_a_task_reads_the_whole_line(make_queue, turn, no_polling, monkeypatch):
    """Counts SQLite's own steps, which do not depend on the machine."""
    steps = []

    def count_steps(connection):
        connection.set_progress_handler(lambda: bool(steps.append(1)), 10)

    # As a connection opens, because later a thread of the queue may be using it.
    monkeypatch.setattr(apsw, "connection_hooks", [count_steps])

    def steps_for_one_task(backlog):
        name = f"line{backlog}"
        inbox = Target("ledger", None)
        queue = make_queue(inbox, name=name, start=False, limits=no_polling)
        send(queue, turn, "a")
        document = queue.export()
        item = document["pending"]["default"][-1]
        document["pending"] = {
            "default": [item | {"taskId": f"{backlog:032}{n:032}"} for n in range(backlog)]
        }
        queue.load(document)
        queue.delay("ledger")
        steps.clear()
        send(queue, turn, "b")
        queue.recover()
        assert queue.take("ledger")
        worker = make_queue(name=name, ledger=until_cancelled)
        worker.close(grace=0)
        counted = len(steps)
        queue.close()
        return counted

    assert steps_for_one_task(1) * 3 > steps_for_one_task(9990)


def test_a_long_line_stops_at_its_limit_exactly(make_queue, turn, apart):
    queues = [
        make_queue(name="support", start=False, ledger=echo, limits={"backlog": 230}, apart=apart)
        for _ in "12"
    ]
    reasons = [queues[n % 2].delegate("ledger", str(n), turn=turn).reason for n in range(240)]
    assert reasons == ["accepted"] * 230 + ["too_many"] * 10


def test_a_request_that_is_refused_spares_those_that_share_its_commit(make_queue, turn):
    queue = make_queue(name="support", start=False, ledger=echo)

    def ask(number):
        [task_id] = send(queue, turn, str(number))
        with pytest.raises(UsageError, match="Cannot approve"):
            queue.approve(task_id)
        return queue.cancel(task_id).reason

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(48))) == ["cancelled"] * 48


def test_concurrent_callers_work_runs_in_the_order_in_which_it_was_stored(make_queue, turn):
    """Requests, results and cancellations share commits here, in every mixture."""
    runs = []
    queue = make_queue(name="support", ledger=lambda job: runs.append(job.task_id) or "")

    def ask(number):
        [task_id] = send(queue, turn, str(number))
        return queue.cancel(task_id) if number % 5 == 0 else queue.wait(task_id, 60 * (number % 3 == 0))

    with ThreadPoolExecutor(6) as pool:
        cancelled = {task.task_id for task in pool.map(ask, range(150)) if task.reason == "cancelled"}
    tasks = [queue.wait(task.task_id) for task in reversed(queue.tasks(limit=None))]
    assert {task.task_id for task in tasks if task.state == "failed"} == cancelled
    assert [each for each in runs if each not in cancelled] == [t.task_id for t in tasks if t.result == ""]


def test_many_queues_share_their_threads_and_hear_only_of_their_own_tasks(store, turn):
    class Tenant:
        def __init__(self, name):
            self.queues = set()
            targets, limits = [Target("editor", None)], Limits(age=1)
            self.queue = stack.enter_context(
                Queue(targets, name=name, store=store, plugins=[self], limits=limits)
            )

        @hookimpl
        def whoknows_event(self, data):
            self.queues.add(data["queue"])

    def upkeep_threads():
        return {
            each for each in threading.enumerate() if each.name in ("whoknows-upkeep", "whoknows-listener")
        }

    before = upkeep_threads()
    with ExitStack() as stack:
        tenants = [Tenant(f"tenant {number}") for number in range(30)]
        never_taken = [send(each.queue, turn, "a", to="editor")[0] for each in tenants]
        assert len(upkeep_threads() - before) <= 2
        with tenants.pop(0).queue as leaving:
            leaving.cancel(never_taken[0])
        for tenant, task_id in zip(tenants, never_taken[1:], strict=True):
            assert tenant.queue.wait(task_id).reason == "max_age_exceeded"
    assert [tenant.queues for tenant in tenants] == [{tenant.queue.name} for tenant in tenants]
    eventually(lambda: upkeep_threads() <= before)
