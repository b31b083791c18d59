"""Reads which option a message backs.

Narrow on purpose: a missed position costs a turn, and a false one may end the discussion.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from whoknows.fold.prose import read_prose, words_of
from whoknows.fold.transcript import CUT

_FIRM = r"back(?!\ (?:up|off|down|out)\b)|vote\ for|my\ vote\ (?:is\ for|goes\ to)"
_MILD = r"support|favou?r|prefer|choose|recommend|go\ with|my\ (?:vote|choice|pick|recommendation)\ is"
# Quotations are somebody else's words, unless they only spell the option.
_QUOTED_OPTION = re.compile(
    rf"""\b((?:{_FIRM}|{_MILD})\ (?:the\ )?) ["“'‘`] ([^"”'’`\n]{{1,80}}) ["”'’`]""",
    re.IGNORECASE | re.VERBOSE,
)
_STANCE = re.compile(
    rf"""
    (?: ^[-#\ ]* | [.!;:,]\s+ | \b(?:so|and|but|on\ balance|overall|all\ in\ all|therefore|for\ now)\  )
    (?: (?:\w+ly\ )?i(?:'d|'ll|\ would|\ will)?\ (?P<adverb>(?:now|still|also|too|no\ longer|\w+ly)\ )?
      | (?=my\ ) )
    (?: (?P<firm>{_FIRM}) | {_MILD} )
    \ (?P<option>[^\n]{{1,80}}?)
    (?= [,;:!](?:\s|$) | (?<!\b[dm]r)(?<!\bms)(?<!\bst)(?<!\bmrs)(?<!\bprof)\.(?:\s|$) | \ [-–—(]
      | \ (?:because|since|as|over|for|given|too|instead|now)\b | $ )
    """,
    re.VERBOSE | re.MULTILINE,
)
_CONDITION = re.compile(r"(?<!even )\bif\b|\b(?:unless|provided)\b|\?")
_REPORTED = re.compile(r"\b(?:said|says|wrote|writes|replied|argued|told \w+)[:,]")
_VAGUE = re.compile(r"\b(?:not|that|this|it|them|you|your)\b")
_NOTHING = re.compile(r"(?:neither|none|nobody|nothing|no(?= ))\b")
_GRUDGING = ("no longer ", "hardly ", "scarcely ", "rarely ")
_FILLER = frozenset({"the", "option"})


class _Stance(NamedTuple):
    option: str
    is_firm: bool
    withdraws: bool


@lru_cache(maxsize=1024)
def position_in(text: str, request: str) -> str | None:
    """The option that `text` backs, "" if it withdraws its backing, or None if it does neither.

    "I recommend" may be about anything, so it counts only for an option that `request` names.
    """
    head, _, tail = text.partition(CUT)
    last_line = tail.rstrip().rpartition("\n")[2]
    stances = [*_stances(head), *_stances(last_line)]
    offered = read_prose(request).words
    firm = [each for each in stances if each.is_firm]
    mild = [each for each in stances if offered.issuperset(words_of(each.option))]
    last = next(reversed(firm or mild), None)
    return None if last is None else "" if last.withdraws else last.option


def _stances(text: str) -> Iterator[_Stance]:
    prose = read_prose(_QUOTED_OPTION.sub(r"\1\2", text))
    for marker in prose.markers:
        if marker.verb in ("propose", "support") and marker.topic:
            yield _Stance(_name(marker.topic), is_firm=True, withdraws=False)
    own = prose.own.replace("*", "")
    for found in _STANCE.finditer(own):
        start, option = found.start("option"), found["option"]
        before = re.split(r"[.!?\n]", own[max(start - 400, 0) : start])[-1]
        after = re.split(r"[.!\n]|\b(?:because|since)\b", own[start:], maxsplit=1)[0]
        withdraws = found["adverb"] in _GRUDGING or bool(_NOTHING.match(option))
        is_own = not _CONDITION.search(f"{before} {after}") and not _REPORTED.search(before)
        if is_own and (withdraws or not _VAGUE.search(option)) and _name(option):
            yield _Stance(_name(option), bool(found["firm"]), withdraws)


def _name(option: str) -> str:
    """Without punctuation, but C++ is not C#."""
    return " ".join(word for word in re.findall(r"[^\W_]+[+#]*", option) if word not in _FILLER)
