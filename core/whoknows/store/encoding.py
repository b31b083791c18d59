"""Features and lessons as columns."""

import json
from functools import lru_cache

import numpy as np

from whoknows.directory.assessment import RIVALS, Forecast, Lesson
from whoknows.directory.cues import CUES
from whoknows.directory.features import CONTEXT, WORDS, Features, Vector
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Form

CUE_SET = digest(RIVALS, *CUES)
"""Tags stored lessons. Those made from other cues are worked out again from their features."""


def pack_features(features: Features, encoder: str) -> tuple[str, str | None, bytes]:
    shape = json.dumps([features.form, features.speakers, features.answers_question])
    tag = None if features.meaning is None else encoder
    return shape, tag, _pack(features.words, features.context, features.meaning)


def unpack_features(shape: str, tag: str | None, vectors: bytes, encoder: str) -> Features:
    numbers = _unpack(vectors)
    meaning = numbers[WORDS + CONTEXT :] if tag == encoder else None
    return Features(numbers[:WORDS], numbers[WORDS : WORDS + CONTEXT], meaning, *_unpack_shape(shape))


@lru_cache(maxsize=256)
def _unpack_shape(shape: str) -> tuple[Form, tuple[str, ...], bool]:
    form, speakers, answers_question = json.loads(shape)
    return Form(form), tuple(speakers), answers_question


def pack_lesson(lesson: Lesson | None, encoder: str | None) -> tuple[str | None, bytes | None]:
    if lesson is None:
        return None, None
    return json.dumps([CUE_SET, encoder, lesson.choices, lesson.forecast]), _pack(lesson.cues)


def unpack_lesson(fields: str, cues: bytes, encoder: str | None) -> Lesson | None:
    """None for a lesson that was made from other cues, or with another encoder."""
    cue_set, tag, *rest = json.loads(fields)
    if (cue_set, tag) != (CUE_SET, encoder):
        return None
    choices, forecast = rest
    return Lesson(_unpack(cues).reshape(-1, len(CUES)), choices, forecast and Forecast(*forecast))


def _pack(*vectors: Vector | None) -> bytes:
    return b"".join(vector.astype("<f2").tobytes() for vector in vectors if vector is not None)


def _unpack(packed: bytes) -> Vector:
    return np.frombuffer(packed, "<f2").astype(np.float32)
