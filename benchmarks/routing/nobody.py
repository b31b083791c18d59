"""How often a warm team is sure about a request that belongs to none of its members."""

import multiprocessing
import string
from collections import defaultdict
from random import Random
from typing import Annotated

import typer

from whoknows import Team

from .contenders import WhoKnows
from .data import DataFolder, load_requests, owned, said, without
from .embeddings import CACHE
from .protocol import STAND_IN, mean, play
from .tables import print_table, spread

_WITHHELD = 2
_FAR_SUBJECTS = frozenset(
    {
        "ChartTool",
        "LawTool",
        "MediaModifyTool",
        "NASATool",
        "RepoTool",
        "ResearchFinder",
        "SEOTool",
        "WebsiteTool",
    }
)
"""The members of metatool whose work no clinc member covers, by a model's reading of the descriptions."""


def main(
    data: DataFolder,
    history: Annotated[int, typer.Option(min=1, max=3500, help="Turns that warm each team.")] = 3000,
    probes: Annotated[int, typer.Option(min=1, help="Requests of each kind for each team.")] = 100,
) -> None:
    """Probe teams that each lack two of clinc's members, until every member has been withheld once."""
    roster, requests = load_requests(data, "clinc")
    far = [each.text for each in load_requests(data, "metatool")[1] if each.owner in _FAR_SUBJECTS]
    names, chance = sorted(roster), Random(0)
    chance.shuffle(names)
    taken = defaultdict(list)
    for first in range(0, len(names), _WITHHELD):
        members = without(roster, *names[first : first + _WITHHELD])
        stream = owned(requests, members)
        kinds = {
            "near: the withheld members' requests": [
                each.text for each in requests if each.owner not in members
            ],
            "far: other subjects, from metatool": far,
            "gibberish": [_gibberish(chance) for _ in range(probes)],
            "for comparison, the team's own requests": [
                each.messages[0]["content"] for each in stream[history:]
            ],
        }
        with WhoKnows(store=":memory:", plugins=[CACHE]) as contender:
            play(contender, stream[:history])
            assert contender.team
            for kind, texts in kinds.items():
                sample = chance.sample(texts, min(probes, len(texts)))
                taken[kind].append(mean(_is_sure(contender.team, text) for text in sample))
    print_table(
        f"Requests taken with confidence after {history:,} turns of clinc: mean and range of teams that each "
        f"lack {_WITHHELD} members, with {probes} probes of each kind. {STAND_IN}",
        ["Requests", "Taken with confidence"],
        ([kind, spread(shares)] for kind, shares in taken.items()),
    )


def _is_sure(team: Team, text: str) -> bool:
    """Decide in a forked copy of the team, since even an unasked turn moves the team's caution."""
    team.savings()  # This writes out the journal, so that no thread is at work during the fork.
    context = multiprocessing.get_context("fork")
    answer, sending = context.Pipe(duplex=False)

    def probe() -> None:
        team.selector = None
        sending.send(team.route([said(text)], conversation="probe").sure)
        team.savings()  # Or the copy would wait for the journal's timer before it exits.

    copy = context.Process(target=probe, daemon=True)
    with answer:
        with sending:
            copy.start()
        is_sure = answer.recv()
    copy.join()
    return bool(is_sure)


def _gibberish(chance: Random) -> str:
    alphabet = chance.choice([string.ascii_lowercase, "asdfghjkl", string.hexdigits, string.punctuation])
    return " ".join(
        "".join(chance.choices(alphabet, k=chance.randint(2, 9))) for _ in range(chance.randint(1, 8))
    )
