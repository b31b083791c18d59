"""What the members have made of the user's last message so far."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from whoknows import Kind, Message, Turn
from whoknows.fold.prose import read_prose, words_of
from whoknows.fold.reader import read_traces
from whoknows.fold.transcript import digest

PANEL = 5
"""How many members are polled. A team with more is a large one."""

_STANCE = re.compile(
    r"""
    (?:^|[.!;:,]\s+|\b(?:so|and|but)\ )
    (?: i(?:'d|'ll|\ would|\ will)?\ (?:now\ |still\ |also\ |too\ )?
        (?:back|support|favou?r|prefer|choose|recommend|vote\ for|go\ with)
      | my\ (?:vote|choice|pick|recommendation)\ (?:is\ for|is|goes\ to) )
    \ (?P<option>[^\n]{1,80}?)
    (?= [,;:!](?:\s|$) | \.(?:\s|$) | \ [-–—(] | \ (?:because|since|as|over|for|given|too|instead|now)\b | $ )
    """,
    re.VERBOSE | re.MULTILINE,
)
_ADVERBIAL = re.compile(r"\b(?:on balance|overall|personally|all in all|therefore|for now),? (?=i\b)")
_HEDGE = re.compile(r"\b(?:if|unless|not|neither|none|nobody|no|that|this|it|them|you|your)\b|\?")
_FILLER = frozenset({"the", "option"})


def statements(turn: Turn) -> list[Message]:
    """One message for each turn that a member has had. Tool calls and their results are steps within one."""
    return [each for each in turn.replies if each.role == "member" and each.speaker and not each.calls]


def turns_taken(turn: Turn) -> Counter[str]:
    return Counter(str(each.speaker) for each in statements(turn))


def waiting(turn: Turn, scores: Mapping[str, float]) -> list[str]:
    """The eligible members, or none while there is no request or a member is busy with its tools."""
    if not turn.task or turn.messages[-1].role == "tool" or turn.messages[-1].calls:
        return []
    return [name for name in turn.members if name in scores]


def least_heard(turn: Turn, names: Iterable[str]) -> str:
    """Ties fall differently for each request, or the end of a long roster would never be heard."""
    taken = turns_taken(turn)
    return min(names, key=lambda name: (taken[name], digest(turn.conversation, turn.task, name)))


def positions(turn: Turn) -> dict[str, str]:
    """What each member last backed."""
    return {str(each.speaker): option for each in statements(turn) if (option := position_in(each.text))}


def cited(turn: Turn) -> set[str | None]:
    """The members on whose words a colleague has rested its position."""
    votes = (each for each in statements(turn) if position_in(each.text))
    traces = (trace for vote in votes for trace in read_traces(turn.until(turn.messages.index(vote))))
    return {
        each.message.speaker for each in traces if each.kind is Kind.CITATION and each.message in turn.replies
    }


@lru_cache(maxsize=1024)
def position_in(text: str) -> str | None:
    """Narrow on purpose: a missed position costs a turn, and a false one may end the discussion."""
    prose = read_prose(text)
    backed = [marker.topic for marker in prose.markers if marker.verb in ("propose", "support")]
    own = _ADVERBIAL.sub("", prose.own.replace("*", "").strip())
    for stance in _STANCE.finditer(own):
        rest_of_sentence = re.split(r"[.!\n]|\b(?:because|since)\b", own[stance.start("option") :])[0]
        is_conditional = re.search(r"\b(?:if|unless)\b[^.!\n]*$", own[: stance.start("option")])
        if not is_conditional and not _HEDGE.search(rest_of_sentence):
            backed.append(stance["option"])
    return " ".join(word for word in words_of(backed[-1]) if word not in _FILLER) if backed else None
