"""Selector calls and accuracy on each run, from a cold store and with default settings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .data import DataFolder
from .protocol import Outcome, accuracy, calls, last_fifth, lost, mean
from .routers import Stock, WhoKnows
from .runs import Only, Run, chosen
from .tables import percent, print_table


def main(data: DataFolder, only: Only = None) -> None:
    """Score whoknows in the closed loop."""
    print_table(
        "Selector calls a turn, first picks that were right, and those that whoknows got wrong by itself.",
        [
            *("Run", "Calls", "First 200", "Last fifth", "Right", "Last fifth", "Lost"),
            *("Stock: right", "Last fifth", "Calls in the last fifth"),
            *("Declines dropped", "Denials passed on", "Work regained"),
        ],
        ([run, *map(percent, _shares(data, run))] for run in chosen(only)),
    )


def _shares(data: Path, run: Run) -> Iterator[float]:
    ours, stock = run.play(data, WhoKnows), run.play(data, Stock)
    yield from map(calls, (ours, ours[:200], last_fifth(ours)))
    yield from (accuracy(ours), accuracy(last_fifth(ours)), lost(ours))
    yield from (accuracy(stock), accuracy(last_fifth(stock)), calls(last_fifth(stock)))
    yield from (1 - _passed_on(ours, "declines"), _passed_on(ours, "denials"))
    yield accuracy([each for each in ours if each.is_after_outage][:100])


def _passed_on(outcomes: Sequence[Outcome], reply: str) -> float:
    return mean(each.passed_on for each in outcomes if each.reply == reply)
