"""A team's latest decisions: what it has saved, and how risky its turns have been."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from whoknows.directory.charges import Charge, Totals
from whoknows.directory.decision import Cost, Decision
from whoknows.directory.features import Features
from whoknows.directory.wording import Wording
from whoknows.errors import StoreError
from whoknows.store.database import Database, Row, Transaction
from whoknows.store.encoding import pack_features
from whoknows.store.erasures import Erasure, erasures_since
from whoknows.store.excerpts import Excerpt
from whoknows.store.explanations import Explanation
from whoknows.store.forks import lock_held_across_forks
from whoknows.store.rosters import add_wording
from whoknows.store.savings import Savings

_KEPT = 10_000
_FEATURES_KEPT = 5000  # About 4 kB each.
_EXCERPTS_KEPT = 500
_SCORES_KEPT = 5
_PATIENCE_AT_CLOSE = 2
_OLDER = "team = ? AND at < (SELECT at FROM decisions WHERE team = ? ORDER BY at DESC LIMIT 1 OFFSET ?)"
_SUMS = """count(*), sum(asked), sum(saved), count(agreed), sum(agreed), sum(saved * asked),
    sum(input_tokens), sum(output_tokens), sum(seconds),
    avg(nullif(input_tokens + output_tokens, 0)), avg(nullif(seconds, 0))"""
_PAST_COSTS = """SELECT sum(input_tokens + output_tokens), count(nullif(input_tokens + output_tokens, 0)),
    sum(seconds), count(nullif(seconds, 0)) FROM decisions WHERE team = ?"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """What is recorded beside a decision."""

    conversation: str
    """A digest of its id."""
    risk: float | None = None
    doubt: str | None = None
    charge: Charge | None = None
    cost: Cost | None = None
    """None if no selector was asked."""
    shadow: bool = False
    saved: bool = False
    agreed: bool | None = None
    """Whether the selector bore out a sure decision."""
    alone: str | None = None
    """Whom that decision had chosen."""
    pick: str | None = None
    """Whom the selector named."""
    features: Features | None = None
    """With these, the team's wording and its conditions' digests, it can be corrected or rated later."""
    wording: Wording | None = None
    prompt: str = ""
    model: str = ""
    progress: str = ""


class Charged(NamedTuple):
    id: str
    at: float
    charge: Charge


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
        return _Costs(
            tokens=self.tokens + tokens,
            with_tokens=self.with_tokens + (1 if tokens > 0 else 0),
            seconds=self.seconds + cost.seconds,
            with_seconds=self.with_seconds + (1 if cost.seconds > 0 else 0),
        )

    def mean(self) -> Estimate:
        return Estimate(round(self.tokens / (self.with_tokens or 1)), self.seconds / (self.with_seconds or 1))


class _Recorder:
    """What all of a process's journals of one team share: the way to the store, and the selector's costs."""

    def __init__(self, database: Database, team: str) -> None:
        self._database, self._team = database.borrow(), team
        self._costs, self._has_read_costs = _Costs(), False
        self._lock = lock_held_across_forks()

    def count(self, cost: Cost) -> Estimate:
        """Add a call's cost, and return the mean of those before it."""
        with self._lock:
            before, self._costs = self._costs, self._costs.plus(cost)
        return before.mean()

    def read_costs(self) -> None:
        if not self._has_read_costs:
            [sums] = self._database.read(_PAST_COSTS, [self._team])
            if any(sums):
                self._costs = _Costs(*(float(each or 0) for each in sums))
            self._has_read_costs = True

    def write(self, noted: list[tuple[dict[str, Any], Wording | None]]) -> None:
        rows = [row for row, _ in noted]
        wordings = {wording.id: wording for _, wording in noted if wording}
        columns, places = ", ".join(rows[0]), ", ".join("?" * len(rows[0]))
        # A commit that reported an error may have succeeded, and its rows are then sent again.
        insert = f"INSERT INTO decisions ({columns}) VALUES ({places}) ON CONFLICT DO NOTHING"

        def work(tx: Transaction) -> None:
            kept = rows
            for erasure in erasures_since(tx, self._team, min(row["at"] for row in rows)):
                kept = [*_after_erasure(kept, erasure)]
            for wording in wordings.values():
                add_wording(tx, self._team, wording)
            tx.execute_many(insert, [[*row.values()] for row in kept])
            tx.execute_many(f"DELETE FROM decisions WHERE {_OLDER}", [(self._team, self._team, _KEPT - 1)])
            tx.execute_many(
                f"UPDATE decisions SET excerpt = NULL WHERE excerpt IS NOT NULL AND {_OLDER}",
                [(self._team, self._team, _EXCERPTS_KEPT - 1)],
            )
            tx.execute_many(
                f"UPDATE decisions SET shape = NULL, vectors = NULL WHERE shape IS NOT NULL AND {_OLDER}",
                [(self._team, self._team, _FEATURES_KEPT - 1)],
            )

        self._database.write(work, sync=False)


def _after_erasure(rows: list[dict[str, Any]], erasure: Erasure) -> Iterator[dict[str, Any]]:
    for row in rows:
        if not erasure.covers(row["at"], row["conversation"], row["member"]):
            yield row | {"excerpt": None} if erasure.covers_excerpt(row["at"]) else row


class Journal:
    """The store's writer takes decisions in batches, so that none waits. Making a journal reads nothing."""

    def __init__(
        self,
        database: Database,
        team: str,
        *,
        excerpts: bool = False,
        tolerance: float | None = None,
        encoder: str = "",
    ) -> None:
        self._database, self._team, self._excerpts, self._tolerance = database, team, excerpts, tolerance
        self._encoder = encoder
        key = "recorder", team, database.read_only
        self._recorder = database.owner.part(key, lambda: _Recorder(database, team))

    def note(self, decision: Decision, report: Report) -> Estimate:
        """Add a turn, and return what it saved or, in shadow mode, would have. This never waits."""
        features, cost, agreed = report.features, report.cost, report.agreed
        best = decision.candidates[:_SCORES_KEPT]
        scores = {each.name: None if each.excluded else round(each.score, 3) for each in best}
        turn, spent = decision.turn, cost or Cost()
        excerpt = Excerpt.of(decision) if self._excerpts else None
        shape, encoder, vectors = pack_features(features, self._encoder) if features else (None, None, None)
        row = {
            "team": self._team,
            "id": decision.id,
            "at": time.time(),
            "conversation": report.conversation,
            "turn": turn and turn.id,
            "member": decision.member,
            "reason": decision.reason.value,
            "sure": int(decision.sure),
            "risk": report.risk,
            "doubt": report.doubt,
            "candidates": json.dumps(scores),
            "explanation": Explanation.of(decision, quoting=False).pack(),
            "excerpt": excerpt and excerpt.pack(),
            "asked": int(cost is not None),
            "saved": int(report.saved),
            "agreed": None if agreed is None else int(agreed),
            "shadow": int(report.shadow),
            "tolerance": self._tolerance,
            "input_tokens": spent.input_tokens,
            "output_tokens": spent.output_tokens,
            "seconds": spent.seconds,
            "alone": report.alone,
            "pick": report.pick,
            "shape": shape,
            "encoder": encoder,
            "vectors": vectors,
            "charge": report.charge and json.dumps(report.charge),
            "wording": report.wording.id if report.wording else "",
            "prompt": report.prompt,
            "model": report.model,
            "progress": report.progress,
            "replaced": decision.replaced,
        }
        self._database.owner.writer.add(self._recorder.write, [(row, report.wording)])
        usual = self._recorder.count(spent)
        return usual if report.saved else Estimate()

    def write(self) -> None:
        """Store the team's decisions that wait in this process, now.

        Raises:
            StoreError: They go on waiting.
        """
        self._database.owner.writer.flush(self._recorder.write)

    def close(self) -> None:
        """Store what waits. If the store is locked or away, that happens later."""
        self._database.owner.writer.hurry(self._recorder.write, _PATIENCE_AT_CLOSE)

    def read_costs(self) -> None:
        """Take in what the selector cost before this process knew the team, unless that has been done."""
        self._recorder.read_costs()

    def charges(self, since: float = 0) -> list[Charged]:
        """Of the turns after `since`, oldest first. Those before an import are the ones that it brought."""
        query = "SELECT imported_at, imported_risks FROM teams WHERE name = ? AND imported_at > ?"
        [(imported_at, imported)] = self._database.read(query, [self._team, since]) or [(since, "[]")]
        # Before format 3, an import brought only risks.
        brought = (Charge(*each) if isinstance(each, list) else Charge(each) for each in json.loads(imported))
        earlier = [Charged(f"imported {number}", imported_at, each) for number, each in enumerate(brought)]
        return [*earlier, *self._own_charges(imported_at)][-_KEPT:]

    def turn_number(self) -> int:
        """A number that each stored turn moves on: their count or, once the oldest are dropped, the time."""
        query = "SELECT count(*), max(at) FROM decisions WHERE team = ?"
        [(turns, latest)] = self._database.read(query, [self._team])
        return int(turns if turns < _KEPT else latest * 1e6)

    def savings(self) -> Savings:
        with suppress(StoreError):  # The writer logs it, and tries again.
            self.write()
        [sums] = self._database.read(f"SELECT {_SUMS} FROM decisions WHERE team = ?", [self._team])
        shadow, tolerance = self.settings()
        disagreement = Totals.of(each.charge for each in self._own_charges(0)).disagreement()
        return replace(_savings(sums, shadow=shadow), disagreement=disagreement, tolerance=tolerance)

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

    def _own_charges(self, since: float) -> list[Charged]:
        query = """SELECT id, at, charge FROM decisions
            WHERE team = ? AND at > ? AND charge IS NOT NULL ORDER BY at"""
        rows = self._database.read(query, [self._team, since])
        charges = json.loads(f"[{','.join(row[2] for row in rows)}]")  # Ten times faster than one by one.
        return [Charged(row[0], row[1], Charge(*each)) for row, each in zip(rows, charges, strict=True)]


def _savings(sums: Row, *, shadow: bool) -> Savings:
    *counts, seconds, mean_tokens, mean_seconds = (float(value or 0) for value in sums)
    turns, asked, saved, checked, agreed, in_shadow, input_tokens, output_tokens = map(int, counts)
    return Savings(
        *(turns, asked, saved, checked, agreed, shadow, in_shadow, input_tokens, output_tokens, seconds),
        estimated_tokens_saved=round(saved * mean_tokens),
        estimated_seconds_saved=saved * mean_seconds,
    )
