"""Searches all the tasks in a store. It only reads, and never looks at a task's text."""

import re
import time
from collections import Counter
from collections.abc import Sequence

from whoknows.inspection.listing import Listing
from whoknows.lazy import lazy
from whoknows.queue import rows
from whoknows.queue.states import UNNAMED, UNSCREENED, Delegation, Status
from whoknows.store.database import Database

_SELECT = f"SELECT {', '.join(rows.COLUMNS)} FROM delegations"
# An unnamed queue's scope is a private id, which a word could match by chance.
_SEARCHED = f"""source || ' ' || target || ' ' || thread || ' ' || coalesce(reason, '') || ' ' ||
    coalesce(error_type, '') || CASE WHEN scope LIKE '{UNNAMED}%' THEN '' ELSE ' ' || scope END"""
_MOST_WORDS = 8
_QUIET = 5  # Seconds. A living worker looks for work once a second.


class Tasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def search(
        self, text: str, status: str, until: float | None, offset: int, limit: int
    ) -> Listing[Delegation]:
        where, values = _matching(text)
        [(last,)] = self._database.read("SELECT coalesce(max(seq), 0) FROM delegations")
        until = last if until is None else int(min(max(until, 0), last))
        groups = self._database.read(
            f"""SELECT status, count(*), count(*) FILTER (WHERE seq <= ?), max(seq) FILTER (WHERE seq <= ?)
                FROM delegations WHERE {where} GROUP BY status""",
            [until, until, *values],
        )
        counts = Counter({name: count for name, count, *_ in groups})
        counts[""] = counts.total()
        wanted = [(count, newest) for name, _, count, newest in groups if count and status in ("", name)]
        total, found = sum(count for count, _ in wanted), []
        if offset < total:  # With these bounds the scan starts at the first match and ends at the last.
            found = self._database.read(
                f"""{_SELECT} WHERE seq <= ? AND ? IN ('', status) AND {where}
                    ORDER BY seq DESC LIMIT ? OFFSET ?""",
                [max(newest for _, newest in wanted), status, *values, min(limit, total - offset), offset],
            )
        return Listing([*map(rows.decode, found)], total, counts, until, counts[status] - total)

    def find(self, ids: Sequence[str]) -> list[Delegation]:
        query = f"{_SELECT} WHERE task_id IN ({', '.join('?' * len(ids))}) ORDER BY seq DESC"
        return [*map(rows.decode, self._database.read(query, ids))] if ids else []

    def held(self) -> int:
        query = f"SELECT count(*) FROM delegations WHERE status = '{Status.AWAITING_APPROVAL}'"
        return int(self._database.read(query)[0][0])

    @lazy
    def _skew(self) -> float:
        """A task's times are on the store's clock, and a server's may differ from this machine's."""
        is_remote = "://" in self._database.name
        return self._database.write(lambda tx: tx.now(), sync=False) - time.time() if is_remote else 0

    def is_unattended(self, task: Delegation) -> bool:
        now = time.time() + self._skew
        if task.status in (Status.DISPATCHING, Status.RUNNING):
            # A worker renews its lease when a third of it has gone. An inbox's work has no lease.
            renewed, end = task.renewed_at, task.lease_until
            return renewed is not None and end is not None and now > renewed + (end - renewed) * 2 / 3
        if task.status is not Status.WAITING or now - task.updated_at < _QUIET:
            return False
        if task.lane == UNSCREENED:
            return task.claim is None
        # A worker takes the next task in the very transaction that frees a slot, so it leaves none free.
        free = self._database.read(
            """SELECT capacity - (SELECT count(*) FROM delegations
               WHERE scope = t.scope AND target = t.name AND lane = ? AND slot IS NOT NULL)
               FROM targets t WHERE scope = ? AND name = ?""",
            [task.lane, task.scope, task.target],
        )
        return not free or free[0][0] > 0


def _matching(text: str) -> tuple[str, list[object]]:
    """Each word must be in one of the task's names, or begin its id."""
    conditions: list[str] = ["TRUE"]
    values: list[object] = []
    for word in text.replace("\0", " ").split()[:_MOST_WORDS]:
        literal = re.sub(r"[!%_]", r"!\g<0>", word)
        conditions.append(f"(lower({_SEARCHED}) LIKE lower(?) ESCAPE '!' OR task_id LIKE ? ESCAPE '!')")
        values += [f"%{literal}%", f"{literal}%" if len(word) >= 4 else ""]
    return " AND ".join(conditions), values
