"""How soon accuracy is back after the team changes in mid-stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Annotated

import typer

from .contenders import play_from_cold
from .data import Conversation, DataFolder, Request, Roster, load_requests, owned, without
from .protocol import STAND_IN, Outcome, accuracy, asked
from .tables import percent, print_table, spread

_WINDOW = 500  # turns over which accuracy is measured, before and after
_GRACE = 300  # turns after the change that are not counted
_SLACK = 0.02
_STRETCH = 50  # requests of the two who swapped, over which accuracy must be back
_DEADLINE = 150
_FOLLOWED = 1500  # turns after a silent swap


@dataclass(frozen=True, slots=True)
class Phase:
    members: Roster
    handed_over: tuple[tuple[str, str], ...] = ()
    """Whose requests in the recording now belong to whom."""

    def stream(self, requests: Sequence[Request]) -> list[Conversation]:
        heirs = dict(self.handed_over)
        return owned(
            (replace(each, owner=heirs.get(each.owner, each.owner)) for each in requests), self.members
        )


Change = Callable[[Roster, str, str], tuple[Phase, Phase]]
"""From the whole roster and two of its members, the team before and after."""


@dataclass(frozen=True, slots=True)
class Run:
    pair: tuple[str, str]
    before: Sequence[Outcome]
    after: Sequence[Outcome]


def added(members: Roster, one: str, _: str) -> tuple[Phase, Phase]:
    return Phase(without(members, one)), Phase(members)


def removed(members: Roster, one: str, other: str) -> tuple[Phase, Phase]:
    return added(members, one, other)[::-1]


def retrained(members: Roster, one: str, other: str) -> tuple[Phase, Phase]:
    """`one` takes up work that is new to the team, and its old requests stop coming."""
    team = without(members, other)
    return Phase(team), Phase({**team, one: members[other]}, ((other, one), (one, "")))


def swapped_openly(members: Roster, one: str, other: str) -> tuple[Phase, Phase]:
    before, after = swapped_silently(members, one, other)
    return before, replace(after, members={**members, one: members[other], other: members[one]})


def swapped_silently(members: Roster, one: str, other: str) -> tuple[Phase, Phase]:
    return Phase(members), Phase(members, ((one, other), (other, one)))


_ANNOUNCED: dict[str, Change] = {
    "a member is added": added,
    "a member is removed": removed,
    "a member is described anew, for new work": retrained,
    "two swap duties and descriptions": swapped_openly,
}


def main(
    data: DataFolder,
    history: Annotated[int, typer.Option(min=_WINDOW, max=3000, help="Turns before the change.")] = 2000,
    seeds: Annotated[int, typer.Option(min=0, help="Runs of each announced change.")] = 3,
    swaps: Annotated[int, typer.Option(min=0, help="Runs of the silent swap.")] = 10,
) -> None:
    """Change the clinc team. A seed sets the order of the requests, and which members change."""
    if seeds:
        print_table(
            f"The {_WINDOW} turns before a change at turn {history:,}, and the {_WINDOW} from {_GRACE} turns "
            f"after it: mean and range of {seeds} seeds. {STAND_IN}",
            ["Change", "Right before", "Right after", "Back within 2 points", "Asked before", "Asked after"],
            (
                [
                    label,
                    *_announced([_run(data, how, seed, history, _GRACE + _WINDOW) for seed in range(seeds)]),
                ]
                for label, how in _ANNOUNCED.items()
            ),
        )
    if swaps:
        runs = [_run(data, swapped_silently, seed, history, _FOLLOWED) for seed in range(swaps)]
        waits = [_recovery(run) for run in runs]
        print_table(
            f"Two members swap duties and keep their descriptions. Accuracy on their requests is back once "
            f"the next {_STRETCH} are within 2 points of what it was. {STAND_IN}",
            ["Seed", "Members", "Right before", "Their requests until it is back", "Right from then on"],
            _silent(runs, waits),
        )
        in_time = sum(wait is not None and wait <= _DEADLINE for wait in waits)
        print(f"Back within {_DEADLINE} of their requests in {in_time} seeds of {swaps}.")


def _run(data: Path, change: Change, seed: int, history: int, turns_after: int) -> Run:
    members, requests = load_requests(data, "clinc", seed)
    one, other = Random(seed).sample(sorted(members), 2)
    old, new = change(members, one, other)
    before = old.stream(requests)[:history]
    used = {conversation.id for conversation in before}
    after = new.stream([request for request in requests if request.id not in used])[:turns_after]
    outcomes = play_from_cold([*before, *after])
    return Run((one, other), outcomes[:history], outcomes[history:])


def _announced(runs: Sequence[Run]) -> list[str]:
    before, after = [run.before[-_WINDOW:] for run in runs], [run.after[_GRACE:] for run in runs]
    back = sum(_is_back(accuracy(new), accuracy(old)) for old, new in zip(before, after, strict=True))
    return [
        *(spread([*map(accuracy, windows)]) for windows in (before, after)),
        f"{back} of {len(runs)}",
        *(spread([*map(asked, windows)]) for windows in (before, after)),
    ]


def _silent(runs: Sequence[Run], waits: Sequence[int | None]) -> Iterator[list[object]]:
    for seed, (run, wait) in enumerate(zip(runs, waits, strict=True)):
        before, after = _theirs(run)
        since = (
            [f"over {len(after) - _STRETCH}", "–"]
            if wait is None
            else [wait, percent(accuracy(after[wait:]))]
        )
        yield [seed, ", ".join(run.pair), percent(accuracy(before)), *since]


def _recovery(run: Run) -> int | None:
    before, after = _theirs(run)
    starts = range(len(after) - _STRETCH + 1)
    return next(
        (at for at in starts if _is_back(accuracy(after[at : at + _STRETCH]), accuracy(before))), None
    )


def _theirs(run: Run) -> tuple[list[Outcome], ...]:
    """The pair's own requests in the later half of the history, and after the change."""
    periods = run.before[len(run.before) // 2 :], run.after
    return tuple([outcome for outcome in period if outcome.owner in run.pair] for period in periods)


def _is_back(now: float, before: float) -> bool:
    return round(before - now, 6) <= _SLACK
