"""How long a decision takes, beside semantic-router and as a team grows."""

import subprocess
import sys
from collections.abc import Collection, Iterator
from enum import StrEnum
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from . import scale
from .data import DataFolder
from .protocol import STAND_IN
from .scale import PAST, Clinc, in_fresh_process
from .tables import milliseconds, print_table
from .timing import TIME_COLUMNS


class Part(StrEnum):
    PEER = "peer"
    MESSAGES = "messages"
    MEMBERS = "members"
    LENGTH = "length"
    DECISIONS = "decisions"
    STORE = "store"
    IMPORT = "import"


_GROWTH = {
    Part.MESSAGES: ("{:,} messages so far", scale.with_messages, (100, 10_000)),
    Part.MEMBERS: ("{:,} members", scale.with_members, (5, 50, 500)),
    Part.LENGTH: ("a message of {:,} characters", scale.with_characters, (8000, 10_000_000)),
    Part.DECISIONS: ("{:,} past decisions", scale.with_decisions, (1000, 100_000)),
}
_COLUMNS = (*TIME_COLUMNS, "Memory of the process")
_TIMED_IMPORT = "from time import perf_counter as now; began = now(); import whoknows; print(now() - began)"


def main(
    data: DataFolder,
    part: Annotated[
        list[Part] | None, typer.Option(help="May be repeated. By default all but the slowest, decisions.")
    ] = None,
    history: Annotated[int, typer.Option(min=1, help="Turns that warm both routers.")] = 2000,
    turns: Annotated[int, typer.Option(min=1, help="Turns on which both are timed.")] = 600,
) -> None:
    """Time decisions, with no shared cache of embeddings."""
    parts = part or set(Part) - {Part.DECISIONS}
    clinc = Clinc.load(data)
    if Part.PEER in parts:
        from .race import print_race  # The other parts run without semantic-router.

        print_race(data, history, turns)
    if _GROWTH.keys() & parts:
        print_table(
            f"whoknows on unseen requests from clinc, after 1,000 decisions unless stated. A history of "
            f"more than {PAST:,} repeats its requests. {STAND_IN}",
            ["Case", *_COLUMNS],
            _growth(clinc, parts),
        )
    if Part.STORE in parts:
        print_table(
            f"A team opened on the store that {PAST:,} turns of clinc left. Opening lasts until the first "
            f"decision, and in a new process includes loading the encoder. {STAND_IN}",
            ["Store", "Opening in a new process", "Opening again", *_COLUMNS],
            (_reopened(clinc, shadow) for shadow in (False, True)),
        )
    if Part.IMPORT in parts:
        seconds = [float(subprocess.check_output([sys.executable, "-c", _TIMED_IMPORT])) for _ in range(9)]
        print_table(
            f"`import whoknows` in {len(seconds)} new processes.",
            ["Least", "Median", "Most"],
            [[milliseconds(summary(seconds)) for summary in (min, median, max)]],
        )


def _growth(clinc: Clinc, parts: Collection[Part]) -> Iterator[list[str]]:
    for part, (label, measure, sizes) in _GROWTH.items():
        for size in sizes if part in parts else ():
            yield [label.format(size), *in_fresh_process(measure, clinc, size)]


def _reopened(clinc: Clinc, shadow: bool) -> list[str]:
    with TemporaryDirectory() as folder:
        store = Path(folder, "team.db")
        in_fresh_process(scale.fill, clinc, store, shadow)
        return [
            "full, from shadow mode" if shadow else "warm",
            *map(milliseconds, in_fresh_process(scale.opening_seconds, clinc, store)),
            *in_fresh_process(scale.with_store, clinc, store),
        ]
