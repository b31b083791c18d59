"""What a team's decisions show as a whole. Nothing here does I/O.

Each finding counts the decisions of one kind, so a search for that kind finds just as many.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from whoknows.directory.charges import interval
from whoknows.directory.decision import Reason
from whoknows.inspection.decisions import Summary

_FEWEST_SURE = 20  # A team that is never sure never disagrees, which shows nothing.


@dataclass(frozen=True, slots=True)
class Mistake:
    """Turns on which one member was chosen, and a correction or a decline showed that to be wrong."""

    chosen: str
    instead: str | None
    """Whose work they turned out to be. None if nobody was named."""
    corrected: int
    declined: int
    prevented: int
    """Later turns on which the selector chose the same again, and whoknows gave them to `instead`."""
    by_selector: int
    """How many of them the selector chose. It goes by the descriptions, so these point at one."""
    by_directory: int


@dataclass(frozen=True, slots=True)
class Confusion:
    """Two members whom the directory has trouble telling apart."""

    members: tuple[str, str]
    close_calls: int
    """Unsure turns on which these two led, and either were close or the selector chose the second."""
    overruled: int
    """Turns on which whoknows was sure of one, and the selector chose the other."""


@dataclass(frozen=True, slots=True)
class ShadowTrial:
    """How often going live would have changed the choice, on the latest turns in shadow mode."""

    turns: int
    disagreed: int
    """The turns on which whoknows was sure, and the selector chose another member."""
    interval: tuple[float, float]
    """Wilson's 95% interval for their share of `turns`."""
    tolerance: float | None
    """The team's. None in a store that an older release wrote."""
    verdict: Literal["within", "above", "unclear"]
    """Where the whole interval lies against the tolerance."""


def find_mistakes(decisions: Iterable[Summary]) -> list[Mistake]:
    """The most frequent first."""
    counts: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
    for each in decisions:
        if each.mistake and each.outcome and each.outcome.kind != "confirmed":
            counts[each.mistake].update([each.outcome.kind, each.reason])
        elif each.mistake:
            counts[each.mistake].update(["prevented", Reason.SELECTOR])
    mistakes = (
        Mistake(
            *pair,
            corrected=count["corrected"],
            declined=count["declined"],
            prevented=count["prevented"],
            by_selector=count[Reason.SELECTOR] + count[Reason.AUDIT],
            by_directory=count[Reason.DIRECTORY] + count[Reason.OUTCOME],
        )
        for pair, count in counts.items()
    )
    return sorted(mistakes, key=lambda each: (-each.corrected - each.declined - each.prevented, each.chosen))


def find_confusions(decisions: Iterable[Summary]) -> list[Confusion]:
    """The most frequent first."""
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for each in decisions:
        if each.rival:
            first, second = sorted((each.member, each.rival))
            counts[first, second]["overruled" if each.agreed is False else "close"] += 1
    confusions = (Confusion(pair, count["close"], count["overruled"]) for pair, count in counts.items())
    return sorted(confusions, key=lambda each: (-each.close_calls - each.overruled, each.members))


def judge_trial(decisions: Sequence[Summary], tolerance: float | None) -> ShadowTrial | None:
    """None unless the latest of `decisions`, which is the first, was made in shadow mode."""
    if not decisions or not decisions[0].is_on_trial:
        return None
    checks = Counter(each.agreed for each in decisions if each.is_on_trial)
    low, high = interval(checks[False], checks.total())
    verdict: Literal["within", "above", "unclear"] = "unclear"
    if tolerance is not None and low > tolerance:
        verdict = "above"
    elif tolerance is not None and high <= tolerance and checks[True] + checks[False] >= _FEWEST_SURE:
        verdict = "within"
    return ShadowTrial(checks.total(), checks[False], (low, high), tolerance, verdict)
