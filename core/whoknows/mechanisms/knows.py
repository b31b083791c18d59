"""Makes sure that whoever knows something is heard: by their record, by their words, or by asking round."""

from collections.abc import Iterator, Mapping

from whoknows import Bid, Standing, Turn, hookimpl, read_prose
from whoknows.mechanisms import checks
from whoknows.mechanisms.credit import KNOWN, EarnsCredit
from whoknows.mechanisms.discussion import (
    PANEL,
    ReadsVotes,
    Statement,
    debating,
    discussion,
    heeded,
    leader,
    least_heard,
    taken_up,
    team_size,
    turns_taken,
)
from whoknows.mechanisms.options import Option
from whoknows.mechanisms.per_request import PerRequest
from whoknows.mechanisms.quorum import POLLED_UNTIL
from whoknows.mechanisms.rules import ASK_FOR_EVIDENCE, Rule, ask_for_position

# A small team's poll hears everyone, so it finds a fact that the opening missed. A large team's does not.
# So a large team hears more experts, needs less credit of them, and asks the best one again.
_EXPERTS, _EXPERTS_OF_MANY = 2, 4
_FAINT = KNOWN / 2
_HEARINGS_OF_MANY = 3
_NEW_WORDS = 3  # that the request does not have, for a statement with no figure to be a fact
_UNHEEDED = "Nobody has taken up what you said. If it still matters, say why."


class Knows(EarnsCredit, ReadsVotes):
    """Hears the best credited members first, and lets no room end while a fact may have been missed.

    A member who brought a fact about the leading option, which nobody took up, is asked for its position
    before the end. So is a credited member whom nobody cited.

    Args:
        experts: How many members may be favoured on one request. By default two, or four in a large team.
        survey: In a team of more than five, also poll all the others, until an expert has been heeded or
            the room has changed its mind. That finds an expert who has no record yet.

    Raises:
        UsageError: `experts` is not a whole number above 0.
    """

    def __init__(self, *, experts: int | None = None, survey: bool = True) -> None:
        super().__init__()
        self._most = None if experts is None else checks.count(experts, "experts")
        self._survey = survey
        # Credit is read once, or the discussion itself would make experts of those who spoke early.
        self._credit: PerRequest[Mapping[str, float]] = PerRequest()

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        if not (task := turn.task) or not (able := debating(turn, scores)):
            return
        credit = self._credit.get(standing, turn, lambda: standing.credit(task.text))
        yield from self._for_experts(turn, credit)
        yield from (Rule.UNHEEDED.by(name, credit[name]) for name in _with_unheeded_facts(turn))
        taken, votes = turns_taken(turn), discussion(turn).votes
        unpolled = [name for name in able if name not in votes and taken[name] < POLLED_UNTIL]
        if self._survey and unpolled and _may_lack_a_fact(turn, credit):
            yield Rule.SURVEY.by(least_heard(turn, unpolled))

    @hookimpl
    def whoknows_brief(self, turn: Turn, bid: Bid | None) -> str | None:
        if Rule.KNOWS.won(bid):
            return ASK_FOR_EVIDENCE
        if Rule.UNHEEDED.won(bid):
            return f"{_UNHEEDED} {ask_for_position(turn)}"
        return ask_for_position(turn) if Rule.SURVEY.won(bid) else None

    def _for_experts(self, turn: Turn, credit: Mapping[str, float]) -> Iterator[Bid]:
        taken, decided, is_large = turns_taken(turn), discussion(turn).votes, team_size(turn) > PANEL
        most = self._most or (_EXPERTS_OF_MANY if is_large else _EXPERTS)
        best = sorted(credit, key=credit.__getitem__, reverse=True)[:most]
        for name in best:
            if name in decided or credit[name] < (_FAINT if is_large else KNOWN):
                continue
            hearings = _HEARINGS_OF_MANY if is_large and name == best[0] else 1
            if taken[name] < hearings:
                yield Rule.KNOWS.by(name, credit[name])
            elif taken[name] == hearings and credit[name] >= KNOWN and name not in heeded(turn):
                yield Rule.UNHEEDED.by(name, credit[name])


def _with_unheeded_facts(turn: Turn) -> list[str]:
    """Who has no position, and brought a fact on the leading option that no vote rests on."""
    talk, taken = discussion(turn), turns_taken(turn)
    contested = leader(talk.positions)
    facts = [
        each
        for each in talk.statements
        if contested in each.named
        and each.member not in talk.votes
        and taken[each.member] < POLLED_UNTIL
        and _brings_fact(each, turn)
    ]
    cited = taken_up(turn) if facts else ()
    return [*dict.fromkeys(each.member for each in facts if each.message.number not in cited)]


def _brings_fact(statement: Statement, turn: Turn) -> bool:
    prose, request = read_prose(statement.message.text), read_prose(turn.task.text if turn.task else "")
    if any(marker.verb in ("evidence", "object") for marker in prose.markers) or prose.facts - request.facts:
        return True
    is_question = prose.own.rstrip().endswith("?") and "." not in prose.own
    return not is_question and len(prose.words - request.words) >= _NEW_WORDS


def _may_lack_a_fact(turn: Turn, credit: Mapping[str, float]) -> bool:
    """Whether a large team is taking positions with no word from an expert, and has not changed its mind."""
    talk = discussion(turn)
    if team_size(turn) <= PANEL or not (leading := leader(talk.positions)):
        return False
    if any(credit[name] >= KNOWN for name in heeded(turn)):
        return False
    first: dict[str, Option] = {}
    for each in talk.statements:
        if each.vote and each.vote.option:
            first.setdefault(each.member, each.vote.option)
    backers = [name for name, option in talk.positions.items() if option == leading]
    converts = [name for name in backers if first[name] != leading]
    return 2 * len(converts) < len(backers)
