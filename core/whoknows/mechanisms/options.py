"""The options that a request offers, and which of them a text names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

MOST_OPTIONS = 26
_LONGEST_NAME = 12  # words
_SHORTEST_PREFIX = 6  # letters

# A word keeps the signs that tell C++ from C#. Chinese and Japanese put no space before a Latin name.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+(?:\.\d+)*[+#]*")
FILLER = frozenset(
    """a an the our their its it this that these those to of in on at for with by from and as up we us i you
    is are be do does s dr mr mrs ms prof option plan proposal bid offer approach choice candidate solution
    vendor supplier one""".split()  # noqa: SIM905
)

_CAPITALISED = rf"[A-ZÀ-ÞА-Я\d$€£][^\s,{_UNSPACED}]{{0,40}}"
_NAME = rf"(?:(?:Dr|Mrs?|Ms|Prof)\. )?{_CAPITALISED}(?: {_CAPITALISED}){{0,5}}"
_OR = r"(?:,? (?:or|vs\.?|versus|ou|oder|o|u|oppure|eller|или|lub) |\s*(?:还是|或者?|または)\s*)"
_SEPARATOR = re.compile(rf"{_OR}|[,、，] ?")
_SENTENCE = re.compile(r"(?:[^.!?;:\n。？：]|(?<=\b[DMv][rs])\.|\.(?=\w))+[.!?。？]?")
_AMONG = re.compile(
    r"\b(?:(?:cho\w+|decid\w+|pick|select|vote) (?:\w+ )?(?:between|among)"
    r"|(?:options|choices|candidates|bidders|finalists) are) (.*)",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"(?:^|[.:,\n] ?)which\b|\b(?:whether|(?:should|shall) (?:we|i)|choose|choices?|decide|pick|settle|vote"
    r"|reconsider|options|candidates|alternatives|bidders|finalists|shortlist|select one)\b",
    re.IGNORECASE,
)
_ITEM = re.compile(
    r"^[ \t#]*(?:[-*•] +)?"
    r"(?:(?:(?i:option|plan|proposal) )?\(?(?P<label>[A-Za-z]|\d\d?)(?:[.):]| [-–—]) +|(?<=[-*•] ))"
    r"(?P<name>[^\n]+)",
    re.MULTILINE,
)
_INLINE_LABEL = re.compile(r",?(?: or| and)? (?=\([A-Za-z1-9]\) |(?i:option|plan) [A-Z1-9]:)")
_DETAILS = re.compile(r"[:(,;?]| [-–—] |\.(?: |$)")
_LEAD_UP = re.compile(
    r"^.*\b(?:(?:should|shall|do|can|would|will) (?:we|i|you)|is it(?: better| best)?(?: to be| to)?"
    r"|whether to|whether we should|choose|pick|prefer|either)"
    r"(?: rather| want to| want| use| go with| pick| choose)? ",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(
    r"(?:^|[.!?,:\n] ?)"
    r"(?:(?:should|shall|do|can|are) we|is it \w+ to|(?:decide|vote on) whether (?:to|we should)) "
    r"(?P<motion>[^.?\n]{1,200})",
    re.IGNORECASE,
)
_LABELLED = re.compile(r"(?:\b(?:option|plan|proposal|choice|number) [#(]?|#)(\w+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    label: str = ""
    """The letter or number that the request lists it under."""
    motion: str = ""
    """For "yes", what the request proposes."""


NO = Option("no")


def poses_choice(request: str) -> bool:
    return bool(_ASKS.search(request) or options_in(request))


@lru_cache(maxsize=256)
def options_in(request: str) -> tuple[Option, ...]:
    """The options in their order, or none if the question is an open one."""
    request = re.sub(r"[*`\"“”«»]{2}|[`\"“”«»]", "", request)
    lists = [*_in_sentences(request)]
    proper = (names for names in lists if all(re.fullmatch(_NAME, name) for name in names))
    options = _named(next(proper, ())) or _listed(request) or _named(next(iter(lists), ()))
    if not options and (asked := _YES_OR_NO.search(request)):
        return Option("yes", motion=asked["motion"]), NO
    is_distinct = all(stems(one.name) != stems(other.name) for one, other in combinations(options, 2))
    return options if is_distinct else ()


def stems(text: str) -> frozenset[str]:
    """The words that carry meaning, without their endings."""
    return frozenset(_stem(word) for word in WORD.findall(text) if not _is_filler(word))


def named_in(text: str, options: tuple[Option, ...]) -> frozenset[Option]:
    """The options that a text names: by a word that is in just one of their names, or by a label."""
    owners = _owners(options)
    words = {word for word in WORD.findall(text) if not _is_filler(word)}
    named = {_owner(word, owners) for word in words}
    # With no spaces, a name may lie anywhere in a run of characters.
    named |= {option for stem, option in owners.items() if re.match(f"[{_UNSPACED}]", stem) and stem in text}
    labels = {label.upper() for label in _LABELLED.findall(text)}
    for place, option in enumerate(options, 1):
        if option.label in words or (option.label or str(place)) in labels:
            named.add(option)
    return frozenset(option for option in named if option)


def _in_sentences(request: str) -> Iterator[list[str]]:
    """Each run of alternatives such as "Alder, Birch or Cedar"."""
    for found in _SENTENCE.finditer(request):
        text, among = found[0].strip(" .!?。？¿"), _AMONG.search(found[0])
        before = request[max(found.start() - 80, 0) : found.start()].rpartition("\n")[2]
        after = request[found.end() : found.end() + 40].partition("\n")[0]
        if among or (before.endswith(":") and _ASKS.search(before)):
            text = re.sub(r",? and ", " or ", among[1].strip(" .!?") if among else text)
        is_asked = among or found[0][-1] in "?？" or _ASKS.search(f"{before}{found[0]}{after}")
        if is_asked and re.search(_OR, text) and not re.search(r" or not\b|\([A-Za-z1-9]\) ", text):
            yield _trimmed(text)


def _trimmed(text: str) -> list[str]:
    """The alternatives, without the words that lead up to the first or follow the last."""
    *_, last_or = re.finditer(_OR, text)
    head, last = text[: last_or.start()], re.split(r"[,(]| [-–—] ", text[last_or.end() :])[0]
    parts = _SEPARATOR.split(_LEAD_UP.sub("", head, count=1))
    if re.fullmatch(f"[{_UNSPACED}]+", parts[0] + last):  # No space shows where the first begins.
        parts[0] = parts[0][-len(last) :]
    if name := re.match(_NAME, last):
        names = [name[0]]
        for part in reversed(parts):
            if not (found := re.search(rf"(?:{_NAME})$", part)):
                break
            names.insert(0, re.sub(r"^(?:And|Is|Use|Hire|Choose|Pick|Or) ", "", found[0]))
            if found.start():
                break
        if len(names) > 1:
            return names
    others = [" ".join(part.split()[-_LONGEST_NAME:]) for part in parts]
    return [*others, " ".join(last.split()[:_LONGEST_NAME])]


def _listed(request: str) -> tuple[Option, ...]:
    """The items of a list that the line before or after it asks to choose from."""
    text = _INLINE_LABEL.sub("\n", request)
    runs: list[list[re.Match[str]]] = []
    for item in _ITEM.finditer(text):
        if runs and not text[runs[-1][-1].end() : item.start()].strip():
            runs[-1].append(item)
        else:
            runs.append([item])
    for run in runs:
        before = text[: run[0].start()].rstrip().rpartition("\n")[2]
        after = text[run[-1].end() :].lstrip().partition("\n")[0]
        if 1 < len(run) <= MOST_OPTIONS and _ASKS.search(f"{before[-200:]} {after[:200]}"):
            names = (" ".join(_DETAILS.split(item["name"])[0].split()[:_LONGEST_NAME]) for item in run)
            return tuple(
                Option(name, (item["label"] or "").upper()) for name, item in zip(names, run, strict=True)
            )
    return ()


def _named(names: Sequence[str]) -> tuple[Option, ...]:
    return tuple(map(Option, names)) if len(names) <= MOST_OPTIONS and all(map(stems, names)) else ()


def _is_filler(word: str) -> bool:
    return word.casefold() in FILLER and word not in ("A", "I", "IT", "US")


def _stem(word: str) -> str:
    word = word.casefold()
    return re.sub(r"(?<=\w{3})(?:ing|ion|es|ed|e|s)$", "", word).rstrip("s") or word


@lru_cache(maxsize=256)
def _owners(options: tuple[Option, ...]) -> dict[str, Option]:
    """The stems that only one option has. "Redis" keeps its own beside "Redis Cluster"."""
    words = {each: stems(f"{each.name} {each.motion}") for each in options}
    shared = Counter(stem for each in words.values() for stem in each)
    owners = {stem: each for each in options for stem in words[each] if shared[stem] == 1}
    without_one = [each for each in options if each not in owners.values()]
    return owners | {stem: each for each in without_one for stem in words[each]}


def _owner(word: str, owners: dict[str, Option]) -> Option | None:
    """A long word may be shortened or inflected, as "Postgres" is from "PostgreSQL"."""
    stem = _stem(word)
    if stem in owners or len(stem) < _SHORTEST_PREFIX:
        return owners.get(stem)
    long = (key for key in owners if len(key) >= _SHORTEST_PREFIX)
    alike = {owners[key] for key in long if key.startswith(stem) or stem.startswith(key)}
    return alike.pop() if len(alike) == 1 else None
