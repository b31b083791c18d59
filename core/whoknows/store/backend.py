"""What a kind of database must provide. A store's owner shares one backend among all who open it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from whoknows.errors import StoreError

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[object]]
"""SQL whose placeholders are `?`, and their values."""
T = TypeVar("T")


class Inaccessible(StoreError):
    """The fault lies with a disk, its permissions or the way to a server, and may pass."""


def restored(finding: str, remedy: str) -> StoreError:
    return StoreError(
        f"The store {finding}, as a restored backup is. Its queues run nothing, because waiting tasks may "
        "already have run. Look through them with `whoknows queue list`, cancel those that must not run "
        f"again, and then {remedy}."
    )


class Transaction(Protocol):
    """On PostgreSQL, a statement that returns nothing is sent with the next one, and may fail only then."""

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        """Run one statement, whose placeholders are `?`, and return its rows.

        Transactions overlap on PostgreSQL, so end a query with `FOR UPDATE` or the like if a write
        depends on it. SQLite has one writer at a time, and drops that clause.
        """

    def execute_all(self, statements: Sequence[Statement]) -> list[list[Row]]:
        """Run the statements in order, in one round trip, and return the rows of each."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run one statement once for each row of values."""

    def lock(self, sql: str, values: Sequence[object]) -> None:
        """Run a query only for the row locks that it takes."""

    def now(self) -> float:
        """Seconds since the epoch on the database's clock, which all who share the store agree on."""

    def uptime(self) -> float:
        """For how many seconds the server has been running. Infinite where there is no server."""

    def is_restored(self) -> bool:
        """Whether the store has gone back in time, and no person has accepted that yet."""

    def notify(self) -> None:
        """Wake the listeners in other processes once this transaction is committed."""

    def mark_erasing(self) -> None:
        """As `Database.write(erases=True)`, for work that finds out only as it goes."""


class Backend(Protocol):
    """Making one does no I/O. `Database` documents the methods."""

    name: str

    def prepare(self) -> None:
        """Check the store and bring it to the current version, unless that has been done."""

    def read(self, sql: str, values: Sequence[object]) -> list[Row]: ...

    def write(self, work: Callable[[Transaction], T], sync: bool) -> T: ...

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]: ...

    def check_history(self) -> None: ...

    def note_use(self, team: str) -> None: ...

    def noted_use(self, team: str) -> float | None: ...

    def is_replaced(self) -> bool:
        """Whether another store, or none, now lies where this one was opened."""

    def drop_inherited(self) -> None:
        """In the child of a fork, let go of the parent's connections without disturbing the parent."""

    def close(self) -> None: ...
