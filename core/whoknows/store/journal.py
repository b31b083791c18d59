"""A team's latest decisions: what it has saved, and how risky its turns have been."""

import logging
import threading
import time
from dataclasses import dataclass

from whoknows.errors import StoreError
from whoknows.store.database import Database, Row, Transaction

log = logging.getLogger("whoknows")

_KEPT = 10_000
_DELAY = 0.25


@dataclass(frozen=True, slots=True)
class Savings:
    """Counts over a team's latest 10,000 turns that had more than one choice."""

    turns: int
    asked: int
    """Turns put to a selector."""
    saved: int
    """Turns settled without one. In shadow mode, the turns that would have been."""
    checked: int
    """Sure decisions that were also put to the selector."""
    agreed: int
    """How many of those it bore out."""

    def __str__(self) -> str:
        agreement = f"; the selector agreed on {self.agreed} of {self.checked} checks" if self.checked else ""
        return f"{self.saved} of {self.turns} turns needed no selector{agreement}"


class Journal:
    """Written a moment late and in batches, so that a sure decision never waits for the disk."""

    def __init__(self, database: Database, team: str) -> None:
        self._database, self._team = database, team
        self._waiting: list[Row] = []
        self._timer: threading.Timer | None = None
        self._lock, self._flushing = threading.Lock(), threading.Lock()

    def note(
        self,
        conversation: str,
        member: str | None,
        reason: str,
        *,
        risk: float | None,
        asked: bool,
        saved: bool,
        agreed: bool | None,
    ) -> None:
        flags = int(asked), int(saved), None if agreed is None else int(agreed)
        with self._lock:
            self._waiting.append((self._team, time.time(), conversation, member, reason, risk, *flags))
            if not self._timer:
                self._timer = threading.Timer(_DELAY, self.flush)
                self._timer.daemon = False  # The interpreter waits for it, so the last batch is not lost.
                self._timer.start()

    def flush(self) -> None:
        with self._flushing:
            with self._lock:
                rows, self._waiting = self._waiting, []
                if self._timer:
                    self._timer.cancel()
                self._timer = None
            try:
                if rows:
                    self._database.write(lambda tx: self._write(tx, rows))
            except StoreError as error:
                log.warning("%d decisions were not recorded: %s", len(rows), error)

    def risks(self, count: int) -> list[float]:
        rows = self._database.read(
            "SELECT risk FROM decisions WHERE team = ? AND risk IS NOT NULL ORDER BY at DESC LIMIT ?",
            [self._team, count],
        )
        return [risk for (risk,) in reversed(rows)]

    def savings(self) -> Savings:
        self.flush()
        [counts] = self._database.read(
            "SELECT count(*), sum(asked), sum(saved), count(agreed), sum(agreed) "
            "FROM decisions WHERE team = ?",
            [self._team],
        )
        return Savings(*(int(count or 0) for count in counts))

    def _write(self, tx: Transaction, rows: list[Row]) -> None:
        tx.execute_many("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        tx.execute(
            """DELETE FROM decisions WHERE team = ?
               AND at < (SELECT at FROM decisions WHERE team = ? ORDER BY at DESC LIMIT 1 OFFSET ?)""",
            [self._team, self._team, _KEPT - 1],
        )
