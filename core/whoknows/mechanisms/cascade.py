"""The cheapest member that is likely to succeed goes first, and a dearer one if it declines or fails."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

from whoknows import (
    Bid,
    Budget,
    Decision,
    Kind,
    Message,
    Standing,
    Team,
    Turn,
    UsageError,
    hookimpl,
    read_prose,
    read_traces,
)
from whoknows.mechanisms import checks
from whoknows.mechanisms.discussion import waiting
from whoknows.mechanisms.per_request import PerRequest, fingerprint
from whoknows.mechanisms.rules import Rule

_WORTH = 20  # times the dearest call: enough to climb whenever there is hope
_OURS = 0.9  # of the directory's scores, for a request to be the cascade's and not another member's
_SAVINGS = 15  # of the dearest calls: the savings at which an answer is worth e times as much
_MOST_SAVINGS = 5 * _SAVINGS  # so that a long run of cheap requests cannot pay for a long run of waste
# A member that is passed over for its record is tried on one request in 4 + 40 * (the share of a right
# answer's worth that the try is expected to lose).
_RETRY_ODDS, _RETRY_CAUTION = 4, 40


@dataclass
class _Account:
    """What a cascade keeps for each team that it serves."""

    budget: Budget | None
    requests: int = 0


class Cascade:
    """Chooses among members who do the same work at different prices.

    Every request gets one call. A further one is made only if its chance of success times `worth` exceeds its
    cost. When no call is left the conversation ends if it may, and otherwise the selector chooses. A member
    that is passed over for a poor record is still tried now and then. In a larger team, the cascade takes
    only the requests that are at least 90% likely to be for one of its members.

    A member's chance comes from feedback and marked declines on like requests. A delegation that names no
    coworker moves up too. Each step needs its own approval, and a denial, a timeout or an unknown outcome
    ends the attempt.

    With a `budget`, each request adds that much to a balance that starts at zero, and each call takes its
    cost out, whoever chose the member. Dear calls are paid from these savings.

    Args:
        costs: What a call to each of those members costs, in any unit.
        worth: What a right answer is worth in that unit. By default, twenty of the dearest calls.
        budget: What a request may cost on average, in place of `worth`. Savings and debts are kept in the
            team's store, so the budget holds across restarts and processes.
        tries: The most members to try on one request. Pass 1 if a wrong answer would go unnoticed.

    Raises:
        UsageError: There are fewer than two costs, a number is not above 0, both `worth` and `budget` are
            given, or the budget cannot pay for the cheapest call.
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
        cheapest, self._dearest = min(costs.values()), max(costs.values())
        self._worth = _WORTH * self._dearest if worth is None else checks.amount(worth, "worth")
        if budget is not None and worth is not None:
            raise UsageError("A budget sets the worth, so pass only one of them.")
        if budget is not None and checks.amount(budget, "budget") < cheapest:
            raise UsageError(
                f"A budget of {budget} cannot pay for the cheapest call, which costs {cheapest}."
            )
        self._allowance, self._tries = budget or 0, checks.count(tries, "tries")
        self._accounts: WeakKeyDictionary[Standing, _Account] = WeakKeyDictionary()
        self._called: PerRequest[set[str]] = PerRequest()

    @hookimpl
    def whoknows_team_opened(self, team: Team) -> None:
        name, limit = f"cascade {fingerprint(*sorted(self._costs))}", _MOST_SAVINGS * self._dearest
        self._accounts[team.standing] = _Account(team.budget(name, limit) if self._allowance else None)

    @hookimpl
    def whoknows_bid(self, turn: Turn, scores: Mapping[str, float], standing: Standing) -> Iterator[Bid]:
        if strangers := self._costs.keys() - set(turn.members):
            raise UsageError(f"The cascade has a cost for {min(strangers)!r}, who is not on the team.")
        if not (unanswered := self._unanswered(turn)):
            return
        request, tried = unanswered
        if len(tried) >= self._tries or not (names := self._untried(turn, scores, tried)):
            return
        account = self._accounts[standing]
        worth = self._worth_now(account)
        steps = [(self._costs[name], standing.chance(name, request.text)) for name in names]
        gains = _gains(steps, worth, self._tries - len(tried))
        if not tried:  # Every request gets one try.
            lot = int(fingerprint(turn.conversation, request.id, account.requests), 16) % 1000 / 1000
            # If failures move up, dearer members get calls anyway. Only cheaper ones then need the lot.
            rivals = steps if self._tries == 1 else steps[: gains.index(max(gains))]
            yield Rule.CASCADE.by(names[_first_try(rivals, gains, worth, lot)])
        elif max(gains) > 0:
            yield Rule.CASCADE.by(names[gains.index(max(gains))])

    @hookimpl
    def whoknows_decided(self, decision: Decision, turn: Turn, standing: Standing) -> None:
        """Charge the call, on whatever grounds its member was chosen. A request brings its allowance."""
        member, unanswered = decision.member or "", self._unanswered(turn)
        if member not in self._costs or not unanswered:
            return
        called, (_, tried) = self._called.get(standing, turn, set), unanswered
        if member in called:
            return
        account, income = self._accounts[standing], 0.0
        if not called and not tried:
            account.requests += 1
            income = self._allowance
        called.add(member)
        if account.budget:
            account.budget.add(income - self._costs[member])

    @hookimpl
    def whoknows_stop(self, turn: Turn) -> str | None:
        """A bid for a dearer member outranks this. If the user spoke last, somebody must still reply."""
        _, tried = self._unanswered(turn) or (None, ())
        is_over = tried and turn.replies
        return f"{', '.join(tried)} did not succeed, and the cascade goes no higher" if is_over else None

    def _worth_now(self, account: _Account) -> float:
        """It grows with the savings, so the first dear calls go to the requests that they help most."""
        if not account.budget:
            return self._worth
        return self._dearest * math.exp(account.budget.balance() / (_SAVINGS * self._dearest))

    def _untried(self, turn: Turn, scores: Mapping[str, float], tried: Sequence[str]) -> list[str]:
        """Who is left to try, the cheapest first. Nobody, if the request may be another member's."""
        eligible = waiting(turn, scores)
        ours = [name for name in eligible if name in self._costs]
        is_contested = not tried and ours != eligible
        if is_contested and sum(scores[n] for n in ours) < _OURS * sum(scores[n] for n in eligible):
            return []
        spent = max((self._costs[name] for name in tried), default=0)
        dearer = (name for name in ours if name not in tried and self._costs[name] >= spent)
        return sorted(dearer, key=self._costs.__getitem__)

    def _unanswered(self, turn: Turn) -> tuple[Message, list[str]] | None:
        """The request and who has failed at it, unless the last word is an answer that stands."""
        asked = _requests(turn)
        if not asked:
            return None
        last = turn.messages[-1]
        if last.role != "user" and not (last.speaker in self._costs and _has_failed(turn)):
            return None
        since = [each for each in turn.messages if each.number > asked[-1].number]
        tried = dict.fromkeys(each.speaker for each in since if each.role == "member")
        return asked[-1], [name for name in tried if name and name in self._costs]


def _requests(turn: Turn) -> list[Message]:
    """The user's messages, but for those that only tell a member that its answer was wrong."""
    complaints = {
        message.number
        for before, message in pairwise(turn.messages)
        if before.speaker and message.role == "user" and read_prose(message.text).corrects
    }
    return [each for each in turn.messages if each.role == "user" and each.number not in complaints]


def _has_failed(turn: Turn) -> bool:
    """Whether a member declined or failed in the last message. A wrong reading costs one more call."""
    last = turn.messages[-1]
    if last.role != "member" or last.calls:
        return False
    kinds = {trace.kind for trace in read_traces(turn) if trace.message == last}
    return bool(kinds & {Kind.DEFERRAL, Kind.OBJECTION}) or read_prose(last.text).refuses


def _gains(steps: Sequence[tuple[float, float]], worth: float, tries: int) -> list[float]:
    """For each (cost, chance), the gain to expect from starting there and climbing as far as pays."""
    gains = [0.0] * len(steps)
    for _ in range(min(tries, len(steps))):
        gains = [
            chance * worth - cost + (1 - chance) * max([0.0, *gains[place + 1 :]])
            for place, (cost, chance) in enumerate(steps)
        ]
    return gains


def _first_try(steps: Sequence[tuple[float, float]], gains: Sequence[float], worth: float, lot: float) -> int:
    """The place of the best member or, by `lot`, of one that would be the best if it always succeeded.

    Only a call can mend a member's record. Without these tries, early bad luck would bar it for good.
    """
    best = gains.index(max(gains))
    for place, (cost, _) in enumerate(steps):
        if place != best and worth - cost > gains[best]:
            lot -= 1 / (_RETRY_ODDS + _RETRY_CAUTION * (gains[best] - gains[place]) / worth)
            if lot < 0:
                return place
    return best
