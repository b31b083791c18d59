"""semantic-router in the closed loop: it starts from the descriptions, and learns each pick it asks for."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from semantic_router import IndexedRouter, Route
from semantic_router.calibration import Calibrator
from semantic_router.encoders import DenseEncoder
from semantic_router.routers.indexed import Aggregation

from .contenders import last_speaker
from .data import Message, Roster
from .protocol import ScriptedSelector

_FOLLOW_UP = "(follow-up)"
_LEAST_TRIALS, _MOST_TRIALS, _REFIT_EVERY = 30, 500, 10
_LOOP = asyncio.new_event_loop()


@dataclass(frozen=True, slots=True)
class SetUp:
    aggregation: Aggregation = "sum"
    top_k: int = 5
    context: int = 1
    """How many of the latest messages make the query."""
    follow_ups: bool = False
    """Whether turns that stay with the last speaker have a route of their own."""

    def query(self, transcript: Sequence[Message]) -> str:
        return "\n".join(
            f"{each['name']}: {each['content']}" if "name" in each else each["content"]
            for each in transcript[-self.context :]
        )

    def __str__(self) -> str:
        extras = [f"last {self.context} messages"] * (self.context > 1) + [
            "follow-up route"
        ] * self.follow_ups
        return ", ".join([f"{self.aggregation} of top {self.top_k}", *extras])


class SemanticRouter:
    """Asks the selector whenever the calibrated confidence in the best route is below `threshold`."""

    def __init__(self, members: Roster, encoder: DenseEncoder, set_up: SetUp, threshold: float = 0.9) -> None:
        self.selector = ScriptedSelector()
        self._set_up, self._threshold = set_up, threshold
        routes = [
            Route(name=name, utterances=[f"{name.replace('_', ' ')}: {description}"])
            for name, description in members.items()
        ]
        self._router = IndexedRouter(encoder, routes, top_k=set_up.top_k, aggregation=set_up.aggregation)
        self._calibrator: Calibrator | None = None
        self._trials: deque[tuple[float, bool]] = deque(maxlen=_MOST_TRIALS)
        self._picks = 0

    @property
    def examples(self) -> int:
        return len(self._router.index)

    def route(self, conversation: str, members: Roster, transcript: Sequence[Message]) -> str:
        guess, score = self.guess(transcript)
        if guess and self._calibrator and self._calibrator(score) >= self._threshold:
            return guess
        pick = self.selector.ask(members, transcript)
        self._calibrate(score, guess == pick)
        self.learn([(transcript, pick)])
        return pick

    def guess(self, transcript: Sequence[Message]) -> tuple[str | None, float]:
        """The best member and its raw score. The async call is the quicker: it changes threads less."""
        best = _LOOP.run_until_complete(self._router.acall(self._set_up.query(transcript)))
        if best.name != _FOLLOW_UP:
            return str(best.name), best.confidence
        speaker = last_speaker(transcript)
        return speaker, best.confidence if speaker else 0.0

    def learn(self, picks: Sequence[tuple[Sequence[Message], str]]) -> None:
        """Write to the index itself, which spares the router reading every route back."""
        queries = [self._set_up.query(transcript) for transcript, _ in picks]
        routes = [
            _FOLLOW_UP if self._set_up.follow_ups and member == last_speaker(transcript) else member
            for transcript, member in picks
        ]
        self._router.index.add(embeddings=self._router.encoder(queries), routes=routes, utterances=queries)

    def _calibrate(self, score: float, was_right: bool) -> None:
        # `router.fit` needs queries that are held out of the index. A score taken before its query is
        # stored is held out already, so the same calibrator is fitted and no example is given up.
        self._trials.append((score, was_right))
        self._picks += 1
        if self._picks >= _LEAST_TRIALS and self._picks % _REFIT_EVERY == 0:
            with suppress(ValueError):  # All were right or all wrong, so the last fit stands.
                self._calibrator = Calibrator.fit(*np.array(self._trials).T)
