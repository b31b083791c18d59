"""A member may ask for another turn. What its asking is worth, others have decided."""

import re
from collections.abc import Iterator, Mapping

from whoknows import Bid, Standing, Turn, hookimpl, read_prose
from whoknows.mechanisms import checks
from whoknows.mechanisms.credit import KNOWN, EarnsCredit
from whoknows.mechanisms.discussion import statements, turns_taken, waiting
from whoknows.mechanisms.rules import ASK_FOR_EVIDENCE, Rule

_WILLING = (
    r"(?:(?:i|and) (?:can|could|volunteer to)|i(?:'m| am| should be| would be) able to"
    r"|(?:can|could|may|shall) i|let me|allow me to|(?:want|like) me to"
    r"|i(?:'d| would)? (?:also )?(?:like|love|want) to|(?<!not )(?:happy|glad|willing|ready) to)"
)
_TELL = (
    r"(?:share|add|elaborate|expand|explain|provide|supply|present|show|send|pull|dig|fetch|bring|offer"
    r"|contribute|(?:weigh|chime|jump) in|come (?:back|in)|follow up|raise|flag|mention|say more|check|verify"
    r"|look (?:into|up|at)|speak to|go (?:into|through|deeper|over)|(?:walk|take|talk) \w+ through"
    r"|run (?:the|a)|fill \w+ in|break (?:\w+ )?down|lay out|shed|tell (?:you|the)|give (?:you|more|the|an?)"
    r"|(?:take|handle) (?:this|that|it)|help (?:with|here|on)|put together|find out|get (?:you|the))"
)
_HAVE = r"i(?: (?:may|might|also|do|still|actually))*(?: have|'ve got| hold|(?:'m| am) sitting on)"
_MORE = (
    r"(?:more|something|another|additional|further|other|extra|one (?:more|last|other)|a (?:few|couple)"
    r"|(?:\w+ ){0,2}(?:data|information|info|figures|numbers|evidence|details|records|context|experience"
    r"|insights?|notes|background|points?))"
)
_WAYS_TO_OFFER = (
    r"(?<!\S)!offer\b",
    rf"\b{_HAVE} (?!no\b){_MORE}\b",
    rf"\b{_WILLING}(?: also| just| \w+ly)? {_TELL}\b(?! that \w)",
    r"\bthere(?:'s| is| are) (?:also |still )?"
    r"(?:more to|something|one (?:more|other)|another (?:thing|point))\b",
    r"\bi know (?:something|a (?:lot|bit)|more|about)\b",
    r"\bi(?:'m not| haven't) (?:done|finished|raised|mentioned|shared)",
    r"\b(?:come back to me|another turn|free to ask)\b",
    r"\b(?:let me know|tell me|ask me|just ask) if (?:you|anyone)\S* (?:want|like|need)s? (?!any)",
)
_OFFER = re.compile("|".join(_WAYS_TO_OFFER))


def is_offer(text: str) -> bool:
    """Whether a member says that it has more to give. A mistake here costs one turn at most."""
    return bool(_OFFER.search(read_prose(text).own))


class Offers(EarnsCredit):
    """Gives another turn to a member who offered more, if it has been cited on like requests.

    An offer is `!offer`, or words such as "I can share the audit figures". It is not part of `room()`.

    Args:
        turns: An offer from a member who has had this many turns on the request is passed over.

    Raises:
        UsageError: `turns` is not a whole number above 0.
    """

    def __init__(self, *, turns: int = 3) -> None:
        self._turns = checks.count(turns, "turns")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        latest, taken = {each.speaker: each.text for each in statements(turn)}, turns_taken(turn)
        offering = [
            name for name in waiting(turn, scores) if 0 < taken[name] < self._turns and is_offer(latest[name])
        ]
        if turn.task and offering and turn.has_all_replies:
            credit = standing.credit(turn.task.text)
            yield from (Rule.OFFER.by(name, credit[name]) for name in offering if credit[name] >= KNOWN)

    @hookimpl
    def whoknows_brief(self, bid: Bid | None) -> str | None:
        return ASK_FOR_EVIDENCE if Rule.OFFER.won(bid) else None
