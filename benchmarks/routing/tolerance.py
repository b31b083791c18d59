"""Calls against tolerance, and how well each tolerance is kept."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .data import DataFolder
from .protocol import accuracy, calls, lost
from .routers import WhoKnows
from .runs import Run
from .tables import percent, print_table

_RUNS = (Run("shop"), Run("banking_gpt4", examples=True), Run("metatool"))
_TOLERANCES = (0.01, 0.06, 0.1, 0.15)


def main(data: DataFolder) -> None:
    """Play the streams on which the selector is hardest to foresee, at other tolerances than the default."""
    print_table(
        "Calls a turn / first picks that were right / turns that were wrong and not the selector's pick.",
        ["Tolerance", *map(str, _RUNS)],
        ([percent(tolerance), *_cells(data, tolerance)] for tolerance in _TOLERANCES),
    )


def _cells(data: Path, tolerance: float) -> Iterator[str]:
    for run in _RUNS:
        outcomes = run.play(data, partial(WhoKnows, tolerance=tolerance))
        yield " / ".join(percent(measure(outcomes)) for measure in (calls, accuracy, lost))
