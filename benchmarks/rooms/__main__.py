"""Play simulated rooms, and print a table for each kind as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from ..intervals import gain, share
from ..routing.tables import percent, print_table
from .arms import ARMS
from .cases import Setting
from .measures import Baselines, Run, run

_COLD, _WARM = "room(), cold", "room(), warm"
_ADDED = ("rules", "rules + Offers", "rules + Thresholds", "rules + Cascade", "rules + Referral")
_SHORT = 15  # turns


@dataclass(frozen=True)
class Kind:
    setting: Setting
    rooms: Mapping[str, int]
    """How many each arm plays."""


KINDS = {
    "hidden-5": Kind(Setting(5, hidden=True), {_COLD: 600, _WARM: 400, **dict.fromkeys(_ADDED[:3], 200)}),
    "uniform-5": Kind(Setting(5, hidden=False), {_COLD: 800, _WARM: 400, **dict.fromkeys(_ADDED, 200)}),
    "hidden-12": Kind(Setting(12, hidden=True), {_COLD: 150, _WARM: 150}),
    "hidden-30": Kind(Setting(30, hidden=True), {_COLD: 80, _WARM: 80}),
    "uniform-12": Kind(Setting(12, hidden=False), {_COLD: 150}),
    "overlooked-12": Kind(
        Setting(12, hidden=True, overlooked=True), {"rules": 150, "room(survey=False), cold": 150}
    ),
    "elsewhere-5": Kind(Setting(5, hidden=True, elsewhere=True), {"rules + Referral": 100}),
}


def main(
    kind: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(KINDS)}. By default all.")] = None,
    arm: Annotated[list[str] | None, typer.Option(help="In place of each kind's own arms.")] = None,
    rooms: Annotated[int | None, typer.Option(min=2, help="In place of each arm's own number.")] = None,
    seed: str = "final",
    picture: Annotated[
        Path | None, typer.Option(help="Draw accuracy against turns. Needs matplotlib.")
    ] = None,
) -> None:
    """Play every arm and every baseline on the same seeded rooms."""
    if unknown := {*(kind or ())} - KINDS.keys() | {*(arm or ())} - ARMS.keys():
        raise typer.BadParameter(f"There is no kind or arm named {min(unknown)!r}.")
    drawn = {}
    for name in kind or KINDS:
        setting, own = KINDS[name].setting, KINDS[name].rooms
        sizes = {each: rooms or own.get(each, 400) for each in arm or own}
        baselines = Baselines(setting, max(sizes.values()), seed)
        runs = {each: run(ARMS[each], setting, size, seed) for each, size in sizes.items()}
        print_table(
            f"{name}: simulated members and a scripted selector.",
            [
                *("Arm", "Rooms", "Right", "Turns", "Best baseline at equal turns", "Gain"),
                *(f"Right within {_SHORT} turns", "Selector calls", "Misannounced", "Correlation"),
            ],
            _rows(runs, baselines, setting.turns),
        )
        budgets = range(5, setting.turns + 1, 5)
        print_table(
            f"{name}: the baselines, by their turns.",
            ["Baseline", *map(str, budgets)],
            ([each, *(percent(fmean(baselines.at(each, b))) for b in budgets)] for each in baselines.right),
        )
        if _WARM in runs and _COLD in runs:
            drawn[name] = baselines, {each: runs[each] for each in (_COLD, _WARM)}
    if picture:
        from .picture import draw

        draw(drawn, picture)


def _rows(runs: Mapping[str, Run], baselines: Baselines, budget: int) -> Iterator[Sequence[object]]:
    for name, played in runs.items():
        right, turns = played.right(budget), played.turns(budget)
        rival, its_right = baselines.best(turns)
        yield [
            *(name, f"{len(right):,}", share(right), f"{turns:.1f}"),
            *(f"{percent(fmean(its_right[: len(right)]))}, {rival}", gain(right, its_right)),
            share(played.right(_SHORT)),
            f"{fmean(each.selector_calls for each in played.outcomes):.1f}",
            percent(fmean(each.misannounced for each in played.outcomes)),
            f"{fmean(played.correlations):.2f}" if played.correlations else "–",
        ]


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app(prog_name="python -m benchmarks.rooms")
