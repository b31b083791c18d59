"""The example requests that a warm-up wrote for one team."""

import json
from collections.abc import Mapping, Sequence

from whoknows.store.database import Database, Transaction

Examples = Mapping[str, Sequence[str]]
"""Requests, by the member that they are for."""


class ExampleStore:
    def __init__(self, database: Database, team: str) -> None:
        self._database, self._team = database, team

    def written(self) -> dict[str, Examples]:
        """By batch."""
        query = "SELECT batch, texts FROM examples WHERE team = ? AND texts IS NOT NULL"
        return {batch: json.loads(texts) for batch, texts in self._database.read(query, [self._team])}

    def claim(self, batch: str, seconds: float) -> bool:
        """Whether this worker is to write the batch: it is missing, and no other is writing it."""

        def work(tx: Transaction) -> bool:
            now = tx.now()
            return bool(
                tx.execute(
                    """INSERT INTO examples VALUES (?, ?, NULL, ?) ON CONFLICT (team, batch) DO UPDATE SET
                       claimed_until = excluded.claimed_until
                       WHERE examples.texts IS NULL AND examples.claimed_until < ? RETURNING 1""",
                    [self._team, batch, now + seconds, now],
                )
            )

        return self._database.write(work, sync=False)

    def renew(self, batches: Sequence[str], seconds: float) -> None:
        """Keep the claims on batches that are still being written."""

        def work(tx: Transaction) -> None:
            update = "UPDATE examples SET claimed_until = ? WHERE team = ? AND batch = ?"
            until = tx.now() + seconds
            tx.execute_many(update, [(until, self._team, batch) for batch in batches])

        self._database.write(work, sync=False)

    def release(self, batch: str) -> None:
        delete = "DELETE FROM examples WHERE team = ? AND batch = ? AND texts IS NULL"
        self._database.write(lambda tx: tx.execute(delete, [self._team, batch]), sync=False)

    def put(self, batches: Mapping[str, Examples]) -> None:
        """Store batches, and have every reader of the team take them up."""

        def work(tx: Transaction) -> None:
            tx.execute("UPDATE teams SET epoch = epoch + 1 WHERE name = ?", [self._team])
            tx.execute_many(
                "INSERT INTO examples VALUES (?, ?, ?, 0) "
                "ON CONFLICT (team, batch) DO UPDATE SET texts = excluded.texts",
                [(self._team, batch, json.dumps(texts)) for batch, texts in batches.items()],
            )

        self._database.write(work)
