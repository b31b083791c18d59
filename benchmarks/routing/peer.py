"""Selector calls against accuracy: whoknows, semantic-router at its best, and two baselines."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from semantic_router.encoders import DenseEncoder

from .contenders import AlwaysAsk, Stay, play_from_cold
from .curves import Curves, Point, calls_at, draw
from .data import FIXED_TEAMS, Conversation, DataFolder, load, split
from .embeddings import CACHE
from .protocol import STAND_IN, play
from .rival import SemanticRouter, SetUp
from .tables import percent, print_table

_OURS, _THEIRS = "whoknows", "semantic-router"
_TOLERANCES = (0.01, 0.02, 0.03, 0.05)
_THRESHOLDS = (0.7, 0.8, 0.85, 0.9, 0.95, 0.98)
_ACCURACIES = (0.95, 0.96, 0.97, 0.975, 0.98, 0.99)
# With "max", top_k changes nothing.
_SCORINGS = (("max", 1), ("mean", 5), ("sum", 3), ("sum", 5), ("sum", 10), ("sum", 20), ("sum", 40))
_TRIAL_EXAMPLES, _TRIAL_TURNS = 800, 400


class CachedEncoder(DenseEncoder):
    """Gives semantic-router the very vectors that whoknows gets."""

    name: str = CACHE.name

    def __call__(self, docs: list[Any]) -> list[list[float]]:
        return [np.asarray(CACHE.encode(text)).tolist() for text in docs]

    async def acall(self, docs: list[Any]) -> list[list[float]]:
        return self(docs)


def main(
    data: DataFolder,
    stream: Annotated[list[str] | None, typer.Option(help="May be repeated. By default all three.")] = None,
    turns: Annotated[int | None, typer.Option(min=100, help="Stop each stream after so many.")] = None,
    tolerance: Annotated[list[float] | None, typer.Option(help="For whoknows. May be repeated.")] = None,
    threshold: Annotated[list[float] | None, typer.Option(help="For the peer. May be repeated.")] = None,
    svg: Annotated[Path | None, typer.Option(dir_okay=False, help="Where to draw the curves.")] = None,
) -> None:
    """Compare routers in the closed loop, each from a cold start."""
    results = {}
    for name in stream or FIXED_TEAMS:
        conversations = split(load(data, name), turns)[0]
        results[name] = _curves(conversations, tolerance or _TOLERANCES, threshold or _THRESHOLDS)
        print_table(
            f"{name}. {STAND_IN}",
            [
                "Router",
                "Setting",
                "Wrong",
                "Asked",
                "Asked, last fifth",
                "New subject: wrong",
                "New subject: asked",
            ],
            ([router, *point.cells()] for router, points in results[name].items() for point in points),
        )
    print_table(
        "Selector calls a turn at equal accuracy, between the best measured points of each router. "
        "A dash marks an accuracy outside the measured range.",
        ["Stream", "Right", _OURS, _THEIRS, "Ratio"],
        (row for name, curves in results.items() for row in _at_equal_accuracy(name, curves)),
    )
    if svg:
        draw(results, svg)


def _curves(
    stream: Sequence[Conversation], tolerances: Sequence[float], thresholds: Sequence[float]
) -> Curves:
    members, encoder = stream[0].members, CachedEncoder()
    return {
        _OURS: [
            Point.of(f"tolerance {each:.1%}", play_from_cold(stream, tolerance=each)) for each in tolerances
        ],
        _THEIRS: [
            Point.of(
                f"{set_up}, confidence {bar}", play(SemanticRouter(members, encoder, set_up, bar), stream)
            )
            for set_up, bar in product(_best_set_ups(stream), thresholds)
        ],
        "stay with the last speaker": [Point.of("", play(Stay(), stream))],
        "always ask": [Point.of("", play(AlwaysAsk(), stream))],
    }


def _best_set_ups(stream: Sequence[Conversation]) -> Iterator[SetUp]:
    """The peer is tuned on the right answers of the very stream that scores it. whoknows is not."""
    picks = [
        (conversation.messages[:place], message["name"])
        for conversation in split(stream, _TRIAL_EXAMPLES + _TRIAL_TURNS)[0]
        for place, message in enumerate(conversation.messages)
        if message["role"] == "assistant"
    ]
    cut = len(picks) * _TRIAL_EXAMPLES // (_TRIAL_EXAMPLES + _TRIAL_TURNS)

    def share_taken(set_up: SetUp) -> float:
        """How many turns it could take, surest first, averaged over the accuracies of interest."""
        router = SemanticRouter(stream[0].members, CachedEncoder(), set_up)
        router.learn(picks[:cut])
        guesses = [(*router.guess(transcript), owner) for transcript, owner in picks[cut:]]
        guesses.sort(key=lambda guess: -guess[1])
        wrong = np.cumsum([member != owner for member, _, owner in guesses]) / len(guesses)
        return float(np.mean([wrong <= 1 - accuracy for accuracy in _ACCURACIES]))

    # A follow-up route carries a wrong pick into later turns, which only the closed loop shows.
    # So the best set-up with one and the best without are both run.
    has_dialogues = any(conversation.turns > 1 for conversation in stream)
    for follow_ups in (False, True) if has_dialogues else (False,):
        contexts = (1, 2, 3, 4) if has_dialogues else (1,)
        set_ups = (SetUp(*scoring, context, follow_ups) for scoring, context in product(_SCORINGS, contexts))
        yield max(set_ups, key=share_taken)


def _at_equal_accuracy(name: str, curves: Curves) -> Iterator[list[str]]:
    for accuracy in _ACCURACIES:
        ours, theirs = calls_at(curves[_OURS], accuracy), calls_at(curves[_THEIRS], accuracy)
        yield [
            name,
            *map(percent, (accuracy, ours, theirs)),
            "–" if np.isnan(ours / theirs) else f"{ours / theirs:.2f}",
        ]
