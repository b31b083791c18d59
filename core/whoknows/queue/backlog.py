"""Says how much room a line has, without counting a long one for every request."""

from cachetools import TTLCache

from whoknows.queue.states import Status
from whoknows.queue.tables import Lane, Tables

LONG = 200
# Chain steps, approvals and retries join a line without a new number, so a count goes stale.
FRESH_SECONDS = 1


class Backlog:
    """Only for use inside a transaction, which keeps other threads out."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._counts: TTLCache[tuple[Lane, Status], tuple[int, int]] = TTLCache(1024, FRESH_SECONDS)

    def survey(self, tables: Tables, lane: Lane, status: Status) -> tuple[int, int]:
        """How many more tasks can join at least, which is exact if none, and how many slots are taken."""
        if counted := self._counts.get((lane, status)):
            length, last_number = counted
            # At worst, every task that has been stored since then joined this line.
            if (room := self._limit - length - (tables.last_number() - last_number)) > 0:
                return room, len(tables.slots(lane))
        length, running = tables.census(lane, status)
        if length >= LONG:
            self._counts[lane, status] = length, tables.last_number()
        return self._limit - length, running
