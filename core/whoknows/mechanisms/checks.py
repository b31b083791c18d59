"""Checks a mechanism's settings."""

import math

from whoknows import UsageError


def count(value: int, what: str) -> int:
    if type(value) is not int or value < 1:
        raise UsageError(f"{what} must be a whole number above 0; got {value!r}.")
    return value


def amount(value: float, what: str, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < below:
        bound = f" and below {below}" if below < math.inf else ""
        raise UsageError(f"{what} must be a number above 0{bound}; got {value!r}.")
    return value
