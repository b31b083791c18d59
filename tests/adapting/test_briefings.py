"""The carrier that every adapter shares."""

from whoknows.adapting import Briefings


def test_a_briefing_goes_to_one_reader_as_often_as_it_asks():
    briefings = Briefings()
    briefings.leave("turn", "ada", "Note")
    assert briefings.take("turn", "bram", 1) is briefings.take("other", "ada", 1) is None
    assert [briefings.take("turn", "ada", reader) for reader in (1, 2, 1)] == ["Note", None, "Note"]


def test_a_turn_that_is_decided_again_has_its_new_briefing():
    briefings = Briefings()
    for note in ("First", "Second"):
        briefings.leave("turn", "ada", note)
        assert briefings.take("turn", "ada") == briefings.take("turn", "ada") == note


def test_runs_that_look_alike_get_a_briefing_only_if_it_is_the_same():
    for second, shown in (("Note", "Note"), ("Other", ""), ("", "")):
        briefings = Briefings()
        briefings.leave("turn", "ada", "Note")
        briefings.leave("turn", "ada", second)
        assert [briefings.take("turn", "ada", reader) for reader in (1, 2)] == [shown, shown]


def test_a_briefing_that_nobody_took_does_not_block_its_turn_for_good(monkeypatch):
    briefings = Briefings()
    briefings.leave("turn", "ada", "Never taken")
    monkeypatch.setattr("whoknows.adapting.briefings._ABANDONED", 0)
    briefings.leave("turn", "ada", "Note")
    assert briefings.take("turn", "ada") == "Note"
