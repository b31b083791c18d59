"""What a team needs to reach a decision: evidence before positions, an end, and nobody talking it down."""

from collections.abc import Iterator, Mapping

from whoknows import Bid, Turn, hookimpl
from whoknows.mechanisms import checks
from whoknows.mechanisms.credit import Lines
from whoknows.mechanisms.discussion import debating, least_heard, statements, team_size, turns_taken, waiting
from whoknows.mechanisms.dissent import Dissent
from whoknows.mechanisms.knows import Knows
from whoknows.mechanisms.quorum import Quorum
from whoknows.mechanisms.rules import ASK_FOR_EVIDENCE, Rule

_LONGEST_OPENING = 3
_FREE_TURNS = 3


class Opening:
    """Asks members for evidence, the least heard first, before anyone takes a position.

    Args:
        turns: How long the opening lasts. By default it hears a majority of the members, and at most three.
            The poll that follows finds any others who know better, since they disagree.

    Raises:
        UsageError: `turns` is not a whole number above 0.
    """

    def __init__(self, turns: int | None = None) -> None:
        self._turns = None if turns is None else checks.count(turns, "An opening's turns")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        taken = turns_taken(turn)
        due = [name for name in debating(turn, scores) if self._turns or not taken[name]]
        if due and self._is_open(turn):
            yield Rule.OPENING.by(least_heard(turn, due))

    @hookimpl
    def whoknows_brief(self, turn: Turn, bid: Bid | None) -> str | None:
        """A member that another mechanism puts first must not start the voting either."""
        outranks = bid and bid.strength >= Rule.OPENING
        return ASK_FOR_EVIDENCE if outranks and self._is_open(turn) else None

    def _is_open(self, turn: Turn) -> bool:
        usual = min(team_size(turn) // 2 + 1, _LONGEST_OPENING)
        return len(statements(turn)) < (self._turns or usual)


class FairShare:
    """Gives the turn to the least heard member while another has had too many.

    Args:
        share: The part of the turns that one member may have, once it has had more than three.

    Raises:
        UsageError: `share` is not between 0 and 1.
    """

    def __init__(self, share: float = 0.4) -> None:
        self._share = checks.amount(share, "A share of the turns", below=1)

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float]) -> Iterator[Bid]:
        taken = turns_taken(turn)
        # In a pair, half of the turns is no dominance.
        most = max(_FREE_TURNS, self._share * taken.total(), taken.total() / len(turn.members) + 1)
        others = [name for name in waiting(turn, scores) if taken[name] <= most]
        if others and max(taken.values(), default=0) > most:
            yield Rule.FAIR_SHARE.by(least_heard(turn, others))


def room(*, opening: int | None = None, quorum: int | None = None, survey: bool = True) -> list[object]:
    """The plugins for a team that must choose between options: `Team(members, plugins=room())`.

    Five members are polled, or all in a smaller team, but not one whose evidence the others' votes already
    cite and whose own vote is not needed. A majority of the team ends the discussion. In a team of ten or
    more, five backers are enough if they are a majority of those who voted.

    The selector takes over if a member has had three turns and named no option, if the votes are split after
    all have been heard, after 48 messages, if the user's follow-up poses no new choice, and where one member
    is chosen for a whole task.

    Args:
        opening: How many turns are given to evidence before positions, as in `Opening`.
        quorum: How many members must agree, as in `Quorum`.
        survey: Whether a large team with no known expert polls all of its members, as in `Knows`.

    Returns:
        `Opening`, `Quorum`, `Dissent`, `FairShare`, `Knows` and `Lines`, in a new list.

    Raises:
        UsageError: `opening` or `quorum` is not a whole number above 0.
    """
    return [Opening(opening), Quorum(quorum), Dissent(), FairShare(), Knows(survey=survey), Lines()]
