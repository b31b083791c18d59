"""Tells a provider's rate limit from other failures, and says how long to wait for it."""

import re
import time

FIRST_PAUSE = 1.0
WINDOW = 60.0
"""Providers count calls by the minute, so a limit that lasts longer is not one to wait for."""

# A selector may use any client, and each has its own classes of error. All name the status or the cause.
_RATE_LIMIT = re.compile(
    r"\b(?:429|503|529)\b|rate.?limit|too many requests|throttl|overloaded", re.IGNORECASE
)


def is_rate_limit(reply: object) -> bool:
    return isinstance(reply, Exception) and bool(_RATE_LIMIT.search(f"{type(reply).__name__} {reply}"))


class Backoff:
    """The pauses of one caller, from the first call that a limit turns away until one gets through."""

    def __init__(self) -> None:
        self._started, self._pause = time.monotonic(), FIRST_PAUSE

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def next_pause(self, error: object) -> float | None:
        """None if the limit has outlasted its window, or the provider says that it will."""
        asked, left = retry_after(error) or 0, WINDOW - self.elapsed
        if left < 0 or asked > WINDOW:
            return None
        pause = max(asked, min(self._pause, left))
        self._pause *= 2
        return pause


def retry_after(error: object) -> float | None:
    """The seconds in the Retry-After header of the response that an error holds, if it has one."""
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    try:
        return float(headers.get("Retry-After", ""))
    except ValueError:
        return None
