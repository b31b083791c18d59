"""Evidence on every store. Separate teams stand for separate processes: they share only the store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from whoknows import Member, Team
from whoknows.directory.features import Request
from whoknows.fold.traces import Entry, Kind
from whoknows.fold.weights import OTHER_STEPS, PICK_STEPS, Clock
from whoknows.store import open_database
from whoknows.store.evidence import EvidenceStore, Record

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
        yield lambda: stack.enter_context(Team(MEMBERS, name="support", store=store))


def test_what_one_team_learns_or_forgets_another_knows_without_a_restart(make_team, store):
    teacher, pupil = make_team(), make_team()
    assert "invoice" not in str(pupil.lines())
    pupil.route(asking("Hello"))
    for member in WORK:
        teach(teacher, member)
    assert [pupil.route(asking(text.format(99))).member for text in WORK.values()] == list(WORK)
    assert "invoice" in str(pupil.lines())
    assert pupil.savings().turns == 3
    teacher.forget(member="ledger")
    assert "invoice" not in str(pupil.lines())
    [stored] = Team.stored(store)
    with stored:
        assert stored.lines() == pupil.lines()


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
    bound = (PICK_STEPS + OTHER_STEPS) * step
    model = Record(None, "conversation", Request.about("Refund").features, ())
    with closing(open_database(store)) as database:
        evidence = EvidenceStore(database, "support", "encoder")
        evidence.enrol([Member("ledger", "Invoices")])
        for number in range(3 * bound):
            entry = Entry(str(number), (Kind.PICK, Kind.DEPOSIT)[number % 2], "ledger", "", "t", str(number))
            evidence.append([replace(model, entry=entry)], {})
        kept = evidence.records(Clock(), evidence.state()[1])
        assert bound / 2 < len(kept) <= bound
        assert database.read("SELECT count(*) FROM requests") == [(len(kept),)]


def test_a_description_may_hold_any_text(store):
    with Team({"ledger": "Invoices\0and \ud83d refunds"}, store=store) as team:
        assert team.route(["Refund me"]).member == "ledger"
    [stored] = Team.stored(store)
    with stored:
        assert stored.members[0].description == "Invoices and ? refunds"
