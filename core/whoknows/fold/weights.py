"""The fold: a set of entries in, integer evidence out.

Weights are thousandths of one fresh pick. Every step is a set, a sum or a maximum, and the clamp
comes once at the end, so neither the order of the entries nor a repeat of one can change a bit.

On one request, what happened outranks what was expected: a person's latest verdict decides a member's
weight alone, or else its decline does. Only otherwise are its picks and other traces added up.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from whoknows.fold.traces import RATINGS, VERDICTS, Entry, Kind, Series

ONE = 1000
LEAST, MOST = -ONE, 2 * ONE
"""The bounds of a sum of traces. Outcomes lie beyond them."""

_OUTCOMES = {Kind.CONFIRMATION: 10 * ONE, Kind.REJECTION: -10 * ONE, Kind.DEFERRAL: -4 * ONE}
# kind: (the weight of one entry, the most that entries of the kind add up to on one request)
_WEIGHTS = {
    Kind.PICK: (ONE, 2 * ONE),
    Kind.DEFERRING_REPLY: (ONE, ONE),
    Kind.DEPOSIT: (400, 400),
    Kind.CLAIM: (200, 200),
    Kind.CITATION: (400, 800),
    Kind.OBJECTION: (-600, 1800),
    Kind.CONFIRMATION: (ONE, ONE),
}
_UNEARNED = frozenset({Kind.PICK, Kind.DEFERRING_REPLY})
WEIGHTLESS = frozenset({Kind.CHANGE, Kind.OVERRULED, Kind.TRIAL, Kind.ANSWER, *RATINGS})
"""These bear on other entries, or are read apart."""
BACKING = frozenset({Kind.PICK, Kind.CITATION, Kind.CONFIRMATION})
"""A wrongly chosen member answers fluently too, so a claim counts only beside one of these."""

STEP = 512
"""Entries age in steps of this many of their series, so that between two steps no weight moves."""
LIFETIMES = {Series.PICKS: 8, Series.VERDICTS: 4, Series.OTHERS: 4, Series.OPINIONS: 8}
"""In steps. Each takes a tenth off an entry's weight."""
_LEFT: list[int] = [ONE * 900**age // ONE**age for age in range(max(LIFETIMES.values()))]


@dataclass(frozen=True, slots=True)
class Clock:
    """How many entries a team has written in each series."""

    counts: tuple[int, ...] = (0,) * len(Series)

    @property
    def sequence(self) -> int:
        return sum(self.counts)

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(count // STEP for count in self.counts)

    def after(self, series: Series) -> "Clock":
        return Clock(tuple(count + (each == series) for each, count in enumerate(self.counts)))

    def horizon(self, series: Series) -> int:
        """The place below which the entries of a series are evicted."""
        return (self.counts[series] // STEP - LIFETIMES[series] + 1) * STEP

    def strength(self, entry: Entry) -> int:
        """What is left of an entry, from ONE when it is fresh to 0 once it is evicted."""
        age = self.counts[series := entry.series] // STEP - entry.place // STEP
        return _LEFT[max(age, 0)] if age < LIFETIMES[series] else 0


@dataclass(frozen=True, slots=True)
class Evidence:
    """How far one member suits one request."""

    request: str
    member: str
    weight: int
    earned: int
    """The weight without picks, or claims that only a pick backs: what the member's own work showed."""
    kinds: tuple[Kind, ...]
    latest: Entry
    """The verdict that decides the weight, or else the newest entry."""


def fold(entries: Iterable[Entry], now: Clock) -> tuple[Evidence, ...]:
    """Weigh `entries`. Those of one turn depend on no other turn."""
    first_written: dict[str, Entry] = {}
    for entry in entries:
        other = first_written.get(entry.id)
        if not other or (entry.sequence, entry) < (other.sequence, other):
            first_written[entry.id] = entry
    counted = [
        entry
        for entry in first_written.values()
        if now.strength(entry) and entry.kind not in WEIGHTLESS and entry.by != entry.member
    ]
    backed = {(entry.turn, entry.member) for entry in counted if entry.kind in BACKING}
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in counted:
        if entry.kind is not Kind.CLAIM or (entry.turn, entry.member) in backed:
            groups[entry.request, entry.member].append(entry)
    return tuple(_weigh(groups[key], now) for key in sorted(groups))


def _weigh(entries: Sequence[Entry], now: Clock) -> Evidence:
    """The entries are on one request and member."""
    latest = max(entries, key=lambda each: (each.kind in VERDICTS, each.sequence, each.id))
    # A colleague has one voice on a request, however often it speaks.
    voices: dict[Kind, dict[str, int]] = defaultdict(dict)
    for entry in entries:
        heard, voice = voices[entry.kind], entry.by or entry.id
        heard[voice] = max(heard.get(voice, 0), now.strength(entry))
    sums = {kind: _sum(kind, heard.values()) for kind, heard in voices.items() if kind in _WEIGHTS}
    weight = max(LEAST, min(sum(sums.values()), MOST))
    unearned = _UNEARNED | ({Kind.CLAIM} if BACKING & sums.keys() <= {Kind.PICK} else set())
    earned = max(LEAST, min(sum(sums[kind] for kind in sums.keys() - unearned), MOST))
    outcome = latest.kind if latest.kind in VERDICTS else Kind.DEFERRAL
    if outcome in voices:
        weight = _OUTCOMES[outcome] * max(voices[outcome].values()) // ONE
        earned = earned if weight > 0 else LEAST
    return Evidence(latest.request, latest.member, weight, earned, tuple(sorted(voices)), latest)


def _sum(kind: Kind, heard: Iterable[int]) -> int:
    strengths, (weight, most) = list(heard), _WEIGHTS[kind]
    size = min(abs(weight) * sum(strengths), most * max(strengths)) // ONE
    return size if weight > 0 else -size
