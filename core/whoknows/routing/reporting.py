"""Makes a decision known: to the ledger, the journal and the plugins."""

from dataclasses import dataclass, replace

from whoknows.directory.charges import Charge
from whoknows.directory.decision import Bid, Cost, Decision, Reason
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Turn
from whoknows.plugins import Plugins
from whoknows.routing.order import Situation, Unsettled
from whoknows.routing.replica import Replica
from whoknows.store.journal import Estimate, Journal, Report


@dataclass(frozen=True, slots=True)
class Asked:
    """A turn's call to the selector."""

    question: Unsettled
    cost: Cost
    pick: str | None = None
    """None if the call failed, or named nobody."""
    choice: str | None = None
    """The pick, or the member to whom outcomes would have it give way."""


class Reporter:
    def __init__(self, replica: Replica, journal: Journal, plugins: Plugins, *, shadow: bool) -> None:
        self._replica, self._journal, self._plugins = replica, journal, plugins
        self._shadow = shadow

    def report(self, situation: Situation, decision: Decision, asked: Asked | None = None) -> Decision:
        """Returns the decision, with what plugins want its member shown."""
        report, spared = self._summary(situation, decision, asked), Estimate()
        if len(situation.choices) > 1 and not self._replica.is_frozen:
            if report.charge:
                self._replica.spending.add(decision.id, report.charge)
            if situation.assessment and decision.reason is Reason.DIRECTORY:
                with self._replica.directory() as directory:
                    directory.note_choice(situation.assessment.leader, situation.assessment.features)
            spared = self._journal.note(decision, report)
        self._emit(situation, decision, report, spared)

        turn, bid = situation.turn, situation.decisive_bid
        won = bid if bid and bid.member == decision.member else None
        if decision.member and self._plugins.implement("whoknows_brief"):
            briefing, faults = self.briefing(turn, decision.member, won)
            decision = replace(decision, briefing=briefing).with_notes(*faults)
        self._plugins.tell("whoknows_decided", decision=decision, turn=turn, bid=won, standing=self._replica)
        return decision

    def briefing(self, turn: Turn, member: str, bid: Bid | None = None) -> tuple[str, list[str]]:
        """What plugins want `member` shown, and a note for each that failed."""
        texts, faults = self._plugins.texts(
            "whoknows_brief", member=member, turn=turn, bid=bid, standing=self._replica
        )
        return "\n\n".join(dict.fromkeys(texts)), faults

    def _summary(self, situation: Situation, decision: Decision, asked: Asked | None) -> Report:
        assessment, wording = situation.assessment, self._replica.wording(situation.turn)
        alone = asked.question.sure_of if asked and asked.pick else ""
        agreed = asked.choice == alone if asked and alone else None
        cost = asked.cost if asked else None
        saved = bool(self._shadow and asked.pick and asked.question.in_shadow) if asked else decision.sure
        if situation.spent:  # Plugins' questions were put to the selector.
            cost, saved = situation.spent + (cost or Cost()), False
        if (alone or decision.member or FINISH) in situation.turn.conditions.needs_model:
            saved = False
        is_weighed = asked or decision.reason in (Reason.DIRECTORY, Reason.BID)
        return Report(
            conversation=digest(situation.turn.conversation),
            risk=assessment.risk if assessment and is_weighed else None,
            doubt=assessment.doubt if assessment and is_weighed else None,
            charge=_charge(
                situation, asked.question.alone if asked else decision, agreed, shadow=self._shadow
            ),
            cost=cost,
            shadow=self._shadow,
            saved=saved,
            agreed=agreed,
            alone=alone or None,
            pick=asked.pick if asked else None,
            features=assessment.features if assessment else None,
            wording=self._replica.profile.wording,
            prompt=wording.prompt,
            model=wording.model,
            progress=wording.progress,
        )

    def _emit(self, situation: Situation, decision: Decision, report: Report, spared: Estimate) -> None:
        cost = report.cost or Cost()
        self._plugins.emit(
            "decision",
            {
                "team": self._replica.profile.name,
                "conversation": report.conversation,
                "member": decision.member,
                "reason": decision.reason.value,
                "sure": decision.sure,
                "asked": report.cost is not None,
                "saved": report.saved,
                "agreed": report.agreed,
                "openedAt": situation.opened_at,
                "inputTokens": cost.input_tokens,
                "outputTokens": cost.output_tokens,
                "seconds": cost.seconds,
                "estimatedTokensSaved": spared.tokens,
                "estimatedSecondsSaved": spared.seconds,
            },
        )


def _charge(situation: Situation, alone: Decision, agreed: bool | None, *, shadow: bool) -> Charge | None:
    """`alone` is what whoknows would decide by itself. A turn that a fact or a rule settles has no charge."""
    if not situation.assessment or alone.reason not in (Reason.DIRECTORY, Reason.BID):
        return None
    charge = situation.assessment.charge
    if situation.turn.refusals:  # Its request has been counted once already.
        charge = charge._replace(is_relay=True)
    if alone.reason is Reason.BID:
        return charge if situation.is_too_risky else charge._replace(risk=None)
    if situation.in_shadow and agreed is None:  # It was neither taken nor checked.
        return None
    missed = None if agreed is None else not agreed
    is_paused = situation.in_shadow and not shadow
    chance = 1 if is_paused else situation.audit_chance  # A paused turn is certain to be checked.
    return charge._replace(audit_chance=chance, missed=missed, in_shadow=shadow)
