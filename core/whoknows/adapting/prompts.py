"""Tells the ids and times in a prompt, which differ from request to request, from a rule that has changed.

A part is left out only where the prompt states it as a plain fact, and no rule in the prompt could turn on
it. Whatever stays in makes a new prompt, under which the model is asked.
"""

import re
from functools import lru_cache

_FLAGS = re.IGNORECASE | re.VERBOSE
_SENTENCE = re.compile(r"((?<=[.!?;])\s+|\n)")
_RULE = re.compile(
    r"""\b(?: never|not|no|only|if|unless|when|whenever|until|except|must|may|cannot|\w+n['’]t
            | after|before|between|during|outside|within|since|from|above|below|over|under
            | blocked|banned|barred|allowed|closed?|open|expires?|expired|deadline )\b""",
    _FLAGS,
)

_DAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[ap]m)?(?:z|[+-]\d\d:?\d\d)?"
_DATE = rf"""\d{{4}}[-/]\d\d[-/]\d\d | \d\d?[-/.]\d\d?[-/.]\d{{2,4}}
    | (?:{_MONTH}\ +\d\d?(?:st|nd|rd|th)? | \d\d?(?:st|nd|rd|th)?\ {_MONTH}) (?:,?\ \d{{4}})?"""
_MOMENT = rf"(?:{_DATE}|{_CLOCK}|{_DAY}\b|\d{{10}}(?:\.\d+)?)"
_NOW = re.compile(
    rf"""(?P<label>
           (?: \b(?:current|local|today['’]s|the)[\ _](?:date\ and\ time|date|time|datetime|timestamp)
             | ^\W*(?:date|time|datetime|timestamp) | \btoday | \bnow | \bit(?:\ is|['’]s)(?:\ currently)? )
           (?:\ is)?[\s:=>*"']{{1,6}} )
         {_MOMENT} (?: (?:,?\ (?:at\ |on\ )?|t) {_MOMENT} ){{0,3}} (?:\ \d{{4}}\b)?""",
    _FLAGS,
)
_GOES_BY_TIME = re.compile(
    rf"""\b(?: {_CLOCK} | \d\d?\ ?[ap]m | {_DATE} | (?:mon|tues|wednes|thurs|fri|satur|sun)days?
             | week(?:end|day)s? | holidays? | (?:business|office|opening|working|after|of)[\ -]hours
             | (?:mid|over)?nights? | noon | evenings? | o['’]clock
             | (?:than|within|over|past|last)\ \d+\ (?:hour|day|week|month|year)s? )\b""",
    _FLAGS,
)

_HOLDER = r"(?:customer|user|client|session|conversation|thread|request|ticket|trace|visitor)"
_ID = re.compile(
    rf"""(?P<label> (?: (?:\b|_)(?:uu)?id | (?-i:(?<=[a-z])I[dD]) | \b(?:{_HOLDER}|account|order)[\ _]number
                      | \b{_HOLDER} )
                    (?:\ is)?[\s:=\#>*"'`(]{{1,6}} )
         (?P<value> (?=[\w-]*[1-9]) [^\W_][\w-]* ) (?![\w@-]|[.,:]\d)""",
    _FLAGS,
)
_LEVEL = re.compile(r"tier|level|plan|role|group|class|priority|type", _FLAGS)
_NUMBERED = re.compile(r"(?:[a-f]{8}-)?[^\W_]*\d[\w-]*", _FLAGS)
_KIND = re.compile(r"(?![a-f]+\d)[a-z]+(?=\d+$)", _FLAGS)
_GOES_BY_ID = re.compile(r"(?:\b|_)ids?\b", _FLAGS)


@lru_cache(maxsize=256)
def steady(prompt: str) -> str:
    """`prompt` without the ids and times that it only states, as in "Customer id: 1042" or "Today is Monday".

    An id keeps the word that it starts with, since "guest-7" and "staff-7" may well be treated differently.
    """
    sentences = _SENTENCE.split(prompt)
    timeless = [_without_time(each) for each in sentences]
    if not any(map(_GOES_BY_TIME.search, timeless)):
        sentences = timeless
    if not _goes_by_id(sentences):
        sentences = [each if _RULE.search(each) else _ID.sub(_without_id, each) for each in sentences]
    return "".join(sentences)


def _without_time(sentence: str) -> str:
    timeless = _NOW.sub(r"\g<label><time>", sentence)
    return sentence if _RULE.search(timeless) else timeless


def _goes_by_id(sentences: list[str]) -> bool:
    """Whether a rule speaks of ids, or an id comes up where it is not merely stated."""
    stated = {found["value"] for each in sentences for found in _ID.finditer(each)}
    rules = [each for each in sentences if _RULE.search(each)]
    if any(_GOES_BY_ID.search(each) or _ID.search(each) for each in rules):
        return True
    # In a list of numbered steps, a short id would meet itself by chance.
    rest = set(re.findall(r"[\w-]{3,}", _ID.sub("", " ".join(sentences))))
    return bool(stated & rest)


def _without_id(found: re.Match[str]) -> str:
    if _LEVEL.match(found["value"]):
        return found[0]
    kind = _KIND.match(found["value"])
    return found["label"] + (f"{kind[0]}<id>" if kind else _NUMBERED.sub("<id>", found["value"], count=1))
