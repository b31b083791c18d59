"""A member who stands against the rest may know something that they do not."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from whoknows import Bid, Turn, hookimpl
from whoknows.mechanisms import checks
from whoknows.mechanisms.discussion import (
    PANEL,
    ReadsVotes,
    Statement,
    debating,
    discussion,
    leader,
    least_heard,
    team_size,
)
from whoknows.mechanisms.options import Option
from whoknows.mechanisms.rules import ASK_FOR_EVIDENCE, Rule, ask_for_position

_HEARINGS = 3


class Dissent(ReadsVotes):
    """Asks the minority for its evidence, and then asks the majority again until one of them is unmoved.

    Args:
        turns: How many turns the minority gets on one request, between them. By default three for every
            five members, and at most three for one dissenter.

    Raises:
        UsageError: `turns` is not a whole number above 0.
    """

    def __init__(self, turns: int | None = None) -> None:
        super().__init__()
        self._turns = None if turns is None else checks.count(turns, "The turns for dissent")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        talk = discussion(turn)
        positions, hearings = talk.positions, _hearings(talk.statements)
        if not (decided := [name for name in debating(turn, scores) if name in positions]):
            return
        leading, most = leader(positions), self._turns or _HEARINGS * math.ceil(team_size(turn) / PANEL)
        minority = [
            name
            for name, option in positions.items()
            if option != leading
            and name not in talk.outdated
            and hearings.given.total() < most
            and hearings.given[name] < (self._turns or _HEARINGS)
        ]
        able = [name for name in decided if name in minority]
        unasked = [name for name in decided if name in hearings.to_ask_again and positions[name] == leading]
        if unasked and (hearings.is_pressing or not able):
            yield Rule.SECOND_THOUGHTS.by(least_heard(turn, unasked))
        elif able:
            yield Rule.DISSENT.by(least_heard(turn, able))
        elif turn.messages[-1].speaker in minority:  # The host lets nobody speak twice running.
            yield Rule.SECOND_THOUGHTS.by(least_heard(turn, decided))

    @hookimpl
    def whoknows_brief(self, turn: Turn, bid: Bid | None) -> str | None:
        if Rule.DISSENT.won(bid):
            return ASK_FOR_EVIDENCE
        return ask_for_position(turn) if Rule.SECOND_THOUGHTS.won(bid) else None


@dataclass
class _Hearings:
    given: Counter[str] = field(default_factory=Counter)
    to_ask_again: set[str] = field(default_factory=set)
    """Who was in the majority at the last hearing, and may yet be moved by it."""
    is_pressing: bool = False
    """Whether that hearing bore on the majority's option. If not, the minority may finish its case first."""


def _hearings(statements: Sequence[Statement]) -> _Hearings:
    """Replays the discussion, in which a hearing is any turn of a member who was then in the minority."""
    hearings, backed = _Hearings(), dict[str, Option]()
    for each in statements:
        name, leading = each.member, leader(backed)
        if name in hearings.to_ask_again:
            is_moved = each.vote and each.vote.option != backed.get(name)
            hearings.to_ask_again = hearings.to_ask_again - {name} if is_moved else set()
        elif name in backed and backed[name] != leading and not (each.vote and each.vote.option == leading):
            hearings.given[name] += 1
            hearings.to_ask_again = {other for other in backed if backed[other] == leading}
            hearings.is_pressing = leading in each.named or not each.named
        if each.vote and each.vote.option:
            backed[name] = each.vote.option
        elif each.vote:
            backed.pop(name, None)
    return hearings
