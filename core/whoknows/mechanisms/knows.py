"""The floor goes first to whoever has been cited on requests like this one."""

from collections.abc import Iterator, Mapping

from whoknows import Bid, Standing, Turn, hookimpl
from whoknows.fold.reader import is_idle
from whoknows.mechanisms import checks
from whoknows.mechanisms.claims import ASK_FOR_EVIDENCE, Claim
from whoknows.mechanisms.credit import KNOWN, EarnsCredit
from whoknows.mechanisms.discussion import positions, statements, turns_taken, waiting


class Knows(EarnsCredit):
    """Asks the best credited members for their facts, until each takes a position or runs dry.

    Args:
        experts: How many members may be heard this way on one request.
        turns: The most turns that each is given.
    """

    def __init__(self, *, experts: int = 2, turns: int = 2) -> None:
        self._experts, self._turns = checks.count(experts, "experts"), checks.count(turns, "turns")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        said, eligible = statements(turn), waiting(turn, scores)
        # Past this, credit comes from the discussion itself, and would favour whoever spoke early.
        if not turn.task or not eligible or len(said) >= self._experts * self._turns:
            return
        credit, taken = standing.credit(turn.task.text), turns_taken(turn)
        done = {*positions(turn), *(each.speaker for at, each in enumerate(said) if is_idle(each, said[:at]))}
        for name in sorted(credit, key=credit.__getitem__, reverse=True)[: self._experts]:
            if credit[name] >= KNOWN and name not in done and taken[name] < self._turns:
                yield Claim.KNOWS.by(name, credit[name])

    @hookimpl
    def whoknows_brief(self, bid: Bid | None) -> str | None:
        return ASK_FOR_EVIDENCE if Claim.KNOWS.won(bid) else None
