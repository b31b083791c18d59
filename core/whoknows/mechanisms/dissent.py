"""A member who stands against the rest may know something that they do not."""

from collections import Counter
from collections.abc import Iterator, Mapping

from whoknows import Bid, Turn, hookimpl
from whoknows.mechanisms import checks
from whoknows.mechanisms.claims import ASK_FOR_EVIDENCE, ASK_FOR_POSITION, Claim
from whoknows.mechanisms.discussion import least_heard, position_in, positions, statements, waiting


class Dissent:
    """Asks the minority for its evidence, and then has the majority think again.

    Args:
        turns: How many turns the minority gets on one request, between them.
    """

    def __init__(self, turns: int = 2) -> None:
        self._turns = checks.count(turns, "The turns for dissent")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        backed = positions(turn)
        if not (decided := [name for name in waiting(turn, scores) if name in backed]):
            return
        [(leader, _)] = Counter(backed.values()).most_common(1)
        hearings = _further_turns(turn)[: self._turns]
        if len(hearings) < self._turns and (minority := [name for name in decided if backed[name] != leader]):
            yield Claim.DISSENT.by(least_heard(turn, minority))
        elif hearings:
            since = {each.speaker for each in statements(turn) if each.number >= hearings[-1]}
            if majority := [name for name in decided if backed[name] == leader and name not in since]:
                yield Claim.SECOND_THOUGHTS.by(least_heard(turn, majority))

    @hookimpl
    def whoknows_brief(self, bid: Bid | None) -> str | None:
        if Claim.DISSENT.won(bid):
            return ASK_FOR_EVIDENCE
        return ASK_FOR_POSITION if Claim.SECOND_THOUGHTS.won(bid) else None


def _further_turns(turn: Turn) -> list[int]:
    """The numbers of the messages from members who had already taken a position."""
    decided, numbers = set[str | None](), []
    for message in statements(turn):
        if message.speaker in decided:
            numbers.append(message.number)
        elif position_in(message.text):
            decided.add(message.speaker)
    return numbers
