"""Keeps a value for as long as one request is being answered."""

import hashlib
from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import LRUCache

from whoknows import Standing, Turn
from whoknows.adapting import lock_held_across_forks

T = TypeVar("T")

_REQUESTS = 1024


def fingerprint(*parts: object) -> str:
    """A digest that is the same in every process. It draws lots repeatably, and hides what it is made of."""
    return hashlib.blake2b("\0".join(map(str, parts)).encode(errors="replace"), digest_size=12).hexdigest()


class PerRequest(Generic[T]):
    """Safe to share between threads. The oldest values are dropped, so each must be one to make again."""

    def __init__(self) -> None:
        self._values: LRUCache[object, T] = LRUCache(_REQUESTS)
        self._lock = lock_held_across_forks()

    def get(self, standing: Standing | None, turn: Turn, make: Callable[[], T]) -> T:
        """`standing` tells teams apart, since one plugin may serve several. With None they share."""
        key = standing, turn.conversation, turn.members, turn.task and turn.task.id
        with self._lock:
            # With no id for the conversation, a request that comes again looks like the one before.
            if key in self._values and (turn.replies or turn.is_identified):
                return self._values[key]
        value = make()
        with self._lock:
            self._values[key] = value
        return value
