"""What meaning was sure of lets n-grams settle the next request like it."""

import numpy as np
import pytest

from chat import user
from whoknows import hookimpl
from whoknows.fold import weights

WORDS = {"ledger": ("invoice", "zwrot"), "forge": ("compiler", "usterka")}


class Bilingual:
    """Knows that each member's two words mean the same, though they share no n-gram."""

    name, calls = "bilingual", 0

    @hookimpl
    def whoknows_encoder(self):
        return self

    def encode(self, text):
        self.calls += 1
        return np.array([any(word in text for word in pair) for pair in WORDS.values()], float)


def owner(prompt):
    return "ledger" if "invoice" in prompt or "zwrot" in prompt else "forge"


@pytest.fixture
def team(make):
    """Taught in one language, and then asked for a while in the other."""
    team = make(dict.fromkeys(WORDS, ""), store=":memory:", selector=owner, plugins=[Bilingual()])
    for number in range(30):
        for member, (word, _) in WORDS.items():
            team.teach([user(f"{word} {number}")], member)
    assert needs_encoder(team, "zwrot zamówienia pilnie")
    for number in range(6):
        team.route([user(f"zwrot zamówienia pilnie {number}")])
    return team


def needs_encoder(team, request):
    [encoder] = team.plugins
    before = encoder.calls
    assert team.expert(request) == owner(request)
    return encoder.calls > before


def test_the_encoder_is_spared_and_only_real_evidence_is_shown(team):
    assert not needs_encoder(team, "zwrot zamówienia pilnie proszę")
    decision = team.route([user("zwrot zamówienia pilnie dziś")])
    assert all(clue.kinds for candidate in decision.candidates for clue in candidate.evidence)


@pytest.mark.parametrize("step", [weights.STEP, 61], ids=["between steps", "as the entries age"])
def test_echoes_do_not_outvote_a_correction(team, monkeypatch, step):
    decision = team.route([user("zwrot zamówienia pilnie proszę")])
    monkeypatch.setattr(weights, "STEP", step)
    team.feedback(decision, False, instead="forge")
    assert team.expert("zwrot zamówienia pilnie proszę") != "ledger"


def test_echoes_outlive_ageing_but_not_forgetting(team, monkeypatch):
    monkeypatch.setattr(weights, "STEP", 62)
    for number in range(3):
        team.teach([user(f"compiler again {number}")], "forge")
    assert not needs_encoder(team, "zwrot zamówienia pilnie proszę")
    team.route([user("zwrot zamówienia pilnie dziś")])
    team.forget(conversation="any")
    assert team.expert("compiler 1") == "forge"
    assert needs_encoder(team, "zwrot zamówienia pilnie jutro")


def test_an_echo_is_not_kept_for_ever(team, monkeypatch):
    monkeypatch.setattr(weights, "STEP", 31)
    for number in range(33):
        team.teach([user(f"compiler again {number}")], "forge")
    assert needs_encoder(team, "zwrot zamówienia pilnie proszę")


def test_a_pick_with_no_vector_clears_the_echoes_that_name_another(team, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Bilingual, "encode", lambda *_: None)
        team.teach([user("usterka")], "forge")
    assert needs_encoder(team, "zwrot zamówienia pilnie proszę")
