"""Carries a briefing from the decision that made it to the member's model call.

No host lets a router hand its pick anything that stays out of the transcript. So every adapter does the
same two things: it leaves the briefing here under a mark of the turn that both sides can see, and it takes
the briefing from a hook around the member's model.
"""

import time
from collections.abc import Hashable

from cachetools import LRUCache

from whoknows.store.forks import lock_held_across_forks

_TURNS = 8192
_ABANDONED = 60
"""Seconds after which a briefing that nobody took, as when its run failed, gives way to a new one."""


class Briefings:
    """The briefings that are on their way. They are kept in this process only. Safe between threads."""

    def __init__(self) -> None:
        self._waiting: LRUCache[Hashable, list[tuple[float, str]]] = LRUCache(_TURNS)
        self._taken: LRUCache[Hashable, str] = LRUCache(_TURNS)
        self._lock = lock_held_across_forks()

    def leave(self, turn: Hashable, member: str, briefing: str) -> None:
        """Keep `briefing` for `member` on the turn that the host knows as `turn`.

        Leave empty ones too. If runs that look alike await different briefings, none of them gets one.
        """
        now = time.monotonic()
        with self._lock:
            self._taken.pop((turn, member, None), None)
            others = [each for each in self._waiting.get((turn, member), ()) if now - each[0] < _ABANDONED]
            if any(text != briefing for _, text in others):
                briefing = ""
            self._waiting[turn, member] = [*((since, briefing) for since, _ in others), (now, briefing)]

    def take(self, turn: Hashable, member: str, reader: Hashable = None) -> str | None:
        """What was left for `member` on `turn`, or None if nothing was.

        A `reader` stands for one run of the member, and gets the same again on a retry or after a tool
        call. With no reader, everyone gets the same until the turn is left a new briefing.
        """
        with self._lock:
            if (turn, member, reader) not in self._taken and (waiting := self._waiting.get((turn, member))):
                self._taken[turn, member, reader] = waiting.pop()[1]
            return self._taken.get((turn, member, reader))
