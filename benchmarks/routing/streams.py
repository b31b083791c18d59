"""Selector calls and accuracy on each stream, from a cold store and with default settings."""

from collections.abc import Sequence
from typing import Annotated

import typer

from .contenders import play_from_cold
from .data import FIXED_TEAMS, DataFolder, load, split
from .protocol import STAND_IN, Outcome, accuracy, asked, last_fifth, mean, unasked
from .tables import percent, print_table

_NOISY, _NOISE = ("clinc", "sgd"), 0.1


def main(
    data: DataFolder,
    stream: Annotated[list[str] | None, typer.Option(help="May be repeated. By default all.")] = None,
    turns: Annotated[int | None, typer.Option(min=1, help="Stop each stream after so many.")] = None,
) -> None:
    """Score whoknows in the closed loop."""
    names = stream or [*FIXED_TEAMS, "groupchats"]
    runs = [(name, 0.0) for name in names] + [(name, _NOISE) for name in names if name in _NOISY]
    print_table(
        f"{STAND_IN} Noise is the share of its answers that name another member at random.",
        [
            *("Stream", "Noise", "Turns", "Asked", "Asked, last fifth"),
            *("Right", "Right, last fifth", "Right, unasked", "Prompt characters a turn"),
        ],
        (
            [name, f"{noise:.0%}", *_cells(play_from_cold(split(load(data, name), turns)[0], noise=noise))]
            for name, noise in runs
        ),
    )


def _cells(outcomes: Sequence[Outcome]) -> list[str]:
    late = last_fifth(outcomes)
    shares = asked(outcomes), asked(late), accuracy(outcomes), accuracy(late), accuracy(unasked(outcomes))
    characters = mean(outcome.prompt_characters for outcome in outcomes)
    return [f"{len(outcomes):,}", *map(percent, shares), f"{characters:,.0f}"]
