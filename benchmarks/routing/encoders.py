"""Compares encoders on the calls that a team makes with each, their size and their time."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from whoknows import Encoder
from whoknows.adapting import NoEncoder
from whoknows.adapting.encoders import fetch_encoder
from whoknows.routing.encoder import MINILM, as_encoder

from .data import DataFolder, load, load_requests
from .protocol import Conditions, accuracy, calls, play
from .routers import WhoKnows
from .runs import Run
from .tables import milliseconds, percent, print_table

_RUNS = (Run("shop"), Run("banking_gpt4"), Run("clinc"), Run("clinc", examples=True))
_TIMED = 200  # requests


def main(
    data: DataFolder,
    models: Annotated[list[str] | None, typer.Argument(help="Hub names, folders or ONNX files.")] = None,
    turns: Annotated[int, typer.Option(help="How much of each stream to play.")] = 1500,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps vectors for the next run.")] = None,
) -> None:
    """Play the same streams with no encoder, the default, and each of the models."""
    names = [MINILM.repository, *(models or ())]

    def rows() -> Iterator[list[str]]:
        yield ["None", "–", "–", *_scores(data, NoEncoder(), turns)]
        for name in names:
            place = Path(name) if Path(name).exists() else fetch_encoder(name)
            encoder = as_encoder(name)
            seconds = _seconds_for_a_request(data, encoder)
            remembering = _Remembering(encoder, cache)
            scores = _scores(data, remembering, turns)
            remembering.save()
            yield [name, f"{_size(place) / 1e6:.0f} MB", milliseconds(seconds), *scores]

    print_table(
        f"Selector calls a turn / first picks that were right, in the first {turns:,} turns.",
        ["Encoder", "Size", "CPU time", *map(str, _RUNS)],
        rows(),
    )


def _scores(data: Path, encoder: Encoder, turns: int) -> list[str]:
    scores = []
    for run in _RUNS:
        with WhoKnows(run.load_examples(data), encoder=encoder, plugins=[]) as router:
            outcomes = play(router, load(data, run.stream)[:turns], Conditions())
        scores.append(f"{percent(calls(outcomes))} / {percent(accuracy(outcomes))}")
    return scores


def _size(place: Path) -> int:
    """Of the files that an encoder loads, in bytes."""
    if place.is_file():
        graph, folder = place, place.parents[1]
    else:
        graph, folder = min(place.rglob("*.onnx"), key=lambda file: "quantized" not in file.name), place
    return graph.stat().st_size + (folder / "tokenizer.json").stat().st_size


def _seconds_for_a_request(data: Path, encoder: Encoder) -> float:
    """The median. An encoder runs on its caller's thread alone."""
    _, requests = load_requests(data, "banking_gpt4")
    times = []
    for text in dict.fromkeys(request.text for request in requests[:_TIMED]):
        started = time.thread_time()
        encoder.encode(text)
        times.append(time.thread_time() - started)
    return median(times)


class _Remembering:
    """An encoder that works each vector out once, and can keep them in a folder."""

    def __init__(self, encoder: Encoder, folder: Path | None) -> None:
        self.name, self._encoder = encoder.name, encoder
        self._file = folder and folder / f"{hashlib.sha256(self.name.encode()).hexdigest()[:16]}.npz"
        self._vectors: dict[str, NDArray[np.float32]] = {}
        if self._file and self._file.exists():
            kept = np.load(self._file)
            self._vectors = dict(zip(kept["texts"].tolist(), kept["vectors"], strict=True))

    def encode(self, text: str) -> NDArray[np.float32]:
        if text not in self._vectors:
            self._vectors[text] = np.asarray(self._encoder.encode(text), np.float32)
        return self._vectors[text]

    def save(self) -> None:
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(self._file, texts=list(self._vectors), vectors=list(self._vectors.values()))
