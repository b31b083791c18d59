"""What the journal counts, and that it outlasts an outage."""

import subprocess
import sys
import threading
from contextlib import closing

import apsw
import pytest

from chat import user
from inspector.scenes import HANDOFF
from stores import eventually
from whoknows import Decision, Reason, Reply, Savings, StoreError, hookimpl
from whoknows.store import Database, Inaccessible, open_database
from whoknows.store.journal import Journal, Report


class Outage:
    """Has the writes of real databases fail while it `lasts`, before or after their commit."""

    def __init__(self, monkeypatch, *, commits=False):
        self.lasts, self.failures, write = True, 0, Database.write

        def unsteady(database, work, **options):
            lasts = self.lasts
            if commits or not lasts:
                write(database, work, **options)
            if lasts:
                self.failures += 1
                raise Inaccessible("The store is away.")

        monkeypatch.setattr(Database, "write", unsteady)


def note(journal, member="ledger"):
    decision = Decision(member, Reason.DIRECTORY, True, ())
    journal.note(decision, Report(conversation="chat", saved=True))


def test_savings_and_events_count_real_tokens_and_estimate_those_saved(make_team, store):
    events = []

    class Listener:
        @hookimpl
        def whoknows_event(self, name, data):
            events.append(data)

    first = make_team(at=store, plugins=[Listener()])
    for reply in (Reply("ledger", 90, 10), Reply("ledger", 280, 20), "ledger"):
        first.route([user(f"Something new: {reply}")], selector=lambda _, reply=reply: reply)
    first.savings()
    team = make_team(at=store, plugins=[Listener()])
    for _ in range(4):
        team.route(HANDOFF)
    assert [event["inputTokens"] for event in events] == [90, 280, 0, 0, 0, 0, 0]
    assert [event["estimatedTokensSaved"] for event in events] == [0, 0, 0, 200, 200, 200, 200]
    savings = team.savings()
    assert (savings.input_tokens, savings.output_tokens, savings.estimated_tokens_saved) == (370, 30, 800)
    assert savings.estimated_seconds_saved == pytest.approx(savings.seconds / 3 * 4) and savings.seconds > 0
    assert (savings.shadow, savings.agreement, savings.agreement_interval) == (False, None, None)


def test_what_shadow_mode_would_have_saved_is_never_called_saved(make_team, store):
    watching = make_team(at=store, shadow=True)
    for pick in ("forge", "forge", "quill"):
        watching.route(HANDOFF, selector=lambda _, pick=pick: pick)
    assert str(watching.savings()).startswith("3 of 3 turns would have needed no selector (shadow mode)")
    live = make_team(at=store)
    live.route(HANDOFF)
    assert str(live.savings()).startswith("4 of 4 turns needed no selector (3 of them in shadow mode")


def test_savings_in_words():
    savings = Savings(1000, 300, 700, 100, 95, False, 0, 9000, 600, 150, 22_400, 350)
    assert str(savings) == (
        "700 of 1000 turns needed no selector; "
        "the selector agreed on 95 of 100 checks; "
        "the selector took 9,600 tokens and 150.0 s; an estimated 22,400 tokens and 350.0 s were saved"
    )


@pytest.mark.parametrize("commits", [False, True])
def test_decisions_wait_out_an_outage_and_are_stored_once(stack, store, commits, caplog, monkeypatch):
    journal = Journal(stack.enter_context(closing(open_database(store))), "support")
    outage = Outage(monkeypatch, commits=commits)
    note(journal)
    eventually(lambda: outage.failures > 1)
    with pytest.raises(StoreError):
        journal.write()
    note(journal, "forge")
    outage.lasts = False
    eventually(lambda: journal.turns() == {"ledger": 1, "forge": 1})
    assert caplog.text.count("cannot be stored yet") == 1


def test_the_backlog_keeps_the_latest(stack, monkeypatch):
    monkeypatch.setattr("whoknows.store.writer.MOST_WAITING", 3)
    journal = Journal(stack.enter_context(closing(open_database("store.db"))), "support")
    outage = Outage(monkeypatch)
    for member in "abcde":
        note(journal, member)
        journal.savings()
    outage.lasts = False
    journal.write()
    assert set(journal.turns()) == {"c", "d", "e"}


def test_many_teams_share_a_thread_and_a_locked_store_holds_up_nobody(stack, monkeypatch):
    monkeypatch.setattr("whoknows.store.journal._PATIENCE_AT_CLOSE", 0.1)
    database, free = (stack.enter_context(closing(open_database(path))) for path in ("store.db", "free.db"))
    count = "SELECT count(*) FROM decisions"
    with closing(apsw.Connection("store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        before, journals = threading.active_count(), [Journal(database, str(n)) for n in range(2000)]
        for journal in journals:
            note(journal)
        assert threading.active_count() - before <= 1
        note(Journal(free, "support"))
        eventually(lambda: free.read(count) == [(1,)])
        journals[0].close()
        database.close()
    reader = stack.enter_context(closing(open_database("store.db", read_only=True)))
    eventually(lambda: reader.read(count) == [(2000,)])


def test_the_last_batch_is_written_at_exit_in_each_worker_of_a_fork(make_team, store):
    program = f"""
import multiprocessing
from whoknows import Team
from whoknows.adapting import NoEncoder
team = Team(dict(boss="Leads", forge="Codes"), name="support", store={store!r}, plugins=[NoEncoder()])
team.route({HANDOFF})
for _ in range(3):
    worker = multiprocessing.get_context("fork").Process(target=team.route, args=[{HANDOFF}])
    worker.start()
    worker.join()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert make_team(at=store).savings().turns == 4
