"""Gathers all that is known about a turn: who is eligible, what plugins say, and the directory's view."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from whoknows.directory.assessment import Assessment
from whoknows.directory.decision import Bid
from whoknows.directory.features import Request
from whoknows.fold.names import FINISH
from whoknows.fold.turn import Form, Turn
from whoknows.plugins import Plugins
from whoknows.routing.declines import Suspicion, suspect_decline
from whoknows.routing.order import Situation, exclusions
from whoknows.routing.parts import hidden_part, unanswered
from whoknows.routing.replica import Replica
from whoknows.routing.scores import Scores

# Features hold no numbers, so no evidence can tell on which side of a threshold a request lies.
_THRESHOLD = re.compile(
    r"""(?: [$€£¥<>≤≥]=?\ ?\d | \d\ ?(?:[$€£¥]|usd|eur|dollar|euro|or\ (?:more|less|above|below))
          | \b(?:over|above|under|below|than|exceed\w*|at\ (?:least|most)|up\ to|beyond)\ \d[\d,.]*+
            (?!\ (?:words|sentences|characters|tokens|lines|paragraphs|years\ of)) )""",
    re.IGNORECASE | re.VERBOSE,
)


class Weigher:
    """It reads the team's replica, and changes nothing."""

    def __init__(self, replica: Replica, plugins: Plugins, *, shadow: bool) -> None:
        self._replica, self._plugins, self._shadow = replica, plugins, shadow
        profile = replica.profile
        self._members = profile.members
        told = profile.instructions, *(each.description for each in self._members)
        self._goes_by_amount = any(map(_THRESHOLD.search, told))
        own = {each.name: each.tolerance for each in self._members if each.tolerance is not None}
        self.tolerances: Mapping[str, float] = {
            name: own.get(name, profile.tolerance or 0) for name in (*(m.name for m in self._members), FINISH)
        }

    def rules(self, turn: Turn, candidates: Collection[str] | None, can_finish: bool) -> Situation:
        """The situation as far as eligibility and plugins go."""
        return self._bidding(turn, candidates, can_finish)[0]

    def weigh(self, turn: Turn, candidates: Collection[str] | None, can_finish: bool) -> Situation:
        """The whole situation."""
        situation, assess = self._bidding(turn, candidates, can_finish)
        if len(situation.choices) < 2:
            return situation
        situation = replace(situation, assessment=(assessment := assess()))
        if situation.decisive_bid or situation.stop:
            return situation
        doubt = self.doubt(turn := situation.turn, assessment)
        suspicion = suspect_decline(turn, assessment, self._replica.encoder.name, self._replica.features)
        if doubt or suspicion or assessment.leader == FINISH:
            situation = replace(situation, bids=[*situation.bids, *unanswered(turn, self._assess_part(turn))])
        if not suspicion:
            return replace(situation, doubt=doubt)
        return replace(
            situation,
            doubt=f"{turn.messages[-1].speaker} may have declined the request",
            if_declined=self._if_declined(situation),
            is_likely_declined=suspicion is Suspicion.LIKELY,
        )

    def doubt(self, turn: Turn, assessment: Assessment) -> str | None:
        """Why the directory's leader is not to be followed, if it is not."""
        leader = assessment.leader
        if assessment.doubt:
            return assessment.doubt
        if leader in turn.conditions.needs_model:
            return f"only the model can act on {leader} here"
        if (
            self._goes_by_amount
            and turn.task
            and any(map(str.isdigit, turn.task.text))
            and turn.form is Form.USER
        ):
            return "the team goes by amounts, which only the selector can compare"
        if not (tolerance := self.tolerances[leader]):
            return f"the tolerance for {leader} is 0"
        if not self._replica.allowance.allows(assessment.risk, tolerance):
            return f"{leader} is only {assessment.scores[leader]:.0%} likely"
        return hidden_part(turn, leader, self._assess_part(turn))

    def _assess_part(self, turn: Turn) -> Callable[[str], Assessment]:
        return lambda part: self._replica.assess(Request.about(part), turn.members)

    def _if_declined(self, situation: Situation) -> Situation | None:
        reply = situation.turn.messages[-1]
        turn = situation.turn.with_declines({reply.number})
        if not (choices := tuple(name for name in situation.choices if name not in (*turn.refusals, FINISH))):
            return None
        excluded = dict.fromkeys(turn.refusals, "refused this request") | {**situation.excluded}
        assessment = self._replica.assess(Request.of(turn), choices)
        return replace(
            situation, turn=turn, excluded=excluded, choices=choices, bids=(), assessment=assessment
        )

    def _bidding(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool
    ) -> tuple[Situation, Callable[[], Assessment]]:
        """Also returns a way to get the directory's view just once, since a bid hook may want it first."""
        if vetoes := dict(self._vetoes(turn)):
            turn = replace(turn, vetoed=frozenset(vetoes))
        excluded = exclusions(turn, candidates, vetoes, pass_over=not self._shadow)
        choices = (*(name for name in turn.members if name not in excluded), *[FINISH] * can_finish)
        assess = cache(lambda: self._replica.assess(Request.of(turn), choices))
        shown = {"turn": turn, "scores": Scores(choices, assess), "standing": self._replica}
        bids, bid_faults = self._plugins.gather("whoknows_bid", Bid, **shown) if choices else ([], [])
        stops, stop_faults = self._plugins.texts("whoknows_stop", turn=turn) if can_finish else ([], [])
        bids, stop = [bid for bid in bids if _is_sound(bid, turn)], next(iter(stops), None)
        notes = (*bid_faults, *stop_faults)
        return Situation(turn, self._members, excluded, choices, bids, stop, notes), assess

    def _vetoes(self, turn: Turn) -> Iterator[tuple[str, str]]:
        for name in turn.members if self._plugins.implement("whoknows_veto") else ():
            for result in self._plugins.ask("whoknows_veto", member=name, turn=turn):
                if result.error or result.value:
                    why = f"it failed ({type(result.error).__name__})" if result.error else result.value
                    yield name, f"vetoed by {result.plugin}" + (f": {why}" if isinstance(why, str) else "")
                    break


def _is_sound(bid: Bid, turn: Turn) -> bool:
    is_number = isinstance(bid.strength, int | float) and math.isfinite(bid.strength)
    return is_number and isinstance(bid.reason, str) and bid.member in turn.members
