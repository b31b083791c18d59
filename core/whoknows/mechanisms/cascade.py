"""The cheapest member that is likely to succeed goes first, and a refusal or failure climbs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from whoknows import Bid, Message, Standing, Turn, UsageError, hookimpl
from whoknows.fold.prose import read_prose
from whoknows.fold.turn import Form
from whoknows.mechanisms import checks
from whoknows.mechanisms.claims import Claim
from whoknows.mechanisms.discussion import waiting
from whoknows.mechanisms.purse import Purse
from whoknows.mechanisms.recall import PerRequest

_WORTH = 20  # times the dearest call: enough to climb whenever there is hope
_OURS = 0.9  # of the directory's scores, for a request to be the cascade's and not another member's


class Cascade:
    """Chooses among members who do the same work at different prices.

    Args:
        costs: What a call to each of those members costs, in any unit.
        worth: What a right answer is worth in that unit. By default, twenty of the dearest calls.
        budget: What a request may cost on average, in place of `worth`.
        tries: The most members to try on one request. Pass 1 if a wrong answer would go unnoticed.
    """

    def __init__(
        self,
        costs: Mapping[str, float],
        *,
        worth: float | None = None,
        budget: float | None = None,
        tries: int = 3,
    ) -> None:
        if not isinstance(costs, Mapping) or len(costs) < 2:
            raise UsageError("A cascade needs the costs of at least two members: {'small': 1, 'large': 10}.")
        self._costs = {name: checks.amount(cost, f"The cost of {name}") for name, cost in costs.items()}
        cheapest, dearest = min(costs.values()), max(costs.values())
        self._worth = _WORTH * dearest if worth is None else checks.amount(worth, "worth")
        if budget is not None and worth is not None:
            raise UsageError("A budget sets the worth, so pass only one of them.")
        if budget is not None and checks.amount(budget, "budget") < cheapest:
            raise UsageError(
                f"A budget of {budget} cannot pay for the cheapest call, which costs {cheapest}."
            )
        self._purse = None if budget is None else Purse(budget, dearest)
        self._paid: PerRequest[set[str]] = PerRequest()
        self._tries = checks.count(tries, "tries")

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        if strangers := self._costs.keys() - set(turn.members):
            raise UsageError(f"The cascade has a cost for {min(strangers)!r}, who is not on the team.")
        if not (unsettled := self._unsettled(turn)):
            return
        request, tried = unsettled
        eligible = waiting(turn, scores)
        ours = [name for name in eligible if name in self._costs]
        is_contested = not tried and ours != eligible
        if is_contested and sum(scores[n] for n in ours) < _OURS * sum(scores[n] for n in eligible):
            return
        spent = max((self._costs[name] for name in tried), default=0)
        ladder = sorted(
            (n for n in ours if n not in tried and self._costs[n] >= spent), key=self._costs.__getitem__
        )
        if ladder and len(tried) < self._tries:
            rungs = [(self._costs[name], standing.chance(name, request.text)) for name in ladder]
            worth = self._purse.worth if self._purse else self._worth
            values = _values(rungs, worth, self._tries - len(tried))
            if not tried or max(values) > 0:  # Every request gets one try.
                yield Claim.CASCADE.by(ladder[values.index(max(values))])

    @hookimpl(specname="whoknows_brief")
    def whoknows_pay(self, member: str, turn: Turn, standing: Standing) -> None:
        """A bid may lose, or be only looked at. This hook is told who was chosen, on whatever grounds."""
        if self._purse and member in self._costs and (unsettled := self._unsettled(turn)):
            paid = self._paid.get(standing, turn, set)
            if member not in paid:
                self._purse.pay(self._costs[member], is_first_try=not paid and not unsettled[1])
                paid.add(member)

    @hookimpl
    def whoknows_stop(self, turn: Turn) -> str | None:
        """It binds only if there is no bid to climb. A user who has the last word is owed a reply."""
        _, tried = self._unsettled(turn) or (None, ())
        is_over = tried and turn.replies
        return f"{', '.join(tried)} did not succeed, and the cascade goes no higher" if is_over else None

    def _unsettled(self, turn: Turn) -> tuple[Message, list[str]] | None:
        """The request and who has failed at it, unless the last word is an answer that stands."""
        asked = [
            each
            for before, each in pairwise((None, *turn.messages))
            if each
            and each.role == "user"
            and not (before and before.speaker and read_prose(each.text).corrects)
        ]
        if not asked:
            return None
        last, since = turn.messages[-1], [each for each in turn.messages if each.number > asked[-1].number]
        failed = bool(turn.refusals) or turn.form is Form.FAILURE
        if last.role != "user" and not (last.role == "member" and last.speaker in self._costs and failed):
            return None
        tried = dict.fromkeys(each.speaker for each in since if each.role == "member")
        return asked[-1], [name for name in tried if name and name in self._costs]


def _values(rungs: Sequence[tuple[float, float]], worth: float, tries: int) -> list[float]:
    """For each (cost, chance), the gain to expect from starting there and climbing as far as pays."""
    values = [0.0] * len(rungs)
    for _ in range(min(tries, len(rungs))):
        values = [
            chance * worth - cost + (1 - chance) * max([0.0, *values[place + 1 :]])
            for place, (cost, chance) in enumerate(rungs)
        ]
    return values
