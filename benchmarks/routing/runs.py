"""The runs that are published, each a stream under some conditions."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from .data import Conversation, Texts, load, load_texts
from .protocol import Conditions, Outcome, Router, play
from .variations import in_letters, with_outage, with_typos

Only = Annotated[
    list[str] | None, typer.Option(help="Only this run, as the tables name it. May be repeated.")
]


@dataclass(frozen=True, slots=True)
class Run:
    stream: str
    examples: bool = False
    """Whether the members come with model-written requests, as after a warm-up."""
    noise: float = 0.0
    corrections: float = 0.0
    declines: float = 0.0
    ratings: float = 0.0
    typos: float = 0.0
    """The share of the users' messages that are mistyped."""
    wrapped: bool = False
    """Whether each comes inside the same greeting and signature."""
    outage: bool = False
    seed: int = 1

    @property
    def has_outcomes(self) -> bool:
        return bool(self.corrections or self.declines or self.ratings)

    def play(self, data: Path, router: Callable[[Texts], AbstractContextManager[Router]]) -> list[Outcome]:
        """`router` makes one from the members' examples."""
        replies = load_texts(data, "replies") if self.declines else {}
        conditions = Conditions(self.noise, self.corrections, self.declines, self.seed, replies, self.ratings)
        with router(self.load_examples(data)) as opened:
            return play(opened, self._conversations(data), conditions)

    def load_examples(self, data: Path) -> Texts:
        # They are written from the descriptions alone, which a misled stream shares with its source.
        return load_texts(data, f"{self.stream.removesuffix('_misled')}.examples") if self.examples else {}

    def __str__(self) -> str:
        kinds = ("examples", "noise", "corrections", "declines", "typos", "wrapped", "outage")
        rated = [f"{self.ratings:.0%} rated"] if self.ratings else []
        return ", ".join([self.stream, *(kind for kind in kinds if getattr(self, kind)), *rated])

    def _conversations(self, data: Path) -> list[Conversation]:
        conversations = load(data, self.stream)
        if self.typos:
            conversations = with_typos(conversations, self.typos)
        if self.wrapped:
            conversations = in_letters(conversations)
        return with_outage(conversations) if self.outage else conversations


CORRECTIONS, DECLINES = 0.25, 0.75
RUNS = (
    Run("shop"),
    Run("banking_gpt4"),
    Run("banking_gpt4", examples=True),
    Run("clinc"),
    Run("clinc", examples=True),
    Run("clinc", noise=0.1),
    Run("clinc", typos=0.5),
    Run("clinc", wrapped=True),
    Run("metatool"),
    Run("sgd"),
    Run("sgd", noise=0.1),
    Run("groupchats"),
    Run("banking_gpt4", declines=DECLINES),
    Run("clinc_misled", declines=DECLINES),
    Run("clinc_misled", corrections=CORRECTIONS),
    Run("clinc", declines=DECLINES, outage=True),
    Run("clinc", ratings=0.3),
    Run("clinc_misled", ratings=1),
    Run("banking_gpt4", ratings=1),
)


def chosen(only: Sequence[str] | None) -> list[Run]:
    by_name = {str(run): run for run in RUNS}
    if unknown := {*(only or ())} - by_name.keys():
        raise typer.BadParameter(f"There is no run {min(unknown)!r}. There are {[*by_name]}.")
    return [by_name[name] for name in only or by_name]
