"""What is kept for the inspector, and what a correction teaches."""

import time
from contextlib import closing
from pathlib import Path

import pytest

from chat import MEMBERS, says, user, warm
from inspector.scenes import HANDOFF, route
from whoknows import Candidate, Decision, Kind, Reason, Team, UsageError, hookimpl
from whoknows.inspection import Cell, Confusion, DirectoryMap, Inspection, MapRow, Mistake
from whoknows.queue import SourceTurn
from whoknows.routing.encoder import MINILM
from whoknows.store.database import open_database
from whoknows.store.journal import Journal, Report

SECRET = "Refund the zeppelin"


@pytest.fixture
def look(stack):
    return lambda at="store.db": stack.enter_context(closing(Inspection(at)))


def on_disk():
    return b"".join(path.read_bytes() for path in Path().glob("store.db*"))


def test_by_default_no_text_is_stored_even_if_a_plugin_quotes_it(look):
    class Quoting:
        @hookimpl
        def whoknows_veto(self, member, turn):
            return member == "boss" and turn.task.text

    with Team(MEMBERS, name="support", store="store.db", plugins=[Quoting()]) as team:
        route(team, user(SECRET))
        assert b"zeppelin" not in on_disk()
    [past] = look().decisions("support", 9)
    assert (past.member, past.reason, past.doubt) == ("ledger", "bid", "too few picks so far")
    assert (next(iter(past.candidates)), past.candidates["boss"], past.excerpt) == ("ledger", None, None)


def test_a_correction_changes_a_running_team_and_counts_once(make_team, look, store, monkeypatch):
    monkeypatch.setattr(MINILM, "encode", lambda text: pytest.fail("This team never used the model."))
    team, inspection = warm(make_team(at=store, excerpts=True)), look(store)
    assert route(team, user(SECRET), conversation="a", pick="ledger").member == "ledger"
    [past] = inspection.decisions("support", 9)
    with pytest.raises(UsageError, match="not on the team"):
        inspection.correct("support", past.id, instead="stranger")
    inspection.correct("support", past.id, instead="boss")
    assert route(team, user(SECRET), conversation="b").member == "boss"
    with pytest.raises(UsageError, match="already, in favour of boss"):
        inspection.correct("support", past.id, instead="forge")


def test_a_correction_falls_on_the_pick_that_it_overrules(make_team, look):
    team, inspection = make_team(excerpts=True), look()
    chat = [user("Hello"), says("boss", "What do you need?")] * 4 + [user(SECRET * 200)]
    route(team, *chat, pick="ledger")
    [past] = inspection.decisions("support", 9)
    assert [len(message.text) for message in past.excerpt.messages] == [17, 5, 17, 300]
    inspection.correct("support", past.id, instead="forge")
    ledger, forge, *_ = inspection.map("support").rows
    assert ledger.overall == Cell(-1, 1, {Kind.PICK: 1, Kind.REJECTION: 1})
    assert (forge.overall.weight, forge.overall.requests) == (1, 1)


@pytest.mark.parametrize("what", [{}, {"conversation": "a"}, {"member": "quill"}])
def test_forgetting_deletes_excerpts(make_team, what):
    team = make_team(excerpts=True)
    route(team, user("Hello"), says("quill", SECRET), conversation="a", pick="ledger")
    assert b"zeppelin" in on_disk()
    team.forget(**what)
    team.close()
    assert b"zeppelin" not in on_disk()


def test_a_forgotten_conversation_takes_its_corrections_with_it(make_team, look):
    team, inspection = make_team(excerpts=True), look()
    route(team, user(SECRET), conversation="a")
    inspection.correct("support", inspection.decisions("support", 1)[0].id, instead="forge")
    assert inspection.map("support").rows[1].overall.requests == 1
    team.forget(conversation="a")
    assert inspection.map("support").rows[1].overall.requests == 0


def test_a_forgotten_conversation_that_taught_nothing_leaves_the_lists(make_team, look, store):
    team, inspection = make_team(at=store, excerpts=True), look(store)
    for conversation in "ab":
        route(team, user(SECRET), conversation=conversation)
    assert inspection.search_decisions("support", "zeppelin").total == 2
    assert team.forget(conversation="a").evidence == 0
    assert inspection.search_decisions("support", "zeppelin").total == 1


def test_only_the_latest_decisions_keep_their_excerpts(make_team, look, store, monkeypatch):
    monkeypatch.setattr("whoknows.store.journal._EXCERPTS_KEPT", 2)
    team = make_team(at=store, excerpts=True)
    for number in range(4):
        route(team, user(f"Refund invoice {number}"))
    assert [bool(past.excerpt) for past in look(store).decisions("support", 9)] == [True, True, False, False]


@pytest.mark.parametrize("excerpts", [False, True])
def test_a_word_is_on_the_map_only_while_several_excerpts_have_it(make_team, look, excerpts):
    team, inspection = make_team(excerpts=excerpts), look()
    for number in range(4):
        assert inspection.map("support").topics == ()
        route(team, user("blimp" + " zeppelin" * (number < 3)), pick="ledger", conversation=str(number))
    cells = inspection.map("support").rows[0].cells
    assert cells == ({"blimp": Cell(4, 4, {Kind.PICK: 4})} if excerpts else {})
    team.forget(conversation="0")
    assert inspection.map("support").topics == ()


def test_corrections_declines_and_checks_show_who_is_taken_for_whom(make_team, look, store):
    team, inspection = make_team(at=store, shadow=True), look(store)
    for number in range(2):
        decision = route(team, user(f"Airship {number}"), pick="quill", conversation=f"wrong {number}")
        team.feedback(decision, right=False, instead="ledger")
    route(team, user("Balloon"), pick="boss", conversation="declined")
    route(team, user("Balloon"), says("boss", "!defer"), pick="forge", conversation="declined")
    route(team, *HANDOFF, pick="quill")
    assert inspection.mistakes("support") == [
        Mistake("quill", "ledger", corrected=2, declined=0, prevented=0, by_selector=2, by_directory=0),
        Mistake("boss", "forge", corrected=0, declined=1, prevented=0, by_selector=1, by_directory=0),
    ]
    overruled = [
        (each.members, each.overruled) for each in inspection.confusions("support") if each.overruled
    ]
    assert overruled == [(("forge", "quill"), 1)]
    for filters, total in [
        ({"member": "quill"}, 3),
        ({"member": "quill", "other": "ledger"}, 2),
        ({"member": "forge", "other": "quill", "kind": "overruled"}, 1),
        ({"text": "declined"}, 2),  # The conversation's id, of which only a digest is stored.
        ({"text": "airship"}, 0),
    ]:
        assert inspection.search_decisions("support", **filters).total == total


def test_a_selector_that_repeats_a_mistake_is_counted_although_it_is_put_right(make_team, look):
    team, inspection = make_team(tolerance=0), look()
    team.feedback(route(team, user(SECRET), pick="quill", conversation="a"), False, instead="ledger")
    assert route(team, user(SECRET), pick="quill", conversation="b").reason == "outcome"
    route(team, user("Balloon"), pick="boss", conversation="c")
    route(team, user("Balloon"), says("boss", "That is not my area."), pick="forge", conversation="c")
    assert inspection.mistakes("support") == [
        Mistake("quill", "ledger", corrected=1, declined=0, prevented=1, by_selector=2, by_directory=0),
        Mistake("boss", "forge", corrected=0, declined=1, prevented=0, by_selector=1, by_directory=0),
    ]
    assert inspection.search_decisions("support", member="quill", other="ledger", kind="mistaken").total == 2
    assert Kind.DEFERRING_REPLY not in inspection.map("support").rows[-1].overall.kinds


def test_a_close_call_is_between_the_two_that_led(make_team, look):
    make_team()
    with closing(open_database("store.db")) as database:
        journal = Journal(database, "support")
        for chosen, scores in [
            ("ledger", (0.5, 0.4)),
            ("forge", (0.9, 0.1)),
            ("ledger", (0.9, 0.1)),  # Not close.
            ("ledger", (0.3, 0.25)),  # Anybody's turn.
            ("boss", (0.5, 0.4)),
        ]:
            decision = Decision(chosen, Reason.SELECTOR, False, tuple(map(Candidate, MEMBERS, scores)))
            journal.note(decision, Report(conversation=""))
        journal.write()
    assert look().confusions("support") == [Confusion(("forge", "ledger"), close_calls=2, overruled=0)]


@pytest.mark.parametrize(("wrong", "verdict"), [(0, "within"), (4, "unclear"), (9, "above")])
def test_shadow_mode_is_judged_by_the_whole_interval(make_team, look, wrong, verdict):
    team = make_team(shadow=True, tolerance=0.2)
    for number in range(20):
        team.route(HANDOFF, selector=lambda _, number=number: "quill" if number < wrong else "forge")
    team.savings()
    trial = look().shadow_trial("support")
    assert (trial.turns, trial.disagreed, trial.verdict) == (20, wrong, verdict)
    route(make_team(), *HANDOFF)
    assert look().shadow_trial("support") is None


def test_a_team_that_was_never_sure_is_not_ready(make_team, look):
    team = make_team(shadow=True, tolerance=0.9)
    route(team, user("A zeppelin"), pick="quill")
    trial = look().shadow_trial("support")
    assert (trial.interval[1] < 0.9, trial.verdict) == (True, "unclear")


def test_a_search_for_tasks_takes_its_words_literally_and_never_reads_their_text(make_queue, look, store):
    queue, sources = make_queue(store), ["50%_off", "5000 off", "Bob's", "محاسب"]
    ids = [queue.delegate("editor", "secret", turn=SourceTurn(source)).task_id for source in sources]
    search = look(store).search_tasks
    for text, places in {
        "%_": [0],
        "OFF edit": [1, 0],
        "b's": [2],
        "محاسب": [3],
        ids[1][:9]: [1],
        "secret": [],
    }.items():
        assert [task.task_id for task in search(text).rows] == [ids[place] for place in places]
    first = search(limit=3)
    queue.delegate("editor", "Later", turn=SourceTurn("boss"))
    second = search(until=first.until, offset=3)
    assert ([task.task_id for task in second.rows], second.total, second.newer) == (ids[:1], 4, 1)


def test_a_task_is_unattended_if_nobody_takes_it_or_renews_its_lease(make_queue, look, store):
    queue, inspection, now = make_queue(store), look(store), time.time()
    task = queue.get(queue.delegate("editor", "Edit", turn=SourceTurn("boss")).task_id)
    for changes, expected in [
        (f"updated_at = {now + 60}", False),
        (f"updated_at = {now - 60}", True),
        (f"status = 'running', renewed_at = {now - 100}, lease_until = {now + 200}", False),
        (f"status = 'running', renewed_at = {now - 250}, lease_until = {now + 50}", True),
    ]:
        with closing(open_database(store)) as database:
            database.write(lambda tx, changes=changes: tx.execute(f"UPDATE delegations SET {changes}"))
        assert inspection.is_unattended(task) is expected
        assert inspection.search_tasks("no live worker").total == expected


def test_savings_over_time_add_up(make_team, look, store):
    team, inspection = make_team(at=store), look(store)
    for _ in range(3):
        route(team, user("Refund invoice 7"), pick="ledger")
    for _ in range(3):
        route(team, *HANDOFF)
    periods = inspection.periods("support", 2)
    assert [(period.savings.turns, period.savings.saved) for period in periods] == [(3, 0), (3, 3)]
    assert inspection.turns("support") == {"ledger": 3, "forge": 3}


@pytest.mark.parametrize(
    ("turns", "expected"),
    [([1, 50, 51, 900], 1), ([4, 3, 2, 1], -1), ([1, 2, 2, 3], pytest.approx(0.9**0.5)), ([0] * 4, None)],
)
def test_the_correlation_with_speech_is_of_ranks(turns, expected):
    rows = [MapRow(name, "", Cell(weight, 1, {}), {}) for weight, name in enumerate(MEMBERS)]
    assert DirectoryMap((), rows).correlation(dict(zip(MEMBERS, turns, strict=True))) == expected


def test_a_correction_keeps_the_vector_of_an_encoder_that_is_not_at_hand(look):
    def encode(text):
        return [1, 0] if "zeppelin" in text or "airship" in text else [0, 1]

    with Team(MEMBERS, name="support", store="store.db", encoder=encode) as team:
        decision = route(team, user(SECRET), pick="ledger")
        assert look().effect("support", decision.id, "forge").obstacle is None
        look().correct("support", decision.id, instead="forge")
        assert route(team, user("My airship"), pick="ledger").member == "forge"
