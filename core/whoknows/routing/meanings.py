"""Calls a team's encoder, which may fail, and makes up later for what it failed on."""

import time
from dataclasses import replace
from math import inf

import numpy as np

from whoknows.directory.features import Features, Request
from whoknows.hooks import Encoder
from whoknows.routing.encoder import NotReady

_MOST_OWED = 8192  # About as many requests as a directory holds.
_PAUSE = 300  # seconds between mendings, each of which has the directory built anew


class Meanings:
    """Safe to share between threads, with no lock: it changes its tables only by single operations."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.fault: str | None = None
        """Set if the latest call failed."""
        self._dimensions = 0
        self._owed: dict[str, Request] = {}
        self._mend_at = -inf

    def features(self, request: Request) -> Features:
        """With n-grams alone if the encoder fails."""
        return self._encode(request) or request.features

    def features_to_keep(self, request: Request) -> Features:
        """As `features`, for a request that stays in the directory. If the encoder fails, it is owed."""
        features = self._encode(request)
        if not features and len(self._owed) < _MOST_OWED:
            self._owed[request.key] = request
        return features or request.features

    def mend(self, seconds: float) -> dict[str, Features]:
        """The features of requests that are owed, by key: as many as can be encoded in that time."""
        if not self._owed or self.fault or time.monotonic() < self._mend_at:
            return {}
        self._mend_at, deadline = time.monotonic() + _PAUSE, time.monotonic() + seconds
        mended: dict[str, Features] = {}
        for key, request in self._owed.copy().items():
            if mended and time.monotonic() > deadline:
                self._mend_at = -inf  # The next turn goes on with the rest.
                break
            if features := self._encode(request):
                mended[key] = features
                self._owed.pop(key, None)
            elif time.monotonic() > deadline:
                break
        return mended

    def _encode(self, request: Request) -> Features | None:
        try:
            if (encoded := self.encoder.encode(request.text)) is None:
                return request.features
            meaning = np.asarray(encoded, np.float32)
            self._dimensions = self._dimensions or meaning.size
            if meaning.shape != (self._dimensions,) or not np.isfinite(meaning).all():
                raise ValueError("not a vector of finite numbers and a fixed length")
        except Exception as error:
            why = "is not ready" if isinstance(error, NotReady) else f"failed ({type(error).__name__})"
            self.fault = f"the encoder {self.encoder.name} {why}, so n-grams worked alone"
            return None
        self.fault = None
        length = max(float(meaning @ meaning), 1) ** 0.5
        return replace(request.features, meaning=meaning / np.float32(length))
