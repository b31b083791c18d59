"""Reads which option a message backs.

Narrow on purpose: a missed position costs a turn, and a false one may end the discussion.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from whoknows.fold.prose import read_prose, words_of
from whoknows.fold.transcript import CUT

_FIRM = r"back|vote\ for|my\ vote\ (?:is\ for|is|goes\ to)"
_MILD = r"support|favou?r|prefer|choose|recommend|go\ with|my\ (?:choice|pick|recommendation)\ is"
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
_CONDITION = re.compile(r"\b(?:if|unless|provided)\b|\?")
_VAGUE = re.compile(r"\b(?:not|neither|none|nobody|nothing|no(?=\ )|that|this|it|them|you|your)\b")
_GRUDGING = ("no longer ", "hardly ", "scarcely ", "rarely ")
_FILLER = frozenset({"the", "option"})


@lru_cache(maxsize=1024)
def position_in(text: str, request: str) -> str | None:
    """The option that `text` backs, "" if it withdraws its backing, or None if it does neither.

    "I recommend" may be about anything, so it counts only for an option that `request` names.
    """
    head, _, tail = text.partition(CUT)
    last_line = tail.rstrip().rpartition("\n")[2]
    stances = [*_stances(head), *_stances(last_line)]
    firm = [option for option, is_firm in stances if is_firm]
    offered = read_prose(request).words
    mild = [option for option, _ in stances if option and offered.issuperset(words_of(option))]
    return next(reversed(firm or mild), None)


def _stances(text: str) -> Iterator[tuple[str, bool]]:
    prose = read_prose(_QUOTED_OPTION.sub(r"\1\2", text))
    yield from (
        (_name(each.topic), True)
        for each in prose.markers
        if each.verb in ("propose", "support") and each.topic
    )
    own = prose.own.replace("*", "")
    for stance in _STANCE.finditer(own):
        before = re.split(r"[.!?\n]", own[max(stance.start("option") - 400, 0) : stance.start("option")])[-1]
        after = re.split(r"[.!\n]|\b(?:because|since)\b", own[stance.start("option") :], maxsplit=1)[0]
        is_void = stance["adverb"] in _GRUDGING or _VAGUE.search(stance["option"])
        yield (
            "" if is_void or _CONDITION.search(f"{before} {after}") else _name(stance["option"]),
            bool(stance["firm"]),
        )


def _name(option: str) -> str:
    """Without punctuation, but C++ is not C#."""
    return " ".join(word for word in re.findall(r"[^\W_]+[+#]*", option) if word not in _FILLER)
