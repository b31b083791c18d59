"""How state crosses a fork, in whose child only the forking thread lives on.

What a child must keep is guarded by a `lock_held_across_forks`. What it must not inherit, such as threads
and work in progress, is kept in a `PerProcess`. The one fork handler is in `owner.py`.
"""

import os
import threading
from collections.abc import Callable
from itertools import count
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

REGISTRY_LOCK = threading.RLock()
"""Guards the tables of owners, parts and locks, briefly. A fork waits for it before any other."""

_locks: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
_numbers = count()
_held: list[threading.RLock] = []
_generation = 0
"""How many forks led to this process. A process id alone may be used again."""


class PerProcess(Generic[T]):
    """A value of which each process makes its own, when it first asks. `make` must start nothing."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # A parent's value stays here unused. Collecting it could close the parent's sockets too.
        self._values: dict[tuple[int, int], T] = {}

    def get(self) -> T:
        """This process's value."""
        process = os.getpid(), _generation
        if process not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]


def lock_held_across_forks() -> threading.RLock:
    """A lock that a fork waits for, so that no child finds what it guards half changed.

    Hold it briefly. Meanwhile do not use a team or a queue, or take a lock of this kind that is older.
    """
    with REGISTRY_LOCK:
        _locks[next(_numbers)] = lock = threading.RLock()
    return lock


def hold_locks() -> None:
    REGISTRY_LOCK.acquire()
    _held.append(REGISTRY_LOCK)
    for lock in [*_locks.values()]:
        lock.acquire()
        _held.append(lock)


def release_locks() -> None:
    locks = _held[::-1]
    _held.clear()
    for lock in locks:
        lock.release()


def begin_child() -> None:
    global _generation
    if _held:  # Otherwise the fork was noticed late, and the values that the child has made must stay.
        _generation += 1
    release_locks()
