"""How whoknows's time and memory grow. Each case has a process of its own, with empty caches."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import psutil

from .contenders import WhoKnows
from .data import Conversation, Message, Request, Roster, load_requests, owned, said
from .protocol import Outcome, play
from .timing import time_cells, unseen

T = TypeVar("T")

PAST = 4000
"""How many of clinc's requests may serve as history. The rest are kept unseen, to be timed."""
_WARM, _TIMED = 1000, 300


@dataclass(frozen=True, slots=True)
class Clinc:
    members: Roster
    past: Sequence[Request]
    fresh: Sequence[Request]

    @classmethod
    def load(cls, data: Path) -> "Clinc":
        members, requests = load_requests(data, "clinc")
        return cls(members, requests[:PAST], requests[PAST:])

    def history(self, turns: int = _WARM) -> Iterator[Conversation]:
        """The past requests come round again, as new conversations, for as long as it takes."""
        for number, request in enumerate(islice(cycle(self.past), turns)):
            yield replace(request, id=f"past {number}").put_to(self.members)

    def probes(self) -> list[Conversation]:
        return owned(self.fresh[:_TIMED], self.members)


class _Continuing(WhoKnows):
    """Puts every request at the end of one long conversation."""

    def __init__(self) -> None:
        super().__init__()
        self.earlier: list[Message] = []

    def route(self, conversation: str, members: Roster, transcript: Sequence[Message]) -> str | None:
        if not self.earlier:
            return super().route(conversation, members, transcript)
        self.earlier += transcript
        member = super().route("long", members, self.earlier)
        self.earlier.append(said("Done.", by=member))
        return member


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def with_messages(clinc: Clinc, count: int) -> list[str]:
    with _Continuing() as team:
        warm_up = play(team, clinc.history())
        team.earlier = [message for each in clinc.history(count // 2) for message in each.messages]
        # The first turn reads the backlog, and is not timed. A short run keeps the length near `count`.
        return _cells(unseen(play(team, clinc.probes()[:51])[1:], warm_up))


def with_decisions(clinc: Clinc, count: int) -> list[str]:
    with WhoKnows() as team:
        for conversation in clinc.history(count):  # One by one, so that no outcomes pile up in memory.
            play(team, [conversation])
        return _cells(play(team, clinc.probes()))


def with_members(clinc: Clinc, count: int) -> list[str]:
    """Five of clinc's members at each of several branches, which a request names."""
    towns = product(
        ["Ash", "Black", "Clay", "Deer", "Elm", "Fox", "Glen", "Hart", "Iron", "King"],
        ["ford", "ton", "bury", "field", "wick", "mouth", "dale", "bridge", "port", "wood"],
    )
    branches = ["".join(town) for town in islice(towns, count // 5)]
    desks = dict(islice(clinc.members.items(), 5))
    members = {
        f"{desk}_{branch}": f"{description} For the {branch} branch."
        for desk, description in desks.items()
        for branch in branches
    }
    stream = owned(
        (
            Request(each.id, f"{each.text} ({branch} branch)", f"{each.owner}_{branch}")
            for each, branch in zip(clinc.past, cycle(branches))
        ),
        members,
    )
    with WhoKnows() as team:
        warm_up = play(team, stream[:_WARM])
        return _cells(unseen(play(team, stream[_WARM : _WARM + _TIMED]), warm_up))


def with_characters(clinc: Clinc, count: int) -> list[str]:
    outcomes = []
    with WhoKnows() as team:
        play(team, clinc.history())
        for place in range(30):
            request = clinc.fresh[place]
            prose = ". ".join(each.text for each in clinc.fresh[place:] if each.owner == request.owner)
            text = (prose * (count // len(prose) + 1))[:count]
            (outcome,) = play(team, [replace(request, text=text).put_to(clinc.members)])
            outcomes.append(replace(outcome, latest=""))  # The text would count as the team's memory.
        return _cells(outcomes)


def fill(clinc: Clinc, store: Path, shadow: bool) -> None:
    with WhoKnows(store=store, shadow=shadow) as team:
        play(team, clinc.history(PAST))


def with_store(clinc: Clinc, store: Path) -> list[str]:
    with WhoKnows(store=store) as team:
        return _cells(play(team, clinc.probes())[1:])  # The first turn opens the team.


def opening_seconds(clinc: Clinc, store: Path) -> list[float]:
    """Up to the first decision: once with the encoder still to be loaded, and once more."""
    seconds = []
    for conversation in owned(clinc.fresh[-2:], clinc.members):
        began = time.perf_counter()
        with WhoKnows(store=store) as team:
            play(team, [conversation])
            seconds.append(time.perf_counter() - began)
    return seconds


def _cells(outcomes: Sequence[Outcome]) -> list[str]:
    return [*time_cells(outcomes), f"{psutil.Process().memory_info().rss / 1e6:.0f} MB"]
