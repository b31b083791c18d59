"""The one owner of all that a process holds for a store: connections, threads and shared parts.

| Thread | Lives while | Does |
|---|---|---|
| writer | something waits to be stored | writes decisions, evidence, rosters and budgets, a moment late |
| reader | a turn wants news | reads what others have written, so that the turn can stop waiting |
| upkeep | it has chores | renews the queues' leases, and clears erased text from SQLite's log |

No user's code runs on them: no encoder, hook, selector or target.
"""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakSet, WeakValueDictionary

from cachetools import TTLCache

from whoknows.store import forks
from whoknows.store.backend import Backend, T
from whoknows.store.chores import Chores
from whoknows.store.writer import Writer

Connect = Callable[["Owner", bool], Backend]
"""Makes an owner's backend, read-only or not."""

_owners: WeakValueDictionary[Hashable, "Owner"] = WeakValueDictionary()
_all_owners: WeakSet["Owner"] = WeakSet()
"""Also those in memory, and those whose file has been replaced."""
_lingering: TTLCache[tuple["Owner", Hashable], object] = TTLCache(32, 300)
"""Keeps parts from one web request to the next. They hold no connection."""
_lock = forks.REGISTRY_LOCK


@dataclass(frozen=True)
class _Threads:
    writer: Writer
    reader: Chores
    upkeep: Chores


class Owner:
    """Safe to share between threads. It lives for as long as anything refers to it."""

    @classmethod
    def of(cls, place: Hashable, connect: Connect) -> "Owner":
        """The owner of the store at `place`. A file that was deleted while open leaves its owner behind."""
        catch_up()
        with _lock:
            owner = _owners.get(place)
            if owner is None or any(each.is_replaced() for each in owner._backends.values()):
                owner = _owners[place] = cls(connect)
            return owner

    def __init__(self, connect: Connect, *, can_be_reopened: bool = True) -> None:
        self._connect, self._can_be_reopened = connect, can_be_reopened
        # Both by whether they are read-only. Only its users keep a backend alive, so it goes with them
        # even if nobody closes it.
        self._backends: WeakValueDictionary[bool, Backend] = WeakValueDictionary()
        self._users: dict[bool, WeakSet[object]] = {False: WeakSet(), True: WeakSet()}
        self._parts: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._threads = forks.PerProcess(
            lambda: _Threads(Writer(self.held), Chores("reader"), Chores("upkeep"))
        )
        with _lock:
            _all_owners.add(self)

    @property
    def writer(self) -> Writer:
        return self._threads.get().writer

    @property
    def reader(self) -> Chores:
        return self._threads.get().reader

    @property
    def upkeep(self) -> Chores:
        return self._threads.get().upkeep

    def part(self, key: Hashable, make: Callable[[], T], *, lingers: bool = False) -> T:
        """The one object for `key`, such as a team's replica, for as long as anything refers to it.

        Args:
            key: Tells it from the store's other parts.
            make: Makes it if there is none. That must be brief.
            lingers: Keep it for a few minutes in any case, since a team may be made for each web request.
        """
        with _lock:
            if (part := self._parts.get(key)) is None:
                part = self._parts[key] = make()
            if lingers and self._can_be_reopened:
                _lingering[self, key] = part
        return cast(T, part)

    def hold(self, user: object, read_only: bool) -> Backend:
        """The store's connections, which stay open until every user has released them."""
        catch_up()
        with _lock:
            backend = self._backends.get(read_only) or self._connect(self, read_only)
            self._backends[read_only] = backend
            self._users[read_only].add(user)
        return backend

    def release(self, user: object, read_only: bool) -> None:
        catch_up()
        with _lock:
            self._users[read_only].discard(user)
            is_last = self._can_be_reopened and not self._users[read_only]
            backend = self._backends.pop(read_only, None) if is_last else None
        if backend:
            backend.close()

    @contextmanager
    def held(self, read_only: bool = False) -> Iterator[Backend]:
        user = _User()
        backend = self.hold(user, read_only)
        try:
            yield backend
        finally:
            self.release(user, read_only)


class _User:
    """Stands for a block of code that holds a store."""


_process = os.getpid()


def catch_up() -> None:
    """Do what the fork handler would have, if this process was forked behind Python's back, as by uWSGI."""
    if _process != os.getpid():
        with _lock:
            if _process != os.getpid():
                _after_fork_in_child()


def _after_fork_in_child() -> None:
    global _process
    forks.begin_child()
    for owner in _all_owners:
        for backend in owner._backends.values():
            backend.drop_inherited()
    _process = os.getpid()  # Last, so that in `catch_up` no other thread goes ahead too soon.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=forks.hold_locks, after_in_parent=forks.release_locks, after_in_child=_after_fork_in_child
    )
