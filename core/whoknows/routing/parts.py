"""Looks at a request clause by clause, where the whole of it may hide a part that is another member's."""

import re
from collections.abc import Callable, Collection, Iterator

from whoknows.directory.assessment import Assessment
from whoknows.directory.decision import Bid
from whoknows.fold.prose import words_of
from whoknows.fold.transcript import CUT
from whoknows.fold.turn import Form, Turn

UNANSWERED = "unanswered"
POSSIBLE, _LIKELY = 0.1, 0.9
"""Either bid has the selector asked before finishing. With no selector, only the second wins the turn."""

_UNLIKELY, _LEAD = 0.35, 0.08  # a score, and a difference in nearness
_MOST_CLAUSES = 8
_RUN_ON = 10  # words, from which a request may be two with nothing between them
_LONG = 80  # words, from which the encoder may not reach the end, where a user often says what they want
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=(?:\S+\s+){3})")
_CODE = re.compile(r"```.*?```", re.DOTALL)
_BETWEEN_CLAUSES = re.compile(
    r"""[.!?;,:]\s+|[\n。！？；，、"“”]|\s[&+/-]\s|然后|另外|并且"""
    r"|\b(?:and|then|also|plus|afterwards?|after that|as well as|finally|(?:before|after|while)(?= \w+ing))\b"
    r"|\b(?:und|dann|et|puis|y|luego|e|poi|и|затем)(?=\s)",
    re.IGNORECASE,
)
# What the user says that it does not want, up to the end of that clause.
_NEGATED = re.compile(
    r"""
    (?: \b(?:do\ not|don['’]?t|no\ longer|never)\ (?:want|need|mean|ask|care|write|make|send|give|bother)\b
      | (?:\bnot|n['’]t)\ (?:asking|looking|after|about|interested)\b | \bnot\ (?:an?|the)\b
      | \b(?:no\ need|never\ ?mind|forget\ (?:about|the)|skip\ the|instead\ of|rather\ than)\b
      | (?:^|(?<=[,.;!]\ ))(?:not|no)(?=\ )
      | \b(?:kein\w*|no\ (?:quiero|necesito)|não\ quero|pas\ de)\b | 不要 | 不需要 )
    .*? (?= [,.;:!?\n，。] | \ (?:but|just|only)\b | \ [-—–]\  | $ )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def unanswered(turn: Turn, task: str, assess: Callable[[str], Assessment]) -> Iterator[Bid]:
    """A bid for each member who seems to own a part of the user's request, and has not replied."""
    replied = {message.speaker for message in turn.replies} - {None}
    waiting = [name for name in turn.members if name not in replied]
    if turn.form is Form.FAILURE and turn.speakers:
        yield Bid(turn.speakers[0], UNANSWERED, POSSIBLE)
    if not turn.task or not replied or not waiting:
        return
    clauses = _clauses(_CODE.sub("", task))
    strengths: dict[str, float] = {}
    # An overlong request has not all been read, so any part of it may be open.
    for place, text in enumerate(clauses if len(clauses) > 1 else _ends(clauses)):
        part = assess(text)
        owner = max(waiting, key=part.scores.__getitem__)
        is_elsewhere = _is_elsewhere(part, {*turn.members} - {*waiting}, is_clause=len(clauses) > 1)
        if is_elsewhere and len(clauses) > 1:
            strengths[owner] = max(strengths.get(owner, 0), _LIKELY - place / 100)  # earlier parts first
        elif is_elsewhere or CUT in turn.task.text:
            strengths.setdefault(owner, POSSIBLE)
    yield from (Bid(name, UNANSWERED, strength) for name, strength in strengths.items())


def hidden_part(request: str, leader: str, assess: Callable[[str], Assessment], *, whole: bool) -> str | None:
    """Why `leader` may be the wrong member for a user's request that it seems to own as a whole."""
    text = _CODE.sub("", request)
    parts: dict[str, bool] = {}
    # To an encoder, "no blog post" is about blog posts.
    wanted = _NEGATED.sub("", text)
    if wanted != text and len(words_of(wanted)) > 1:
        parts[wanted] = True
    if len(words_of(text)) > _LONG:
        last_sentence = _SENTENCE_END.split(text.strip())[-1]
        parts[" ".join(last_sentence.split()[-_LONG // 2 :])] = True
    if whole:
        clauses = _clauses(text)
        parts |= dict.fromkeys(clauses, True) if len(clauses) > 1 else dict.fromkeys(_ends(clauses), False)
    for words, is_clause in parts.items():
        if _is_elsewhere(part := assess(words), [leader], is_clause=is_clause):
            return f"a part of the request may be for {part.leader}"
    return None


def is_open_part(bid: Bid) -> bool:
    """Whether a bid says that a clause of the request is plainly its member's."""
    return bid.reason == UNANSWERED and bid.strength > POSSIBLE


def _is_elsewhere(part: Assessment, holders: Collection[str], *, is_clause: bool) -> bool:
    """Whether a part belongs to one member in particular, and is unlike the work of those who have it."""
    covered = sum(part.scores.get(name, 0) for name in holders)
    lead = part.nearness(part.leader) - max(map(part.nearness, holders))
    if is_clause:
        return covered < _UNLIKELY < part.scores[part.leader] and lead > _LEAD
    return covered < 0.005 and lead > 3 * _LEAD  # The ends of a run-on request mislead more.


def _clauses(request: str) -> list[str]:
    """Many are joined into a few, to bound the work."""
    clauses = [clause.strip() for clause in _BETWEEN_CLAUSES.split(request) if len(words_of(clause)) > 1]
    size = len(clauses) // _MOST_CLAUSES + 1
    return [", ".join(clauses[start : start + size]) for start in range(0, len(clauses), size)]


def _ends(clauses: list[str]) -> list[str]:
    words = " ".join(clauses).split()
    size = len(words) * 2 // 5
    return [" ".join(words[:size]), " ".join(words[-size:])] if len(words) >= _RUN_ON else []
