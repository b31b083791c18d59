"""How long work has been waiting for each member, read from a queue's events."""

import threading
import time
from collections.abc import Mapping
from typing import Any

from cachetools import TTLCache

_MOST_TASKS = 10_000


class Delays:
    """A task that another process takes sends no event here, so each is forgotten after `horizon` seconds."""

    def __init__(self, horizon: float) -> None:
        self._latest: TTLCache[str, Mapping[str, Any]] = TTLCache(_MOST_TASKS, horizon)
        self._lock = threading.Lock()

    def note(self, status: Mapping[str, Any]) -> None:
        with self._lock:
            known = self._latest.get(status["taskId"])
            # Threads emit events, so an older one can come last.
            if "revision" in status and (not known or known["revision"] < status["revision"]):
                self._latest[status["taskId"]] = status

    def longest(self) -> dict[str, float]:
        """The wait of each member's oldest waiting task, in seconds."""
        with self._lock:
            waiting = [each for _, each in self._latest.items() if each["status"] == "waiting"]
        newest_first = sorted(waiting, key=lambda each: -each["updatedAt"])
        return {each["target"]: time.time() - each["updatedAt"] for each in newest_first}
