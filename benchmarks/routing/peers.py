"""TRACER and semantic-router in the closed loop, on the very vectors that whoknows gets.

Each is told all that whoknows is: the descriptions, the examples, and the last word on every request that
the selector, a decline or a person settled. Neither reads replies, so each asks the selector about them.
"""

import asyncio
import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tracer
from semantic_router import IndexedRouter
from semantic_router.calibration import Calibrator
from semantic_router.encoders import DenseEncoder

from .data import Conversation, Message, Texts
from .embeddings import CACHE
from .protocol import Selector
from .routers import Stock

_FOLLOW_UP = "(follow-up)"

Labelled = Sequence[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Reading:
    """How a conversation becomes the one text that a peer classifies."""

    messages: int = 1
    follow_ups: bool = False
    """Whether turns that stay with the last speaker are a class of their own."""

    def query(self, transcript: Sequence[Message]) -> str:
        return "\n".join(
            f"{each['name']}: {each['content']}" if "name" in each else each["content"]
            for each in transcript[-self.messages :]
        )


class Peer(Stock, ABC):
    def __init__(self, examples: Texts, reading: Reading) -> None:
        super().__init__(examples)
        self._reading = reading
        self._known: set[str] = set()
        self._query, self._speaker = "", None
        self._settled_on: str | None = None

    @abstractmethod
    def classify(self, query: str) -> str | None:
        """A label, if the peer is sure of it."""

    @abstractmethod
    def learn(self, labelled: Labelled) -> None: ...

    def settle(self, query: str, label: str) -> None:
        """Take in the last word on the query that was classified last."""
        self.learn([(query, label)])

    def pick(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str:
        if member := self._settled_on:
            follows_up = self._reading.follow_ups and member == self._speaker
            self.settle(self._query, _FOLLOW_UP if follows_up else member)
        for name in sorted(conversation.members.keys() - self._known):
            description = f"{name.replace('_', ' ')}: {conversation.members[name]}"
            self.learn([(text, name) for text in (description, *self._examples.get(name, ()))])
            self._known.add(name)

        self._query, self._settled_on = self._reading.query(transcript), None
        self._speaker = next((each["name"] for each in reversed(transcript) if "name" in each), None)
        label = self.classify(self._query)
        if (guess := self._speaker if label == _FOLLOW_UP else label) in conversation.members:
            return str(guess)
        self._settled_on = super().pick(conversation, transcript, ask)
        return self._settled_on

    def review(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str | None:
        if heir := super().review(conversation, transcript, ask):
            self._settled_on = heir
        return heir

    def correct(self, member: str) -> None:
        self._settled_on = member

    def rate(self, is_good: bool) -> None:
        """It has no use for a thumb."""


class Tracer(Peer):
    """Trains a classifier on what it was told, and acts where that should agree with `target` of it."""

    # Its two logistic regressions are left. Its networks gain little here, and triple the time.
    _SKIPPED = ("sgd_log", "mlp_1h", "mlp_2h", "dt", "rf", "et", "gbt", "xgb")
    _FEWEST, _GROWTH, _MOST_TURNS = 30, 1.2, 500  # It is fitted again as its labels grow, or turns pass.

    def __init__(self, examples: Texts, reading: Reading, target: float) -> None:
        super().__init__(examples, reading)
        self._config = tracer.FitConfig(target, (target,), verbose=False, skip_candidates=self._SKIPPED)
        self._labelled: list[tuple[str, str]] = []
        self._router: Any = None
        self._fitted_to = self._turns = 0

    def classify(self, query: str) -> str | None:
        self._turns += 1
        has_grown = len(self._labelled) >= max(self._FEWEST, self._fitted_to * self._GROWTH)
        if has_grown or self._turns >= self._MOST_TURNS:
            self._router = self._fit() or self._router  # If no model passes its test, the last one stands.
            self._fitted_to, self._turns = len(self._labelled), 0
        return self._router and self._router.predict(np.asarray(CACHE.encode(query)))["label"]

    def learn(self, labelled: Labelled) -> None:
        self._labelled += labelled

    def _fit(self) -> Any:
        vectors = np.array([CACHE.encode(text) for text, _ in self._labelled])
        with TemporaryDirectory() as folder:
            lines = (json.dumps({"input": text, "teacher": label}) for text, label in self._labelled)
            (traces := Path(folder, "traces.jsonl")).write_text("\n".join(lines))
            fitted = tracer.fit(traces, folder, vectors, self._config)
            return tracer.load_router(folder) if fitted.manifest.selected_method else None


class SemanticRouter(Peer):
    """Sums the scores of the `top_k` nearest texts, and acts on a confidence of `threshold` or more."""

    _FEWEST, _MOST, _REFIT_EVERY = 30, 500, 10  # scores that its calibrator is fitted to
    _LOOP = asyncio.new_event_loop()

    def __init__(self, examples: Texts, reading: Reading, threshold: float, top_k: int) -> None:
        super().__init__(examples, reading)
        self._router = IndexedRouter(_CachedEncoder(), top_k=top_k, aggregation="sum")
        self._threshold, self._settled = threshold, 0
        self._calibrator: Calibrator | None = None
        self._trials: deque[tuple[float, bool]] = deque(maxlen=self._MOST)

    def classify(self, query: str) -> str | None:
        best = self._LOOP.run_until_complete(self._router.acall(query))  # The sync call changes threads.
        self._guess, self._score = best.name, best.confidence
        return self._guess if self._calibrator and self._calibrator(self._score) >= self._threshold else None

    def learn(self, labelled: Labelled) -> None:
        """Write to the index itself, which spares the router reading every route back."""
        texts, labels = map(list, zip(*labelled, strict=True))
        self._router.index.add(embeddings=self._router.encoder(texts), routes=labels, utterances=texts)

    def settle(self, query: str, label: str) -> None:
        # `router.fit` needs queries that are held out of the index. A score taken before its query is
        # stored is held out already, so the same calibrator is fitted and no example is given up.
        super().settle(query, label)
        self._trials.append((self._score, self._guess == label))
        self._settled += 1
        if self._settled >= self._FEWEST and self._settled % self._REFIT_EVERY == 0:
            with suppress(ValueError):  # All were right or all wrong, so the last fit stands.
                self._calibrator = Calibrator.fit(*np.array(self._trials).T)


class _CachedEncoder(DenseEncoder):
    name: str = CACHE.name

    def __call__(self, docs: list[Any]) -> list[list[float]]:
        return [np.asarray(CACHE.encode(text)).tolist() for text in docs]

    async def acall(self, docs: list[Any]) -> list[list[float]]:
        return self(docs)
