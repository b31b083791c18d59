import gc
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from stores import eventually
from whoknows import StoreError, Team
from whoknows.queue import Queue, SourceTurn, Target
from whoknows.store import open_database
from whoknows_testing import NoEncoder

MEMBERS = {"ledger": "Invoices", "forge": "Code"}


@pytest.fixture(params=["store.db", ":memory:"])
def database(request):
    with closing(open_database(request.param)) as database:
        database.write(lambda tx: tx.execute("CREATE TABLE notes (note UNIQUE)"))
        yield database


def add(note):
    return lambda tx: tx.execute("INSERT INTO notes VALUES (?) RETURNING note", [note])


def test_a_full_disk_is_a_store_error_and_passes(database):
    database.write(lambda tx: tx.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(StoreError, match="full"):
        database.write(add("x" * 1_000_000))
    database.write(lambda tx: tx.execute("PRAGMA max_page_count = 100000"))
    assert database.write(add("y")) == [("y",)]


def test_every_commit_is_synced_unless_it_asks_not_to_be():
    with closing(open_database("store.db")) as database:
        for details, level in [({}, 2), ({"sync": False}, 1), ({}, 2)]:
            assert database.write(lambda tx: tx.execute("PRAGMA synchronous"), **details) == [(level,)]
        assert database.read("PRAGMA journal_mode") == [("wal",)]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_the_files_are_private():
    with closing(open_database(None)):
        for path in [Path(".whoknows"), *Path(".whoknows").glob("store.db*")]:
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_dropped_store_releases_its_file():
    database = open_database("store.db")
    assert Path("store.db-wal").exists()
    del database
    gc.collect()
    assert not Path("store.db-wal").exists()


def overwrite(offset):
    with Path("store.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 64)


def run_sql(sql):
    with closing(sqlite3.connect("store.db")) as connection:
        connection.execute(sql)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: overwrite(0), "is damaged"),
        (lambda: overwrite(3 * 4096), "is damaged"),
        (lambda: os.truncate("store.db", 5000), "is damaged"),
        (lambda: os.truncate("store.db", 0), "is damaged: it has been emptied"),
        (lambda: run_sql("PRAGMA user_version = 99"), "has schema version 99.*Upgrade"),
        (lambda: run_sql("PRAGMA application_id = 0"), "is another program's"),
    ],
)
def test_a_damaged_newer_or_foreign_store_is_refused_by_name_and_left_alone(spoil, message):
    open_database("store.db").close()
    spoil()
    before = Path("store.db").read_bytes()
    with pytest.raises(StoreError, match=rf"store\.db {message}"):
        open_database("store.db")
    assert Path("store.db").read_bytes() == before


def test_a_damaged_file_put_in_place_of_an_open_one_is_checked():
    open_database("store.db").close()
    overwrite(3 * 4096)
    with closing(open_database("open.db")):
        Path("store.db").replace("open.db")
        for suffix in ("wal", "shm", "tally"):
            Path(f"open.db-{suffix}").unlink()
        with pytest.raises(StoreError, match="is damaged"):
            open_database("open.db")


def test_an_empty_file_that_never_was_a_store_becomes_one():
    Path("store.db").touch()
    with closing(open_database("store.db")) as database:
        assert database.read("SELECT * FROM teams") == []


def test_deleting_a_store_starts_a_new_one():
    with closing(open_database("store.db")) as database:
        database.write(lambda tx: tx.execute("INSERT INTO teams (name) VALUES ('a')"))
    Path("store.db").unlink()
    with closing(open_database("store.db")) as database:
        assert database.read("SELECT * FROM teams") == []


def test_a_flipped_bit_in_the_log_is_not_taken_for_a_shorter_history():
    script = """
import os
from whoknows.store import open_database
open_database("store.db").close()
database = open_database("store.db")
for name in "abcdefgh":
    database.write(lambda tx: tx.execute("INSERT INTO teams (name) VALUES (?)", [name]))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    log = bytearray(Path("store.db-wal").read_bytes())
    log[len(log) // 2 + 100] ^= 1
    Path("store.db-wal").write_bytes(log)
    with pytest.raises(StoreError, match=r"store\.db is damaged: it has lost its last \d commits"):
        open_database("store.db")
    assert Path("store.db-wal").read_bytes() == log
    Path("store.db-tally").unlink()
    with closing(open_database("store.db")) as database:
        assert 0 < len(database.read("SELECT * FROM teams")) < 8


def test_a_file_that_is_deleted_while_open_is_not_mistaken_for_its_successor():
    with closing(open_database("store.db")) as old:
        old.write(lambda tx: tx.execute("INSERT INTO teams (name) VALUES ('a')"))
        for path in Path().glob("store.db*"):
            path.unlink()
        with closing(open_database("store.db")) as new:
            assert (new.owner is not old.owner, new.read("SELECT * FROM teams")) == (True, [])


def is_on_disk(text):
    # By another process, because closing a file would drop this one's locks on it.
    return not subprocess.run(["grep", "-rq", text, "."]).returncode


def test_erased_text_leaves_the_log_at_once_or_when_a_long_read_has_ended():
    def erase(note):
        database.write(lambda tx: tx.execute("DELETE FROM notes WHERE note = ?", [note]), erases=True)

    with closing(open_database("store.db")) as database, closing(apsw.Connection("store.db")) as backup:
        database.write(lambda tx: tx.execute("CREATE TABLE notes (note UNIQUE)"))
        for note in ("first secret", "second secret"):
            database.write(add(note))
        erase("first secret")
        assert (is_on_disk("first secret"), is_on_disk("second secret")) == (False, True)
        backup.execute("BEGIN; SELECT * FROM notes").fetchall()
        erase("second secret")
        assert is_on_disk("second secret")
        backup.execute("COMMIT")
        eventually(lambda: not is_on_disk("second secret"))


def test_forgotten_text_is_gone_while_the_team_is_open():
    with Team(MEMBERS, store="store.db", excerpts=True, plugins=[NoEncoder()]) as team:
        team.route([{"role": "user", "content": "My name is Rumpelstiltskin"}], conversation="mill")
        assert eventually(lambda: is_on_disk("Rumpelstiltskin"))
        team.forget(conversation="mill")
        assert not is_on_disk("Rumpelstiltskin")


def test_after_a_backup_is_restored_routing_starts_and_no_work_is_repeated_until_a_person_accepts_it():
    def open_queue():
        ledger = Target("ledger", lambda job: runs.append(job.task) or "done")
        return closing(Queue([ledger, Target("editor", None)], name="q", store="store.db"))

    runs, request = [], [{"role": "user", "content": "Refund invoice 7"}]
    with open_queue() as queue:
        paid, repeatable = (queue.delegate("ledger", task, turn=SourceTurn("boss")).task_id for task in "ab")
        with closing(apsw.Connection("store.db")) as connection:
            connection.execute("VACUUM INTO 'backup.db'")
        queue.start().wait(repeatable)
    Path("backup.db").replace("store.db")

    for number in range(2):  # New commits soon outnumber the lost ones.
        with Team(MEMBERS, name="a", store="store.db", plugins=[NoEncoder()]) as team:
            for conversation in range(10):
                team.teach(request, "forge", conversation=f"{number} {conversation}")
            assert team.route(request).member == "forge"
    with open_queue() as queue:
        for run in (queue.start, lambda: queue.take("editor")):
            with pytest.raises(StoreError, match=r"restored backup.*delete .*store\.db-tally"):
                run()
        queue.cancel(paid)
        Path("store.db-tally").unlink()
        queue.start().wait(repeatable)
    assert runs == ["a", "b", "b"]
