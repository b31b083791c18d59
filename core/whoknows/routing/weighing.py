"""Gathers all that is known about a turn: who is eligible, what plugins say, and the directory's view."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from whoknows.directory.assessment import Assessment
from whoknows.directory.decision import Bid
from whoknows.directory.features import Request
from whoknows.fold.names import FINISH
from whoknows.fold.prose import words_of
from whoknows.fold.turn import Form, Turn
from whoknows.plugins import Plugins
from whoknows.routing.declines import Suspicion, suspect_decline
from whoknows.routing.order import Situation, exclusions
from whoknows.routing.parts import hidden_part, unanswered
from whoknows.routing.replica import Replica
from whoknows.routing.words import stem, telling_words

_NEARLY_THE_SAME = 0.5  # a similarity. Further off, the risk already allows for a difference.


class Doubt(NamedTuple):
    """Why the directory's leader is not to be followed."""

    why: str
    is_risk: bool = False
    """Whether that is only because the tolerance does not stretch to it."""


class Scores(Mapping[str, float]):
    """Worked out when one is first read. A rule that reads only the names never waits for the encoder."""

    def __init__(self, choices: Sequence[str], assess: Callable[[], Assessment]) -> None:
        self._choices, self._assess = choices, assess

    def __getitem__(self, choice: str) -> float:
        return self._assess().scores[choice]

    def __contains__(self, choice: object) -> bool:
        return choice in self._choices

    def __iter__(self) -> Iterator[str]:
        return iter(self._choices)

    def __len__(self) -> int:
        return len(self._choices)


class Weigher:
    """It reads what the team knows, and changes nothing."""

    def __init__(self, replica: Replica, plugins: Plugins, *, shadow: bool) -> None:
        self._replica, self._plugins, self._shadow = replica, plugins, shadow
        profile = replica.profile
        self._members, self._telling = profile.members, telling_words(profile.members)
        of_team = profile.tolerance or 0
        self.tolerances: Mapping[str, float] = {FINISH: of_team} | {
            each.name: of_team if each.tolerance is None else each.tolerance for each in self._members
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
        suspicion = self._suspicion(turn, assessment)
        if doubt or suspicion or assessment.leader == FINISH:
            situation = replace(situation, bids=[*situation.bids, *self._unanswered(turn)])
        if not suspicion:
            return replace(situation, doubt=doubt.why, is_too_risky=doubt.is_risk) if doubt else situation
        return replace(
            situation,
            doubt=f"{turn.messages[-1].speaker} may have declined the request",
            if_declined=self._if_declined(situation),
            is_likely_declined=suspicion is Suspicion.LIKELY,
        )

    def doubt(self, turn: Turn, assessment: Assessment) -> Doubt | None:
        leader, tolerance = assessment.leader, self.tolerances[assessment.leader]
        if assessment.doubt:
            return Doubt(assessment.doubt)
        if leader in turn.conditions.needs_model:
            return Doubt(f"only the model can act on {leader} here")
        if not tolerance:
            return Doubt(f"the tolerance for {leader} is 0")
        if not self._replica.spending.allows(assessment.charge, tolerance, self.tolerances[FINISH]):
            return Doubt(f"{leader} is only {1 - assessment.risk:.0%} likely", is_risk=True)
        why = self._doubt_from_words(turn, assessment) if turn.form is Form.USER else None
        return Doubt(why) if why else None

    def reads_as_decline(self, turn: Turn) -> bool:
        assessment = self._replica.assess(Request.of(turn), (*turn.members, FINISH))
        return self._suspicion(turn, assessment) is Suspicion.LIKELY

    def _suspicion(self, turn: Turn, assessment: Assessment) -> Suspicion:
        replica = self._replica
        return suspect_decline(turn, assessment, replica.encoder.name, replica.features_as_written)

    def _doubt_from_words(self, turn: Turn, assessment: Assessment) -> str | None:
        text, leader = self._replica.stripped(Request.of(turn)).whole, assessment.leader
        if self._may_be_opposite(text, assessment):
            return (
                f"the request has a word of {assessment.best_described}'s description that is new to {leader}"
            )
        return hidden_part(text, leader, self._assess_part(turn), whole=turn.whole)

    def _may_be_opposite(self, text: str, assessment: Assessment) -> bool:
        """To an encoder, "turn off" is much like "turn on". A description can tell them apart."""
        leader, rival = assessment.leader, assessment.best_described
        if rival == leader or assessment.nearness(leader) < _NEARLY_THE_SAME:
            return False
        words = {word for word in words_of(text) if self._telling.get(stem(word)) == rival}
        with self._replica.directory() as directory:
            return not all(directory.has_had_word(leader, word) for word in words)

    def _unanswered(self, turn: Turn) -> Iterator[Bid]:
        task = ""
        if turn.task and turn.replies:
            task = self._replica.stripped(Request.of(turn.until(turn.messages.index(turn.task)))).whole
        return unanswered(turn, task, self._assess_part(turn))

    def _assess_part(self, turn: Turn) -> Callable[[str], Assessment]:
        return lambda part: self._replica.assess(Request.about(part), turn.members, turn)

    def _if_declined(self, situation: Situation) -> Situation | None:
        reply = situation.turn.messages[-1]
        turn = situation.turn.with_declines({reply.number})
        if not (choices := tuple(name for name in situation.choices if name not in (*turn.refusals, FINISH))):
            return None
        excluded = dict.fromkeys(turn.refusals, "declined this request") | {**situation.excluded}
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
        in_shadow = self._shadow or self._replica.is_paused
        excluded = exclusions(turn, candidates, vetoes, pass_over=not in_shadow)
        choices = tuple(name for name in turn.members if name not in excluded)
        choices += (FINISH,) if can_finish else ()
        assess = cache(lambda: self._replica.assess(Request.of(turn), choices))
        shown = {"turn": turn, "scores": Scores(choices, assess), "standing": self._replica}
        bids, bid_faults = self._plugins.gather("whoknows_bid", Bid, **shown) if choices else ([], [])
        stops, stop_faults = self._plugins.texts("whoknows_stop", turn=turn) if can_finish else ([], [])
        bids, stop = [bid for bid in bids if _is_sound(bid, turn)], next(iter(stops), None)
        notes = (*bid_faults, *stop_faults)
        if self._replica.is_paused:
            notes += ("the team is paused",)
        return Situation(turn, self._members, excluded, choices, bids, stop, notes, in_shadow), assess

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
