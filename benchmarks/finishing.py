"""Does a supervisor that has only seen single requests finish a two-part request too early?

    python -m benchmarks.finishing DATA

The graph, its agents and their client are real. The model is scripted, and never finishes early itself.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import typer
from benchmarks.routing.data import DataFolder
from benchmarks.scripted import ROUTER, Request, Script, read_clinc
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import SecretStr
from tests.model_server import ModelServer

from whoknows_langgraph import create_supervisor

JOINTS = (" and ", ", then ", ". ", ". also, ", " ")


def two_part(requests: Sequence[Request]) -> Iterator[Request]:
    """Pairs of requests for different members, joined in each way in turn. No request is used twice."""
    shuffled, joints = iter(random.Random(0).sample(requests, len(requests))), cycle(JOINTS)
    for first, second in zip(shuffled, shuffled, strict=False):
        if first.owners != second.owners:
            yield Request(first.text + next(joints) + second.text, first.owners + second.owners)


def main(data: DataFolder, warm_up: int = 2000, pairs: int = 500) -> None:
    """Play WARM_UP single requests, and then PAIRS two-part ones made from the rest."""
    descriptions, requests = read_clinc(data)
    composed = list(islice(two_part(requests[warm_up:]), pairs))

    with ModelServer(script := Script()) as server:

        def model(name: str) -> ChatOpenAI:
            return ChatOpenAI(model=name, base_url=server.url, api_key=SecretStr("-"))

        agents = [create_agent(model(name), name=name) for name in descriptions]
        graph = create_supervisor(
            agents, model=model(ROUTER), descriptions=descriptions, store=":memory:"
        ).compile()
        for request in (*requests[:warm_up], *composed):
            graph.invoke({"messages": [("user", script.begin(request))]})

    singles, doubles = script.outcomes[:warm_up][-500:], script.outcomes[warm_up:]
    for title, outcomes in {
        "single, end of warm-up": singles,
        "two-part": doubles,
        "  the first 100": doubles[:100],
        **{f"  joined by {joint!r}": doubles[place :: len(JOINTS)] for place, joint in enumerate(JOINTS)},
    }.items():
        early, free = (
            sum(bool(each.waiting) for each in outcomes),
            sum(not each.router_calls for each in outcomes),
        )
        calls = sum(each.router_calls for each in outcomes)
        print(
            f"{title:24} {len(outcomes):4} requests, {early:3} finished without an owner's answer, "
            f"{free:3} with no call, {calls / len(outcomes):.2f} calls each"
        )


if __name__ == "__main__":
    typer.run(main)
