"""Means with their 95% intervals."""

from collections.abc import Sequence
from statistics import fmean, stdev


def margin(values: Sequence[float]) -> float:
    return 1.96 * stdev(map(float, values)) / float(len(values) ** 0.5)


def share(values: Sequence[float]) -> str:
    return f"{fmean(values):.1%} ± {100 * margin(values):.1f}"


def gain(values: Sequence[float], baseline: Sequence[float]) -> str:
    """The paired difference in points, over the cases that both played."""
    differences = [value - base for value, base in zip(values, baseline, strict=False)]
    return f"{100 * fmean(differences):+.1f} ± {100 * margin(differences):.1f}"
