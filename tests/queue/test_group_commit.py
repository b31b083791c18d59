import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stores import eventually
from whoknows.queue.group_commit import GroupCommit
from whoknows.queue.threads import Threads


def test_writers_that_arrive_during_a_commit_share_the_next():
    group, batches = GroupCommit(), []

    def commit(batch):
        batches.append(batch)
        eventually(lambda: len(batches) > 1 or len(batch) + len(group._waiting) == 8)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: group.join(number, commit), range(8)))
    assert len(batches) <= 2
    assert sorted(number for batch in batches for number in batch) == list(range(8))


def test_an_interrupted_commit_does_not_strand_the_next_writer():
    group, committed = GroupCommit(), []

    def interrupted(batch):
        pool.submit(group.join, "next", committed.extend)
        eventually(lambda: group._waiting)
        raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        group.join("first", interrupted)
    assert committed == ["next"]


def test_no_job_waits_for_a_thread_and_idle_threads_end(monkeypatch):
    monkeypatch.setattr("whoknows.queue.threads.LINGER", 0.001)
    threads, used = Threads(), set()
    for _ in range(50):
        together = threading.Barrier(5, timeout=30)
        for _ in range(4):
            threads.run(lambda together=together: (used.add(threading.current_thread()), together.wait()))
        together.wait()
    eventually(lambda: not any(thread.is_alive() for thread in used))
