"""Play simulated rooms, and print a table for each kind as Markdown."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Annotated

import typer

from ..intervals import gain, share
from ..routing.tables import print_table
from .arms import ARMS, Arm
from .cases import Setting
from .measures import Run, run

KINDS = {
    "uniform": Setting(5, hidden=False),
    "hidden-5": Setting(5, hidden=True),
    "hidden-12": Setting(12, hidden=True),
    "hidden-30": Setting(30, hidden=True),
    "elsewhere": Setting(5, hidden=True, elsewhere=True),
}
_HEADLINE = ("round robin", "rules", "rules, opening of 14", "+ knows", "room()", "room() + offers")


def main(
    kind: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(KINDS)}. By default all.")] = None,
    arm: Annotated[
        list[str] | None, typer.Option(help="Besides round robin and rules. By default all.")
    ] = None,
    rooms: Annotated[int, typer.Option(min=2)] = 5000,
    others: Annotated[int | None, typer.Option(min=2, help=f"Rooms for arms but {_HEADLINE}.")] = None,
    seed: str = "final",
) -> None:
    """Play every arm on the same seeded rooms."""
    if unknown := {*(kind or ())} - KINDS.keys() | {*(arm or ())} - ARMS.keys():
        raise typer.BadParameter(f"There is no kind or arm named {min(unknown)!r}.")
    for name in kind or KINDS:
        sizes = {each: rooms if each in _HEADLINE else others or rooms for each in ARMS}
        sizes = {each: size for each, size in sizes.items() if not arm or each in (*arm, *_HEADLINE[:2])}
        print_table(
            f"{name}: simulated members and a scripted selector.",
            [
                *("Arm", "Rooms", "Right", "Against round robin", "Against rules", "Turns"),
                *("Turns to match round robin", "Turns to match the best rules", "Correlation"),
            ],
            _rows(KINDS[name], sizes, seed),
        )


def _rows(setting: Setting, sizes: dict[str, int], seed: str) -> Iterator[Sequence[object]]:
    runs = {
        name: run(ARMS[name], setting, size, warm=False, seed=seed)
        for name, size in sizes.items()
        if not ARMS[name].learns
    }
    best = max(
        (runs[name] for name in runs if name.startswith("rules")), key=lambda each: fmean(each.right())
    )

    def row(label: str, played: Run) -> Sequence[object]:
        right, baselines = played.right(), (runs["round robin"], runs["rules"])
        turns = (played.turns(), played.turns_to_match(baselines[0]), played.turns_to_match(best))
        return [
            *(label, f"{len(right):,}", share(right)),
            *("–" if played is baseline else gain(right, baseline.right()) for baseline in baselines),
            *("never" if each is None else f"{each:.1f}" for each in turns),
            f"{fmean(played.correlations):.2f}" if played.correlations else "–",
        ]

    yield from (row(name, played) for name, played in runs.items())
    for name, size in sizes.items():
        for warm in _states(ARMS[name], setting):
            played = run(ARMS[name], setting, size, warm=warm, seed=seed)
            yield row(f"{name}, {'warm' if warm else 'cold'}", played)


def _states(arm: Arm, setting: Setting) -> Sequence[bool]:
    """Uniform rooms are played warm, when most noise can mislead. Two large teams would share names."""
    if not arm.learns or (arm.refers and setting.size > 5):
        return ()
    return (False, True) if setting.hidden and not setting.elsewhere else (True,)


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app(prog_name="python -m benchmarks.rooms")
