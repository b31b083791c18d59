"""Decides what a conversation, a pick and a person's word teach."""

import uuid

from whoknows.directory.decision import Reason
from whoknows.directory.features import Request
from whoknows.fold.names import FINISH
from whoknows.fold.traces import Kind, Trace
from whoknows.fold.turn import Form, Turn
from whoknows.plugins import Plugins
from whoknows.routing.order import Situation, Unsettled
from whoknows.routing.replica import Draft, Replica
from whoknows.routing.stopping import stall

_READ_KINDS = frozenset(Kind) - {Kind.PRIOR, Kind.PICK, Kind.DEFERRING_REPLY, Kind.CHANGE}
_UNFORESEEN = 0.02  # the score below which a member's pick is a surprise
_MISSES = 4  # conversations in a row. A selector that errs one time in ten does so once in a thousand tries.


def read_messages(turn: Turn, start: int, replica: Replica, plugins: Plugins) -> list[str]:
    """Learn the traces of the messages from `start` on. Returns a note for each plugin that failed."""
    drafts, found, faults = list[Draft](), list[tuple[Trace, Turn]](), list[str]()
    for index in range(start, len(turn.messages)):
        then = turn.until(index)
        message = then.messages[-1]
        traces, failed = plugins.gather("whoknows_traces", Trace, turn=then)
        faults += failed
        for trace in traces:
            if trace.kind in _READ_KINDS and trace.message in then.messages:
                drafts += _drafts(trace, then)
                found.append((trace, then))
        # A transfer's call, its result and the message that follows are one pick.
        if then.handoff and message.speaker and then.until(index - 1).handoff != then.handoff:
            drafts.append(Draft(Kind.PICK, then.handoff, then, message.key, by=message.speaker))
    if drafts and not replica.is_frozen:
        replica.learn(drafts)
        for trace, then in found:
            plugins.tell("whoknows_learned", trace=trace, turn=then)
    return faults


def learn_pick(question: Unsettled, member: str, replica: Replica) -> list[str]:
    """Learn that the selector's turn went to `member`. Returns a note if that shows a change in the team."""
    situation = question.situation
    # A reply that reads as a decline, and was passed on, must not become known as an answer.
    is_passed_on = situation.is_likely_declined and member != FINISH
    if not situation.assessment or is_passed_on or not _says_who_knows(situation):
        return []
    assessment = situation.assessment
    # Audits are few, so a familiar request that goes where nothing pointed counts as a failed one.
    is_surprise = not assessment.doubt and assessment.scores[member] < _UNFORESEEN
    own = assessment.leader if is_surprise or question.alone.reason is Reason.DIRECTORY else ""
    replica.learn([Draft.pick(situation.turn, member, assessment.lesson(member, own))])
    if replica.misses(own) < _MISSES:
        return []
    # The member who took over the work may have given up its own.
    replica.learn([Draft(Kind.CHANGE, name, situation.turn, uuid.uuid4().hex) for name in (own, member)])
    return [f"the duties of {own} seem to have changed, so its evidence is checked again"]


def learn_decline(question: Unsettled, heir: str, replica: Replica, plugins: Plugins) -> list[str]:
    """Learn that the last reply was a decline, and that the selector gave the request to `heir`."""
    declined, turn = question.situation.if_declined, question.situation.turn
    speaker = turn.messages[-1].speaker
    assert declined and declined.assessment and speaker
    replica.learn([Draft(Kind.DEFERRING_REPLY, speaker, turn)])
    faults = read_messages(declined.turn, len(turn.messages) - 1, replica, plugins)
    if _says_who_knows(declined):
        replica.learn([Draft.pick(declined.turn, heir, declined.assessment.lesson(heir))])
    return faults


def teach(turn: Turn, member: str, replica: Replica) -> None:
    replica.refresh()
    lesson = replica.assess(Request.of(turn), turn.members).lesson(member)
    replica.write([Draft.pick(turn, member, lesson, by=f"caller {member}")] * bool(turn.messages))


def judge(
    turn: Turn, choice: str | None, right: bool, instead: str | None, replica: Replica, decision: str
) -> None:
    verdicts = {choice or FINISH: right} | ({instead: True} if instead else {})
    drafts = [  # Each is an entry of its own, so that a person can change their mind.
        Draft(
            Kind.CONFIRMATION if is_right else Kind.REJECTION,
            member,
            turn,
            uuid.uuid4().hex,
            decision=decision,
        )
        for member, is_right in verdicts.items()
    ]
    replica.write(drafts * bool(turn.messages))


def _says_who_knows(situation: Situation) -> bool:
    """Whether a pick is worth learning. It is not in a stalled chat, or if it had to be second best."""
    turn, owner = situation.turn, situation.assessment and situation.assessment.owner
    second_best = turn.form is Form.USER and owner in situation.excluded and owner not in turn.refusals
    return bool(turn.messages) and not (second_best or stall(turn) or situation.is_special)


def _drafts(trace: Trace, then: Turn) -> list[Draft]:
    answered, member = then.answered_by(trace.message), trace.message.speaker
    if not member or not answered.messages or (trace.kind is Kind.DEFERRAL and answered.caveat):
        return []
    # One voice counts once, so a member who is cited again or deposits again adds no entry.
    source = then.messages[-1].key if trace.kind is Kind.OBJECTION and not trace.by else ""
    return [Draft(Kind(trace.kind), member, answered, source, str(trace.by or ""), str(trace.topic))]
