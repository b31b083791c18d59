"""What whoknows raises. Abstaining and queueing are values, so these are few."""


class WhoknowsError(Exception):
    """The base of every error that whoknows raises on purpose."""


class UsageError(WhoknowsError, ValueError):
    """The caller passed something that cannot work. The message says what to change."""


class StoreError(WhoknowsError):
    """The store cannot be opened, read or written. The message names it and the cause."""
