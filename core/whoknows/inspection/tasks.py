"""Searches all the tasks in a store, and erases a conversation's. It never looks at a task's text."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from whoknows.errors import UsageError
from whoknows.fold.transcript import digest
from whoknows.inspection.listing import Listing
from whoknows.lazy import lazy
from whoknows.queue import rows
from whoknows.queue.states import UNNAMED, UNSCREENED, Delegation, Status, TaskReason
from whoknows.store.backend import Transaction
from whoknows.store.database import Database

_SELECT = f"SELECT {', '.join(rows.COLUMNS)} FROM delegations"
# A task that was cancelled keeps its slot until its target has stopped.
_OF_THREAD = f"""SELECT task_id, status IN ('completed', 'failed') AND slot IS NULL FROM delegations
    WHERE thread = ? AND (scope = coalesce(?, scope) OR scope LIKE '{UNNAMED}%') FOR UPDATE"""
_SEPARATORS = re.compile("[\0,:→]")  # A row may be pasted whole.
_MOST_WORDS = 12
_QUIET = 5  # Seconds. A living worker looks for work once a second.

IN_BRIEF: Mapping[str | None, str] = {
    TaskReason.TARGET_BUSY: "its target is busy",
    TaskReason.DISPATCH_FAILED: "raised an error",
    TaskReason.RETRY_LIMIT_EXCEEDED: "ran out of attempts",
    TaskReason.TIMED_OUT: "took too long",
    TaskReason.DISPATCH_OUTCOME_UNKNOWN_AFTER_RESTART: "its worker died",
    TaskReason.MAX_AGE_EXCEEDED: "grew too old",
    TaskReason.TARGET_MISSING: "its target is gone",
    TaskReason.SOURCE_TURN_FAILED: "its source stopped",
    TaskReason.APPROVAL_UNAVAILABLE: "no approval came",
    TaskReason.APPROVAL_DENIED: "denied",
    TaskReason.CANCELLED: "cancelled",
    TaskReason.RESULT_TOO_LARGE: "its result was too long",
    TaskReason.TOO_LARGE: "too long",
    TaskReason.TOO_MANY: "the line was full",
    TaskReason.NO_TARGET: "vetoed",
}
"""A few plain words for each reason that needs explaining. A search finds a task by them."""

# A worker renews its lease when a third of it has gone; an inbox's work has none. And a worker takes the next
# task in the very transaction that frees a slot, so it leaves none free.
_UNATTENDED = f"""CASE
    WHEN status IN ('dispatching', 'running')
        THEN coalesce(renewed_at + (lease_until - renewed_at) * 2 / 3 < {{now}}, FALSE)
    WHEN status <> 'waiting' OR updated_at + {{quiet}} > {{now}} THEN FALSE
    WHEN lane = '{UNSCREENED}' THEN claim IS NULL
    ELSE coalesce((SELECT capacity > (SELECT count(*) FROM delegations d
            WHERE d.scope = t.scope AND d.target = t.name AND d.lane = delegations.lane AND slot IS NOT NULL)
        FROM targets t WHERE t.scope = delegations.scope AND t.name = delegations.target), TRUE)
    END"""
_NO_WORKER = "no live worker"
# An unnamed queue's scope is a private id, which a word could match by chance.
_NAMES = f"""source || ' ' || target || ' ' || thread || ' ' || status || ' ' || coalesce(reason, '') || ' '
    || coalesce(error_type, '') || CASE WHEN step > 0 THEN ' step ' || (step + 1) ELSE '' END
    || CASE WHEN scope LIKE '{UNNAMED}%' THEN '' ELSE ' ' || scope END"""


class Tasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def search(
        self, text: str, status: str, until: float | None, offset: int, limit: int
    ) -> Listing[Delegation]:
        where, values = self._matching(text)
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

    def is_unattended(self, task: Delegation) -> bool:
        if task.state != "queued":
            return False
        query = f"SELECT 1 FROM delegations WHERE task_id = ? AND {self._unattended()}"
        return bool(self._database.read(query, [task.task_id]))

    def erase(self, conversation: str, queue: str | None) -> int:
        """`conversation` is the digest of a thread's id, which is all that a decision keeps of it."""
        threads = self._database.read("SELECT DISTINCT thread FROM delegations")
        matches = [[thread, queue] for (thread,) in threads if digest(thread) == conversation]

        def work(tx: Transaction) -> int:
            tasks = [task for values in matches for task in tx.execute(_OF_THREAD, values)]
            if under_way := [task_id[:12] for task_id, has_ended in tasks if not has_ended]:
                raise UsageError(
                    f"Nothing was erased: the conversation has tasks under way, {under_way[:20]}. "
                    "Cancel them or let them end, and then try again."
                )
            tx.execute_many("DELETE FROM delegations WHERE task_id = ?", [task[:1] for task in tasks])
            return len(tasks)

        return self._database.write(work, erases=True) if matches else 0

    @lazy
    def _skew(self) -> float:
        """A task's times are on the store's clock, and a server's may differ from this machine's."""
        is_remote = "://" in self._database.name
        return self._database.write(lambda tx: tx.now(), sync=False) - time.time() if is_remote else 0

    def _unattended(self) -> str:
        return _UNATTENDED.format(now=time.time() + self._skew, quiet=_QUIET)

    def _matching(self, text: str) -> tuple[str, list[object]]:
        """Each word must be in one of the task's names or in how it stands, or begin its id."""
        conditions: list[str] = ["TRUE"]
        values: list[object] = []
        for word in _SEPARATORS.sub(" ", text).split()[:_MOST_WORDS]:
            literal = re.sub(r"[!%_]", r"!\g<0>", word)
            ways = [f"lower({_NAMES}) LIKE lower(?) ESCAPE '!'", "task_id LIKE ? ESCAPE '!'"]
            values += [f"%{literal}%", f"{literal}%" if len(word) >= 4 else ""]
            ways += [f"reason = '{reason}'" for reason, brief in IN_BRIEF.items() if word.lower() in brief]
            if word.lower() in _NO_WORKER:
                ways.append(self._unattended())
            conditions.append(f"({' OR '.join(ways)})")
        return " AND ".join(conditions), values
