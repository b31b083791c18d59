"""Decides what a conversation and a pick teach."""

import uuid
from collections.abc import Callable
from dataclasses import replace

from whoknows.directory.features import Request
from whoknows.fold.names import FINISH
from whoknows.fold.traces import VERDICTS, Kind, Trace
from whoknows.fold.turn import Form, Turn
from whoknows.plugins import Plugins
from whoknows.routing.drafts import Draft, occurrence
from whoknows.routing.order import Pick, Situation
from whoknows.routing.replica import Replica
from whoknows.routing.stopping import stall

_READ_KINDS = frozenset({Kind.DEPOSIT, Kind.CLAIM, Kind.CITATION, Kind.OBJECTION, Kind.DEFERRAL, *VERDICTS})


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


def learn_pick(situation: Situation, pick: Pick, heir: str, replica: Replica) -> list[str]:
    """`heir` is the pick, or whom it gives way to. Returns a note if the pick shows a change in the team."""
    assessment, turn = situation.assessment, situation.turn
    if situation.if_declined and pick.choice == FINISH:
        learn_answer(turn, replica, reads_as_decline=lambda _: False)
    # A reply that reads as a decline, and was passed on, must not become known as an answer.
    is_passed_on = situation.is_likely_declined and pick.choice != FINISH
    if not assessment or is_passed_on or not _says_who_knows(situation):
        return []
    if heir != pick.choice:  # The selector was wrong, and never chose the heir. That teaches only the risk.
        replica.learn(
            [Draft(Kind.OVERRULED, pick.choice, turn, occurrence(turn), lesson=assessment.lesson(heir))]
        )
        return []
    draft = Draft.pick(turn, pick.choice, assessment.lesson(pick.choice, pick.slipped))
    replica.learn([replace(draft, withheld=situation.withheld, needs_model=pick.needs_model)])
    with replica.directory() as directory:
        if not directory.surprises.has_changed(leader := assessment.leader):
            return []
    # The member who took over the work may have given up its own.
    replica.learn([Draft(Kind.CHANGE, name, turn, uuid.uuid4().hex) for name in (leader, pick.choice)])
    return [f"the duties of {leader} seem to have changed, so its evidence is checked again"]


def learn_decline(
    situation: Situation, pick: Pick, heir: str, replica: Replica, plugins: Plugins
) -> list[str]:
    """Learn that the last reply was a decline, and the next pick unless it gives way to `heir`."""
    declined, turn = situation.if_declined, situation.turn
    speaker = turn.messages[-1].speaker
    assert declined and declined.assessment and speaker
    replica.learn([Draft(Kind.DEFERRING_REPLY, speaker, turn)])
    faults = read_messages(declined.turn, len(turn.messages) - 1, replica, plugins)
    if heir == pick.choice and _says_who_knows(declined):
        draft = Draft.pick(declined.turn, pick.choice, declined.assessment.lesson(pick.choice))
        replica.learn([replace(draft, withheld=situation.withheld, needs_model=pick.needs_model)])
    return faults


def learn_trial(turn: Turn, member: str, replica: Replica) -> None:
    replica.learn([Draft(Kind.TRIAL, member, turn)])


def learn_answer(turn: Turn, replica: Replica, reads_as_decline: Callable[[Turn], bool]) -> None:
    """Learn that the last message is a member's answer, if it is one and could undo a decline."""
    reply = turn.messages[-1]
    if not reply.speaker or reply.role != "member":
        return
    with replica.directory() as directory:
        if not directory.table.declines.has_any(reply.speaker):
            return
    answered = turn.answered_by(reply)
    if not answered.messages or turn.refusals or turn.form in (Form.CALL, Form.FAILURE):
        return
    with replica.directory() as directory:
        table = directory.table
        is_awaited = table.declines.is_in_run(reply.speaker) or table.is_on_trial(reply.speaker, answered.id)
    if is_awaited and not reads_as_decline(turn):
        replica.learn([Draft(Kind.ANSWER, reply.speaker, answered, occurrence(turn))])


def teach(turn: Turn, member: str, replica: Replica) -> None:
    replica.refresh()
    lesson = replica.assess(Request.of(turn), turn.members).lesson(member)
    replica.write([Draft.pick(turn, member, lesson, by=f"caller {member}")] if turn.messages else [])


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
