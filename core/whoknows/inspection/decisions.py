"""Finds a team's past decisions."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whoknows.directory.decision import Reason
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import digest
from whoknows.inspection.listing import Listing
from whoknows.inspection.outcomes import Outcome, Outcomes, Rating
from whoknows.store.database import Database, Row
from whoknows.store.excerpts import Excerpt
from whoknows.store.explanations import Explanation, PastCandidate, PastClue

_OUTRANKING = {
    Reason.HANDOFF: "a hand-off gave this turn, and the directory has no say in those",
    Reason.TOOL: "a tool call goes to the member who executes it",
    Reason.RULE: "a plugin's rule decided this turn, and the directory has no say in those",
    Reason.NO_PROGRESS: "a conversation that is going nowhere is ended, whatever the directory says",
}

_PAST = """SELECT id, at, member, reason, sure, agreed, doubt, candidates, excerpt, conversation, shadow,
    explanation, input_tokens + output_tokens, seconds, turn, shape IS NOT NULL
    FROM decisions WHERE team = ?"""
# Scores matter only where the selector decided.
_SUMMARIES = """SELECT id, at, turn, member, reason, agreed, shadow, alone, pick,
    CASE WHEN agreed = 0 OR reason = 'selector' THEN candidates END
    FROM decisions WHERE team = ? ORDER BY at DESC, id"""
_TRIAL = 2000  # Turns enough to judge a tolerance of 1%, and few enough to leave the first days behind.
_LAG = 1  # Seconds by which a decision may be recorded after its own pick.
_CLOSE = 0.5  # The least that a runner-up has of the leader's score, on a close call that the leader won.
_LEADING = 0.6  # And the least that the two have together, or it was anybody's turn.


@dataclass(frozen=True, slots=True)
class PastDecision:
    """A decision as the store keeps it."""

    id: str
    at: float
    """In seconds since the epoch."""
    member: str | None
    reason: Reason
    sure: bool
    agreed: bool | None
    """Whether the selector bore out a sure decision. None if it was not asked about one."""
    doubt: str | None
    """Why the directory did not rely on its scores, however high."""
    candidates: Mapping[str, float | None]
    """The scores of the best five, the best first. None for a member that was not eligible."""
    excerpt: Excerpt | None
    verdict: str | None
    """Whom a person has since named as the right choice."""
    conversation: str
    """A digest of the conversation's id."""
    shadow: bool
    explanation: Explanation
    tokens: int
    """This and `seconds` are what the selector took."""
    seconds: float
    outcome: Outcome | None
    """What was learned later, from a person's word or from a decline."""
    rating: Rating | None
    """Its latest from `Team.rate`: "good" or "poor"."""
    can_teach: bool
    """Whether the store still has its features, without which it cannot be corrected."""

    @property
    def obstacle(self) -> str | None:
        """Why no correction could change such a turn."""
        caveat = self.explanation.caveat
        return _OUTRANKING.get(self.reason) or (caveat and f"{caveat}, so the selector's pick stands")

    @property
    def is_open_to_review(self) -> bool:
        """Whether a person can tell what it was about, and their verdict is new and can take hold."""
        is_judged = self.outcome is not None and self.outcome.kind != "declined"
        is_legible = self.excerpt is not None and any(each.text.strip() for each in self.excerpt.messages)
        return is_legible and self.can_teach and not is_judged and not self.obstacle


class Origin(NamedTuple):
    """Where a piece of evidence came from."""

    at: float | None
    decision: str | None
    """Its id, if the store still has it."""


class Summary(NamedTuple):
    """As much of a decision as it takes to count and filter them all."""

    id: str
    at: float
    turn: str
    member: str
    reason: str
    agreed: bool | None
    is_on_trial: bool
    """Whether it is among the latest turns in shadow mode, by which going live is judged."""
    rival: str | None
    """Whom whoknows had chosen, if it was overruled. On a close call, the other of the two."""
    outcome: Outcome | None
    rating: Rating | None
    mistake: tuple[str, str | None] | None
    """Who was wrongly chosen, and whose work it was. It may be the selector's pick, which then gave way."""

    def kinds(self, member: str, other: str) -> Iterator[str]:
        """The kinds under which a search for these members finds it. An empty name stands for anyone."""

        def fits(chosen: str, *others: str | None) -> bool:
            return member in ("", chosen) and (not other or other in others)

        is_mistaken = bool(self.mistake and fits(*self.mistake))
        is_own = fits(self.member, self.rival, self.outcome and self.outcome.instead)
        is_reversed = bool(self.rival and other and fits(self.rival, self.member))
        if not (is_own or is_reversed or (other and is_mistaken)):
            return
        yield from ("", self.reason)
        if self.outcome:
            yield self.outcome.kind
        if self.rating == "poor":
            yield "rated_poorly"
        if self.mistake and is_mistaken:
            yield "mistaken"
            if self.mistake[1] is None:
                yield "unassigned"
        if self.rival and (is_reversed or fits(self.member, self.rival)):
            yield "confused"
        if self.agreed is False:
            yield "overruled"
            if self.is_on_trial:
                yield "disagreed"
        elif self.rival:
            yield "close_call"


class Decisions:
    def __init__(self, database: Database, team: str, outcomes: Outcomes) -> None:
        self._database, self._team, self._outcomes = database, team, outcomes

    def latest(self, limit: int) -> list[PastDecision]:
        return self._read("ORDER BY at DESC LIMIT ?", limit)

    def with_excerpts(self) -> list[PastDecision]:
        return self._read("AND excerpt IS NOT NULL ORDER BY at")

    def find(self, ids: Sequence[str]) -> list[PastDecision]:
        found = self._read(f"AND id IN ({', '.join('?' * len(ids))})", *ids) if ids else []
        return sorted(found, key=lambda each: ids.index(each.id))

    def summaries(self) -> list[Summary]:
        """The newest first."""
        summaries, in_shadow = [], 0
        shown_wrong = self._outcomes.shown_wrong()
        for row in self._database.read(_SUMMARIES, [self._team]):
            identity, at, turn, member, reason, check, shadow, alone, pick, scores = row
            member, agreed = member or FINISH, None if check is None else bool(check)
            in_shadow += shadow
            is_on_trial = bool(shadow) and in_shadow <= _TRIAL
            rival = (alone or _rival(member, json.loads(scores), agreed is False)) if scores else None
            outcome, mistake = self._outcomes.of(identity, turn, member), None
            if outcome and outcome.kind != "confirmed":
                mistake = member, outcome.instead
            elif reason == Reason.OUTCOME and (pick, member) in shown_wrong:  # Unless that has been undone.
                mistake = pick, member
            rating = self._outcomes.ratings.get(identity)
            summaries.append(
                Summary(
                    identity, at, turn, member, reason, agreed, is_on_trial, rival, outcome, rating, mistake
                )
            )
        return summaries

    def page(
        self, found: Sequence[Summary], counts: Counter[str], until: float | None, offset: int, limit: int
    ) -> Listing[PastDecision]:
        until = found[0].at if until is None and found else until
        old = [summary.id for summary in found if until is None or summary.at <= until]
        rows = self.find(old[offset : offset + limit])
        return Listing(rows, len(old), counts, until, newer=len(found) - len(old))

    def mentioning(self, text: str) -> Iterator[str]:
        """Here and not in SQL, which folds the case of ASCII only. The journal is short enough."""
        words, conversations = text.casefold().split(), (text, digest(text))
        query = "SELECT id, conversation, member, reason, explanation, excerpt FROM decisions WHERE team = ?"
        for row in self._database.read(query, [self._team]):
            identity, conversation, member, reason, explanation, packed = row
            parts = [member or FINISH, reason, *(Explanation.notes_in(explanation) if explanation else ())]
            if packed:
                excerpt = Excerpt.unpack(packed)
                parts += [excerpt.conversation, *(message.text for message in excerpt.messages)]
            said = "\n".join(parts).casefold()
            if text == identity or conversation in conversations or all(word in said for word in words):
                yield identity

    def origins(self, past: PastDecision, summaries: Sequence[Summary]) -> list[list[Origin | None]]:
        """For each piece of evidence of each candidate. A description or an example has no origin."""
        earlier = [each for each in summaries if each.at < past.at]

        def origin(member: str, clue: PastClue) -> Origin | None:
            signs = self._outcomes.behind(clue.turn, member, clue.kinds.split("+")) if clue.turn else []
            if not signs:
                return None
            sign = next((each for each in reversed(signs) if (each.at or 0) <= past.at), signs[0])
            on_turn = [each for each in earlier if each.turn == sign.turn]
            # One that names no decision came of the last on its turn that was made before it was stored.
            made = [each for each in on_turn if each.at <= (sign.at or past.at) + _LAG]
            named = [each for each in on_turn if each.id == sign.decision] if sign.decision else made
            if not named:
                return Origin(sign.at or None, None)
            return Origin(sign.at or named[0].at, named[0].id)

        return [[origin(each.name, clue) for clue in each.evidence] for each in past.explanation.candidates]

    def _read(self, rest: str, *values: object) -> list[PastDecision]:
        return [*map(self._past, self._database.read(f"{_PAST} {rest}", [self._team, *values]))]

    def _past(self, row: Row) -> PastDecision:
        identity, at, member, reason, sure, agreed, doubt, candidates, packed, *rest = row
        conversation, shadow, explained, tokens, seconds, turn, can_teach = rest
        scores, excerpt = json.loads(candidates), Excerpt.unpack(packed) if packed else None
        explanation = excerpt.explanation if excerpt else None
        if not explanation:
            explanation = Explanation.unpack(explained) if explained else _from_scores(scores)
        correction = self._outcomes.corrections.get(identity)
        return PastDecision(
            id=identity,
            at=at,
            member=member,
            reason=Reason(reason),
            sure=bool(sure),
            agreed=None if agreed is None else bool(agreed),
            doubt=doubt,
            candidates=scores,
            excerpt=excerpt,
            verdict=correction.right if correction else None,
            conversation=conversation,
            shadow=bool(shadow),
            explanation=explanation,
            tokens=tokens,
            seconds=seconds,
            outcome=self._outcomes.of(identity, turn, member or FINISH),
            rating=self._outcomes.ratings.get(identity),
            can_teach=bool(can_teach),
        )


def _rival(member: str, scores: Mapping[str, float | None], is_overruled: bool) -> str | None:
    leaders = {name: score for name, score in list(scores.items())[:2] if score}
    if is_overruled:  # A store of version 1 does not say whom whoknows had chosen. It is mostly the leader.
        return next((name for name in list(leaders)[:1] if name != member), None)
    if len(leaders) < 2 or member not in leaders:
        return None
    first, second = leaders.values()
    is_close = (second >= _CLOSE * first or leaders[member] < first) and first + second >= _LEADING
    return next(name for name in leaders if name != member) if is_close else None


def _from_scores(scores: Mapping[str, float | None]) -> Explanation:
    """All that a store of version 1 has."""
    candidates = (
        PastCandidate(name, score or 0, "not eligible" if score is None else None, (), ())
        for name, score in scores.items()
    )
    return Explanation(tuple(candidates), 0, ())
