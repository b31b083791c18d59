"""The floor goes first to whoever has been cited on requests like this one."""

from collections.abc import Iterator, Mapping

from whoknows import Bid, Standing, Turn, hookimpl
from whoknows.mechanisms import checks
from whoknows.mechanisms.claims import ASK_FOR_EVIDENCE, ASK_FOR_POSITION, Claim
from whoknows.mechanisms.credit import KNOWN, EarnsCredit
from whoknows.mechanisms.discussion import PANEL, positions, turns_taken, waiting
from whoknows.mechanisms.recall import PerRequest


class Knows(EarnsCredit):
    """Asks the best credited members first for their facts, and first for their positions.

    Args:
        experts: How many members may be favoured on one request.
    """

    def __init__(self, *, experts: int = 2) -> None:
        self._most = checks.count(experts, "experts")
        # Credit is read once, or the discussion itself would make experts of those who spoke early.
        self._credit: PerRequest[Mapping[str, float]] = PerRequest()

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        if not (task := turn.task) or not waiting(turn, scores):
            return
        credit = self._credit.get(standing, turn, lambda: standing.credit(task.text))
        taken, decided = turns_taken(turn), positions(turn)
        # A fact that is missed now can still turn a small team's vote. A large team's is slow to turn.
        hearings = 1 if len(turn.members) <= PANEL else 2
        for name in sorted(credit, key=credit.__getitem__, reverse=True)[: self._most]:
            if credit[name] >= KNOWN and name not in decided and taken[name] <= hearings:
                yield (Claim.KNOWS if taken[name] < hearings else Claim.EXPERT_VOTE).by(name, credit[name])

    @hookimpl
    def whoknows_brief(self, bid: Bid | None) -> str | None:
        if Claim.KNOWS.won(bid):
            return ASK_FOR_EVIDENCE
        return ASK_FOR_POSITION if Claim.EXPERT_VOTE.won(bid) else None
