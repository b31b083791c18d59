"""Where corrections, declines and failures show that picking a member is a mistake, and who is right."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whoknows.directory.assessment import PARAPHRASE, Overruled
from whoknows.directory.index import Neighbours, Source
from whoknows.directory.table import Table

SOME = 0.13
"""An eighth of the vote, which a request on a neighbouring subject seldom gives to one row."""
_SAME = 0.8  # a similarity
# To overrule a member, outcomes must lead a third of its own vote: only some mistakes are ever corrected or
# declined, so picks that went unchallenged count for less. Declines need a second conversation as well. One
# correction is enough, and so must lead by more, or it would take neighbouring subjects with it.
_OWN_SHARE, _LEAD_OF_DECLINES, _LEAD_OF_CORRECTIONS = 1 / 3, 0.1, 0.3


@dataclass(frozen=True, slots=True)
class Outcomes:
    overruled: Mapping[str, Overruled]
    disputed: Collection[str]
    """Those whom only one other conversation overrules, and their heirs. One user can bring that about."""


class _Outcome(NamedTuple):
    place: int
    """Among the neighbours."""
    heir: str | None
    by_person: bool


class _Case(NamedTuple):
    """All the outcomes against one member."""

    overruled: Overruled
    lead: float
    conversations: set[int]


def weigh_outcomes(
    table: Table, near: Neighbours, names: Collection[str], conversation: str, speaker: str | None
) -> Outcomes:
    """Those of `names` who turned out wrong for requests like this one. `speaker` is who spoke last."""
    facts = table.index.facts[near.rows]
    found: defaultdict[str, list[_Outcome]] = defaultdict(list)
    for place in np.flatnonzero(facts["is_outcome"]).tolist():
        for member, heir, by_person in table.outcomes(int(near.rows[place])):
            found[member].append(_Outcome(place, heir if heir in names else None, by_person))

    cases, disputed = dict[str, _Case](), set[str]()
    for member in sorted(found.keys() & names):
        if not (case := _case(table, near, member, found[member])):
            continue
        if (
            case.overruled.by_person
            or len(case.conversations) > 1
            or hash(conversation) in case.conversations
        ):
            cases[member] = case
        else:
            disputed |= {member, case.overruled.heir or member}
    overruled = _settle(cases)

    # A person has said who gets this very request, so it does not matter whom else the selector names.
    is_same = (
        (near.similarity[near.rows] > _SAME) & (facts["source"] == Source.VERDICT) & (facts["weight"] > 0)
    )
    is_same &= facts["speaker"] == (table.index.number(speaker) if speaker else -1)
    if overruled and is_same.any():
        right = table.index.members[facts["member"][is_same][facts["sequence"][is_same].argmax()]]
        if any(each.by_person and each.heir == right for each in overruled.values()):
            overruled = {name: Overruled(right, by_person=True) for name in names if name != right}
    return Outcomes(overruled, disputed)


def hand_on(chances: Mapping[str, float], overruled: Mapping[str, Overruled]) -> dict[str, float]:
    """A member who is overruled leaves its chance to its heir, or else to all the others alike."""
    scores = dict(chances)
    for name, each in overruled.items():
        heirs = [each.heir] if each.heir else [*chances.keys() - {name}]
        for heir in heirs:
            scores[name] -= chances[name] / len(heirs)
            scores[heir] += chances[name] / len(heirs)
    return {name: max(score, 0) for name, score in scores.items()}


def _case(table: Table, near: Neighbours, member: str, outcomes: list[_Outcome]) -> _Case | None:
    """None unless the outcomes outvote what speaks for the member."""
    facts, votes = table.index.facts[near.rows], near.votes
    is_own = (facts["member"] == table.index.number(member)) & (facts["weight"] > 0)
    standing, is_corrected = [], np.zeros(len(facts), bool)
    for outcome in outcomes:
        # Among requests that say the same in other words the latest outcome stands, but only a person can
        # reverse a person's. A correction then speaks for all of them.
        is_paraphrase = is_own & (near.kernel[outcome.place] > PARAPHRASE)
        is_later = facts["sequence"] > facts["sequence"][outcome.place]
        can_reverse = (facts["source"] == Source.VERDICT) | (facts["is_outcome"] & (not outcome.by_person))
        if not (is_paraphrase & is_later & can_reverse).any():
            standing.append(outcome)
            is_corrected |= is_paraphrase & outcome.by_person
    if not standing:
        return None
    # Where whoknows itself chose who came next, an outcome names no heir, and goes along with the others.
    counting = [each for each in standing if near.similarity[near.rows[each.place]] > SOME] or standing
    _, heir, by_person = max(counting, key=lambda each: (each.heir is not None, votes[each.place]))
    against = votes[[each.place for each in standing]].sum() + votes[is_corrected].sum()
    lead = against - _OWN_SHARE * votes[is_own & ~is_corrected].sum()
    if lead <= (_LEAD_OF_CORRECTIONS if by_person else _LEAD_OF_DECLINES):
        return None
    agreeing = [each.place for each in counting if each.heir in (heir, None)]
    return _Case(Overruled(heir, by_person), lead, set(facts["conversation"][agreeing].tolist()))


def _settle(cases: Mapping[str, _Case]) -> dict[str, Overruled]:
    """An heir may have turned out wrong too. Where members overrule each other, the clearer case wins."""
    settled: dict[str, Overruled] = {}
    for member in sorted(cases, key=lambda name: -cases[name].lead):
        if _last_heir(cases[member].overruled.heir, settled) != member:
            settled[member] = cases[member].overruled
    return {member: replace(each, heir=_last_heir(each.heir, settled)) for member, each in settled.items()}


def _last_heir(heir: str | None, overruled: Mapping[str, Overruled]) -> str | None:
    while heir is not None and heir in overruled:
        heir = overruled[heir].heir
    return heir
