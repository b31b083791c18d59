"""Sums up how long decisions took."""

from collections.abc import Iterable, Sequence

import numpy as np

from .protocol import Outcome, asked, unasked
from .tables import milliseconds, percent

TIME_COLUMNS = ("Asked", "Median", "Mean", "95th percentile", "Median, unasked turns")


def time_cells(outcomes: Sequence[Outcome]) -> list[str]:
    """A turn's time includes learning from the selector, whose own answer takes next to none."""
    seconds = [outcome.seconds for outcome in outcomes]
    times = (median(outcomes), np.mean(seconds), np.percentile(seconds, 95), median(unasked(outcomes)))
    return [percent(asked(outcomes)), *map(milliseconds, times)]


def median(outcomes: Sequence[Outcome]) -> float:
    return float(np.median([outcome.seconds for outcome in outcomes] or [np.nan]))


def unseen(outcomes: Iterable[Outcome], history: Iterable[Outcome]) -> list[Outcome]:
    """The turns whose text comes for the first time, so that no cache can have answered."""
    seen, fresh = {outcome.latest for outcome in history}, []
    for outcome in outcomes:
        if outcome.latest not in seen:
            seen.add(outcome.latest)
            fresh.append(outcome)
    return fresh
