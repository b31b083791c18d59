"""The store fails under a working queue. Each task gets a clear outcome, and the queue works on."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue

import pytest

from postgres_server import find_program, run_sql
from stores import eventually
from whoknows.errors import StoreError
from whoknows.queue import SourceTurn, Target
from whoknows.store import Database, open_database
from whoknows.store import postgres as postgres_store
from whoknows.store import sqlite as sqlite_store

TURN = SourceTurn("boss")
UNKNOWN = "dispatch_outcome_unknown_after_restart"
STATUSES = "SELECT task_id, status FROM delegations ORDER BY seq"
postgres_only = pytest.mark.parametrize("store", ["postgres"], indirect=True)


class Worker:
    """Does a task at once, unless its text starts with "hold"."""

    def __init__(self):
        self.runs, self.holding, self.go = [], SimpleQueue(), threading.Event()
        self.target = Target("ledger", self.run)

    def run(self, job):
        self.runs.append(job.task[:20])
        if job.task.startswith("hold"):
            self.holding.put(job)
            assert self.go.wait(60)
        return job.task


@pytest.fixture
def worker(open_queue):
    worker = Worker()
    yield worker
    worker.go.set()


def ask(queue, task):
    return queue.delegate("ledger", task, turn=TURN)


def result(queue, receipt):
    task = queue.wait(receipt.task_id, 60)
    return task.result or task.reason


@contextmanager
def full_disk(store):
    """SQLite is given no more pages. PostgreSQL raises its own error for a full disk from a trigger."""
    if "://" in store:
        run_sql(
            store,
            """CREATE FUNCTION no_room() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql;
               CREATE TRIGGER no_room BEFORE INSERT OR UPDATE OF output ON whoknows.delegations
               EXECUTE FUNCTION no_room()""",
        )
        yield
        run_sql(store, "DROP FUNCTION no_room CASCADE")
    else:
        with closing(open_database(store)) as database:
            database.write(lambda tx: tx.execute("PRAGMA max_page_count = 1"))
            yield
            database.write(lambda tx: tx.execute("PRAGMA max_page_count = 1000000"))


def test_a_full_disk_refuses_new_work_and_delays_a_result(open_queue, store, worker, caplog):
    queue, large = open_queue(worker.target, apart=False).start(), "x" * 100_000
    held = ask(queue, f"hold {large}")
    worker.holding.get(timeout=60)
    with full_disk(store):
        refused = ask(queue, large)
        assert (refused.reason, queue.get(refused.task_id)) == ("queue_persist_failed", None)
        worker.go.set()
        eventually(lambda: "cannot be updated yet" in caplog.text)
        assert "full" in caplog.text
        assert queue.get(held.task_id).status == "running"
    assert (result(queue, held), result(queue, ask(queue, large))) == (f"hold {large}", large)
    assert len(worker.runs) == 2


@pytest.mark.parametrize("reads_fail_too", [False, True])
def test_commits_that_succeed_but_report_an_error(open_queue, worker, monkeypatch, reads_fail_too):
    just_lied, write, read = threading.local(), Database.write, Database.read

    def lying_write(database, work, **details):
        before = read(database, STATUSES)
        outcome = write(database, work, **details)
        if before != read(database, STATUSES):
            just_lied.flag = reads_fail_too
            raise StoreError("The commit timed out.")
        return outcome

    def failing_read(database, *query):
        if vars(just_lied).pop("flag", False):
            raise StoreError("The read timed out.")
        return read(database, *query)

    monkeypatch.setattr(Database, "write", lying_write)
    monkeypatch.setattr(Database, "read", failing_read)
    queue = open_queue(worker.target, lease=6).start()
    receipts = [ask(queue, task) for task in "ab"]
    assert {receipt.reason == "queue_persist_failed" for receipt in receipts} == {reads_fail_too}
    assert eventually(lambda: all(ask(queue, task).duplicate for task in "ab"))
    assert [result(queue, receipt) for receipt in receipts] == worker.runs == ["a", "b"]


def test_work_runs_although_its_caller_was_interrupted_just_after_the_commit(open_queue, worker, monkeypatch):
    queue = open_queue(worker.target).start()

    def interrupted_write(database, work, write=Database.write, **details):
        before = database.read(STATUSES)
        outcome = write(database, work, **details)
        if database.read(STATUSES) and not before:
            raise KeyboardInterrupt
        return outcome

    monkeypatch.setattr(Database, "write", interrupted_write)
    with suppress(KeyboardInterrupt):  # Unless upkeep happened to make the commit.
        ask(queue, "a")
    assert (result(queue, ask(queue, "a")), worker.runs) == ("a", ["a"])


@contextmanager
def relay(port, cut_after_commit):
    """Stands before the server. Once the event is set, it loses the answer to one request's commit."""

    def pump(source, sink, doomed, is_upstream):
        with suppress(OSError), source:
            while (data := source.recv(65536)) and (is_upstream or not doomed.is_set()):
                # A new task is sent together with its commit.
                if is_upstream and b"INSERT INTO delegations" in data and cut_after_commit.is_set():
                    cut_after_commit.clear()
                    doomed.set()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client, doomed = listener.accept()[0], threading.Event()
                server = socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, doomed, True), (server, client, doomed, False)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


@postgres_only
def test_a_connection_that_breaks_as_the_server_commits(open_queue, store, postgres, worker):
    cut = threading.Event()
    with relay(postgres.port, cut) as port:
        queue = open_queue(worker.target, store=store.replace(f":{postgres.port}/", f":{port}/")).start()
        cut.set()
        receipt = ask(queue, "a")
        assert (cut.is_set(), receipt.state, receipt.duplicate) == (False, "queued", False)
        assert (result(queue, receipt), worker.runs) == ("a", ["a"])
        queue.close()


@postgres_only
def test_a_server_that_crashes_and_stays_down_for_longer_than_a_lease(open_queue, postgres, worker, caplog):
    lease = 3
    producer = open_queue(lease=lease).start()
    open_queue(worker.target, lease=lease).start()
    held, waiting = ask(producer, "hold"), ask(producer, "waiting")
    worker.holding.get(timeout=60)
    postgres.crash()
    try:
        assert ask(producer, "refused").reason == "queue_persist_failed"
        time.sleep(lease)
    finally:
        postgres.start()
    after = eventually(lambda: (receipt := ask(producer, "after")).state == "queued" and receipt)
    until = time.time() + lease / 2
    eventually(lambda: (producer.get(held.task_id).lease_until or until) >= until)
    worker.go.set()
    assert [result(producer, each) for each in (held, waiting, after)] == ["hold", "waiting", "after"]
    assert worker.runs == ["hold", "waiting", "after"]
    assert postgres.password not in caplog.text


@postgres_only
def test_a_queue_opened_just_after_a_restart_lets_living_workers_renew(open_queue, store, postgres, worker):
    queue = open_queue(worker.target, lease=600).start()
    held = ask(queue, "hold")
    worker.holding.get(timeout=60)
    run_sql(store, "UPDATE whoknows.delegations SET lease_until = 0")  # As after a long outage.
    postgres.crash()
    postgres.start()
    open_queue(lease=600).recover()
    worker.go.set()
    assert result(queue, held) == "hold"


@postgres_only
def test_a_process_that_is_paused_while_it_holds_a_lock_is_cut_off(open_queue, store, worker):
    queue, results = open_queue(worker.target).start(), []

    def paused(transaction):
        transaction.execute("SELECT 1 FROM targets FOR UPDATE")
        if not results:
            results.append(result(queue, ask(queue, "a")))
        transaction.execute("SELECT 1")

    with closing(open_database(store)) as database:
        database.write(paused)
    assert results == ["a"]


@pytest.fixture
def jump(monkeypatch):
    """Moves the store's clock."""
    offset = [0]
    for session in (sqlite_store.SQLiteTransaction, postgres_store.PostgresTransaction):
        monkeypatch.setattr(session, "now", lambda self, now=session.now: now(self) + sum(offset))
    return offset.append


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_jump_of_the_clock_costs_a_living_worker_nothing(open_queue, worker, jump, seconds):
    queues = [open_queue(lease=3).start(), open_queue(worker.target, lease=3).start()]
    held = ask(queues[0], "hold")
    worker.holding.get(timeout=60)

    def await_renewal():
        """Two, between which each queue has had a look at the clock."""
        for _ in range(2):
            last = queues[0].get(held.task_id).renewed_at
            eventually(lambda last=last: queues[0].get(held.task_id).renewed_at != last)

    await_renewal()
    jump(seconds)
    await_renewal()
    worker.go.set()
    assert (result(queues[0], held), worker.runs) == ("hold", ["hold"])


DIES_AT_WORK = """
import os, sys, time
from whoknows.queue import Queue, Target

with Queue([Target("ledger", lambda job: os._exit(7))], name="q", store=sys.argv[1]):
    time.sleep(60)
"""


def test_a_clock_that_is_set_back_does_not_keep_a_dead_workers_task(open_queue, store, worker, jump):
    queue = open_queue(worker.target)
    receipt = ask(queue, "a")
    assert subprocess.run([sys.executable, "-c", DIES_AT_WORK, store]).returncode == 7
    jump(-365 * 86400)
    assert result(queue, receipt) == UNKNOWN
    assert (result(queue.start(), ask(queue, "b")), worker.runs) == ("b", ["b"])


def test_a_clock_that_jumps_past_a_tasks_age_fails_it_until_it_is_retried(open_queue, worker, jump):
    queue = open_queue(worker.target)
    receipt = ask(queue, "a")
    jump(2 * 86400)
    assert result(queue.start(), receipt) == "max_age_exceeded"
    assert result(queue, queue.retry(receipt.task_id)) == "a"


@postgres_only
def test_a_machine_with_a_wrong_clock_cannot_end_anothers_lease(open_queue, worker, monkeypatch):
    queue = open_queue(worker.target).start()
    held = ask(queue, "hold")
    worker.holding.get(timeout=60)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda real=time.time: real() + 30 * 86400)
        open_queue().recover()
    worker.go.set()
    assert result(queue, held) == "hold"


@postgres_only
@pytest.mark.parametrize("worker_stays_up", [False, True])
def test_a_restored_backup_runs_no_task_again_until_a_person_accepts_it(
    open_queue, store, worker, worker_stays_up, caplog
):
    queue = open_queue(worker.target, lease=3)
    receipts = [ask(queue, str(number)) for number in range(20)]
    subprocess.run([find_program("pg_dump"), "--schema=whoknows", "-Fc", "--file=dump", store], check=True)
    assert result(queue.start(), receipts[-1]) == "19"
    if not worker_stays_up:
        queue.close()
    restore = [find_program("pg_restore"), "--clean", "--single-transaction", f"--dbname={store}", "dump"]
    eventually(lambda: subprocess.run(restore).returncode == 0)  # It may lose a deadlock with the worker.

    if not worker_stays_up:
        queue = open_queue(worker.target, lease=3)
        with pytest.raises(StoreError, match="restored backup"):
            queue.start()
    new = eventually(lambda: (receipt := ask(queue, "new")).state == "queued" and receipt)
    assert queue.wait(new.task_id, timeout=0.1).status == "waiting"
    eventually(lambda: not worker_stays_up or "restored backup" in caplog.text)
    assert len(worker.runs) == 20

    for receipt in receipts:
        queue.cancel(receipt.task_id)
    run_sql(store, "SELECT whoknows.accept_restore()")
    assert (result(queue.start(), new), worker.runs[20:]) == ("new", ["new"])
