"""Holds a team to its tolerance.

The gate admits the safest turns, as many as the tolerance pays for. It narrows while the charges are over.
"""

from collections import deque
from collections.abc import Sequence
from math import sqrt

import numpy as np

from whoknows.directory.charges import Charge, Totals

_KEPT = 10_000  # turns, as in the journal
_RECENT = 400  # of those stand for the turns to come
# However much is left to spend, no turn may cost more tolerances than this: by default, half a miss.
_MOST_TOLERANCES = 16
_NARROWEST, _WIDEST = 0.1, 1.2  # shares of the tolerance


class Ledger:
    """Users' and members' turns have an account each, so that easy turns of one kind pay for no others."""

    def __init__(self) -> None:
        self._accounts = {False: _Account(), True: _Account()}

    def add(self, charges: Sequence[Charge]) -> None:
        """Oldest first."""
        for is_relay, account in self._accounts.items():
            if own := [charge for charge in charges if charge.is_relay == is_relay]:
                account.add(own)

    def allows(self, charge: Charge, tolerance: float, of_team: float) -> bool:
        """`tolerance` is the leader's own. It narrows as the team's does."""
        return self._accounts[charge.is_relay].allows(charge, tolerance, of_team or tolerance)


class _Account:
    def __init__(self) -> None:
        self._charges: deque[Charge] = deque()
        self._totals = Totals()
        self._risks, self._is_new = np.zeros(0), np.zeros(0, bool)
        """Of the recent turns. One that was asked for another reason has no risk."""

    def add(self, charges: Sequence[Charge]) -> None:
        self._charges += charges
        dropped = [self._charges.popleft() for _ in range(len(self._charges) - _KEPT)]
        sums = zip(self._totals, Totals.of(charges), Totals.of(dropped), strict=True)
        self._totals = Totals(*(before + added - gone for before, added, gone in sums))
        self._risks = np.append(self._risks, [each.risk or 0 for each in charges])[-_RECENT:]
        self._is_new = np.append(self._is_new, [each.is_new_subject for each in charges])[-_RECENT:]

    def allows(self, charge: Charge, tolerance: float, of_team: float) -> bool:
        """Whether taking every recent turn that cost no more would have kept to the tolerance."""
        assert charge.risk is not None
        risks, is_new = self._risks, self._is_new
        # In a dialogue a wrong start also costs the follow-ups, which stay with the wrong member.
        stake = 1 if charge.is_relay else (len(is_new) + 1) / (np.count_nonzero(is_new) + 1)
        cost = charge.risk * (stake if charge.is_new_subject else 1)
        spent = charge.risk + risks.sum(where=np.where(is_new, risks * stake, risks) <= cost)
        allowance = tolerance * self._opening(of_team) / self._scale
        is_paid_for = charge.risk <= allowance or spent <= allowance * (len(risks) + 1)
        return bool(is_paid_for and cost < _MOST_TOLERANCES * tolerance)

    @property
    def _scale(self) -> float:
        """Audits can only narrow the gate. They are so few that to find no miss is mostly luck."""
        return max(self._totals.scale, 1)

    def _opening(self, tolerance: float) -> float:
        """The share of the tolerance that the next turns may spend."""
        turns, misses = self._totals.turns, max(self._totals.risk, 0) * self._scale
        # Misses come by chance, so room is kept for one standard deviation of their count.
        debt = misses + sqrt(misses) - tolerance * turns
        # It is paid off over half as many turns as it took to run up. Any faster, and the gate would swing.
        opening = 1 - debt / (tolerance * max(turns, _RECENT) / 2)
        return min(max(opening, _NARROWEST), _WIDEST)
