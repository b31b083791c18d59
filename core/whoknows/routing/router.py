"""Takes one turn from start to finish: read, weigh, settle, learn, record. It never waits for a selector."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from whoknows.directory.decision import BEST_BID, Bid, Cost, Decision, Reason
from whoknows.directory.features import Request
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Turn
from whoknows.plugins import Plugins
from whoknows.routing.learner import learn_decline, learn_pick, read_messages
from whoknows.routing.order import Situation, Unsettled, settle
from whoknows.routing.parts import is_open_part
from whoknows.routing.replica import Replica
from whoknows.routing.weighing import Weigher
from whoknows.store import forks
from whoknows.store.journal import Estimate, Journal

# The share of sure turns that are audited: a few of all, and more of those that are closer calls.
_AUDITED, _AUDITED_BY_RISK = 0.008, 0.1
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
        fallback: str | None,
        notes: Sequence[str],
    ) -> None:
        self.replica, self.journal, self.plugins = replica, journal, plugins
        self.team = replica.profile.name
        self._shadow, self._fallback, self._notes = shadow, fallback, notes
        self._weigher = Weigher(replica, plugins, shadow=shadow)
        self._conversations: LRUCache[str, _Progress] = LRUCache(_CONVERSATIONS)

    def observe(self, turn: Turn) -> tuple[Turn, list[str]]:
        """Learn from the messages that are new. Returns the turn as it is then known, and what went wrong."""
        self.replica.refresh()
        progress, ids = self._progress(turn), [message.id for message in turn.messages]
        question = progress.left_to_host
        if question and (asked := question.situation.turn.messages[-1].id) in ids[:-1]:
            progress.left_to_host = None
            if (speaker := turn.messages[ids.index(asked) + 1].speaker) in question.situation.choices:
                self.answer(question, speaker, Cost(), stands=True)
        turn, start = self.replica.recall(turn), ids.index(progress.read) + 1 if progress.read in ids else 0
        faults = read_messages(turn, start, self.replica, self.plugins)
        progress.read = ids[-1] if ids else None
        return turn, faults

    def open(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, spent: Cost | None
    ) -> Decision | Unsettled:
        opened_at = time.time()
        turn, faults = self.observe(turn)
        situation = self._weigher.weigh(turn, candidates, can_finish)
        notes = _once(*self._notes, *self.replica.faults, *faults, *situation.notes)
        situation = replace(situation, notes=notes, opened_at=opened_at, spent=spent)
        outcome = settle(situation, audit=self._is_audited(situation), shadow=self._shadow)
        return self._record(situation, outcome, saved=True) if isinstance(outcome, Decision) else outcome

    def answer(
        self, question: Unsettled, pick: str, cost: Cost, *, stands: bool = False, says_declined: bool = False
    ) -> Decision:
        """Take the selector's pick. If it `stands`, it has been acted on, and can no longer give way."""
        situation = question.situation
        declined = situation.if_declined
        # One who has answered its part of a request may well disown the rest.
        has_own_part = any(bid.member == pick and is_open_part(bid) for bid in situation.bids)
        reads_so = says_declined or (situation.is_likely_declined and not has_own_part)
        if declined and pick in declined.choices and reads_so:
            choice, notes = pick, learn_decline(question, pick, self.replica, self.plugins)
            question = replace(
                question, situation=replace(declined, doubt=situation.doubt, notes=situation.notes)
            )
        else:
            choice = self._heir(situation, pick) or pick
            # A pick that gives way teaches nothing: the selector was wrong, and it never chose the heir.
            notes = learn_pick(question, pick, self.replica) if choice == pick else []
        agreed = choice == question.sure_of if question.sure_of else None
        decision = question.answered(pick, pick if stands or self._shadow else choice)
        decision = replace(decision, notes=_once(*decision.notes, *notes, *self.replica.faults))
        situation = replace(situation, turn=question.situation.turn)
        return self._record(
            situation, decision, cost, question.in_shadow, agreed, question.sure_of or None, pick
        )

    def guess(self, question: Unsettled) -> Decision:
        """Decide for a team that has no selector."""
        return self._record(question.situation, question.alone, saved=question.alone.sure)

    def fall_back(self, question: Unsettled, failure: str, cost: Cost) -> Decision | None:
        """Decide although the selector failed, if that takes no guess which the user has not chosen."""
        situation, alone = question.situation, question.alone
        may_guess = self._fallback == BEST_BID and BEST_BID not in situation.turn.members
        if (may_guess and not situation.turn.conditions.must_ask) or (alone.sure and not self._shadow):
            decision = replace(alone, notes=(*alone.notes, failure))
        elif self._fallback in situation.choices:
            decision = situation.decision(self._fallback, Reason.FALLBACK, situation.doubt, failure)
        else:
            return None
        return self._record(situation, decision, cost)

    def count(self, question: Unsettled, cost: Cost) -> Decision:
        """Record a call in which the selector made none of the choices."""
        situation = question.situation
        decision = situation.decision(None, Reason.SELECTOR, "the selector named no single eligible member")
        return self._record(situation, decision, cost)

    def leave_to_host(self, question: Unsettled) -> None:
        if question.situation.turn.messages:
            self._progress(question.situation.turn).left_to_host = question

    def ruling(self, turn: Turn, candidates: Collection[str] | None) -> Decision | None:
        return self._weigher.rules(turn, candidates, can_finish=True).ruling()

    def expert(self, turn: Turn) -> str | None:
        self.replica.refresh()
        assessment = self.replica.assess(Request.of(turn), turn.members)
        is_sure = not (self._weigher.doubt(turn, assessment) or self.replica.misses(assessment.leader))
        return assessment.leader if is_sure else None

    def briefing(self, turn: Turn, member: str, bid: Bid | None = None) -> tuple[str, list[str]]:
        """What plugins want `member` shown, and a note for each that failed."""
        texts, faults = self.plugins.texts(
            "whoknows_brief", member=member, turn=turn, bid=bid, standing=self.replica
        )
        return "\n\n".join(dict.fromkeys(texts)), faults

    def _is_audited(self, situation: Situation) -> bool:
        if self.replica.is_frozen or not (assessment := situation.assessment):
            return False
        # By a digest and not by chance, so that a run can be repeated.
        request = situation.turn.request
        lot = int(digest(next(self.replica.turns), request and request.text)[:8], 16) / 16**8
        return assessment.needs_audit or lot < _AUDITED + _AUDITED_BY_RISK * assessment.risk

    def _heir(self, situation: Situation, pick: str) -> str | None:
        """The member to whom `pick` gives way. Only a person can overrule it for one with no tolerance."""
        overruled = (
            situation.assessment and not situation.is_special and situation.assessment.overruled.get(pick)
        )
        if overruled and overruled.heir and (overruled.by_person or self._weigher.tolerances[overruled.heir]):
            return overruled.heir
        return None

    def _record(
        self,
        situation: Situation,
        decision: Decision,
        cost: Cost | None = None,
        saved: bool = False,
        agreed: bool | None = None,
        alone: str | None = None,
        pick: str | None = None,
    ) -> Decision:
        """`cost` is None if the selector was not asked. On a check, `alone` is whom whoknows had chosen."""
        turn = situation.turn
        is_weighed = cost is not None or decision.reason in (Reason.DIRECTORY, Reason.BID)
        assessment = situation.assessment if is_weighed else None
        if situation.spent:  # Such a turn has saved no call.
            cost, saved = situation.spent + (cost or Cost()), False
        if (alone or decision.member or FINISH) in turn.conditions.needs_model:
            saved = False
        conversation, spared = digest(turn.conversation), Estimate()
        if len(situation.choices) > 1 and not self.replica.is_frozen:
            if assessment:
                self.replica.note_turn(assessment, is_unchecked=decision.reason is Reason.DIRECTORY)
            spared = self.journal.note(
                conversation,
                decision,
                risk=assessment.risk if assessment else None,
                doubt=assessment.doubt if assessment else None,
                cost=cost,
                shadow=self._shadow,
                saved=saved,
                agreed=agreed,
                alone=alone,
                pick=pick,
                features=situation.assessment.features if situation.assessment else None,
            )
        self.plugins.emit(
            "decision",
            {
                "team": self.team,
                "conversation": conversation,
                "member": decision.member,
                "reason": decision.reason.value,
                "sure": decision.sure,
                "asked": cost is not None,
                "saved": saved,
                "agreed": agreed,
                "openedAt": situation.opened_at,
                "inputTokens": cost.input_tokens if cost else 0,
                "outputTokens": cost.output_tokens if cost else 0,
                "seconds": cost.seconds if cost else 0.0,
                "estimatedTokensSaved": spared.tokens,
                "estimatedSecondsSaved": spared.seconds,
            },
        )
        won = bid if (bid := situation.decisive_bid) and bid.member == decision.member else None
        if decision.member and self.plugins.implement("whoknows_brief"):
            briefing, faults = self.briefing(turn, decision.member, won)
            decision = replace(decision, briefing=briefing, notes=_once(*decision.notes, *faults))
        self.plugins.tell("whoknows_decided", decision=decision, turn=turn, bid=won, standing=self.replica)
        return decision

    def _progress(self, turn: Turn) -> _Progress:
        with forks.REGISTRY_LOCK:
            return self._conversations.setdefault(turn.conversation, _Progress())


def _once(*notes: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(notes))
