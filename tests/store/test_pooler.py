"""Behind PgBouncer in transaction mode, where every transaction may get another client's session."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pooler import find_pgbouncer, pooler
from postgres_server import run_sql
from whoknows import Team
from whoknows.queue import Limits, Queue, SourceTurn, Target
from whoknows.store import open_database
from whoknows_testing import NoEncoder

SESSION_STATE = """
    SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT pg_listening_channels()
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


@pytest.fixture(params=[1, 3], ids=["one session", "several sessions"])
def pooled(request, postgres, postgres_url):
    if not find_pgbouncer():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer was not found")
    with pooler(postgres, postgres_url, request.param) as url:
        yield url


def test_everything_works_and_other_clients_find_their_session_as_it_was(pooled, postgres_url, monkeypatch):
    monkeypatch.setattr("whoknows.queue.runner.TICK", 3600)
    run_sql(postgres_url, "CREATE TABLE orders AS SELECT 7 AS number")
    limits = Limits(lease=36000)  # So that no tick makes up for the wake-ups.
    ledger = Target("ledger", lambda job: job.task, capacity=2)
    request = [{"role": "user", "content": "Refund invoice 7"}]

    def ask(number):
        assert run_sql(pooled, "SELECT * FROM orders") == [(7,)]
        return producer.wait(producer.delegate("ledger", str(number), turn=SourceTurn("boss")).task_id).result

    with (
        Queue([ledger], name="support", store=pooled, limits=limits),
        Queue(name="support", store=postgres_url, limits=limits) as producer,
        Team({"ledger": "Money", "forge": "Code"}, name="a", store=pooled, plugins=[NoEncoder()]) as team,
        closing(open_database(pooled, read_only=True)) as reader,
        ThreadPoolExecutor(6) as threads,
    ):
        assert list(threads.map(ask, range(24))) == list(map(str, range(24)))
        team.teach(request, "forge")
        assert team.route(request).member == "forge"
        assert reader.read("SELECT name, current_setting('lock_timeout') FROM teams") == [("a", "10s")]
        for _ in range(6):
            assert run_sql(pooled, SESSION_STATE) == []
