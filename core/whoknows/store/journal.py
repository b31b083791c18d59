"""A team's latest decisions: what it has saved, and how risky its turns have been."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple
from weakref import WeakSet

from cachetools import LRUCache

from whoknows.directory.decision import Cost, Decision
from whoknows.errors import StoreError
from whoknows.store.access import Inaccessible
from whoknows.store.batches import WRITER
from whoknows.store.database import Database, Row, Transaction
from whoknows.store.excerpts import Excerpt
from whoknows.store.explanations import Explanation
from whoknows.store.forks import REGISTRY_LOCK, restart_after_fork

log = logging.getLogger("whoknows")

_KEPT = 10_000
_EXCERPTS_KEPT = 500
_SCORES_KEPT = 5
_PATIENCE_AT_CLOSE = 2
_TRIES_AFTER_CLOSE = 60  # Seconds. A team that is made for each request must not pile up through an outage.
_Z = 1.96  # For 95%.
_COLUMNS = (
    *("team", "id", "at", "conversation", "turn", "member", "reason", "sure", "risk", "doubt", "candidates"),
    *("explanation", "excerpt", "asked", "saved", "agreed", "shadow", "tolerance"),
    *("input_tokens", "output_tokens", "seconds", "alone", "pick"),
)
# A commit that reported an error may have succeeded, and its rows are then sent again.
_INSERT = (
    f"INSERT INTO decisions ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))}) "
    "ON CONFLICT DO NOTHING"
)
_OLDER = "team = ? AND at < (SELECT at FROM decisions WHERE team = ? ORDER BY at DESC LIMIT 1 OFFSET ?)"
_SUMS = """count(*), sum(asked), sum(saved), count(agreed), sum(agreed), sum(saved * asked),
    sum(input_tokens), sum(output_tokens), sum(seconds),
    avg(nullif(input_tokens + output_tokens, 0)), avg(nullif(seconds, 0))"""
_PAST_COSTS = """SELECT sum(input_tokens + output_tokens), count(nullif(input_tokens + output_tokens, 0)),
    sum(seconds), count(nullif(seconds, 0)) FROM decisions WHERE team = ?"""


def interval(part: int, whole: int) -> tuple[float, float]:
    """Wilson's 95% interval for the share that `part` is of `whole`."""
    middle = part + _Z**2 / 2
    reach = _Z * sqrt(part * (whole - part) / whole + _Z**2 / 4)
    return max(0.0, (middle - reach) / (whole + _Z**2)), min(1.0, (middle + reach) / (whole + _Z**2))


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
    shadow: bool = False
    """Whether the latest turn was in shadow mode."""
    saved_in_shadow: int = 0
    """How many of `saved` only would have been."""
    input_tokens: int = 0
    """What the selector really took. Tokens are counted only where it returned a `Reply`."""
    output_tokens: int = 0
    seconds: float = 0.0
    estimated_tokens_saved: int = 0
    """`saved` times the mean tokens, in and out, of a turn on which the selector reported them."""
    estimated_seconds_saved: float = 0.0
    """`saved` times the selector's mean seconds."""

    @property
    def agreement(self) -> float | None:
        """The share of checks that the selector bore out. None before the first."""
        return self.agreed / self.checked if self.checked else None

    @property
    def agreement_interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for `agreement`."""
        return interval(self.agreed, self.checked) if self.checked else None

    def __str__(self) -> str:
        would = "would have " * self.shadow
        parts = [f"{self.saved} of {self.turns} turns {would}needed no selector"]
        if self.shadow:
            parts[0] += " (shadow mode)"
        elif self.saved_in_shadow:
            parts[0] += f" ({self.saved_in_shadow} of them in shadow mode, where it was still asked)"
        if bounds := self.agreement_interval:
            parts.append(
                f"the selector agreed on {self.agreed} of {self.checked} checks "
                f"({self.agreement:.1%}, 95% interval {bounds[0]:.1%} to {bounds[1]:.1%})"
            )
        if spent := _cost(self.input_tokens + self.output_tokens, self.seconds):
            parts.append(f"the selector took {spent}")
        if spared := _cost(self.estimated_tokens_saved, self.estimated_seconds_saved):
            parts.append(f"an estimated {spared} {'would have been' if self.shadow else 'were'} saved")
        return "; ".join(parts)


@dataclass(frozen=True, slots=True)
class Period:
    """A run of turns. Times are seconds since the epoch."""

    start: float
    end: float
    savings: Savings


class Estimate(NamedTuple):
    """What a selector call would have taken: the mean of the team's real ones, or 0 before the first."""

    tokens: int = 0
    seconds: float = 0.0


class _Costs(NamedTuple):
    """The sums of a team's selector calls, each with the number of calls that reported it."""

    tokens: float = 0
    with_tokens: float = 0
    seconds: float = 0
    with_seconds: float = 0

    def plus(self, cost: Cost) -> "_Costs":
        tokens = cost.input_tokens + cost.output_tokens
        return _Costs(*map(sum, zip(self, (tokens, tokens > 0, cost.seconds, cost.seconds > 0), strict=True)))

    def mean(self) -> Estimate:
        return Estimate(round(self.tokens / (self.with_tokens or 1)), self.seconds / (self.with_seconds or 1))


class _KnownCosts:
    """By store and team, for the whole process, since a team may be made anew for each request."""

    def __init__(self) -> None:
        self._costs: LRUCache[tuple[str, str], tuple[_Costs, bool]] = LRUCache(10_000)
        self.after_fork()
        restart_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def add(self, team: tuple[str, str], cost: Cost) -> Estimate:
        with self._lock:
            costs, has_past = self._costs.get(team, (_Costs(), False))
            self._costs[team] = costs.plus(cost), has_past
        return costs.mean()

    def has_past(self, team: tuple[str, str]) -> bool:
        with self._lock:
            return self._costs.get(team, (None, False))[1]

    def set_past(self, team: tuple[str, str], costs: _Costs) -> None:
        with self._lock:
            self._costs[team] = costs, True


_KNOWN_COSTS = _KnownCosts()


_JOURNALS: "WeakSet[Journal]" = WeakSet()


class Journal:
    """Written a moment late and in batches, so that a decision never waits for the store.

    It has no thread or connection of its own, and making one reads nothing. While the store is away, as
    many decisions wait as it would keep.
    """

    def __init__(
        self, database: Database, team: str, *, excerpts: bool = False, tolerance: float | None = None
    ) -> None:
        self._database, self._team, self._excerpts, self._tolerance = database, team, excerpts, tolerance
        self.after_fork()
        restart_after_fork(self)
        with REGISTRY_LOCK:
            _JOURNALS.add(self)

    def write_all(self) -> None:
        """As `write`, for all this process's journals of the team, so that none undoes an erasure."""
        with REGISTRY_LOCK:
            own = [
                each
                for each in _JOURNALS
                if (each._database.name, each._team) == (self._database.name, self._team)
            ]
        for journal in own:
            journal.write()

    def after_fork(self) -> None:
        self._waiting: deque[Row] = deque(maxlen=_KEPT)
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._on_end: list[Callable[[], None]] = []
        self._give_up_at = inf
        self._has_tried: threading.Event | None = None

    def note(
        self,
        conversation: str,
        decision: Decision,
        *,
        risk: float | None,
        doubt: str | None,
        cost: Cost | None,
        shadow: bool,
        saved: bool,
        agreed: bool | None,
        alone: str | None = None,
        pick: str | None = None,
    ) -> Estimate:
        """Add a turn, and return what it saved or, in shadow mode, would have. This never waits.

        `cost` is None if no selector was asked. `agreed` says whether it bore out a sure decision, and
        `alone` whom that decision had chosen. `pick` is whom the selector named.
        """
        best = decision.candidates[:_SCORES_KEPT]
        scores = {each.name: None if each.excluded else round(each.score, 3) for each in best}
        turn, spent = decision.turn, cost or Cost()
        excerpt = Excerpt.of(decision) if self._excerpts else None
        row = (
            *(self._team, decision.id, time.time(), conversation, turn and turn.id, decision.member),
            *(decision.reason.value, int(decision.sure), risk, doubt, json.dumps(scores)),
            *(Explanation.of(decision, quoting=False).pack(), excerpt and excerpt.pack()),
            *(int(cost is not None), int(saved), None if agreed is None else int(agreed)),
            *(int(shadow), self._tolerance, spent.input_tokens, spent.output_tokens, spent.seconds),
            *(alone, pick),
        )
        usual = _KNOWN_COSTS.add((self._database.name, self._team), spent)
        with self._lock:
            self._waiting.append(row)
        WRITER.add(self._database.name, self)
        return usual if saved else Estimate()

    def write(self) -> None:
        """Store what waits, now.

        Raises:
            StoreError: If the fault may pass, the decisions go on waiting.
        """
        with self._writing:
            with self._lock:
                rows = [*self._waiting]
                self._waiting.clear()
            try:
                if rows:
                    self._database.write(lambda tx: self._insert(tx, rows), sync=False)
            except Inaccessible:
                with self._lock:
                    self._waiting = deque([*rows, *self._waiting], _KEPT)
                raise

    def flush(self) -> None:
        """As `write`, but a failure is only logged."""
        try:
            self.write()
        except StoreError as error:
            log.warning("The decisions of %s were not recorded: %s", self._team, error)

    def close(self, then: Callable[[], None]) -> None:
        """Store what waits, and call `then`. If the store is locked or away, both happen later."""
        with self._lock:
            is_idle = not (self._waiting or self._writing.locked())
            if not is_idle:
                self._on_end.append(then)
                self._give_up_at = time.monotonic() + _TRIES_AFTER_CLOSE
                self._has_tried = has_tried = threading.Event()
        if is_idle:
            return then()
        WRITER.add(self._database.name, self, at_once=True)
        if not WRITER.is_failing(self._database.name):
            has_tried.wait(_PATIENCE_AT_CLOSE)
        return None

    def tried(self, *, is_done: bool) -> bool:
        """For the writer."""
        with self._lock:
            if is_done and self._waiting:  # These came during the write, and have a try of their own to come.
                return False
            has_tried, is_over = self._has_tried, is_done or time.monotonic() > self._give_up_at
            on_end, self._on_end = (self._on_end, []) if is_over else ([], self._on_end)
        if is_over and not is_done:
            log.warning("The last decisions of %s were not recorded: the store stayed away.", self._team)
        for call in on_end:
            try:
                call()
            except Exception:
                log.exception("The store of %s was not closed", self._team)
        if has_tried:
            has_tried.set()
        return not is_over

    def risks(self, count: int) -> list[float]:
        """Of the latest turns, oldest first. Those before an import are the ones that it brought."""
        query = "SELECT imported_at, imported_risks FROM teams WHERE name = ?"
        [(since, imported)] = self._database.read(query, [self._team]) or [(0.0, "[]")]
        rows = self._database.read(
            "SELECT risk FROM decisions WHERE team = ? AND at > ? AND risk IS NOT NULL "
            "ORDER BY at DESC LIMIT ?",
            [self._team, since, count],
        )
        return [*json.loads(imported), *(risk for (risk,) in reversed(rows))][-count:]

    def savings(self) -> Savings:
        self.flush()
        [sums] = self._database.read(f"SELECT {_SUMS} FROM decisions WHERE team = ?", [self._team])
        return _savings(sums, shadow=self.settings()[0])

    def settings(self) -> tuple[bool, float | None]:
        """Whether the latest turn was in shadow mode, and the tolerance that it had."""
        query = "SELECT shadow, tolerance FROM decisions WHERE team = ? ORDER BY at DESC LIMIT 1"
        [(shadow, tolerance)] = self._database.read(query, [self._team]) or [(False, None)]
        return bool(shadow), tolerance

    def periods(self, count: int) -> list[Period]:
        rows = self._database.read(
            f"""SELECT min(at), max(at), max(shadow), {_SUMS} FROM
                (SELECT at, shadow, asked, saved, agreed, input_tokens, output_tokens, seconds,
                 ntile(CAST(? AS INTEGER)) OVER (ORDER BY at) AS period
                 FROM decisions WHERE team = ?) AS turns
                GROUP BY period ORDER BY period""",
            [count, self._team],
        )
        return [Period(row[0], row[1], _savings(row[3:], shadow=bool(row[2]))) for row in rows]

    def turns(self) -> dict[str, int]:
        query = "SELECT member, count(*) FROM decisions WHERE team = ? AND member IS NOT NULL GROUP BY member"
        return dict(self._database.read(query, [self._team]))

    def _insert(self, tx: Transaction, rows: list[Row]) -> None:
        tx.execute_many(_INSERT, rows)
        tx.execute(f"DELETE FROM decisions WHERE {_OLDER}", [self._team, self._team, _KEPT - 1])
        tx.execute(
            f"UPDATE decisions SET excerpt = NULL WHERE excerpt IS NOT NULL AND {_OLDER}",
            [self._team, self._team, _EXCERPTS_KEPT - 1],
        )
        if not _KNOWN_COSTS.has_past(team := (self._database.name, self._team)):
            [sums] = tx.execute(_PAST_COSTS, [self._team])
            _KNOWN_COSTS.set_past(team, _Costs(*(float(each or 0) for each in sums)))


def _savings(sums: Row, *, shadow: bool) -> Savings:
    *counts, seconds, mean_tokens, mean_seconds = (float(value or 0) for value in sums)
    turns, asked, saved, checked, agreed, in_shadow, input_tokens, output_tokens = map(int, counts)
    return Savings(
        *(turns, asked, saved, checked, agreed, shadow, in_shadow, input_tokens, output_tokens, seconds),
        estimated_tokens_saved=round(saved * mean_tokens),
        estimated_seconds_saved=saved * mean_seconds,
    )


def _cost(tokens: int, seconds: float) -> str:
    return " and ".join([f"{tokens:,} tokens"] * bool(tokens) + [f"{seconds:,.1f} s"] * (seconds >= 0.05))
