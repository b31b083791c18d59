"""Polls the members, and ends a discussion on votes that cannot have been misread."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from whoknows import Bid, Turn, hookimpl
from whoknows.mechanisms import checks
from whoknows.mechanisms.discussion import (
    PANEL,
    ReadsVotes,
    Statement,
    discussion,
    heeded,
    is_debate,
    leader,
    least_heard,
    turns_taken,
    waiting,
)
from whoknows.mechanisms.options import Option
from whoknows.mechanisms.rules import Rule, ask_for_position

POLLED_UNTIL = 3
"""The turns after which a member who names no option is left to the selector."""


class Quorum(ReadsVotes):
    """Asks members for their positions, and ends the discussion once enough back the same option.

    The options are those in the user's request: alternatives in a sentence, the items of a list, or yes and
    no. If it names none, they are whatever members propose. "Birch", "the Birch proposal" and "option B"
    count as the same.

    - `I back Birch.`, `I vote Birch.`, `My vote goes to Birch.` and `Vote: Birch` count, with or without a
      reason. So do a JSON object's `vote` field and the marker `!support #birch`.
    - `I abstain.` or `!defer` leaves the member out of the majority, and `I back neither.` withdraws a vote.
    - The selector reads any other reply to a poll, and prose that names an option. It reads evidence that
      was asked for only if its author's earlier vote would end the discussion.
    - Quotations, code, questions and conditional votes never count without the selector.

    If there is no selector, or it fails, the member is asked to vote again in the first of those forms.

    Args:
        size: How many are enough. By default a majority of those who can vote, and at most five.

    Raises:
        UsageError: `size` is not a whole number above 0.
    """

    def __init__(self, size: int | None = None) -> None:
        self._size = None if size is None else checks.count(size, "A quorum")
        super().__init__()

    @hookimpl
    def whoknows_ask(self, turn: Turn) -> Iterator[str]:
        yield from super().whoknows_ask(turn)
        if is_debate(turn):
            yield from (each.question for each in self._in_the_way(turn) if each.question)

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        if names := self._to_poll(turn, waiting(turn, scores) if is_debate(turn) else []):
            yield Rule.VOTE.by(least_heard(turn, names))

    @hookimpl
    def whoknows_brief(self, member: str, turn: Turn, bid: Bid | None) -> str | None:
        if not Rule.VOTE.won(bid):
            return None
        seems_out = any(each.may_abstain for each in discussion(turn).statements if each.member == member)
        return ask_for_position(turn) + (" Or say: I abstain." if seems_out else "")

    @hookimpl
    def whoknows_stop(self, turn: Turn) -> str | None:
        if not (option := self._agreed(turn, doubted=_doubts(turn).keys())):
            return None
        backers = Counter(discussion(turn).positions.values())
        return f"{backers[option]} of {backers.total()} members back {option.name.casefold()}"

    def _to_poll(self, turn: Turn, eligible: Sequence[str]) -> list[str]:
        talk, taken = discussion(turn), turns_taken(turn)
        absent = {name for name, vote in talk.votes.items() if vote.abstains}
        able = [name for name in eligible if taken[name] < POLLED_UNTIL]
        undecided = [name for name in able if name not in talk.positions and name not in absent]
        # One whose evidence is already in the others' votes is asked only if they need it for a quorum.
        cited = heeded(turn) if undecided else set()
        unheeded = [name for name in undecided if name not in cited]
        if not self._agreed(turn, doubted=()):
            left_behind = [
                name for name in eligible if name in talk.outdated and taken[name] < 2 * POLLED_UNTIL
            ]
            return unheeded or undecided or left_behind
        # The poll goes on past a quick majority, or the one member who knows better would not be asked.
        if unheeded and len(talk.positions) < PANEL:
            return unheeded
        doubted = {each.member for each in self._in_the_way(turn)}
        return [name for name in able if name in doubted]

    def _agreed(self, turn: Turn, doubted: Collection[str]) -> Option | None:
        """The option that has a quorum, without the votes of the `doubted` members."""
        talk = discussion(turn)
        option = leader(talk.positions)
        backers = [
            name for name, backed in talk.positions.items() if backed == option and name not in doubted
        ]
        absent = {name for name, vote in talk.votes.items() if vote.abstains} | turn.vetoed
        size = self._size or min(len(set(turn.members) - absent) // 2 + 1, PANEL)
        return option if len(backers) >= size and 2 * len(backers) > len(talk.positions) else None

    def _in_the_way(self, turn: Turn) -> list[Statement]:
        """The unread statements without which the discussion would end."""
        doubts, option = _doubts(turn), self._agreed(turn, doubted=())
        if not option or self._agreed(turn, doubted=doubts.keys()):
            return []
        return [each for name, each in doubts.items() if discussion(turn).positions[name] == option]


def _doubts(turn: Turn) -> dict[str, Statement]:
    """For each member who spoke of an option again after voting, those unread words. It may have moved."""
    talk, doubts = discussion(turn), dict[str, Statement]()
    for each in talk.statements:
        if each.vote:
            doubts.pop(each.member, None)
        elif each.question and each.named and each.member in talk.positions:
            doubts[each.member] = each
    return doubts
