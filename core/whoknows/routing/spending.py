"""What a team has spent of its tolerance, in all processes together."""

import time
from collections.abc import Sequence
from itertools import count
from math import inf

from cachetools import FIFOCache

from whoknows.directory.charges import Charge
from whoknows.directory.ledger import Ledger
from whoknows.fold.transcript import digest
from whoknows.store.forks import lock_held_across_forks
from whoknows.store.journal import Charged, Journal

_FRESH = 1.0  # seconds for which other processes' turns may go uncounted
_LATE = 5.0  # seconds by which a turn may reach the store after a later one
_REMEMBERED = 20_000


class Spending:
    """Safe to share between threads. Whoever holds its lock waits for nothing else."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._lock = journal, lock_held_across_forks()
        self._ledger, self._turns = Ledger(), count()
        self._counted: FIFOCache[str, None] = FIFOCache(_REMEMBERED)
        self._latest, self._read_at = 0.0, -inf

    def allows(self, charge: Charge, tolerance: float, of_team: float) -> bool:
        with self._lock:
            return self._ledger.allows(charge, tolerance, of_team)

    def add(self, decision_id: str, charge: Charge) -> None:
        self._add([Charged(decision_id, 0, charge)])

    def draw(self, request: str) -> tuple[float, float]:
        """Two lots from 0 to 1. They come from a digest of the turn's number, so a run can be repeated."""
        lots = digest(next(self._turns), request)
        return int(lots[:6], 16) / 16**6, int(lots[6:12], 16) / 16**6

    def read(self, *, anew: bool) -> None:
        """Count what the store has and this process has not seen. This is for the store's reader."""
        if not anew and time.monotonic() < self._read_at + _FRESH:
            return
        is_first, self._read_at = self._read_at == -inf, time.monotonic()
        charged = self._journal.charges(since=0 if anew else self._latest - _LATE)
        self._latest = max((each.at for each in charged), default=self._latest)
        if is_first:
            self._turns = count(self._journal.turn_number())
        self._add(charged, anew=anew)

    def _add(self, charged: Sequence[Charged], *, anew: bool = False) -> None:
        with self._lock:
            if anew:
                self._ledger, self._counted = Ledger(), FIFOCache(_REMEMBERED)
            new = [each for each in charged if each.id not in self._counted]
            self._counted.update(dict.fromkeys(each.id for each in new))
            self._ledger.add([each.charge for each in new])
