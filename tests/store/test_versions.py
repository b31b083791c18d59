"""Stores that earlier releases wrote, and the way from one schema version to the next."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from whoknows import StoreError, Team
from whoknows.queue import Queue, Target
from whoknows.store import migrations, open_database, sqlite_file
from whoknows.store.migrations import VERSIONS

FIXTURES = Path(__file__).parent / "fixtures"


def holds(found, expected):
    """Equal, but for fields that later releases have added."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_an_old_store_keeps_its_evidence(old_store):
    store, expected = old_store
    [team] = Team.stored(store)
    with team:
        assert team.savings().turns == expected["turns"]
        assert team.lines() == [f"{name}: A colleague (4 picks)" for name in ("ledger", "forge")]
        for member, text in {"ledger": "Refund invoice 99", "forge": "Fix Python bug 99"}.items():
            assert team.route([{"role": "user", "content": text}]).member == member


def test_an_old_store_keeps_its_tasks_and_their_work_goes_on(old_store):
    store, expected = old_store
    targets = [
        Target("forge", lambda job: "done"),
        Target("lawyer", lambda job: job.previous, cost="metered"),
    ]
    with closing(Queue(targets, name="support", store=store)) as queue:
        assert holds(queue.export(), expected["queue"])
        ids = {task.request.steps[0].task: task.task_id for task in queue.tasks()}
        assert [task.task_id for task in queue.uncollected("boss", "chat")] == [ids["completed"]]
        queue.start().approve(ids["chain"])
        assert queue.wait(ids["chain"]).result == "Refunded ✓ chain"
        assert queue.wait(ids["running"]).reason == "dispatch_outcome_unknown_after_restart"
        assert queue.wait(ids["waiting"]).result == "done"


def test_the_newest_fixture_has_the_schema_of_a_new_store():
    """A change to a released script would reach new stores and never old ones."""

    def schema(path):
        with closing(open_database(path)) as database:
            return database.read("SELECT name, sql FROM sqlite_schema ORDER BY name")

    shutil.copy(FIXTURES / f"version{len(VERSIONS)}.db", "old.db")
    assert schema("old.db") == schema("new.db")


def test_a_migration_does_not_search_every_decision_for_each_verdict():
    def steps(count):
        """Thousands of SQLite's instructions, for a store of version 2 with so many of each."""
        taken, numbers = [], [{"n": str(number)} for number in range(count)]
        with closing(sqlite_file.connect(sqlite_file.MEMORY)) as connection:
            sqlite_file.migrate(connection, "old", to=2)
            connection.executemany(
                """INSERT INTO decisions
                   (team, id, at, turn, conversation, reason, sure, candidates, asked, saved)
                   VALUES ('support', :n, :n, :n, :n, 'selector', 0, '{}', 1, 0);
                   INSERT INTO entries VALUES
                   ('support', :n, 'confirmation', 'ledger', '', :n, :n, :n, 0, :n, NULL, NULL, '')""",
                numbers,
            )
            connection.set_progress_handler(lambda: taken.append(1) or False, 1000)
            sqlite_file.migrate(connection, "old")
            assert connection.execute("SELECT count(*) FROM entries WHERE decision = turn").get == count
        return len(taken)

    assert steps(1000) < 12 * steps(100)


def test_a_migration_is_applied_whole_or_not_at_all(store, monkeypatch):
    with closing(open_database(store)) as database:
        database.write(lambda tx: tx.execute("INSERT INTO teams (name) VALUES ('support')"))
    script = Path("next.sql")
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "SCRIPTS", Path())
        VERSIONS.append((script.name,))
        try:
            script.write_text("ALTER TABLE teams ADD motto TEXT DEFAULT 'ask'; SELECT nonsense;")
            with pytest.raises(StoreError, match="nonsense"):
                open_database(store)
            script.write_text("ALTER TABLE teams ADD motto TEXT DEFAULT 'ask';")
            for _ in range(2):
                with closing(open_database(store)) as database:
                    assert database.read("SELECT name, motto FROM teams") == [("support", "ask")]
        finally:
            VERSIONS.pop()
    with pytest.raises(StoreError, match=f"has schema version {len(VERSIONS) + 1}"):
        open_database(store)
