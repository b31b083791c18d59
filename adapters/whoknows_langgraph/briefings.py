"""Keeps a briefing from the router's step to the member's, outside the graph's state."""

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache
from langgraph.config import get_config

from whoknows_langgraph.transcript import as_message, values_of

_TASK = "langgraph_checkpoint_ns"
"""In a node's metadata: the tasks that enclose it, and then its own, joined by "|"."""
_TURNS = 4096
_SAMPLE = 8
"""How many of the latest messages go into a key. Any number is safe: fewer only make more collisions."""


class Briefings:
    def __init__(self) -> None:
        self._due: LRUCache[Hashable, tuple[int, str]] = LRUCache(2 * _TURNS)
        """How many runs have yet to ask, and their briefing. It is empty unless they all have the same."""
        self._shown: LRUCache[Hashable, str] = LRUCache(_TURNS)
        self._lock = threading.Lock()

    def leave(self, member: str, briefing: str, state: Any) -> None:
        """For the node `member`, in the next step. An empty one counts, or its run could take another's."""
        exact, loose = _keys(state, member, ahead=1)
        with self._lock:
            self._shown.pop(loose, None)  # That of an earlier try.
            for key in exact, loose:
                runs, other = self._due.get(key, (0, briefing))
                self._due[key] = runs + 1, briefing if briefing == other else ""

    def find(self, state: Any) -> str:
        """What was left for the running node. It gets the same again if it is retried or resumed."""
        if not (self._due or self._shown):
            return ""
        config = get_config()
        exact, loose = _keys(state, config["metadata"]["langgraph_node"], ahead=0)
        # Only a thread can be replayed, which may give the node's task a new id.
        asker = loose if config["configurable"].get("thread_id") else config["metadata"][_TASK]
        with self._lock:
            if asker not in self._shown:
                found = [self._take(key) for key in (exact, loose) if key in self._due]
                self._shown[asker] = found[0] if found else ""
            return self._shown[asker]

    def _take(self, key: Hashable) -> str:
        runs, briefing = self._due.pop(key)
        if runs > 1:
            self._due[key] = runs - 1, briefing
        return briefing


def _keys(state: Any, member: str, ahead: int) -> tuple[Hashable, Hashable]:
    """A turn with its messages' ids and without, since an edge may see ids that do not last."""
    config, messages = get_config(), values_of(state)["messages"]
    sample = [as_message(each) for each in (*messages[:1], *messages[-_SAMPLE:])]
    graph = config["configurable"].get("thread_id"), config["metadata"][_TASK].rpartition("|")[0]
    step = config["metadata"]["langgraph_step"] + ahead
    loose = graph, step, member, len(messages), hash(tuple(each.text for each in sample))
    return (loose, *(each.id for each in sample)), loose
