import gc
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from whoknows.errors import StoreError
from whoknows.store import open_database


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
