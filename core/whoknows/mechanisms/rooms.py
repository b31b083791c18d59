"""What a team needs to reach a decision: evidence before positions, an end, and nobody talking it down."""

from collections import Counter
from collections.abc import Iterator, Mapping

from whoknows import Bid, Turn, hookimpl
from whoknows.mechanisms import checks
from whoknows.mechanisms.claims import ASK_FOR_EVIDENCE, ASK_FOR_POSITION, Claim
from whoknows.mechanisms.discussion import PANEL, least_heard, positions, turns_taken, waiting
from whoknows.mechanisms.dissent import Dissent
from whoknows.mechanisms.knows import Knows

_LONGEST_OPENING = 10
_POLLED_UNTIL = 3  # turns, after which a member who names no option is left to the selector
_FREE_TURNS = 3


class Opening:
    """Asks members for evidence, the least heard first, before anyone takes a position.

    Args:
        turns: How long the opening lasts. By default a turn for each member, and at most ten.
        smallest_team: A team with fewer members has no opening.
    """

    def __init__(self, turns: int | None = None, *, smallest_team: int = 1) -> None:
        self._smallest_team = checks.count(smallest_team, "smallest_team")
        self._turns = None if turns is None else checks.count(turns, "An opening's turns")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        taken = turns_taken(turn)
        due = [name for name in waiting(turn, scores) if self._turns or not taken[name]]
        is_held = len(turn.members) >= self._smallest_team
        if is_held and due and taken.total() < (self._turns or _LONGEST_OPENING):
            yield Claim.OPENING.by(least_heard(turn, due))

    @hookimpl
    def whoknows_brief(self, bid: Bid | None) -> str | None:
        return ASK_FOR_EVIDENCE if Claim.OPENING.won(bid) else None


class Quorum:
    """Asks members for their positions, and ends the discussion once enough back the same option.

    Args:
        size: How many are enough. By default a majority of the team, and at most five.
    """

    def __init__(self, size: int | None = None) -> None:
        self._size = None if size is None else checks.count(size, "A quorum")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        decided, taken = positions(turn), turns_taken(turn)
        due = [name for name in waiting(turn, scores) if name not in decided and taken[name] < _POLLED_UNTIL]
        # The poll goes on past a quick majority, or the one member who knows better would not be asked.
        if due and (len(decided) < PANEL or not self.whoknows_stop(turn)):
            yield Claim.VOTE.by(least_heard(turn, due))

    @hookimpl
    def whoknows_brief(self, bid: Bid | None) -> str | None:
        return ASK_FOR_POSITION if Claim.VOTE.won(bid) else None

    @hookimpl
    def whoknows_stop(self, turn: Turn) -> str | None:
        votes = Counter(positions(turn).values())
        for option, backers in votes.most_common(1):
            size = self._size or min(len(turn.members) // 2 + 1, PANEL)
            if backers >= size and 2 * backers > votes.total():
                return f"{backers} of {len(turn.members)} members back {option}"
        return None


class FairShare:
    """Gives the floor to the least heard while one member has had more than `share` of the turns."""

    def __init__(self, share: float = 0.4) -> None:
        self._share = checks.amount(share, "A share of the turns", below=1)

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        taken = turns_taken(turn)
        # In a pair, half of the turns is no dominance.
        most = max(_FREE_TURNS, self._share * taken.total(), taken.total() / len(turn.members) + 1)
        others = [name for name in waiting(turn, scores) if taken[name] <= most]
        if others and max(taken.values(), default=0) > most:
            yield Claim.FAIR_SHARE.by(least_heard(turn, others))


def room(*, opening: int | None = None, quorum: int | None = None) -> list[object]:
    """The plugins for a team that must choose between options: `Team(members, plugins=room())`.

    A team that is polled whole has no opening unless `opening` gives its turns. Its dissenters are heard
    anyway, and when nothing is hidden an opening costs it the independence of its votes.
    """
    first = Opening(smallest_team=PANEL + 1) if opening is None else Opening(opening)
    return [first, Quorum(quorum), Dissent(), FairShare(), Knows()]
