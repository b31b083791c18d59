"""What a process holds for a store: who runs on its threads, and what its teams do to each other."""

import logging
import threading
import time
from contextlib import closing
from pathlib import Path

import apsw
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from chat import MEMBERS, Script, owner, requests, user, warm
from postgres_server import run_sql
from stores import another_address, eventually
from whoknows import StoreError, Team, hookimpl
from whoknows.adapting import NoEncoder
from whoknows.directory.directory import Directory
from whoknows.directory.products import dots, gram
from whoknows.store import Database, Inaccessible, open_database
from whoknows.store.chores import Chores
from whoknows.store.evidence import EvidenceStore

ASK = user("Refund the deposit on my order")


def team(store, **options):
    return Team(MEMBERS, name="support", store=store, **{"encoder": NoEncoder(), **options})


def read(store, query):
    with closing(open_database(store)) as database:
        return database.read(query)


class Letters:
    """An encoder that fails while `is_down`, and notes the threads that call it."""

    name = "letters"

    def __init__(self):
        self.is_down, self.threads = False, set()

    def encode(self, text):
        self.threads.add(threading.current_thread())
        if self.is_down:
            raise TimeoutError
        return np.array([text.count(letter) for letter in "abcdefghij"]) / 10


@pytest.fixture
def cut_off(monkeypatch):
    """The stores, by their owners, that take no write for now."""
    owners, write = set(), Database.write

    def unless_cut_off(database, work, **options):
        if database.owner in owners:
            raise Inaccessible("The store is away.")
        return write(database, work, **options)

    monkeypatch.setattr(Database, "write", unless_cut_off)
    return owners


def test_a_users_encoder_and_hooks_run_only_on_the_users_threads(store):
    class Listener:
        @hookimpl
        def whoknows_event(self, name, data):
            encoder.threads.add(threading.current_thread())

    encoder = Letters()
    with team(store, encoder=encoder, selector=owner, plugins=[Listener()]) as running:
        for number, (text, _) in enumerate(requests(6)):
            encoder.is_down = number < 3
            running.route([user(text)])
        running.forget(member="boss")
        running.route([ASK])
    assert encoder.threads == {threading.current_thread()}


@pytest.mark.parametrize("what", [{"conversation": "mill"}, {"member": "ledger"}, {}], ids=str)
def test_what_another_process_had_yet_to_write_is_forgotten_too(store, cut_off, what):
    def route(text, conversation, member):
        worker.route([user(text)], conversation=conversation, selector=Script(member))

    address = another_address(store)
    with closing(open_database(address)) as theirs, team(address, excerpts=True, shadow=True) as worker:
        cut_off.add(theirs.owner)
        route("My name is Rumpelstiltskin", "mill", "ledger")
        route("Fix the parser", "other", "forge")
        with team(store) as command:
            command.forget(**what)
        time.sleep(0.05)  # Two machines' clocks can be compared only to within a round trip.
        route("Write about straw", "mill", "quill")
        cut_off.clear()
        kept = [("quill",)] if not what else [("forge",), ("quill",)]
        for table in ("decisions", "entries"):
            eventually(lambda table=table: read(store, f"SELECT member FROM {table} ORDER BY 1") == kept)
        assert "Rumpelstiltskin" not in str(read(store, "SELECT excerpt FROM decisions"))
        eventually(lambda: "no evidence" in worker.lines()[0])
    assert not any(b"Rumpelstiltskin" in path.read_bytes() for path in Path().glob("store.db*"))


def test_a_closed_team_that_ends_its_turn_does_not_stop_its_siblings_retries(store, cut_off):
    with closing(open_database(store)) as database, team(store, shadow=True) as sibling:
        with team(store, shadow=True) as closed:
            question = closed.begin([ASK])
        cut_off.add(database.owner)
        question.answer("ledger")
        sibling.route([user("Fix the parser")], selector=Script("forge"))
        cut_off.clear()
        eventually(lambda: read(store, "SELECT member FROM entries ORDER BY 1") == [("forge",), ("ledger",)])


def test_a_store_that_is_made_again_is_warmed_up_again(store):
    def warms_up():
        selector = Script(lambda prompt: '["An example"]' if prompt.startswith("A router sends") else "boss")
        with team(store, warm_up=True, selector=selector) as opened:
            opened.route([ASK])
        return len(selector.prompts) > 1

    assert (warms_up(), warms_up()) == (True, False)
    if "://" in store:
        run_sql(store, "DROP SCHEMA whoknows CASCADE")
    for path in Path().glob("store.db*"):
        path.unlink()
    assert warms_up()


def test_a_passing_fault_of_the_encoder_does_not_have_the_directory_built_again_and_again(monkeypatch):
    built, build, encoder = [], Directory.__init__, Letters()
    with team("store.db", encoder=encoder) as running:
        warm(running, 6)
        monkeypatch.setattr(Directory, "__init__", lambda *args: built.append(build(*args)))
        for encoder.is_down in (True, False) * 5:
            running.expert("Refund my order")
        assert not built
        for number, encoder.is_down in enumerate((True, False) * 5):
            running.teach([ASK], "ledger", conversation=str(number))
        assert len(built) == 1


def test_an_unexpected_error_in_the_background_is_logged_as_one(monkeypatch, caplog):
    monkeypatch.setattr(EvidenceStore, "append", lambda *_: 1 / 0)
    monkeypatch.setattr(EvidenceStore, "records", lambda *_: [][0])
    with team("store.db", selector=owner) as running:
        assert running.route([ASK]).member == "ledger"
    errors = {each.exc_info[0] for each in caplog.records if each.levelno == logging.ERROR}
    assert errors == {ZeroDivisionError, IndexError}


def test_a_turn_goes_on_and_says_so_if_stored_evidence_makes_no_sense(caplog):
    with team("store.db") as earlier, closing(apsw.Connection("store.db")) as other:
        warm(earlier, 3)
        other.execute("UPDATE requests SET vectors = x'0000'")
    with team("store.db", selector=owner, tolerance=0.1) as running:
        decision = running.route([ASK])
    assert decision.member == "ledger" and decision.notes[0].startswith("the store is behind")
    assert any(each.levelno == logging.ERROR for each in caplog.records)


def test_a_write_that_the_store_rejects_holds_up_no_other_and_is_given_up(monkeypatch, caplog):
    monkeypatch.setattr("whoknows.store.writer._TRIES_WHEN_REJECTED", 2)
    with team("store.db", selector=owner) as running, closing(apsw.Connection("store.db")) as other:
        other.execute("CREATE TRIGGER no BEFORE INSERT ON entries BEGIN SELECT RAISE(ABORT, 'no'); END")
        running.route([ASK])
        eventually(lambda: "given up" in caplog.text and read("store.db", "SELECT 1 FROM decisions"))


def test_a_budget_counts_in_memory_through_an_outage_and_is_stored_after_it(cut_off):
    with closing(open_database("store.db")) as database, team("store.db") as running:
        budget = running.budget("tokens", limit=10)
        cut_off.add(database.owner)
        budget.add(25)
        budget.add(-4)
        assert budget.balance() == 6
    cut_off.clear()
    eventually(lambda: read("store.db", "SELECT balance FROM budgets") == [(6,)])


def test_a_turn_leaves_the_threads_of_the_users_linear_algebra_alone(monkeypatch):
    def noting_threads(*args, **options):
        seen.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return assess(*args, **options)

    seen, assess = [], Directory.assess
    monkeypatch.setattr(Directory, "assess", noting_threads)
    with threadpool_limits(2, "blas"), team(":memory:") as running:
        running.route([ASK])
    assert set(seen) <= {2}
    rows = np.random.default_rng(0).random((700, 384), np.float32)
    assert np.allclose(dots(rows, rows[0]), rows @ rows[0]) and not len(dots(rows[:0], rows[0]))
    assert np.allclose(gram(rows[:64]), rows[:64] @ rows[:64].T)


def test_a_chore_repeats_through_an_outage_that_is_logged_once_and_its_thread_ends_with_it(caplog):
    def chore():
        threads.append(threading.current_thread())
        raise StoreError("The store is away.")

    chores, threads = Chores("upkeep"), []
    chores.repeat(chore, 0.001)
    eventually(lambda: len(threads) > 5)
    chores.cancel(chore)
    runs = len(threads)
    threads[0].join(30)
    assert (len(threads), threads[0].is_alive(), caplog.text.count("is away")) == (runs, False, 1)
