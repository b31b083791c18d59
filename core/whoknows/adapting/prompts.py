"""Tells the ids and times in a prompt, which differ from request to request, from a rule that has changed.

A part is left out only where the prompt states it as a plain fact, and no rule in the prompt could turn on
it. Whatever stays in makes a new prompt, under which the model is asked.
"""

import re
from functools import lru_cache

_FLAGS = re.IGNORECASE | re.VERBOSE
_CLAUSE = 200
"""How many characters on either side of an id are read."""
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
             | (?:mid|over)?nights? | (?:after)?noons? | mornings? | evenings? | o['’]clock
             | january|february|march|april|june|july|august|september|october|november|december
             | (?:than|within|over|past|last)\ \d+\ (?:hour|day|week|month|year)s? )\b""",
    _FLAGS,
)

_PERSON = r"(?:customer|user|client|visitor|account)"
_HOLDER = r"(?:customer|user|client|visitor|session|conversation|thread|request|ticket|trace|order)"
_ID = re.compile(
    rf"""(?P<label> \b(?: (?:[a-z]{{1,30}}(?:['’]s)?[\ _-])?(?:uu)?id | (?-i:[a-z]{{1,30}}I[dD])
                        | {_HOLDER}(?:[\ _]number)? | account[\ _]number )
                    (?:\ is)?[\s:=\#>*"'`(]{{1,6}} )
         (?P<value> (?=[\w-]{{0,64}}[1-9]) [^\W_][\w-]{{0,64}} ) (?![\w@-]|[.,:]\d)""",
    _FLAGS,
)
# What stands on either side of an id that is only stated, and is no part of an order.
_INTRODUCES = re.compile(
    r"""(?: ^ | [^\w\s'’] | \band | \w[:=]\S+ | \b(?:serve|serving|helping|assisting|is|behalf\ of|in\ as)
          | \b(?:talking|speaking|chatting)\ (?:to|with) )
        \s*(?:(?:the|this|your|their|current|with)\s+)*$""",
    _FLAGS,
)
_CLOSES = re.compile(r"\s*(?:$|[^\w\s]|\w+[:=]|(?:and|today|now)\b)", _FLAGS)
_ABOUT_IDS = re.compile(r"(?:\b|_)ids?\b|\bnumbers?\b", _FLAGS)
_COMPARES = re.compile(
    r"""\d | ["`] | \b(?:start|begin|end|prefix|suffix|even|odd|contain|range|match|digit|list)""", _FLAGS
)
_LEVEL = re.compile(r"tier|level|plan|role|group|class|priority|type", _FLAGS)
_NUMBERED = re.compile(r"(?:[a-f]{8}-)?[^\W_]*\d[\w-]*", _FLAGS)
_KIND = re.compile(r"(?![a-f]+\d)[a-z]+(?=\d+$)", _FLAGS)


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
        sentences = [_ID.sub(_without_id, each) for each in sentences]
    return "".join(sentences)


def _without_time(sentence: str) -> str:
    timeless = _NOW.sub(r"\g<label><time>", sentence)
    return sentence if _RULE.search(timeless) else timeless


def _goes_by_id(sentences: list[str]) -> bool:
    """Whether an id comes up where it is not merely stated, or a sentence tells ids apart by their form."""
    found = [match for each in sentences for match in _ID.finditer(each)]
    people = {each["value"] for each in found if re.search(_PERSON, each["label"], _FLAGS)}
    if len(people) > 1 or not all(map(_is_stated, found)):
        return True
    rest = [_ID.sub("", each) for each in sentences]
    if any(_ABOUT_IDS.search(each) and _COMPARES.search(each) for each in rest):
        return True
    # In a list of numbered steps, a short id would meet itself by chance.
    return bool({each["value"] for each in found} & set(re.findall(r"[\w-]{3,}", " ".join(rest))))


def _is_stated(found: re.Match[str]) -> bool:
    sentence = found.string
    before = sentence[max(found.start() - _CLAUSE, 0) : found.start()]
    after = sentence[found.end() : found.end() + _CLAUSE]
    return bool(_INTRODUCES.search(before) and _CLOSES.match(after)) and not _RULE.search(f"{before} {after}")


def _without_id(found: re.Match[str]) -> str:
    if _LEVEL.match(found["value"]):
        return found[0]
    kind = _KIND.match(found["value"])
    return found["label"] + (f"{kind[0]}<id>" if kind else _NUMBERED.sub("<id>", found["value"], count=1))
