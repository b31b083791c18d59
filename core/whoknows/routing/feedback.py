"""What people say of a decision afterwards: a trusted person's verdict, or anybody's rating."""

import time
import uuid
from dataclasses import replace
from numbers import Real

from whoknows.directory.decision import Decision
from whoknows.directory.features import Request
from whoknows.directory.table import Record
from whoknows.errors import UsageError
from whoknows.fold.names import FINISH
from whoknows.fold.traces import AGREEING, Entry, Kind
from whoknows.fold.transcript import digest
from whoknows.fold.weights import ONE
from whoknows.routing.replica import Replica
from whoknows.store.cases import Case

_TRIES, _PAUSE = 6, 0.1  # Another process stores a decision within a quarter of a second.


def judge(decision: Decision | str, right: bool, instead: str | None, replica: Replica) -> None:
    if right and instead:
        raise UsageError("Pass `instead` only if the decision was not right.")
    replica.check_writable()
    case = _case(decision, replica)
    if instead == case.member:
        raise UsageError(f"The decision was for {instead}. If that was right, pass right=True.")
    replica.write_records(verdicts(case, case.member if right else instead))


def verdicts(case: Case, right: str | None) -> list[Record]:
    """The evidence that `right` should have acted. It may be the member who did, or None for another."""

    def record(kind: Kind, member: str, by: str = "") -> Record:
        # Each is an entry of its own, so that a person can change their mind.
        entry = Entry(uuid.uuid4().hex, kind, member, by, case.turn, case.turn, case.wording.id)
        return _about(case, entry)

    if right == case.member:
        return [record(Kind.CONFIRMATION, right, AGREEING)]
    rejection = record(Kind.REJECTION, case.member)
    return [rejection, record(Kind.CONFIRMATION, right)] if right else [rejection]


def rate(decision: Decision | str, score: float, replica: Replica) -> None:
    if not isinstance(score, Real) or not 0 <= float(score) <= 1:
        raise UsageError(f"A rating's score runs from 0 to 1; got {score!r}.")
    replica.check_writable()
    case = _case(decision, replica)
    if not _gave_subject(case):
        # An answer or a follow-up is rated, but what is to be learned is who should get such a request.
        earlier = (each for each in replica.cases().before(case) if _gave_subject(each))
        case = next((each for each in earlier if case.member in (each.member, FINISH)), case)
    if case.member != FINISH:
        kind = Kind.PRAISE if score >= 0.5 else Kind.COMPLAINT
        entry = Entry(uuid.uuid4().hex, kind, case.member, case.replaced, case.turn, case.turn)
        entry = replace(entry, wording=case.wording.id, score=round(float(score) * ONE))
        replica.write_records([_about(case, entry)])


def id_of(decision: Decision | str) -> str:
    if isinstance(decision, str):
        return decision
    if not (isinstance(decision, Decision) and decision.turn):
        raise UsageError("Pass a decision that a team made, or its id.")
    return decision.id


def _about(case: Case, entry: Entry) -> Record:
    return Record(entry, case.conversation, case.features, decision=case.id, wording=case.wording)


def _gave_subject(case: Case) -> bool:
    return case.member != FINISH and case.features.is_new_subject(case.member)


def _case(decision: Decision | str, replica: Replica) -> Case:
    """What the store has of a decision comes first, since one that was read back may lack its conditions."""
    identity = id_of(decision)
    if isinstance(decision, Decision):
        return replica.cases().find(identity) or _case_of(decision, replica)
    for _ in range(_TRIES):
        if case := replica.cases().find(identity):
            return case
        time.sleep(_PAUSE)
    raise UsageError(
        f"The team {replica.profile.name} has no decision {identity[:40]!r} to learn from. It keeps the "
        "latest 5,000 that had more than one choice, unless they have been forgotten."
    )


def _case_of(decision: Decision, replica: Replica) -> Case:
    assert decision.turn
    turn, wording = decision.turn, replica.wording(decision.turn)
    features = replica.features_to_keep(Request.of(turn))
    member, conversation = decision.member or FINISH, digest(turn.conversation)
    return Case(decision.id, member, turn.id, conversation, features, wording, decision.replaced)
