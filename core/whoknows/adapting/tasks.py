"""The texts that a sure turn passes on as they are: the user's request, and a member's reply to it.

That is right only where the model would have said no more and no less, so each task that the model writes
is compared with the request, and each answer with the member's reply.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

from whoknows.fold.names import UNSPACED, fold_case

_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")
_NAME = re.compile(r"(?<=[a-z,:=] )[A-Z][a-z]+\b")
_LONG_NUMBER = re.compile(r"\d(?:[ -]?\d){5,}")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_STEM = 5
_FILLER = """
    a about all also am an and any are as ask asked asking asks assist at be been but by can could customer
    details did do does done find for from get give handle has have he help her here him his how i if in
    information into is it its just know let like look looking me more my need needs no not now of on or our
    out please provide request requested requests s she should so some t tell than that the their them then
    there these they this to up us user want wants was we were what when where which who why will with would
    you your
"""


def text_in(content: object) -> str:
    """All the text of a message's content, which may be a list of parts."""
    if isinstance(content, str):
        return content
    if isinstance(content, Mapping):
        return text_in(content.get("text"))
    return "\n".join(filter(None, map(text_in, content))) if isinstance(content, list | tuple) else ""


def task_needs_model(task: str, request: str, earlier: Iterable[str] = (), prompt: str = "") -> bool:
    """Whether the user's `request` would not have done in place of the `task` that a model wrote for it.

    It would not if the task takes any word from the `earlier` messages, takes a name, a number or a phrase
    from the model's `prompt`, or keeps a long number or an email address in the request from the member.
    """
    if _private(request) - _private(task):
        return True
    added = _words(task) - _words(request) - _words(_FILLER)
    particular = _words(" ".join(_NAME.findall(task) + _EMAIL.findall(task)))
    particular |= {word for word in added if len(word) > 1 and _has_digit(word)}
    if added & particular & _words(prompt):
        return True
    if any(added.issuperset(pair) for pair in _pairs(task) & _pairs(prompt)):  # such as "cite your sources"
        return True
    return bool(added) and any(added & _words(text) for text in earlier)


def answer_needs_model(answer: str, reply: str, prompt: str) -> bool:
    """Whether a member's `reply` would not have done in place of the `answer` that a model made of it.

    Only a `prompt` can call for a change. A translation or a summary shares under half of its words with
    the reply, and a redaction drops a number. What is added is found as in a task.
    """
    if not (prompt.strip() and answer.strip()):
        return False
    written, given = (_words(text) - _words(_FILLER) for text in (answer, reply))
    is_reworded = 2 * len(written & given) < max(len(written), len(given))
    is_redacted = any(map(_has_digit, given - written))
    return is_reworded or is_redacted or task_needs_model(answer, reply, prompt=prompt)


def _words(text: str) -> set[str]:
    return set(_stems(text))


def _pairs(text: str) -> set[tuple[str, str]]:
    """The words that follow each other, with nothing but filler between them."""
    filler = _words(_FILLER)
    return set(pairwise(stem for stem in _stems(text) if stem not in filler))


def _stems(text: str) -> list[str]:
    """A word with a digit stays whole. A script without spaces gives pairs of letters."""
    words = (pair or word for pair, word in _WORD.findall(fold_case(text)))
    return [word if _has_digit(word) else word.removesuffix("s")[:_STEM] for word in words]


def _private(text: str) -> set[str]:
    numbers = {re.sub(r"\D", "", number) for number in _LONG_NUMBER.findall(text)}
    return numbers | set(_EMAIL.findall(fold_case(text)))


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))
