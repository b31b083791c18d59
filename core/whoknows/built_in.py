"""The plugin that every team has."""

from collections.abc import Iterable

from whoknows.encoder import MINILM
from whoknows.floor.bids import read_bids
from whoknows.floor.decision import Bid
from whoknows.fold.reader import read_traces
from whoknows.fold.traces import Trace
from whoknows.fold.turn import Turn
from whoknows.hooks import Encoder, hookimpl


@hookimpl
def whoknows_traces(turn: Turn) -> Iterable[Trace]:
    return read_traces(turn)


@hookimpl
def whoknows_encoder() -> Encoder:
    return MINILM


@hookimpl
def whoknows_bid(turn: Turn) -> Iterable[Bid]:
    return read_bids(turn)
