"""A store that is used without end stops growing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from postgres_server import run_sql
from stores import eventually
from whoknows.queue import Queue, SourceTurn, Target
from whoknows.store import open_database

TASKS = 100
SCHEMA_BYTES = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"


@pytest.mark.timeout(1800)
def test_receipts_their_timelines_and_dead_targets_are_pruned(open_queue, store, size):
    queue = open_queue(Target("ledger", lambda job: job.task, capacity=8), keep=0.01).start()

    def delegate(number):
        assert (
            queue.delegate("ledger", f"{number:500}", turn=SourceTurn("boss", str(number))).state == "queued"
        )

    def bytes_after_a_wave():
        with Queue([Target("guest", str)], store=store), ThreadPoolExecutor(8) as pool:
            list(pool.map(delegate, range(TASKS)))
        eventually(lambda: queue.recover() or not queue.tasks(limit=1))
        if "://" in store:
            run_sql(store, "VACUUM whoknows.delegations, whoknows.targets")  # As autovacuum does, less often.
            return run_sql(store, SCHEMA_BYTES)[0][0]
        return database.read("PRAGMA page_count")[0][0] * database.read("PRAGMA page_size")[0][0]

    with closing(open_database(store)) as database:
        sizes = [bytes_after_a_wave() for _ in range(size(10, 300))]
        assert database.read("SELECT name FROM targets") == [("ledger",)]
    print(f"{TASKS * len(sizes)} tasks: {sizes[0]} bytes at first, {max(sizes)} at most")
    assert max(sizes) < sizes[0] + 5 * TASKS * 1000  # A task takes over 1,000 bytes.
