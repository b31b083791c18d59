"""What every store must do. The queue's own tests also run on each."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from stores import eventually
from whoknows.errors import StoreError
from whoknows.store import open_database


@pytest.fixture
def database(store):
    with closing(open_database(store)) as database:
        database.write(lambda tx: tx.execute("CREATE TABLE notes (note INTEGER UNIQUE)"))
        yield database


def add(note):
    return lambda tx: tx.execute("INSERT INTO notes VALUES (?) RETURNING note", [note])


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_write_that_raises_leaves_nothing(database, error):
    def work(tx):
        add(1)(tx)
        raise error

    with pytest.raises(error):
        database.write(work)
    database.write(add(2))
    assert database.read("SELECT note FROM notes") == [(2,)]


def test_a_broken_constraint_is_a_store_error(database):
    database.write(add(1))
    with pytest.raises(StoreError, match=r"(?i)unique"):
        database.write(add(1))


def test_values_come_back_as_they_went_in(database):
    row = ("tëam's ? 100%", None, bytes(range(256)))
    blob = "BYTEA" if "://" in database.name else "BLOB"
    database.write(lambda tx: tx.execute(f"CREATE TABLE things (name TEXT, absent TEXT, data {blob})"))
    database.write(lambda tx: tx.execute_many("INSERT INTO things VALUES (?, ?, ?)", [row]))
    assert database.read("SELECT *, '?%' FROM things WHERE name = ?", row[:1]) == [(*row, "?%")]
    assert database.write(lambda tx: tx.now()) == pytest.approx(time.time(), abs=60)


def test_a_locked_read_loses_no_update_to_another_connection(database, store):
    def increment(tx):
        [(note,)] = tx.execute("SELECT note FROM notes FOR UPDATE")
        tx.execute("UPDATE notes SET note = ?", [note + 1])

    def count(_):
        with closing(open_database(store)) as own:
            for _ in range(20):
                own.write(increment)

    database.write(add(0))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(3)))
    assert database.read("SELECT note FROM notes") == [(60,)]


def test_a_closed_store_says_so(database):
    database.close()
    with pytest.raises(StoreError, match="is closed"):
        database.read("SELECT 1")
    with pytest.raises(StoreError, match="is closed"):
        database.write(add(1))


def test_processes_can_create_one_store_at_once(store):
    script = f"from whoknows.store import open_database; print(flush=True); input(); open_database({store!r})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda process: process.communicate(b"\n"), processes))
    assert [process.returncode for process in processes] == [0] * 3


def test_a_listener_is_woken_once_another_process_has_committed(database, store):
    seen = []
    script = f"""
from whoknows.store import open_database
open_database({store!r}).write(lambda tx: (tx.notify(), tx.execute("INSERT INTO notes VALUES (1)")))
"""
    stop = database.listen(lambda: seen or seen.extend(database.read("SELECT note FROM notes")))
    subprocess.run([sys.executable, "-c", script], check=True)
    assert eventually(lambda: seen) == [(1,)]
    stop()


def test_text_that_cannot_be_encoded_is_a_store_error(store):
    query = "SELECT name FROM teams WHERE name = ?"
    with closing(open_database(store)) as database:
        with pytest.raises(StoreError, match="surrogates"):
            database.read(query, ["\ud83d"])
        with pytest.raises(StoreError, match="surrogates"):
            database.write(lambda tx: tx.execute(query, ["\ud83d"]))
        assert database.read(query, ["support"]) == []


def test_all_who_open_a_store_share_its_connections_until_the_last_has_closed(store):
    def resources():
        return psutil.Process().num_fds(), threading.active_count()

    first = open_database(store)
    first.read("SELECT count(*) FROM teams")
    before = resources()
    others = [open_database(store) for _ in range(2000)]
    assert all(each.read("SELECT count(*) FROM teams") == [(0,)] for each in others)
    assert all(now <= then + 3 for now, then in zip(resources(), before, strict=True))
    last = first.share()
    for each in (first, first, *others):
        each.close()
    assert last.read("SELECT 1") == [(1,)]
    last.close()
    eventually(lambda: resources()[0] < before[0])
