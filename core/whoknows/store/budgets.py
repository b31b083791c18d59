"""A balance that outlives the process, and that every process on the store shares."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from whoknows.errors import StoreError
from whoknows.store.database import Database, Transaction
from whoknows.store.forks import PerProcess

_PATIENCE = 1.0


class Budget:
    """What a team has saved under one name, from `-limit` to `limit`. It starts at 0.

    Safe to share between threads. While the store cannot be written, changes are counted in memory, so
    spending is still held back, and they are written once it is back.
    """

    def __init__(self, database: Database, team: str, name: str, limit: float) -> None:
        self._database, self._key, self._limit = database.borrow(), (team, name), limit
        self._stored = 0.0
        self._unwritable = 0.0
        """What a frozen team has added."""
        self._lock = PerProcess(threading.Lock)

    def balance(self) -> float:
        """The savings, or a debt if negative."""
        owner = self._database.owner
        with self._lock.get():
            owner.reader.wait_for(self._read, _PATIENCE)
            return self._after(self._stored, [self._unwritable, *owner.writer.waiting(self._write)])

    def add(self, amount: float) -> None:
        """Pay `amount` in, or take it out if it is negative."""
        with self._lock.get():
            if self._database.read_only:
                self._unwritable = self._after(self._stored, [self._unwritable + amount]) - self._stored
            else:
                self._database.owner.writer.add(self._write, [amount])
                self._database.owner.writer.hurry(self._write, _PATIENCE)

    def _read(self) -> None:
        with suppress(StoreError):
            rows = self._database.read("SELECT balance FROM budgets WHERE team = ? AND name = ?", self._key)
            self._stored = rows[0][0] if rows else 0.0

    def _write(self, amounts: list[float]) -> None:
        def work(tx: Transaction) -> float:
            [(stored,)] = tx.execute(
                "INSERT INTO budgets VALUES (?, ?, 0) ON CONFLICT (team, name) "
                "DO UPDATE SET balance = budgets.balance RETURNING balance",
                self._key,
            )
            balance = self._after(stored, amounts)
            tx.execute_many(
                "UPDATE budgets SET balance = ? WHERE team = ? AND name = ?", [(balance, *self._key)]
            )
            return balance

        self._stored = self._database.write(work, sync=False)

    def _after(self, balance: float, amounts: Iterable[float]) -> float:
        for amount in amounts:
            balance = min(max(balance + amount, -self._limit), self._limit)
        return balance
