"""The trade between selector calls and accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .protocol import STAND_IN, Outcome, accuracy, asked, last_fifth
from .tables import percent

_LEAST_DRAWN = 0.9


@dataclass(frozen=True, slots=True)
class Point:
    setting: str
    right: float
    asked: float
    asked_late: float
    right_on_changes: float
    asked_on_changes: float

    @classmethod
    def of(cls, setting: str, outcomes: Sequence[Outcome]) -> "Point":
        changes = [outcome for outcome in outcomes if outcome.changes_subject]
        late = last_fifth(outcomes)
        return cls(
            setting, accuracy(outcomes), asked(outcomes), asked(late), accuracy(changes), asked(changes)
        )

    def cells(self) -> list[str]:
        shares = 1 - self.right, self.asked, self.asked_late, 1 - self.right_on_changes, self.asked_on_changes
        return [self.setting, *map(percent, shares)]


Curves = Mapping[str, Sequence[Point]]


def frontier(points: Sequence[Point]) -> list[Point]:
    """The points that no other beats on both counts, cheapest first."""
    best: list[Point] = []
    for point in sorted(points, key=lambda point: (point.asked, -point.right)):
        if not best or point.right > best[-1].right:
            best.append(point)
    return best


def calls_at(points: Sequence[Point], right: float) -> float:
    """Not a number outside the measured range, where any figure would be a guess."""
    accuracies, calls = zip(*((each.right, each.asked) for each in frontier(points)), strict=True)
    return float(np.interp(right, accuracies, calls, left=np.nan, right=np.nan))


def draw(streams: Mapping[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(max(8, 3.6 * len(streams)), 3.8), layout="constrained")
    panels = figure.subplots(1, len(streams), sharey=True, squeeze=False)[0]
    for panel, (stream, curves) in zip(panels, streams.items(), strict=True):
        for (router, points), marker in zip(curves.items(), cycle("os^x")):
            best = frontier(points)
            panel.plot(
                [each.asked for each in best], [each.right for each in best], marker=marker, label=router
            )
            if (top := best[-1]).right < _LEAST_DRAWN:
                panel.annotate(f"↓ {router}: {top.right:.0%}", (top.asked, _LEAST_DRAWN + 0.002), fontsize=8)
        panel.set(title=stream, xlabel="selector calls a turn", xlim=(0, 1.04), ylim=(_LEAST_DRAWN, 1.004))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("turns right")
    figure.suptitle(STAND_IN, fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    # Fixed ids and no date, so that the file changes only when the figures do.
    with rc_context({"svg.hashsalt": "whoknows", "svg.fonttype": "none"}):
        figure.savefig(path, format="svg", metadata={"Date": None})
