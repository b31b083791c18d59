"""Times whoknows and semantic-router on the same turns, in one process."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from semantic_router.encoders import FastEmbedEncoder

from .contenders import WhoKnows
from .data import FIXED_TEAMS, Conversation, load, load_requests, split
from .protocol import STAND_IN, play
from .rival import SemanticRouter, SetUp
from .tables import print_table
from .timing import TIME_COLUMNS, median, time_cells, unseen

_MODEL = "Xenova/all-MiniLM-L6-v2"


def print_race(data: Path, history: int, turns: int) -> None:
    encoder = _fastest_encoder([request.text for request in load_requests(data, "clinc")[1][:100]])
    print_table(
        f"A decision on unseen turns, after the same {history:,} turns in the closed loop. semantic-router "
        f"reads only the latest message, with its fastest setting (threads={encoder.threads}). {STAND_IN}",
        ["Stream", "Router", *TIME_COLUMNS, "Median, relative"],
        (row for name in FIXED_TEAMS for row in _race(name, load(data, name), encoder, history, turns)),
    )


def _race(
    name: str, stream: Sequence[Conversation], encoder: FastEmbedEncoder, history: int, turns: int
) -> Iterator[list[str]]:
    past, rest = split(stream, history)
    theirs = SemanticRouter(stream[0].members, encoder, SetUp())
    our_turns, their_turns = [], []
    with WhoKnows() as ours:
        warm_up = play(ours, past)
        play(theirs, past)
        label = f"semantic-router, {theirs.examples:,} examples"
        for conversation in split(rest, turns)[0]:  # In turn, so that the machine's load falls on both.
            our_turns += play(ours, [conversation])
            their_turns += play(theirs, [conversation])
    our_turns, their_turns = unseen(our_turns, warm_up), unseen(their_turns, warm_up)
    for router, outcomes in (("whoknows", our_turns), (label, their_turns)):
        yield [name, router, *time_cells(outcomes), f"{median(outcomes) / median(their_turns):.2f}"]


def _fastest_encoder(texts: Sequence[str]) -> FastEmbedEncoder:
    TextEmbedding.add_custom_model(
        _MODEL,
        pooling=PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=_MODEL),
        dim=384,
        model_file="onnx/model_quantized.onnx",
    )

    def median_seconds(encoder: FastEmbedEncoder) -> float:
        seconds = []
        for text in texts:
            began = time.perf_counter()
            encoder([text])
            seconds.append(time.perf_counter() - began)
        return sorted(seconds)[len(seconds) // 2]

    return min((FastEmbedEncoder(name=_MODEL, threads=count) for count in (1, 2, None)), key=median_seconds)
