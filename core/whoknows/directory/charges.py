"""Measures how often a team routes otherwise than its selector would have.

Each turn that is taken without the selector is charged its risk. Audits, drawn at a known chance, show
how far those risks are off, and their sum is scaled to match.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple, Self

_LEAST_AUDITED, _AUDITED_BY_RISK = 0.01, 0.3
# The risks are fitted to hundreds of picks, so they count for as much as audits that found this many misses.
_PRIOR_MISSES = 10
_Z = 1.96  # for 95%


class Charge(NamedTuple):
    """A turn that the directory weighed. The fields are stored in this order."""

    risk: float | None = None
    """None if it went to the selector for another reason than its risk."""
    is_new_subject: bool = True
    is_relay: bool = False
    audit_chance: float | None = None
    """None unless the directory was sure."""
    missed: bool | None = None
    """None unless the selector was asked all the same."""
    in_shadow: bool = False


@dataclass(frozen=True, slots=True)
class Disagreement:
    """The share of turns on which whoknows, with no outcome behind it, differed from the selector."""

    share: float
    """Estimated from the turns' risks, and corrected by the audits."""
    low: float
    """With `high`, a 95% interval from the audits alone."""
    high: float

    def __str__(self) -> str:
        return f"{self.share:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


class Totals(NamedTuple):
    """Sums over charges. An audit's weight is the number of taken turns that it stands for."""

    turns: float = 0
    taken: float = 0
    risk: float = 0
    """Of the turns taken."""
    risk_by_weight: float = 0
    audited: float = 0
    audited_squares: float = 0
    due: float = 0
    """The misses that the risks of the audited turns foretold."""
    found: float = 0

    @classmethod
    def of(cls, charges: Iterable[Charge]) -> Self:
        return cls(*map(sum, zip(*map(_terms, charges), strict=True)))

    @property
    def scale(self) -> float:
        """How many misses there are for each that the risks foretell."""
        # A turn that was certain to be audited has no weight.
        if min(self.risk, self.risk_by_weight) <= 1e-9:
            return 1
        # The audits are believed the more, the more misses they have found or should have.
        misses = max(self.found, self.due) * self.risk / self.risk_by_weight
        trust = misses / (misses + _PRIOR_MISSES)
        return 1 + trust * max((self.found - self.due) / self.risk, -1)

    def disagreement(self) -> Disagreement | None:
        """None until a turn has been taken without the selector."""
        if not self.taken:
            return None
        low, high = 0.0, 1.0
        if self.audited:
            audits = self.audited**2 / self.audited_squares  # Kish's effective size of a weighted sample
            low, high = interval(audits * self.found / self.audited, audits)
        # Where every turn was checked, as in shadow mode, nothing is left to estimate.
        missed = self.found if self.audited_squares <= self.audited == self.taken else self.risk * self.scale
        taken, share = self.taken / self.turns, min(missed, self.taken) / self.turns
        return Disagreement(share, min(low * taken, share), max(high * taken, share))


def audit_chance(risk: float) -> float:
    """More audits go where a miss is likely. Some go everywhere, since the risk itself may be wrong."""
    return _LEAST_AUDITED + _AUDITED_BY_RISK * risk


def interval(part: float, whole: float) -> tuple[float, float]:
    """Wilson's 95% interval for the share that `part` is of `whole`."""
    middle = part + _Z**2 / 2
    reach = _Z * sqrt(max(part * (whole - part) / whole, 0) + _Z**2 / 4)
    return max(0.0, (middle - reach) / (whole + _Z**2)), min(1.0, (middle + reach) / (whole + _Z**2))


def _terms(charge: Charge) -> tuple[float, ...]:
    risk, chance, is_checked = charge.risk, charge.audit_chance, charge.missed is not None
    if risk is None or chance is None:
        return Totals(turns=1)
    if charge.in_shadow:  # It stands for itself, as far as it would not have been audited.
        taken = weight = 1 - chance
    else:
        taken, weight = (0 if is_checked else 1), (1 - chance) / chance
    audited = weight if is_checked else 0
    found = audited if charge.missed else 0
    return 1, taken, taken * risk, taken * risk * weight, audited, audited**2, audited * risk, found
