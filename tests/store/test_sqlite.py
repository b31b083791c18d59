import gc
import os
import sqlite3
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from whoknows.errors import StoreError
from whoknows.store import open_database
from whoknows.store.group_commit import GroupCommit, Write


@pytest.fixture(params=["store.db", ":memory:"])
def database(request):
    with closing(open_database(request.param)) as database:
        database.write(lambda tx: tx.execute("CREATE TABLE notes (note UNIQUE)"))
        yield database


def add(note):
    return lambda tx: tx.execute("INSERT INTO notes VALUES (?) RETURNING note", [note])


def test_a_failed_write_leaves_nothing_and_spares_those_beside_it(database):
    def write(number):
        def work(tx):
            add(number)(tx)
            if number % 2:
                raise KeyError(number)
            return number

        try:
            return database.write(work)
        except KeyError as error:
            return error.args[0]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(write, range(200))) == list(range(200))
    assert database.read("SELECT note FROM notes ORDER BY 1") == [(n,) for n in range(0, 200, 2)]


def test_writers_that_arrive_during_a_commit_share_the_next():
    group, batches = GroupCommit(), []

    def commit(batch):
        batches.append(len(batch))
        while len(batches) == 1 and len(batch) + len(group._waiting) < 8:
            threading.Event().wait(0.001)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: group.join(Write(print), commit), range(8)))
    assert batches == [1, 7]


def test_an_interrupted_write_is_rolled_back(database):
    def work(tx):
        add(1)(tx)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        database.write(work)
    database.write(add(2))
    assert database.read("SELECT note FROM notes") == [(2,)]


def test_a_full_disk_is_a_store_error_and_passes(database):
    database.write(lambda tx: tx.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(StoreError, match="full"):
        database.write(add("x" * 1_000_000))
    database.write(lambda tx: tx.execute("PRAGMA max_page_count = 100000"))
    assert database.write(add("y")) == [("y",)]


def test_a_closed_store_says_so(database):
    database.close()
    with pytest.raises(StoreError, match="is closed"):
        database.read("SELECT 1")
    with pytest.raises(StoreError, match="is closed"):
        database.write(add(1))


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


def test_an_unknown_url_is_refused_without_showing_its_password():
    with pytest.raises(StoreError, match="mysql://") as caught:
        open_database("mysql://user:hunter2@localhost/db")
    assert "hunter2" not in str(caught.value)


def test_processes_can_create_one_store_at_once():
    script = "from whoknows.store import open_database; print(flush=True); input(); open_database('store.db')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda process: process.communicate(b"\n"), processes))
    assert [process.returncode for process in processes] == [0] * 4


def test_a_listener_is_woken_once_the_commit_is_visible():
    seen, woken = [], threading.Event()
    with closing(open_database("store.db")) as writer, closing(open_database("store.db")) as listener:
        writer.write(lambda tx: tx.execute("CREATE TABLE notes (note)"))

        def wake():
            if not woken.is_set():
                seen.extend(listener.read("SELECT note FROM notes"))
                woken.set()

        listener.listen(wake)
        writer.write(lambda tx: (tx.notify(), add(1)(tx)))
        assert woken.wait(10)
    assert seen == [(1,)]
