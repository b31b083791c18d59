"""What twenty labels are worth: those that the inspector's review asks for, against the newest twenty."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from whoknows.inspection import Inspection, PastDecision

from .data import Conversation, DataFolder, load
from .protocol import Conditions, play
from .routers import WhoKnows
from .runs import Only
from .tables import print_table

_STREAMS = ("shop", "banking_gpt4", "metatool", "clinc_misled")
_LABELS, _BEFORE, _AFTER = 20, 1500, 1000
_TEAM = "stream"

Chooser = Callable[[Inspection], Iterator[PastDecision]]


def _nothing(inspection: Inspection) -> Iterator[PastDecision]:
    return iter(())


def _newest(inspection: Inspection) -> Iterator[PastDecision]:
    return iter(inspection.decisions(_TEAM, _LABELS))


def _reviewed(inspection: Inspection) -> Iterator[PastDecision]:
    """As the page does, it asks again after each label."""
    while queue := inspection.review(_TEAM, 1):
        yield from inspection.find_decisions(_TEAM, [queue[0].id])


def main(
    data: DataFolder,
    only: Only = None,
    ratings: Annotated[float, typer.Option(min=0, max=1, help="The share of turns that users rate.")] = 0.3,
    orders: Annotated[int, typer.Option(min=1, help="How many shuffles of each stream to add up.")] = 3,
) -> None:
    """Route part of a stream, label twenty turns, and count the wrong picks on the requests that follow."""
    print_table(
        f"Wrong picks that {_LABELS} labels removed, summed over {orders} orders of each stream. "
        f"In brackets, how many labels were corrections. Users rated {ratings:.0%} of the turns.",
        ["Stream", "Later turns", "Wrong with no label", "Removed by the newest", "Removed by the review"],
        ([stream, *_cells(data, stream, ratings, orders)] for stream in only or _STREAMS),
    )


def _cells(data: Path, stream: str, ratings: float, orders: int) -> Iterator[object]:
    turns, wrong, corrections = 0, Counter[Chooser](), Counter[Chooser]()
    for seed in range(1, orders + 1):
        conversations = load(data, stream)
        Random(seed).shuffle(conversations)
        split = min(_BEFORE, len(conversations) * _BEFORE // (_BEFORE + _AFTER))
        earlier, later = conversations[:split], conversations[split : split + _AFTER]
        turns, under = turns + len(later), Conditions(ratings=ratings, seed=seed)
        with TemporaryDirectory() as folder:
            taught = Path(folder, "taught")
            with WhoKnows(store=taught / "store.db", excerpts=True) as router:
                play(router, earlier, under)
            for chooser in (_nothing, _newest, _reviewed):
                store = shutil.copytree(taught, Path(folder, chooser.__name__)) / "store.db"
                corrections[chooser] += _label(store, chooser, earlier)
                wrong[chooser] += _errors(store, later, under)
    yield from (turns, wrong[_nothing])
    for chooser in (_newest, _reviewed):
        yield f"{wrong[_nothing] - wrong[chooser]} ({corrections[chooser]})"


def _label(store: Path, chooser: Chooser, conversations: Sequence[Conversation]) -> int:
    """Name the right member for the turns that `chooser` offers. Returns how many were corrections."""
    answers = {each.id: each.messages[1] for each in conversations}
    corrections = 0
    with closing(Inspection(store)) as inspection:
        for past in islice(chooser(inspection), _LABELS):
            assert past.excerpt
            answer = answers[past.excerpt.conversation]
            is_right = past.member in (answer["name"], *answer.get("also_right", ()))
            inspection.correct(_TEAM, past.id, instead=None if is_right else answer["name"])
            corrections += not is_right
    return corrections


def _errors(store: Path, conversations: Sequence[Conversation], under: Conditions) -> int:
    with WhoKnows(store=store) as router:
        return sum(not outcome.right for outcome in play(router, conversations, under))
