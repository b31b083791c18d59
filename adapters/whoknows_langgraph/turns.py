"""What a graph's state does not record: the turns that a request has had, and who wrote unsigned messages."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from langchain_core.messages import BaseMessage

from whoknows.adapting import lock_held_across_forks
from whoknows_langgraph.state import as_message
from whoknows_langgraph.transcript import role_of

_REQUESTS = 8192
_MESSAGES = 65_536


class Request(NamedTuple):
    """A user's message. Its id may not last: an edge can see it under another, and a caller can drop it."""

    thread: str | None
    words: int
    place: int
    """Among the messages."""
    id: str | None


class Position(NamedTuple):
    """Where a run stands."""

    request: Request
    step: int
    length: int
    """Of the message list."""


class Turns:
    """The turns that one router has given out in this process."""

    def __init__(self) -> None:
        self._given: LRUCache[Hashable, list[tuple[Position, str]]] = LRUCache(_REQUESTS)
        """Each request's turns, both by its id and by its place."""
        self._authors: LRUCache[Hashable, str] = LRUCache(_MESSAGES)
        self._lock = lock_held_across_forks()

    def arrive(self, now: Position, previous: Request | None, messages: Sequence[object]) -> None:
        """Take each message to be the work of the member who was given that turn.

        A graph may end on a member's reply, so the last turn of the `previous` request is only seen now.
        """
        with self._lock:
            if previous:
                turns = self._given.get(_by_id(previous)) or self._given.get(_by_place(previous), [])
                self._credit(turns, messages, now.request.place)
            # In early LangGraph 1, an edge from START sees the request under an id that does not last.
            alike = self._given.get(_by_place(now.request), [])
            if _by_id(now.request) not in self._given and alike and alike[0][0].step == now.step - 1:
                self._given[_by_id(now.request)] = alike[:1]
            self._credit(self._before(now), messages, now.length)

    def give(self, now: Position, member: str) -> int:
        """Record a turn, and return its number within the request."""
        with self._lock:
            given = [*self._before(now), (now, member)]
            self._given[_by_id(now.request)] = self._given[_by_place(now.request)] = given
            return len(given)

    def author(self, message: BaseMessage) -> str | None:
        with self._lock:
            return self._authors.get(_identity(message))

    def _credit(self, turns: Sequence[tuple[Position, str]], messages: Sequence[object], end: int) -> None:
        # Each turn twice, since an edge first sees a node's tuple or dict under an id that does not last.
        for then, member in reversed(turns[-2:]):
            if then.length > end:  # Messages were removed, so places no longer say who wrote what.
                break
            for message in map(as_message, messages[then.length : end]):
                # Hand-built graphs often wrap a worker's reply in a HumanMessage under the worker's name.
                role = role_of(message)
                if role == "assistant" or (role == "user" and message.name == member):
                    self._authors[_identity(message)] = member
            end = then.length

    def _before(self, now: Position) -> list[tuple[Position, str]]:
        """A retry or time travel takes back the turns that lie ahead of it."""
        given = self._given.get(_by_id(now.request), [])
        return [(then, member) for then, member in given if then.step < now.step]


def _by_id(request: Request) -> Hashable:
    return request.thread, request.words, request.id


def _by_place(request: Request) -> Hashable:
    return request.thread, request.words, request.place


def _identity(message: BaseMessage) -> Hashable:
    return message.id or (message.type, message.name, hash(message.text))
