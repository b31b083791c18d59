import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stores import eventually
from whoknows.queue.threads import Errands, GroupCommit, Threads


def test_writers_that_arrive_during_a_commit_share_the_next():
    batches, arriving = [], threading.Barrier(8, timeout=30)

    def commit(batch):
        batches.append(batch)
        time.sleep(0.1)

    def write(number):
        arriving.wait()
        group.join(number)

    group = GroupCommit(commit)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(8)))
    assert len(batches) <= 4
    assert sorted(number for batch in batches for number in batch) == list(range(8))


def test_an_interrupted_commit_does_not_strand_the_next_writer():
    committed = []

    def commit(batch):
        if batch == ["first"]:
            threads.submit(group.join, "next")
            time.sleep(0.05)
            raise KeyboardInterrupt
        committed.extend(batch)

    group = GroupCommit(commit)
    with ThreadPoolExecutor(1) as threads, pytest.raises(KeyboardInterrupt):
        group.join("first")
    assert committed == ["next"]


def test_a_series_keeps_its_order_and_outlives_an_errand_that_exits():
    errands, done = Errands(Threads()), []
    errands.run_in_series("hooks", sys.exit)
    for number in range(200):
        errands.run_in_series("hooks", lambda number=number: done.append(number))
    errands.wait(30, more_to_come=lambda: False)
    assert done == list(range(200))


def test_no_job_waits_for_a_thread_and_idle_threads_end(monkeypatch):
    monkeypatch.setattr("whoknows.queue.threads.LINGER", 0.001)
    threads, used = Threads(), set()
    for _ in range(50):
        together = threading.Barrier(5, timeout=30)
        for _ in range(4):
            threads.run(lambda together=together: (used.add(threading.current_thread()), together.wait()))
        together.wait()
    eventually(lambda: not any(thread.is_alive() for thread in used))
