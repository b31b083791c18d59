"""Takes one turn from start to finish: read, weigh, settle, learn, report. It never waits for a selector."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from whoknows.directory.assessment import Assessment
from whoknows.directory.charges import audit_chance
from whoknows.directory.decision import BEST_BID, Cost, Decision, Reason
from whoknows.directory.features import Request
from whoknows.directory.ratings import RETRIED
from whoknows.fold.names import FINISH
from whoknows.fold.turn import Turn
from whoknows.plugins import Plugins
from whoknows.routing.learner import learn_answer, learn_decline, learn_pick, learn_trial, read_messages
from whoknows.routing.order import Pick, Situation, Unsettled, settle
from whoknows.routing.parts import is_open_part
from whoknows.routing.replica import Replica
from whoknows.routing.reporting import Asked, Reporter
from whoknows.routing.stopping import stall
from whoknows.routing.weighing import Weigher
from whoknows.store.forks import lock_held_across_forks
from whoknows.store.journal import Journal

_CONVERSATIONS = 4096


@dataclass
class _Progress:
    """What is remembered of a conversation between turns. Losing it costs at most one pick."""

    read: str | None = None
    """The id of the last message whose traces are learned."""
    left_to_host: Unsettled | None = None


class Router:
    def __init__(
        self,
        replica: Replica,
        journal: Journal,
        plugins: Plugins,
        *,
        shadow: bool,
        preview: bool,
        fallback: str | None,
        notes: Sequence[str],
    ) -> None:
        self.replica, self.journal, self.plugins = replica, journal, plugins
        self.team, self.reporter = replica.profile.name, Reporter(replica, journal, plugins, shadow=shadow)
        self._shadow, self._fallback, self._notes = shadow, fallback, notes
        # A frozen team would never hear how a try went, and so would go on with it for ever.
        self._may_try = preview or not replica.is_frozen
        self._weigher = Weigher(replica, plugins, shadow=shadow)
        self._conversations: LRUCache[str, _Progress] = LRUCache(_CONVERSATIONS)
        self._lock = lock_held_across_forks()

    def observe(self, turn: Turn) -> tuple[Turn, list[str]]:
        """Learn from the messages that are new. Returns the turn as it is then known, and what went wrong."""
        self.replica.refresh()
        progress, ids = self._progress(turn), [message.id for message in turn.messages]
        question = progress.left_to_host
        if question and (asked := question.situation.turn.messages[-1].id) in ids[:-1]:
            progress.left_to_host = None
            if (speaker := turn.messages[ids.index(asked) + 1].speaker) in question.situation.choices:
                self.answer(question, Pick(speaker, stands=True))
        turn, start = self.replica.recall(turn), ids.index(progress.read) + 1 if progress.read in ids else 0
        faults = read_messages(turn, start, self.replica, self.plugins)
        # An older reply may be read again after a restart, and says nothing of how its member is now.
        for index in range(max(start, len(ids) - 2), len(ids)):
            learn_answer(turn.until(index), self.replica, self._weigher.reads_as_decline)
        progress.read = ids[-1] if ids else None
        return turn, faults

    def open(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, spent: Cost | None
    ) -> Decision | Unsettled:
        opened_at = time.time()
        turn, faults = self.observe(turn)
        situation = self._weigher.weigh(turn, candidates, can_finish)
        notes = tuple(dict.fromkeys((*self._notes, *self.replica.faults, *faults, *situation.notes)))
        situation = self._with_lots(replace(situation, notes=notes, opened_at=opened_at, spent=spent))
        outcome = settle(situation)
        if isinstance(outcome, Unsettled):
            if outcome.alone.reason is Reason.DIRECTORY:
                return replace(outcome, alone=self._by_ratings(situation, outcome.alone, Reason.DIRECTORY))
            return outcome
        if outcome.reason is Reason.DIRECTORY:
            outcome = self._by_ratings(situation, outcome, Reason.DIRECTORY)
        return self.reporter.report(situation, outcome)

    def may_be_slip(self, question: Unsettled, choice: str) -> bool:
        """Whether a pick against the leader is so unlikely that the selector should be asked again.

        Otherwise a selector that now and then answers at random would seem to disagree on every kind of turn.
        """
        situation, assessment = question.situation, question.situation.assessment
        is_audit = question.alone.reason is Reason.DIRECTORY
        if not assessment or not (is_audit or situation.is_too_risky):
            return False
        if (
            situation.in_shadow
            or self.replica.is_frozen
            or self._heir(situation, choice) == assessment.leader
        ):
            return False
        with self.replica.directory() as directory:
            return is_audit or assessment.risk < directory.surprises.slip_share

    def answer(self, question: Unsettled, pick: Pick) -> Decision:
        situation = question.situation
        if declined := _if_passed_on(situation, pick):
            return self._pass_on(question, declined, pick)
        choice = self._heir(situation, pick.choice)
        notes = learn_pick(situation, pick, choice, self.replica)
        is_corrected = situation.is_corrected(pick.choice)
        if pick.stands or situation.in_shadow or (situation.is_trial and not is_corrected):
            if choice != pick.choice and not is_corrected:
                learn_trial(situation.turn, pick.choice, self.replica)
            decision = question.answered(pick.choice, pick.choice)
        else:
            decision = self._by_ratings(situation, question.answered(pick.choice, choice), Reason.OUTCOME)
        decision = decision.with_notes(*notes, *self.replica.faults)
        return self.reporter.report(situation, decision, Asked(question, pick.cost, pick.choice, choice))

    def guess(self, question: Unsettled) -> Decision:
        """Decide for a team that has no selector."""
        return self.reporter.report(question.situation, question.alone)

    def fall_back(self, question: Unsettled, failure: str, cost: Cost) -> Decision | None:
        """Decide although the selector failed, if that takes no guess which the user has not chosen."""
        situation, alone = question.situation, question.alone
        may_guess = self._fallback == BEST_BID and BEST_BID not in situation.turn.members
        if (may_guess and not situation.turn.conditions.must_ask) or (alone.sure and not situation.in_shadow):
            decision = alone.with_notes(failure)
        elif self._fallback in situation.choices:
            decision = situation.decision(self._fallback, Reason.FALLBACK, situation.doubt, failure)
        else:
            return None
        return self.reporter.report(situation, decision, Asked(question, cost))

    def count(self, question: Unsettled, cost: Cost) -> Decision:
        """Record a call in which the selector made none of the choices."""
        situation = question.situation
        decision = situation.decision(None, Reason.SELECTOR, "the selector named no single eligible member")
        return self.reporter.report(situation, decision, Asked(question, cost))

    def leave_to_host(self, question: Unsettled) -> None:
        if question.situation.turn.messages:
            self._progress(question.situation.turn).left_to_host = question

    def ruling(self, turn: Turn, candidates: Collection[str] | None) -> Decision | None:
        return self._weigher.rules(turn, candidates, can_finish=True).ruling()

    def expert(self, turn: Turn) -> str | None:
        self.replica.refresh()
        assessment = self.replica.assess(Request.of(turn), turn.members)
        is_barred = self.replica.is_paused or turn.caveat
        if is_barred or assessment.is_suspect or self._weigher.doubt(turn, assessment):
            return None
        return self._stand_in(turn, assessment, assessment.leader, turn.members) or assessment.leader

    def _pass_on(self, question: Unsettled, declined: Situation, pick: Pick) -> Decision:
        """The last reply was a decline. As after `!defer`, the conversation ends if too many have."""
        choice = self._heir(declined, pick.choice) if declined.is_corrected(pick.choice) else pick.choice
        notes = learn_decline(question.situation, pick, choice, self.replica, self.plugins)
        stands = pick.stands or declined.in_shadow
        if not stands and FINISH in question.situation.choices and (why := stall(declined.turn)):
            decision = declined.decision(None, Reason.NO_PROGRESS, why)
        else:
            decision = declined.picked(pick.choice, pick.choice if stands else choice)
        decision = decision.with_notes(*notes, *self.replica.faults)
        return self.reporter.report(declined, decision, Asked(question, pick.cost, pick.choice, choice))

    def _with_lots(self, situation: Situation) -> Situation:
        """Each belief is now and then set aside: the directory's by an audit, an outcome's by a trial."""
        if self.replica.is_frozen or not (assessment := situation.assessment):
            return situation
        request = situation.turn.request
        audit_lot, trial_lot = self.replica.spending.draw(request.text if request else "")
        chance = 1 if assessment.is_suspect or assessment.recurs else audit_chance(assessment.risk)
        return replace(
            situation,
            is_audited=audit_lot < chance or trial_lot < assessment.trial_chance,
            audit_chance=chance + (1 - chance) * assessment.trial_chance,
            is_trial=trial_lot < (assessment.trial_chance or RETRIED),
        )

    def _heir(self, situation: Situation, pick: str) -> str:
        """`pick`, or whom it gives way to. Only a person can hand work to one with no tolerance."""
        if not situation.assessment or situation.is_special:
            return pick
        overruled = situation.assessment.overruled.get(pick)
        if not (overruled and overruled.heir) or overruled.heir in situation.turn.conditions.needs_model:
            return pick
        return overruled.heir if overruled.by_person or self._weigher.tolerances[overruled.heir] else pick

    def _by_ratings(self, situation: Situation, decision: Decision, reason: Reason) -> Decision:
        """`decision`, or one for another member if its own steadily fails such requests."""
        member, assessment = decision.member, situation.assessment
        if not (member and assessment) or situation.is_trial or situation.is_special:
            return decision
        if not (other := self._stand_in(situation.turn, assessment, member, situation.choices)):
            return decision
        decision = replace(decision, member=other, reason=reason, replaced=member)
        return decision.with_notes(f"{member} is rated poorly on like requests, so {other} is tried")

    def _stand_in(
        self, turn: Turn, assessment: Assessment, member: str, choices: Sequence[str]
    ) -> str | None:
        """Ratings take no work to or from a member with no tolerance, who is the selector's to choose."""
        with self.replica.directory() as directory:
            if not directory.ratings or not self._weigher.tolerances[member]:
                return None
            barred = {member, FINISH, *turn.conditions.needs_model}
            others = [name for name in choices if name not in barred and self._weigher.tolerances[name]]
            wording = self.replica.wording(turn)
            return directory.stand_in(assessment, member, others, wording, may_try=self._may_try)

    def _progress(self, turn: Turn) -> _Progress:
        with self._lock:
            return self._conversations.setdefault(turn.conversation, _Progress())


def _if_passed_on(situation: Situation, pick: Pick) -> Situation | None:
    """The situation after a decline, if the pick bears out that the last reply was one."""
    declined = situation.if_declined
    # One who has answered its part of a request may well disown the rest.
    has_own_part = any(bid.member == pick.choice and is_open_part(bid) for bid in situation.bids)
    reads_so = pick.says_declined or (situation.is_likely_declined and not has_own_part)
    if declined and reads_so and pick.choice in declined.choices:
        return replace(
            declined,
            doubt=situation.doubt,
            notes=situation.notes,
            opened_at=situation.opened_at,
            spent=situation.spent,
        )
    return None
