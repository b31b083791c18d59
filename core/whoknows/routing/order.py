"""The order in which a turn is decided. The first step that settles it has the last word.

1. Eligibility.
2. Facts of the turn: a tool call goes to its executor, a hand-off to its target. After those, a
   plugin's rule: a decisive bid, or else a stop.
3. The directory, if it is sure and no strong bid points elsewhere.
4. The selector, which is also asked about a small share of the directory's turns.

Nothing here calls the selector. `settle` returns an `Unsettled`, and the caller brings the pick back to it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from whoknows.directory.assessment import Assessment
from whoknows.directory.decision import Bid, Candidate, Cost, Decision, Reason
from whoknows.fold.names import FINISH
from whoknows.fold.prose import read_prose
from whoknows.fold.turn import Form, Turn
from whoknows.lazy import lazy
from whoknows.members import Member
from whoknows.routing.bids import ADDRESSED, STRONG
from whoknows.routing.parts import POSSIBLE, UNANSWERED
from whoknows.routing.stopping import stall

_KNOWS = 0.8  # The strength of the bid that a score of 1 makes.


def exclusions(
    turn: Turn, candidates: Collection[str] | None, vetoes: Mapping[str, str], *, pass_over: bool
) -> dict[str, str]:
    """Why each member that is not eligible is not."""
    excluded = {
        name: "not a candidate" for name in turn.members if candidates is not None and name not in candidates
    }
    excluded |= vetoes
    declined = {name: "declined this request" for name in turn.refusals if pass_over}
    # Once all have declined, somebody must be named all the same.
    return declined | excluded if set(turn.members) - excluded.keys() - declined.keys() else excluded


@dataclass(frozen=True)
class Situation:
    """All that is known about a turn."""

    turn: Turn
    members: Sequence[Member]
    excluded: Mapping[str, str]
    choices: tuple[str, ...]
    """The eligible members, and FINISH if the conversation may end."""
    bids: Sequence[Bid]
    stop: str | None
    """Why a plugin says that the conversation is over."""
    notes: tuple[str, ...]
    in_shadow: bool = False
    """Whether the selector decides in any case, as in shadow mode or while the team is paused."""
    opened_at: float = 0.0
    """When the decision was asked for, in seconds since the epoch."""
    assessment: Assessment | None = None
    doubt: str | None = None
    """Why the directory is not sure."""
    is_too_risky: bool = False
    """Whether that is only because the tolerance does not stretch to this turn."""
    audit_chance: float = 0.0
    """With which the selector is asked, if the directory is sure."""
    is_audited: bool = False
    is_trial: bool = False
    """Whether declines and ratings are set aside on this turn, so that the selector's pick stands."""
    if_declined: "Situation | None" = None
    """Where the last reply may be a decline: the situation if it is one."""
    is_likely_declined: bool = False
    spent: Cost | None = None
    """What the selector took to answer plugins' questions on this turn."""

    @property
    def decisive_bid(self) -> Bid | None:
        bids = (bid for bid in self.bids if bid.decisive and bid.member in self.choices)
        return max(bids, key=lambda bid: bid.strength, default=None)

    @property
    def is_special(self) -> bool:
        """Whether the pick may rest on more than the request's subject, and so says nothing of who knows."""
        names_member = self.turn.form is Form.USER and any(bid.reason == ADDRESSED for bid in self.bids)
        return bool(self.turn.caveat) or names_member

    @property
    def withheld(self) -> tuple[str, ...]:
        """The choices that the selector does not have. One who declined was on offer."""
        offered = {*self.choices, *self.turn.refusals}
        return tuple(name for name in (*self.turn.members, FINISH) if name not in offered)

    def is_corrected(self, member: str) -> bool:
        """Whether a person has said that `member` is the wrong one for such a request."""
        overruled = self.assessment and self.assessment.overruled.get(member)
        return bool(overruled and overruled.by_person)

    def ruling(self) -> Decision | None:
        if bid := self.decisive_bid:
            return self.decision(bid.member, Reason.RULE, f"{bid.member} has a decisive bid ({bid.reason})")
        return self.decision(None, Reason.RULE, self.stop) if self.stop else None

    def picked(self, pick: str, choice: str) -> Decision:
        """`choice` is the selector's `pick`, or the member to whom that gives way."""
        if choice == pick:
            return self.decision(choice, Reason.SELECTOR, self.doubt)
        why = f"the selector picked {pick}, who was wrong for like requests"
        return self.decision(choice, Reason.OUTCOME, self.doubt, why)

    def decision(self, choice: str | None, reason: Reason, *notes: str | None) -> Decision:
        sure = reason not in (Reason.SELECTOR, Reason.OUTCOME, Reason.FALLBACK, Reason.BID)
        member = None if choice == FINISH else choice
        return Decision(member, reason, sure, self.candidates, (*self.notes, *filter(None, notes)), self.turn)

    @lazy
    def candidates(self) -> tuple[Candidate, ...]:
        alone = dict.fromkeys(self.choices, 1.0) if len(self.choices) == 1 else {}
        scores, clues = (self.assessment.scores, self.assessment.clues) if self.assessment else (alone, {})
        bids: dict[str, tuple[Bid, ...]] = {}
        for bid in self.bids:
            bids[bid.member] = (*bids.get(bid.member, ()), bid)
        candidates = (
            Candidate(
                name, scores.get(name, 0.0), clues.get(name, ()), bids.get(name, ()), self.excluded.get(name)
            )
            for name in self.turn.members
        )
        return tuple(sorted(candidates, key=lambda each: (each.excluded is not None, -each.score)))


@dataclass(frozen=True, slots=True)
class Pick:
    """The selector's answer to a turn."""

    choice: str
    cost: Cost = field(default_factory=Cost)
    stands: bool = False
    """Whether it has been acted on, and can no longer give way."""
    says_declined: bool = False
    needs_model: bool = False
    slipped: bool | None = None
    """If the selector was asked again: whether it changed its answer."""


@dataclass(frozen=True, slots=True)
class Unsettled:
    """A turn for the selector."""

    situation: Situation
    alone: Decision
    """What whoknows would decide by itself. Unless it is sure, that is the best bid."""
    in_shadow: bool = False
    """Whether only shadow mode or a pause makes this a question."""

    @property
    def sure_of(self) -> str:
        """The choice that the selector's pick is a check on, if there is one.

        The selector hears nothing of ratings, so this is the directory's leader even where they replace it.
        """
        if not self.alone.sure:
            return ""
        return self.alone.replaced or self.alone.member or FINISH

    def answered(self, pick: str, choice: str) -> Decision:
        """As `Situation.picked`, unless the pick was a check on a sure turn."""
        if choice != pick or not self.sure_of:
            return self.situation.picked(pick, choice)
        note = f"alone, whoknows would have chosen {self.alone.member or FINISH}"
        if self.alone.replaced:
            note += f", since {self.alone.replaced} is rated poorly on like requests"
        decision = self.situation.decision(choice, Reason.AUDIT, note)
        return replace(decision, sure=choice == self.sure_of)


def settle(situation: Situation) -> Decision | Unsettled:
    turn, choices = situation.turn, situation.choices
    if not choices or choices == (FINISH,):
        return situation.decision(None, Reason.NOBODY)
    if executor := _executor(situation):
        return situation.decision(executor, Reason.TOOL)
    if len(choices) == 1:
        return situation.decision(choices[0], Reason.ONLY)

    if FINISH in choices and (why := _dead_end(situation)):
        settled = situation.decision(None, Reason.NO_PROGRESS, why)
    # A host's own prompt may forbid the very member to whom a colleague hands over.
    elif turn.handoff in choices and not (turn.conditions.must_ask or turn.conditions.prompt):
        settled = situation.decision(turn.handoff, Reason.HANDOFF)
    elif (ruling := situation.ruling()) and not (ruling.member and turn.conditions.must_ask):
        settled = ruling
    elif doubt := turn.caveat or situation.doubt or stall(turn) or _rival_bid(situation):
        is_too_risky = situation.is_too_risky and not turn.caveat
        situation = replace(situation, is_too_risky=is_too_risky, doubt=f"the directory is unsure: {doubt}")
        return Unsettled(situation, situation.decision(_best_bid(situation), Reason.BID, situation.doubt))
    else:
        assert situation.assessment
        settled = situation.decision(situation.assessment.leader, Reason.DIRECTORY)
        if situation.is_audited:
            return Unsettled(situation, settled)
    return Unsettled(situation, settled, in_shadow=True) if situation.in_shadow else settled


def _executor(situation: Situation) -> str | None:
    if not situation.turn.messages or not (last := situation.turn.messages[-1]).calls:
        return None
    able = [m.name for m in situation.members if m.name in situation.choices and {*last.calls} <= {*m.tools}]
    if last.speaker in able:
        return last.speaker
    scores = situation.assessment.scores if situation.assessment else {}
    return max(able, key=lambda name: scores.get(name, 0), default=None)


def _dead_end(situation: Situation) -> str | None:
    if set(situation.choices) <= {FINISH, *situation.turn.refusals}:
        return "every eligible member declined the request"
    # A rule that calls on somebody else knows better than a count of declines.
    return None if situation.turn.refusals and situation.decisive_bid else stall(situation.turn)


def _rival_bid(situation: Situation) -> str | None:
    leader = situation.assessment and situation.assessment.leader
    for bid in situation.bids:
        # Any part of the request that is still open rules out finishing.
        binding = bid.strength >= STRONG or (leader == FINISH and bid.reason == UNANSWERED)
        if binding and bid.member != leader and (bid.member in situation.choices or leader == FINISH):
            return f"{bid.member} has a bid ({bid.reason})"
    return None


def _best_bid(situation: Situation) -> str:
    turn, choices = situation.turn, situation.choices
    declined = situation.if_declined
    if declined and situation.is_likely_declined and read_prose(turn.messages[-1].text).refuses:
        # With no selector to settle it, whoever seems to have declined is not asked again.
        passed_on = {*choices} - {each.speaker for each in turn.replies} - {FINISH}
        if passed_on:
            return _best_bid(replace(declined, choices=tuple(name for name in choices if name in passed_on)))
    scores = situation.assessment.scores if situation.assessment else {}
    strength = {name: _KNOWS * scores.get(name, 0.0) for name in choices}
    for bid in situation.bids:
        if bid.member in strength:
            strength[bid.member] += bid.strength
    if FINISH in strength:
        last = turn.messages[-1] if turn.messages else None
        answered = last and last.role != "user" and not (last.calls or last.failed or turn.refusals)
        is_open = any(bid.member in strength and bid.strength > POSSIBLE for bid in situation.bids)
        strength[FINISH] = float("inf") if answered and not is_open else -1
    return max(strength, key=strength.__getitem__)
