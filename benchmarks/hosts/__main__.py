"""All model calls, tokens and the wait for the answer in each host, with whoknows as a share of stock.

    python -m benchmarks.hosts DATA [frameworks | sdks | HOST]...

The frameworks and their clients are real. The model is scripted, and always routes rightly.
"""

import asyncio
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, NamedTuple

import typer
from benchmarks.hosts import frameworks, sdks
from benchmarks.hosts.learning import TEAM, Stores, routing_calls
from benchmarks.hosts.stage import Host, Stage
from benchmarks.routing.data import DataFolder, Roster
from benchmarks.scripted import ROUTER, Call, Dialogue, Outcome, Script, read_dialogues
from tests.model_server import ModelServer

GROUPS = {"frameworks": frameworks.HOSTS, "sdks": sdks.HOSTS}
HOSTS = frameworks.HOSTS | sdks.HOSTS

CHARACTERS_IN_A_TOKEN = 4
SECONDS_TO_FIRST_TOKEN = 0.5
TOKENS_A_SECOND = 60


class Felt(NamedTuple):
    """What a request took, on average."""

    calls: float
    choosing_calls: float
    """The router's calls before a member answers."""
    tokens: float
    seconds: float
    """Until the first word of the answer."""
    right: float
    """How often the labelled member was the first to answer."""

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], host: Host) -> "Felt":
        characters = sum(call.characters_in + call.characters_out for each in outcomes for call in each.calls)
        return cls(
            mean(len(each.calls) for each in outcomes),
            mean(sum(call.model == ROUTER for call in until_answered(each)) for each in outcomes),
            characters / CHARACTERS_IN_A_TOKEN / len(outcomes),
            mean(wait(each, host) for each in outcomes),
            mean(each.workers[:1] == [*each.request.owners] for each in outcomes),
        )


def until_answered(outcome: Outcome) -> list[Call]:
    last = max(place for place, call in enumerate(outcome.calls) if call.model != ROUTER)
    return outcome.calls[: last + 1]


def wait(outcome: Outcome, host: Host) -> float:
    """The program's own time until it calls for the answer, plus the model's stated delay."""
    calls = outcome.calls if host.lead_answers else until_answered(outcome)
    *before, answer = calls
    written = sum(call.characters_out for call in before) / CHARACTERS_IN_A_TOKEN
    return answer.at - outcome.began_at + len(calls) * SECONDS_TO_FIRST_TOKEN + written / TOKENS_A_SECOND


def play(host: Host, roster: Roster, dialogues: Iterable[Dialogue], options: Any) -> list[Outcome]:
    async def converse(url: str) -> None:
        hold = host.build(Stage(url, roster, options))
        for dialogue in dialogues:
            await hold(map(script.begin, dialogue))

    with ModelServer(script := Script()) as server:
        asyncio.run(converse(server.url))
    return script.outcomes


def take(dialogues: Iterator[Dialogue], requests: int) -> list[Dialogue]:
    """The next whole dialogues, until they hold that many requests."""
    taken: list[Dialogue] = []
    while requests > 0:
        taken.append(next(dialogues))
        requests -= len(taken[-1])
    return taken


def row(name: str, stock: Felt, ours: Felt) -> str:
    cells = [
        f"{ours.calls / stock.calls:.0%} ({ours.calls:.2f} of {stock.calls:.2f})",
        f"{ours.tokens / stock.tokens:.0%} ({ours.tokens:,.0f} of {stock.tokens:,.0f})",
        f"{ours.seconds / stock.seconds:.0%} ({ours.seconds:.2f} of {stock.seconds:.2f} s)",
        f"{ours.choosing_calls / stock.choosing_calls:.0%}",
        f"{ours.right:.1%}",
    ]
    return f"| {name} | {' | '.join(cells)} |"


def main(
    data: DataFolder,
    hosts: Annotated[list[str], typer.Argument(help="Groups or hosts. The SDKs have their own environment.")],
    stream: list[str] | None = None,
    warm_up: int = 2000,
    settle: int = 20,
    requests: int = 150,
) -> None:
    """Learn from WARM_UP requests, serve SETTLE more through the host, and measure the next REQUESTS."""
    if unknown := {*hosts} - {*GROUPS, *HOSTS}:
        raise typer.BadParameter(f"{sorted(unknown)}: name any of {', '.join([*GROUPS, *HOSTS])}")
    warnings.simplefilter("ignore")  # The frameworks' own, which would break up the table.
    for source in stream or ("clinc", "sgd"):
        roster, dialogues = read_dialogues(data, source)
        remaining = iter(dialogues)
        earlier, settling, measured = (take(remaining, count) for count in (warm_up, settle, requests))
        count = sum(map(len, measured))
        print(f"\n{source}: {count} requests in {len(measured)} conversations\n")
        print("| Host | All model calls | Tokens | Time to the first word | Calls that choose | Right |")
        print("|---" * 6 + "|")
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CREWAI_STORAGE_DIR"] = folder
            stores = Stores(Path(folder), roster, earlier)
            for name in (each for given in hosts for each in GROUPS.get(given, [given])):
                host = HOSTS[name]
                calls = routing_calls(partial(play, host, roster, [earlier[0][:1]], {"store": ":memory:"}))
                options = {"name": TEAM, "store": stores.warm(name, host, calls)}
                options |= {"task": host.task} if host.task else {}
                stock = play(host, roster, [settling[0], *measured], None)
                ours = play(host, roster, [*settling, *measured], options)
                print(row(name, Felt.of(stock[-count:], host), Felt.of(ours[-count:], host)), flush=True)


if __name__ == "__main__":
    typer.run(main)
