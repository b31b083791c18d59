"""Finds and erases the teams that nobody uses any more."""

import os
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from time import time

from whoknows.errors import UsageError
from whoknows.store.database import Row, Transaction, open_database
from whoknows.store.snapshots import PARTS

_DAY = 86_400
_AT_ONCE = 50  # teams in a transaction, so that no worker waits for long
_USES = "SELECT name, opened_at, (SELECT max(at) FROM decisions WHERE team = teams.name) FROM teams"


@dataclass(frozen=True, slots=True)
class Unused:
    """A team that has not been used for a while."""

    name: str
    last_used: datetime | None
    """To within a day. None for a team from release 0.2 with no decisions, not opened since."""


def prune_teams(
    store: str | os.PathLike[str] | None = None,
    *,
    days: float,
    keep: Collection[str] = (),
    undated: bool = False,
    erase: bool = False,
) -> list[Unused]:
    """Find the teams that have not been opened, taught, imported or asked to decide for `days`.

    A frozen team leaves word of its use too, unless it reads from a read-only mount, a standby or a copy.
    Name such a team in `keep`.

    Args:
        store: As for `Team`.
        days: At least 2, since openings are recorded only once a day.
        keep: Teams to leave, however old.
        undated: Whether to include the teams whose last use is not known.
        erase: Erase each with its decisions, unless it is used meanwhile. By default nothing is changed.

    Returns:
        The teams that were found or, with `erase`, erased, in order of name.

    Raises:
        UsageError: `days` is too small, or `keep` names a team that the store does not have.
        StoreError: The store cannot be read or written. Each team is then either whole or gone.
    """
    if not days >= 2:
        raise UsageError(f"Give at least 2 days, since openings are recorded only once a day; got {days}.")
    before, kept = time() - days * _DAY, {keep} if isinstance(keep, str) else set(keep)

    def unused(uses: Iterable[Row]) -> list[Unused]:
        latest = ((name, max(filter(None, times), default=None)) for name, *times in uses if name not in kept)
        return [
            Unused(name, at and datetime.fromtimestamp(at, UTC))
            for name, at in latest
            if (at < before if at else undated)
        ]

    def erase_unused(tx: Transaction, teams: list[Unused]) -> list[Unused]:
        looks = tx.execute_all([(f"{_USES} WHERE name = ? FOR UPDATE", [each.name]) for each in teams])
        still = unused(row for rows in looks for row in rows)
        names = [(each.name,) for each in still]
        for table in (*PARTS, "decisions", "erasures"):
            tx.execute_many(f"DELETE FROM {table} WHERE team = ?", names)
        tx.execute_many("DELETE FROM teams WHERE name = ?", names)
        return still

    with closing(open_database(store, read_only=not erase)) as database:
        uses = database.read(f"{_USES} ORDER BY name")
        if unknown := sorted(kept - {name for name, *_ in uses}):  # A slip here would erase the team meant.
            raise UsageError(f"The store has no team named {unknown[0]!r} to keep.")
        found = unused((name, *times, database.noted_use(name)) for name, *times in uses)
        if not erase:
            return found
        return [
            team
            for start in range(0, len(found), _AT_ONCE)
            for team in database.write(
                partial(erase_unused, teams=found[start : start + _AT_ONCE]), erases=True
            )
        ]
