"""Evidence on every store. Separate teams stand for separate processes: they share only the store."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count

import pytest

from whoknows import Member, Team
from whoknows.directory.features import Request
from whoknows.directory.table import Record
from whoknows.fold.traces import Entry, Kind
from whoknows.fold.weights import LIFETIMES, Clock
from whoknows.store import open_database
from whoknows.store.evidence import Erased, EvidenceStore, Learned
from whoknows.store.rosters import Profile

MEMBERS = {"ledger": "A colleague", "forge": "A colleague"}
WORK = {"ledger": "Refund invoice {}", "forge": "Fix Python bug {}"}


def asking(text):
    return [{"role": "user", "content": text}]


def teach(team, member, times=6):
    for number in range(times):
        team.teach(asking(WORK[member].format(number)), member, conversation=f"{member}{number}")


@pytest.fixture
def make_team(store):
    with ExitStack() as stack:
        tolerances = (0.03 + step / 1000 for step in count())  # Teams opened alike share their memory.
        yield lambda: stack.enter_context(
            Team(MEMBERS, name="support", store=store, tolerance=next(tolerances))
        )


def test_what_one_team_learns_or_forgets_another_knows_without_a_restart(make_team, store):
    teacher, pupil = make_team(), make_team()
    assert "pick" not in pupil.lines()[0]
    pupil.route(asking("Hello"))
    for member in WORK:
        teach(teacher, member)
    assert [pupil.route(asking(text.format(99))).member for text in WORK.values()] == list(WORK)
    assert "(6 picks)" in pupil.lines()[0]
    assert pupil.savings().turns == 3
    teacher.forget(member="ledger")
    assert "pick" not in pupil.lines()[0]
    [stored] = Team.stored(store)
    with stored:
        assert stored.lines() == pupil.lines()


def test_forgetting_a_conversation_that_taught_nothing_makes_no_team_read_the_evidence_again(
    make_team, monkeypatch
):
    team, other, reads, records = make_team(), make_team(), [], EvidenceStore.records
    teach(team, "ledger")
    team.route(asking("Refund invoice 99"), conversation="routine")
    lines = other.lines()
    monkeypatch.setattr(
        EvidenceStore, "records", lambda *given: reads.extend(found := records(*given)) or found
    )
    assert team.forget(conversation="routine") == Erased(evidence=0, decisions=1)
    assert (other.lines(), reads) == (lines, [])
    team.forget(conversation="ledger0")
    assert "(5 picks)" in other.lines()[0]


def test_teams_that_learn_the_same_things_at_once_store_each_once(make_team, store):
    teams = [make_team() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(teach, teams, [*WORK, *WORK]))
    with closing(open_database(store)) as database:
        assert database.read("SELECT sequence FROM entries ORDER BY 1") == [(n + 1,) for n in range(12)]
    assert all(team.lines() == teams[0].lines() for team in teams)


def test_old_evidence_is_pruned(store, monkeypatch):
    step = 8
    monkeypatch.setattr("whoknows.fold.weights.STEP", step)
    bound = sum(LIFETIMES.values()) * step
    model = Record(None, "conversation", Request.about("Refund").features)
    with closing(open_database(store)) as database:
        evidence = EvidenceStore(database, "support", "encoder")
        profile, kinds = Profile("support", (Member("ledger"),)), (Kind.PICK, Kind.DEPOSIT, Kind.REJECTION)
        for number in range(3 * bound):
            entry = Entry(str(number), kinds[number % 3], "ledger", "", "t", str(number))
            evidence.append([Learned(replace(model, entry=entry), time.time())], profile)
        kept = evidence.records(Clock(), evidence.state().clock)
        assert bound / 2 < len(kept) <= bound
        assert database.read("SELECT count(*) FROM requests") == [(len(kept),)]


def test_a_description_may_hold_any_text(store):
    odd = "Invoices\0and \ud83d refunds"
    with Team([Member("ledger", odd, [odd], [odd], [odd])], instructions=odd, store=store) as team:
        assert team.route(["Refund me"]).member == "ledger"
    [stored] = Team.stored(store)
    with stored:
        assert stored.members[0].description == "Invoices and ? refunds"
