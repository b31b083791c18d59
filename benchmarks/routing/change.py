"""How well a team routes after it has changed in mid-stream."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from .data import Conversation, DataFolder, Request, Roster, load_requests, owned, without
from .protocol import Conditions, accuracy, calls, play
from .routers import WhoKnows
from .tables import print_table, spread

_BEFORE, _AFTER, _SEEDS = 2000, 500, 10


@dataclass(frozen=True, slots=True)
class Phase:
    members: Roster
    heirs: Mapping[str, str] = field(default_factory=dict)
    """Whose requests in the recording now belong to whom."""

    def stream(self, requests: Sequence[Request]) -> list[Conversation]:
        moved = (replace(each, owner=self.heirs.get(each.owner, each.owner)) for each in requests)
        return owned(moved, self.members)


# From the whole roster and two of its members, the team before and after.
_CHANGES: dict[str, Callable[[Roster, str, str], tuple[Phase, Phase]]] = {
    "A member is added": lambda team, one, _: (Phase(without(team, one)), Phase(team)),
    "Two swap duties and descriptions": lambda team, one, other: (
        Phase(team),
        Phase({**team, one: team[other], other: team[one]}, {one: other, other: one}),
    ),
    "Two swap duties, and nothing says so": lambda team, one, other: (
        Phase(team),
        Phase(team, {one: other, other: one}),
    ),
}


def main(data: DataFolder) -> None:
    """Change the clinc team. A seed sets the order of the requests, and which members change."""
    print_table(
        f"A change after {_BEFORE:,} turns, as the mean and range of {_SEEDS} seeds. Accuracy is on the "
        "requests of the members who changed.",
        ["Change", f"Next {_AFTER} turns: calls", "Right", f"The {_AFTER} after those: calls", "Right"],
        (
            [name, *map(spread, zip(*(_shares(data, name, seed) for seed in range(_SEEDS)), strict=True))]
            for name in _CHANGES
        ),
    )


def _shares(data: Path, change: str, seed: int) -> Iterator[float]:
    members, requests = load_requests(data, "clinc", seed)
    old, new = _CHANGES[change](members, *Random(seed).sample(sorted(members), 2))
    changed = new.heirs.keys() | (new.members.keys() - old.members.keys())
    before = old.stream(requests)[:_BEFORE]
    after = new.stream(requests[-2 * _AFTER :])
    with WhoKnows() as router:
        outcomes = play(router, [*before, *after], Conditions())[_BEFORE:]
    for window in (outcomes[:_AFTER], outcomes[_AFTER:]):
        yield calls(window)
        yield accuracy(each for each in window if each.owner in changed)
