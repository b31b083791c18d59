"""What whoknows raises. Abstaining and queueing are values, so these are few."""

from collections.abc import Sequence


class WhoknowsError(Exception):
    """The base of every error that whoknows raises on purpose."""


class UsageError(WhoknowsError, ValueError):
    """The caller passed something that cannot work. The message says what to change."""


class StoreError(WhoknowsError):
    """The store cannot be opened, read or written. The message names it and the cause."""


class SelectorError(WhoknowsError):
    """None of the selector's replies named an eligible member. It may have refused the request."""

    def __init__(self, message: str, reply: str = "", replies: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.replies = tuple(replies)
        """All that the selector returned on the turn."""
        self.reply = reply
        """What it last wrote. That may quote a user, so it is kept out of the message."""
