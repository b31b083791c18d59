"""Puts plugins' own questions to the selector before a turn is decided, and remembers the answers."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from cachetools import LRUCache

from whoknows.directory.decision import Cost, text_of
from whoknows.fold.names import without_reasoning
from whoknows.fold.turn import Turn
from whoknows.plugins import Plugins
from whoknows.routing.selector import Selector, reply_or_error
from whoknows.steps import Steps, blocking
from whoknows.store.forks import lock_held_across_forks

log = logging.getLogger("whoknows")

_MOST_ON_A_TURN = 8
_CONVERSATIONS, _MOST_KEPT = 256, 64


class Inquiries:
    """Safe to share between threads. An answer that is forgotten is only asked for again."""

    def __init__(self, team: str, plugins: Plugins, timeout: float) -> None:
        self._team, self._plugins, self._timeout = team, plugins, timeout
        self._answers: LRUCache[str, dict[str, str]] = LRUCache(_CONVERSATIONS)
        self._lock = lock_held_across_forks()

    def recall(self, turn: Turn) -> Turn:
        """`turn`, with the answers given so far in its conversation."""
        with self._lock:
            answers = self._answers.get(turn.conversation)
        return replace(turn, answers=answers) if answers else turn

    def asking(self, turn: Turn, selector: Selector | None) -> Steps[Cost | None]:
        """Get the answers that plugins lack. Returns what they cost, or None if nothing was asked."""
        if not selector or not self._plugins.implement("whoknows_ask"):
            return None
        started, replies = time.monotonic(), list[object]()
        while prompt := (yield from blocking(self._next, turn, replies)):
            replies.append((yield from reply_or_error(selector, prompt, self._timeout, self._team)))
            self._keep(turn, prompt, replies[-1])
        return Cost.of(replies, started) if replies else None

    def _next(self, turn: Turn, replies: Sequence[object]) -> str | None:
        """One at a time, since an answer may spare the next question. A failure ends this turn's."""
        if len(replies) == _MOST_ON_A_TURN or (replies and text_of(replies[-1]) is None):
            return None
        turn = self.recall(turn)
        prompts, _ = self._plugins.gather("whoknows_ask", str, turn=turn)
        return next((prompt for prompt in prompts if prompt not in turn.answers), None)

    def _keep(self, turn: Turn, prompt: str, reply: object) -> None:
        if (text := text_of(reply)) is None:
            error = reply if isinstance(reply, Exception) else None
            log.warning("The selector did not answer a plugin's question", exc_info=error)
            return
        with self._lock:
            kept = [
                *self._answers.get(turn.conversation, {}).items(),
                (prompt, without_reasoning(text).strip()),
            ]
            self._answers[turn.conversation] = dict(kept[-_MOST_KEPT:])
