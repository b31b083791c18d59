"""The fold: a set of entries in, integer evidence out.

Weights are thousandths of one fresh pick. Every step is a set, a sum or a maximum, and the clamp
comes once at the end, so neither the order of the entries nor a repeat of one can change a bit.

Time is two counts, one of teaching picks and one of all other entries, and an entry ages by its
own. However much members talk, they cannot wear out or evict what the selector has taught.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from whoknows.fold.traces import Entry, Kind

ONE = 1000
LEAST, MOST = -ONE, 2 * ONE

# kind: (the weight of one entry, the most that entries of the kind add up to on one turn)
_WEIGHTS = {
    Kind.PICK: (ONE, 2 * ONE),
    Kind.CONFIRMATION: (ONE, ONE),
    Kind.DEPOSIT: (400, 400),
    Kind.CLAIM: (200, 200),
    Kind.CITATION: (400, 800),
    Kind.OBJECTION: (-600, 1800),
    Kind.REJECTION: (-4 * ONE, 4 * ONE),
    Kind.DEFERRAL: (-4 * ONE, 4 * ONE),
}
BACKING = frozenset({Kind.PICK, Kind.CITATION, Kind.CONFIRMATION})
"""A wrongly chosen member answers fluently too, so a claim counts only beside one of these."""

STEP = 512
"""Entries age in steps of this many, so that between two steps no weight moves."""
PICK_STEPS, OTHER_STEPS = 8, 4
_LEFT: list[int] = [ONE * 900**age // ONE**age for age in range(PICK_STEPS)]


@dataclass(frozen=True, slots=True)
class Clock:
    """How many entries a team has written, and how many of those were teaching picks."""

    sequence: int = 0
    picks: int = 0

    @property
    def steps(self) -> tuple[int, int]:
        return self.picks // STEP, (self.sequence - self.picks) // STEP

    @property
    def horizon(self) -> tuple[int, int]:
        """The counts below which teaching picks, and other entries, are evicted."""
        picks, others = self.steps
        return (picks - PICK_STEPS + 1) * STEP, (others - OTHER_STEPS + 1) * STEP


@dataclass(frozen=True, slots=True, order=True)
class Evidence:
    """How far one member suits one request."""

    request: str
    member: str
    weight: int
    kinds: tuple[Kind, ...]


def fold(entries: Iterable[Entry], now: Clock) -> tuple[Evidence, ...]:
    """Weigh `entries`. Apart from changes of duty, those of one turn depend on no other turn."""
    first_written: dict[str, Entry] = {}
    for entry in entries:
        other = first_written.get(entry.id)
        if not other or (entry.sequence, entry) < (other.sequence, other):
            first_written[entry.id] = entry
    steps = now.steps
    kept = [(entry, strength) for entry in first_written.values() if (strength := _strength(entry, *steps))]
    changed: dict[str, int] = defaultdict(int)
    for entry, _ in kept:
        if entry.kind is Kind.CHANGE:
            changed[entry.member] = max(changed[entry.member], entry.sequence)
    counted = [
        (entry, strength)
        for entry, strength in kept
        if entry.kind in _WEIGHTS and entry.sequence > changed[entry.member] and entry.by != entry.member
    ]
    backed = {(entry.turn, entry.member) for entry, _ in counted if entry.kind in BACKING}

    # A colleague has one voice on a request, however often it speaks.
    voices: dict[tuple[str, str], dict[Kind, dict[str, int]]] = defaultdict(dict)
    for entry, strength in counted:
        if entry.kind is not Kind.CLAIM or (entry.turn, entry.member) in backed:
            heard, voice = (
                voices[entry.request, entry.member].setdefault(entry.kind, {}),
                entry.by or entry.id,
            )
            heard[voice] = max(heard.get(voice, 0), strength)
    return tuple(Evidence(*key, _total(voices[key]), tuple(sorted(voices[key]))) for key in sorted(voices))


def prior_weight(experience: int) -> int:
    """The weight of a description, for a member with evidence on that many requests."""
    return ONE * 50 // (50 + experience)


def _total(kinds: dict[Kind, dict[str, int]]) -> int:
    total = 0
    for kind, heard in kinds.items():
        weight, most = _WEIGHTS[kind]
        size = min(abs(weight) * sum(heard.values()), most * max(heard.values())) // ONE
        total += size if weight > 0 else -size
    return max(LEAST, min(total, MOST))


def _strength(entry: Entry, pick_step: int, other_step: int) -> int:
    """What is left of an entry, from ONE when it is fresh to 0 once it is evicted."""
    if entry.teaches:
        age, life = pick_step - entry.picks // STEP, PICK_STEPS
    else:
        age, life = other_step - (entry.sequence - entry.picks) // STEP, OTHER_STEPS
    return _LEFT[max(age, 0)] if age < life else 0
