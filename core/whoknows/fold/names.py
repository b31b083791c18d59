"""Finds the member that a model means, however it wrote the name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from whoknows.errors import UsageError

FINISH = "FINISH"
"""The choice that ends a conversation."""

# These scripts put no space between words, so a name may touch them on either side.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_LETTER = rf"[^\W_{UNSPACED}]"
_LONGEST_ANSWER = 8000
_GAP = r"[\s_-]"
_JOINERS = "\u200c\u200d"  # Persian spelling and many emoji need them, although they print nothing.
_APOSTROPHES = "'’‘ʼ"
_DENIAL = re.compile(
    r"(?:\b(?:not|never|cannot|unable|except|rather than|instead of)|n['’]t)\b[^.,;:!?()\n]*\Z"
    r"|\b(?:any\w+ but|(?:as|am|['’]m) (?:just |only )?an?(?: ai)?) \Z"
)
_DENIED = re.compile(r"[*\"'`]* (?:cannot|can['’]t|(?:is|should|does|would)(?: not|n['’]t))\b")
_REASONING_TAG = re.compile(
    r"(?:[<\[◁]|<\|(?=begin_of_|end_of_))(?:(?P<closes>/|end_of_)|begin_of_)?(?:\w+:)?"
    r"(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis)"
    r"(?: \w+=[^<>\n]{0,200})?(?:[>\]▷]|\|>)",
    re.IGNORECASE,
)
# Some servers pass on the tokens with which gpt-oss and Gemma open and close their reasoning.
_CHANNEL = re.compile(r"<\|channel\|?>(?:analysis|thought)|(?P<closes><\|channel\|>final|<channel\|>)")
_MARKDOWN_ESCAPE = re.compile(r"\\{1,2}(?=[^\w\s\\]|_)")
_TRANSFER = re.compile(r"\b(?:transfer(?:_back)?|hand_?off|delegate)_to_")


def fold_case(text: str) -> str:
    """The form in which texts are compared: without case or compatibility variants."""
    return unicodedata.normalize("NFKC", text).casefold()


def check_names(names: Iterable[str]) -> None:
    """Raise `UsageError` unless a model could tell every name from the others."""
    seen: dict[str, str] = {}
    for name in names:
        key = _key(name) if isinstance(name, str) else ""
        if not (_bare(key) and _bare(name).isprintable()):
            raise UsageError(f"A member's name must be one line of text that is not blank; got {name!r}.")
        if key == _key(FINISH):
            raise UsageError(f"Rename the member {name!r}: a selector ends a conversation with that word.")
        if key in seen:
            raise UsageError(
                f"The members {seen[key]!r} and {name!r} have the same name, "
                "apart from case and spacing. Rename one of them."
            )
        seen[key] = name


def resolve(text: str, names: Iterable[str]) -> str | None:
    """The one name that `text` holds, or None if it holds none or several. "Not ledger" names nobody."""
    answer = fold_case(without_reasoning(text)[-_LONGEST_ANSWER:])
    answer = _MARKDOWN_ESCAPE.sub("", answer)
    names = tuple(names)
    if not any(_TRANSFER.match(fold_case(name)) for name in names):  # As in a member named transfer_to_human.
        answer = _TRANSFER.sub("", answer)
    found = {
        name
        for name, start, end in mentions(answer, names)
        if not _DENIAL.search(answer[max(start - 40, 0) : start]) and not _DENIED.match(answer, end)
    }
    return found.pop() if len(found) == 1 else None


def without_reasoning(text: str) -> str:
    """What a model wrote outside its reasoning. If that was cut off before its end, nothing."""
    text = _CHANNEL.sub(lambda token: "</think>" if token["closes"] else "<think>", text)
    answer, depth, start = "", 0, 0
    for tag in _REASONING_TAG.finditer(text):
        if not tag["closes"]:
            answer += "" if depth else f"{text[start : tag.start()]}\n"
            depth += 1
        elif depth:
            depth -= 1
        else:  # Some chat templates put the opening tag in the prompt.
            answer = ""
        start = tag.end()
    return "" if depth else answer + text[start:]


def mentions(folded: str, names: tuple[str, ...]) -> Iterator[tuple[str, int, int]]:
    """Each whole name in a text that went through `fold_case`, with where it starts and ends."""
    pattern, by_spelling = _matcher(names)
    for match in pattern.finditer(folded):
        spelling = _key(match[0])
        if name := by_spelling.get(spelling) or by_spelling.get(_bare(spelling)):
            yield name, match.start(), match.end()


def _key(name: str) -> str:
    return re.sub(f"{_GAP}+", " ", fold_case(name)).strip()


def _bare(key: str) -> str:
    """A name without what models add, drop or swap in it."""
    return re.sub(f"[{_APOSTROPHES}]", "'", re.sub(f"[ {_JOINERS}]", "", key))


def _pattern(name: str) -> str:
    """Matches a name whatever stands between its words, which may also be told apart by capitals."""
    letters = _key(re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name))
    between = rf"(?:{_GAP}|[{_JOINERS}])*"
    return between.join(
        "".join(f"[{_APOSTROPHES}]" if letter in _APOSTROPHES else re.escape(letter) for letter in word)
        for word in re.findall(f"[^ {_JOINERS}]+", letters)
    )


@lru_cache(maxsize=64)
def _matcher(names: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    bare = {name: _bare(_key(name)) for name in names}
    sharing = Counter(bare.values())
    by_spelling = {spelling: name for name, spelling in bare.items() if sharing[spelling] == 1}
    by_spelling |= {_key(name): name for name in names}
    # Longest first, so that "data analyst" is never read as "data".
    spellings = map(_pattern, sorted(bare, key=lambda name: len(bare[name]), reverse=True))
    link = f"[_{_JOINERS}-]"
    before, after = rf"(?<!{_LETTER})(?<!{_LETTER}{link})", rf"(?!{link}?{_LETTER})"
    return re.compile(f"{before}(?:{'|'.join(spellings)}){after}"), by_spelling
