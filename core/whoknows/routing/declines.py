"""Whether a member's reply may be saying "that is not my work", in whatever words.

Nothing here settles that. A reply that may be a decline goes to the selector, and it counts as one only if
the selector then gives the request to somebody else.
"""

import re
import tomllib
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from importlib.resources import files

import numpy as np
from cachetools import LRUCache

from whoknows.directory.assessment import Assessment
from whoknows.directory.features import Features, Request
from whoknows.directory.index import Index
from whoknows.directory.priors import NOBODY
from whoknows.fold.names import FINISH
from whoknows.fold.prose import read_prose
from whoknows.fold.turn import Turn
from whoknows.store.forks import lock_held_across_forks

# Characters. Most declines are short, and a long reply has done some work unless it opens like a decline.
_SHORT, _LONGEST = 200, 600
_LEAD = 0.1  # by how much of the vote answers must lead declines, for a short reply to raise no doubt
_LIKELY = 0.15  # the vote from which a reply reads as a decline
_KNOWN = 0.3  # the least nearness at which one of the team's earlier replies speaks for this one
_DISOWNS = re.compile(
    r"\b(?:no|not|cannot|only|else\w*|(?:an)?other|different|wrong|outside|beyond|nicht|pas|non)\b|n't",
    re.IGNORECASE,
)

_INDEXES: LRUCache[tuple[str, bool], Index] = LRUCache(8)
"""Of the sample replies, by encoder and by whether they have vectors. Teams share them, and none changes."""
_INDEXES_LOCK = lock_held_across_forks()


class Suspicion(IntEnum):
    NONE = 0
    POSSIBLE = 1
    """It is not plainly an answer. That is worth a call, but is too little to count against the member."""
    LIKELY = 2


def suspect_decline(
    turn: Turn, assessment: Assessment, encoder: str, features_of: Callable[[Request], Features]
) -> Suspicion:
    """`assessment` is of `turn`, and `encoder` names the source of its features."""
    if len(turn.history) < 2 or turn.refusals or not turn.is_bare_reply(len(turn.messages) - 1):
        return Suspicion.NONE
    reply = turn.messages[-1]
    opens_like_decline = read_prose(reply.text).refuses
    has_done_work = len(reply.text) > _LONGEST and not opens_like_decline
    if not reply.speaker or not reply.text.strip() or has_done_work:
        return Suspicion.NONE
    # What the selector made of the team's own replies comes first.
    known = max(map(assessment.nearness, {*turn.members, *assessment.scores}))
    if assessment.nearness(NOBODY) > max(known - _LEAD, 2 * _KNOWN):
        return Suspicion.LIKELY

    features = assessment.features
    index = _sample_index(encoder, features.meaning is not None, features_of)
    near = index.near_request(features, index.similarity(features), np.ones(len(index.facts), np.float32))
    kinds = index.facts["member"][near.rows]
    decline, denial, answer = np.bincount(kinds, near.votes, 3)

    if known > max(near.similarity[near.rows].max(initial=0, where=kinds == 0) + _LEAD, _KNOWN):
        return Suspicion.NONE
    benefit = _LEAD if len(reply.text) <= _SHORT else 0
    # A pass to somebody else bears a reading out only where the team would have finished after an answer.
    # Elsewhere a colleague may always come next, so the reply must be plain by itself.
    would_finish = assessment.leader == FINISH and not assessment.doubt
    is_plain = decline > answer + _LEAD and (not reply.text.isascii() or _DISOWNS.search(reply.text))
    if decline > max(denial, answer - benefit, _LIKELY) and (would_finish or is_plain):
        return Suspicion.LIKELY
    # In a discussion, members answer each other in all sorts of words.
    is_to_user = turn.history[-2].role == "user" or turn.history[-2].declined
    leans_to_decline = decline + denial / 2 + benefit > answer
    return Suspicion.POSSIBLE if opens_like_decline or (is_to_user and leans_to_decline) else Suspicion.NONE


def _sample_index(encoder: str, has_vectors: bool, features_of: Callable[[Request], Features]) -> Index:
    with _INDEXES_LOCK:
        if (encoder, has_vectors) in _INDEXES:
            return _INDEXES[encoder, has_vectors]
    index, is_whole = Index(), True
    for kind, texts in _replies().items():
        for text in texts:
            features = features_of(Request.about(text))
            index.add(kind, features)
            if has_vectors and features.meaning is None:
                is_whole = False
    if is_whole:  # Otherwise the encoder failed on the way, and the next reply gets another try.
        with _INDEXES_LOCK:
            _INDEXES[encoder, has_vectors] = index
    return index


@cache
def _replies() -> dict[str, list[str]]:
    return tomllib.loads((files("whoknows.routing") / "replies.toml").read_text("utf-8"))
