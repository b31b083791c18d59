"""Keeps a briefing from the router's step to the member's, outside the graph's state."""

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache
from langgraph.config import get_config

from whoknows_langgraph.transcript import as_message, values_of

_TURNS = 4096


class Briefings:
    def __init__(self) -> None:
        self._due: LRUCache[Hashable, str] = LRUCache(_TURNS)
        self._lock = threading.Lock()

    def leave(self, member: str, briefing: str, state: Any) -> None:
        """For the node `member`, in the next step. An empty one replaces that of an earlier try."""
        if briefing or self._due:
            turn = _turn(state, member, ahead=1)
            with self._lock:
                self._due[turn] = briefing

    def find(self, state: Any) -> str:
        """What was left for the running node. It stays, since the node may be retried or resumed."""
        if not self._due:
            return ""
        turn = _turn(state, get_config()["metadata"]["langgraph_node"], ahead=0)
        with self._lock:
            return self._due.get(turn, "")


def _turn(state: Any, member: str, ahead: int) -> Hashable:
    """A run may have no thread, and an edge may see ids that do not last. The words tell runs apart."""
    config = get_config()
    words = hash(tuple(as_message(each).text for each in values_of(state)["messages"]))
    return (
        config["configurable"].get("thread_id"),
        config["metadata"]["langgraph_step"] + ahead,
        member,
        words,
    )
