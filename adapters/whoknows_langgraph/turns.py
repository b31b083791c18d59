"""What a graph's state does not record: how many turns a request has had, and who wrote unsigned messages."""

import threading
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from whoknows_langgraph.transcript import as_message, author

_REQUESTS = 4096
_MESSAGES = 65_536


class Position(NamedTuple):
    """Where a run stands."""

    request: Hashable
    step: int
    length: int
    """Of the message list."""


class Turns:
    """The turns that one router has given out in this process."""

    def __init__(self, members: Collection[str]) -> None:
        self._members = members
        self._given: LRUCache[Hashable, list[tuple[Position, str]]] = LRUCache(_REQUESTS)
        self._authors: LRUCache[str | None, str] = LRUCache(_MESSAGES)
        self._lock = threading.Lock()

    def arrive(self, now: Position, messages: Sequence[object]) -> None:
        """Take each unsigned message to be the work of the member who was given that turn."""
        with self._lock:
            # Each turn twice, since an edge first sees a node's tuple or dict under an id that does not last.
            end = now.length
            for then, member in reversed(self._before(now)[-2:]):
                if then.length > end:  # Messages were removed, so places no longer say who wrote what.
                    break
                for message in map(as_message, messages[then.length : end]):
                    if message.id and not author(message, self._members):
                        self._authors[message.id] = member
                end = then.length

    def give(self, now: Position, member: str) -> int:
        """Record a turn, and return its number within the request."""
        with self._lock:
            given = self._given[now.request] = [*self._before(now), (now, member)]
            return len(given)

    def finish(self, now: Position) -> None:
        with self._lock:
            self._given.pop(now.request, None)

    def author(self, message: BaseMessage) -> str | None:
        with self._lock:
            return self._authors.get(message.id)

    def _before(self, now: Position) -> list[tuple[Position, str]]:
        """A retry or time travel takes back the turns that lie ahead of it."""
        given = self._given.get(now.request, [])
        return [(then, member) for then, member in given if then.step < now.step]
