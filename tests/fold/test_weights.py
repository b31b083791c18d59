from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whoknows.fold.traces import Entry, Kind, Series
from whoknows.fold.weights import LEAST, LIFETIMES, MOST, ONE, STEP, Clock, fold

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
NAMES = ["ledger", "forge", "quill"]


def written(*traces, start=None):
    """Entries with the ids and sequences that a store would give them, and the clock after the last."""
    clock, entries = start or Clock(), []
    for kind, member, by, turn, *gap in traces:
        entry = Entry(f"entry {clock.sequence}", kind, member, by, turn, turn)
        clock = clock.after(entry.series)
        entries.append(replace(entry, sequence=clock.sequence, place=clock.counts[entry.series]))
        clock = Clock(tuple(map(sum, zip(clock.counts, gap or (0,) * len(Series), strict=True))))
    return entries, clock


def weights(*traces):
    return {(each.request, each.member): each.weight for each in fold(*written(*traces))}


members, turns, gaps = st.sampled_from(NAMES), st.sampled_from("abcd"), st.integers(0, 300)
histories = st.lists(
    st.tuples(st.sampled_from(Kind), members, st.sampled_from(["", *NAMES]), turns, *[gaps] * len(Series)),
    max_size=40,
).map(lambda traces: written(*traces))


@seeded
@given(histories, st.randoms(use_true_random=False))
def test_order_and_repetition_change_no_byte(history, random):
    entries, now = history
    again = entries + random.choices(entries, k=len(entries))
    random.shuffle(again)
    assert repr(fold(again, now)) == repr(fold(entries, now))


@seeded
@given(histories)
def test_a_trace_that_is_written_again_keeps_its_first_place(history):
    entries, now = history
    later = [replace(entry, sequence=now.sequence + 1, place=now.counts[entry.series]) for entry in entries]
    assert fold(later + entries, now) == fold(entries, now)


@seeded
@given(histories)
def test_weights_are_integers_within_their_clamps(history):
    for each in fold(*history):
        assert type(each.weight) is int and abs(each.weight) <= 10 * ONE
        assert type(each.earned) is int and LEAST <= each.earned <= MOST


@seeded
@given(histories, st.lists(st.tuples(members, turns), max_size=20))
def test_citing_or_picking_oneself_earns_nothing(history, boasts):
    entries, now = history
    own = [(kind, member, member, turn) for member, turn in boasts for kind in (Kind.CITATION, Kind.PICK)]
    assert fold(entries + written(*own, start=now)[0], now) == fold(entries, now)


@seeded
@given(histories, st.lists(members, max_size=50))
def test_talk_on_turns_that_nobody_backed_earns_nothing(history, speakers):
    entries, now = history
    talk, _ = written(*[(Kind.CLAIM, member, "", "awarded") for member in speakers], start=now)
    assert fold(entries + talk, now) == fold(entries, now)


def test_a_claim_counts_once_it_is_picked_or_cited():
    claim = (Kind.CLAIM, "ledger", "", "a")
    for backing in [(Kind.PICK, ""), (Kind.CITATION, "forge")]:
        trace = (backing[0], "ledger", backing[1], "a")
        assert weights(trace, claim)["a", "ledger"] > weights(trace)["a", "ledger"]
        assert weights(trace, *[claim] * 9) == weights(trace, claim)


def test_a_colleague_has_one_voice_on_a_request():
    by_forge, by_quill = ((Kind.CITATION, "ledger", by, "a") for by in ("forge", "quill"))
    assert weights(by_forge, by_forge, by_forge) == weights(by_forge)
    assert weights(by_forge, by_quill)["a", "ledger"] == 2 * weights(by_forge)["a", "ledger"]


def test_the_clamp_comes_once_at_the_end():
    objections = [(Kind.OBJECTION, "ledger", "", "a")] * 3
    assert weights(*objections) == {("a", "ledger"): LEAST}
    assert weights(*objections, (Kind.PICK, "ledger", "", "a")) == {("a", "ledger"): ONE - 1800}


@pytest.mark.parametrize(
    ("kinds", "weight"),
    [
        ([Kind.DEFERRAL, Kind.PICK, Kind.DEPOSIT], -4),
        ([Kind.CONFIRMATION, Kind.DEFERRAL, Kind.OBJECTION], 10),
        ([Kind.CONFIRMATION, Kind.REJECTION, Kind.PICK], -10),
        ([Kind.REJECTION, Kind.CONFIRMATION], 10),
    ],
)
def test_the_latest_verdict_outranks_a_decline_and_that_outranks_the_rest(kinds, weight):
    assert weights(*((kind, "ledger", "", "a") for kind in kinds)) == {("a", "ledger"): weight * ONE}


def test_picks_fade_and_are_evicted_by_later_picks_alone():
    entries, _ = written((Kind.PICK, "ledger", "", "a"))
    by_age = [fold(entries, Clock((steps * STEP, 0, 0, 0))) for steps in range(LIFETIMES[Series.PICKS] + 1)]
    assert [evidence[0].weight for evidence in by_age[:3]] == [1000, 900, 810]
    assert by_age[-1] == ()
    assert fold(entries, Clock((1, 10**6, 10**6, 10**6)))[0].weight == ONE


def test_no_amount_of_picks_or_talk_wears_out_a_correction():
    entries, _ = written((Kind.CONFIRMATION, "ledger", "", "a"))
    assert fold(entries, Clock((10**6, 1, 10**6, 10**6)))[0].weight == 10 * ONE
