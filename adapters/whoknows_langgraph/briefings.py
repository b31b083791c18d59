"""Keeps a briefing from the router's step to the member's, outside the graph's state."""

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache
from langgraph.config import get_config

from whoknows_langgraph.transcript import as_message, values_of

_TURNS = 4096
_READ = 48
"""How many of the latest messages a team reads."""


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
    config, messages = get_config(), values_of(state)["messages"]
    words = hash(tuple(as_message(each).text for each in (*messages[:1], *messages[-_READ:])))
    step = config["metadata"]["langgraph_step"] + ahead
    return config["configurable"].get("thread_id"), step, member, len(messages), words
