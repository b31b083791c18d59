"""Routing goes on without its store or its encoder, and loses nothing by it."""

from contextlib import closing
from pathlib import Path

import apsw
import pytest

from chat import MEMBERS, Script, calls, owner, requests, result, says, tally, user, warm
from stores import eventually
from whoknows import StoreError, Team, UsageError, hookimpl
from whoknows.adapting.encoders import NotReady
from whoknows.routing.encoder import MINILM

ASK = user("Refund the deposit on my order")


def stored(query, path=".whoknows/store.db"):
    with closing(apsw.Connection(path)) as database:
        return database.execute(query).fetchone()[0]


def test_a_store_that_cannot_be_opened_at_first_gets_all_that_was_learned_meanwhile(make):
    Path("disk").touch()
    team = make(store="disk/store.db", selector=owner)
    decisions = [team.route([user(text)]) for text, _ in requests(72)]
    assert decisions[-1].sure and decisions[-1].notes[0].startswith("the store is behind")
    for write in (
        team.forget,
        lambda: team.teach([ASK], "ledger"),
        lambda: team.feedback(decisions[0], True),
    ):
        with pytest.raises(StoreError):
            write()
    Path("disk").unlink()
    asked = team.savings().asked
    eventually(lambda: stored("SELECT count(*) FROM entries", "disk/store.db") == asked)
    assert [each.name for each in Team.stored("disk/store.db")] == [team.name]
    team.forget()
    assert stored("SELECT count(*) FROM entries", "disk/store.db") == 0


def test_turns_go_on_behind_a_lock_and_what_they_taught_is_stored_after_the_team_has_closed(make):
    team = warm(make(selector=Script("ledger")))
    with closing(apsw.Connection(".whoknows/store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        for number in range(20):
            chat = [ASK, calls("ledger", "refund"), result("Refunded."), user("Refund the upgrade")]
            assert team.route(chat, conversation=str(number)).member == "ledger"
        assert "20 deposits" in tally(team, "ledger")
        team.close()
    eventually(lambda: stored("SELECT count(*) FROM entries WHERE kind = 'deposit'") == 20)


def test_a_write_that_fails_is_never_reported_as_done(make):
    team = make(selector=Script("quill"))
    with closing(apsw.Connection(".whoknows/store.db")) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON requests BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
        decision = team.route([ASK])
        assert decision.member == "quill" and decision.notes[-1].startswith("the store is behind")
        with pytest.raises(StoreError, match="full"):
            team.teach([ASK], "boss")
        database.execute("DROP TRIGGER full")
    team.teach([ASK], "forge", conversation="later")
    assert stored("SELECT group_concat(member) FROM entries") == "quill,forge"


def test_what_is_learned_before_the_encoder_arrives_is_encoded_when_it_does(make):
    class Late:
        name, has_arrived = MINILM.name, False

        def encode(self, text):
            if not self.has_arrived:
                raise NotReady("downloading")
            return MINILM.encode(text)

        @hookimpl
        def whoknows_encoder(self):
            return self

    team = warm(make(plugins=[encoder := Late()]))
    assert "is not ready" in team.route([ASK]).notes[0]
    encoder.has_arrived = True
    team.teach([ASK], "ledger")
    assert stored("SELECT count(*) FROM requests WHERE encoder IS NULL") == 0
    assert team.expert("Reimburse what I paid for the yearly subscription") == "ledger"


def test_another_encoder_keeps_the_n_grams_and_mixes_no_vectors(make):
    warm(make(), 72)
    team = make(encoder=lambda text: MINILM.encode(text)[::-1])
    assert all(team.route([user(text)], selector=owner).member == member for text, member in requests(72, 1))
    assert team.savings().saved > 60


def test_a_frozen_team_routes_from_its_store_and_changes_nothing(make):
    with pytest.raises(StoreError):
        make(frozen=True)
    with Team(MEMBERS) as trained:
        warm(trained)
    before = Path(".whoknows/store.db").read_bytes()
    with Team(MEMBERS, frozen=True, selector=Script("boss"), warm_up=True) as team:
        assert {team.route([user(text)]).reason for text, _ in requests(200)} == {"directory"}
        assert [team.route([user("Nice weather")]).reason for _ in range(9)] == ["selector"] * 9
        with pytest.raises(UsageError, match="frozen"):
            team.teach([ASK], "boss")
    assert Path(".whoknows/store.db").read_bytes() == before
    with pytest.raises(UsageError, match="no team named 'typo'"):
        make(name="typo", frozen=True)


def test_reopening_a_team_brings_its_settings_and_leaves_them_alone(make):
    warm(make(name="desk", instructions="Be brief.", tolerance=0.05))
    with Team.reopen("desk", members={"ledger": "Money"}, instructions="Other"):
        pass
    with Team.reopen("desk") as team:
        assert (team.instructions, len(team.members), team.route([ASK]).sure) == ("Be brief.", 4, True)


def test_sample_declines_that_the_encoder_failed_on_are_encoded_later_and_then_shared(make):
    tries = []

    class FailsOnce:
        name = "fails once"

        def encode(self, text):
            if "teammates on this one" in text:
                tries.append(text)
                if len(tries) == 1:
                    raise ConnectionError
            return [float(place == len(text) % 64) for place in range(64)]

    for name in ("first", "second", "third"):
        make(name=name, encoder=FailsOnce(), selector=owner).route([ASK, says("forge", "Not for me.")])
    assert len(tries) == 2
