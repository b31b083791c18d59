"""Finds the member that a model means, however it wrote the name."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from whoknows.errors import UsageError

FINISH = "FINISH"

# These scripts put no space between words, so a name may touch them on either side.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_LETTER = rf"[^\W_{UNSPACED}]"
_LONGEST_ANSWER = 8000
_GAP = r"[\s_-]+"
_DENIAL = re.compile(
    r"(?:\b(?:not|never|cannot|unable|except|rather than|instead of)|n['’]t)\b[^.,;:!?()\n]*\Z"
    r"|\b(?:any\w+ but|(?:as|am|['’]m) (?:just |only )?an?(?: ai)?) \Z"
)
_DENIED = re.compile(r"[*\"'`]* (?:cannot|can['’]t|(?:is|should|does|would)(?: not|n['’]t))\b")
_REASONING = re.compile(r"\A.*</think>", re.DOTALL)


def fold_case(text: str) -> str:
    """The form in which texts are compared: without case or compatibility variants."""
    return unicodedata.normalize("NFKC", text).casefold()


def check_names(names: Iterable[str]) -> None:
    """Raise `UsageError` unless a model could tell every name from the others."""
    seen: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str) or not (key := _key(name)) or not name.isprintable():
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
    answer = fold_case(_REASONING.sub("", text)[-_LONGEST_ANSWER:])
    found = {
        name
        for name, start, end in mentions(answer, tuple(names))
        if not _DENIAL.search(answer[max(start - 40, 0) : start]) and not _DENIED.match(answer, end)
    }
    return found.pop() if len(found) == 1 else None


def mentions(folded: str, names: tuple[str, ...]) -> Iterator[tuple[str, int, int]]:
    """Each whole name in a text that went through `fold_case`, with where it starts and ends."""
    pattern, by_key = _matcher(names)
    for match in pattern.finditer(folded):
        if name := by_key.get(_key(match[0])):
            yield name, match.start(), match.end()


def _key(name: str) -> str:
    return re.sub(_GAP, " ", fold_case(name)).strip()


@lru_cache(maxsize=64)
def _matcher(names: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    by_key = {_key(name): name for name in names}
    # Longest first, so that "data analyst" is never read as "data".
    spellings = (_GAP.join(map(re.escape, key.split())) for key in sorted(by_key, key=len, reverse=True))
    before, after = rf"(?<!{_LETTER})(?<!{_LETTER}[_-])", rf"(?![_-]?{_LETTER})"
    return re.compile(f"{before}(?:{'|'.join(spellings)}){after}"), by_key
