"""Reads a store that other processes are using."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cachetools import LRUCache

from whoknows.directory.decision import Decision
from whoknows.errors import UsageError
from whoknows.fold.names import FINISH
from whoknows.inspection.decisions import Decisions, PastDecision, Summary
from whoknows.inspection.findings import (
    Confusion,
    Mistake,
    ShadowTrial,
    find_confusions,
    find_mistakes,
    judge_trial,
)
from whoknows.inspection.listing import Listing
from whoknows.inspection.map import DirectoryMap, draw_map
from whoknows.inspection.outcomes import Outcomes, Sign, outcomes_of, read_entries
from whoknows.inspection.tasks import Tasks
from whoknows.members import Member
from whoknows.queue import Delegation
from whoknows.routing.encoder import EncoderLike, as_encoder, can_be_found
from whoknows.routing.no_encoder import NoEncoder
from whoknows.store import rosters
from whoknows.store.database import open_database
from whoknows.store.journal import Journal, Period, Savings
from whoknows.team import Store, Team

T = TypeVar("T")

_VERSION = """SELECT epoch, sequence, (SELECT max(at) FROM decisions WHERE team = t.name) FROM teams t
    WHERE name = ?"""


class Inspection:
    """What a store's teams know and have decided, and how its tasks stand. Safe to share between threads.

    Only `correct` and `withdraw` change anything. Every method raises `StoreError` if the store fails.
    The argument `team` is a team's name. A search skips `offset` rows, and returns up to `limit`.

    Args:
        store: A path or a URL. By default `WHOKNOWS_STORE`, or `.whoknows/` in the working folder.
        encoder: That of the teams to be corrected, if it is not the default.
        read_only: Leave the store as it is, even if it is in an older format.
    """

    def __init__(
        self, store: Store = None, *, encoder: EncoderLike | None = None, read_only: bool = False
    ) -> None:
        self._store, self._database = store, open_database(store, read_only=read_only)
        self._encoder = None if encoder is None else as_encoder(encoder)
        self._tasks = Tasks(self._database)
        self._views: LRUCache[tuple[str, str], tuple[object, Any]] = LRUCache(32)
        self._viewing, self._judging = threading.Lock(), threading.Lock()

    @property
    def name(self) -> str:
        """The store's path, or its URL without the password."""
        return self._database.name

    def teams(self) -> list[str]:
        """The names of the teams in the store."""
        return rosters.team_names(self._database)

    def has_own_encoder(self, team: str) -> bool:
        """Whether the team was last opened with an encoder that cannot be found by its name."""
        kept = rosters.profile(self._database, team)
        return bool(
            kept and kept.encoder and kept.encoder != NoEncoder.name and not can_be_found(kept.encoder)
        )

    def members(self, team: str) -> list[Member]:
        """The members that a team was last opened with. Raises `UsageError` if there is no such team."""
        if roster := rosters.roster(self._database, team):
            return roster
        raise UsageError(f"The store has no team named {team!r:.80}.")

    # What a team knows

    def map(self, team: str) -> DirectoryMap:
        """Each member's evidence and, if the team keeps excerpts, where requests with each word have gone."""
        members = self.members(team)

        def draw() -> DirectoryMap:
            return draw_map(members, self._evidence(team)[0], self._decisions(team).with_excerpts())

        return self._view("map", team, (members, self._version(team)), draw)

    def known_for(self, team: str) -> dict[str, list[str]]:
        """Each member's topics, as `Team.topics()` gives them."""

        def read() -> dict[str, list[str]]:
            with Team.reopen(team, self._store, encoder=NoEncoder()) as reopened:  # Topics need no model.
                return reopened.topics()

        return self._view("known for", team, (self.members(team), self._version(team)[:2]), read)

    def mistakes(self, team: str) -> list[Mistake]:
        """The decisions that were corrected or declined, by pair of members. The most frequent are first."""
        return find_mistakes(self._summaries(team))

    def confusions(self, team: str) -> list[Confusion]:
        """The pairs of members that the directory has trouble telling apart. The most frequent are first."""
        return find_confusions(self._summaries(team))

    # What it has decided

    def turns(self, team: str) -> dict[str, int]:
        """How many of the latest 10,000 decisions went to each member."""
        return Journal(self._database, team).turns()

    def savings(self, team: str) -> Savings:
        """The same as `Team.savings()`."""
        return Journal(self._database, team).savings()

    def periods(self, team: str, count: int) -> list[Period]:
        """The savings of up to `count` equal runs of turns, the oldest first."""
        periods = Journal(self._database, team).periods
        return self._view("periods", team, (count, self._version(team)), lambda: periods(count))

    def shadow_trial(self, team: str) -> ShadowTrial | None:
        """The team's disagreements with its selector, against its tolerance. None outside shadow mode."""
        _, tolerance = Journal(self._database, team).settings()
        return judge_trial(self._summaries(team), tolerance)

    def decisions(self, team: str, limit: int) -> list[PastDecision]:
        """Up to `limit` decisions, the latest first."""
        return self._decisions(team).latest(limit)

    def find_decisions(self, team: str, ids: Sequence[str]) -> list[PastDecision]:
        """Those of the decisions that the store still has."""
        return self._decisions(team).find(ids)

    def search_decisions(
        self,
        team: str,
        text: str = "",
        *,
        member: str = "",
        other: str = "",
        kind: str = "",
        until: float | None = None,
        offset: int = 0,
        limit: int = 25,
    ) -> Listing[PastDecision]:
        """One page of the decisions that match all that is given.

        Args:
            text: Words of the member, the reason, the notes or the excerpt. Or a conversation's id.
            member: Who was chosen.
            other: Whose work it turned out to be, or with whom `member` was confused.
            kind: A `Reason`, or "confirmed", "corrected", "declined", "overruled" or "close_call".
                "mistaken", "confused" and "disagreed" give those that `mistakes`, `confusions` and
                `shadow_trial` count, and "unassigned" the mistakes for which nobody was named.
            until: That of an earlier page of the same search.
        """
        decisions, summaries, text = self._decisions(team), self._summaries(team), text.strip()
        if text:
            version = text, self._version(team)
            ids = self._view("search", team, version, lambda: {*decisions.mentioning(text)})
            summaries = [each for each in summaries if each.id in ids]
        found, counts = [], Counter[str]()
        for summary in summaries:
            kinds = [*summary.kinds(member, other)]
            counts.update(kinds)
            if kind in kinds:
                found.append(summary)
        return decisions.page(found, counts, until, offset, limit)

    def correct(self, team: str, decision_id: str, *, instead: str | None = None) -> None:
        """Give `Team.feedback` on a decision: it was right, or `instead` was, which may be "FINISH".

        Raises:
            UsageError: The decision is gone, has no excerpt, or has been judged already.
        """
        with self._judging:
            past, decision = self._recall(team, decision_id)
            if past.verdict:
                raise UsageError(f"That decision has been judged already, in favour of {past.verdict}.")
            chosen = past.member or FINISH
            is_right = instead in (None, chosen)
            with self._reopen(team) as learner:
                learner.feedback(decision, right=is_right, instead=None if is_right else instead)
            self._judge(team, decision_id, instead or chosen)

    def withdraw(self, team: str, decision_id: str) -> None:
        """Undo all feedback on a decision, so that it can be judged again.

        Raises:
            UsageError: The decision is gone, or has no excerpt.
        """
        with self._judging:
            _, decision = self._recall(team, decision_id)
            with self._reopen(team) as learner:
                learner.withdraw(decision)
            self._judge(team, decision_id, None)

    # Tasks

    def search_tasks(
        self,
        text: str = "",
        *,
        status: str = "",
        until: float | None = None,
        offset: int = 0,
        limit: int = 25,
    ) -> Listing[Delegation]:
        """One page of the tasks of all the store's queues that match all that is given.

        Args:
            text: Words of the names, status, reason or error type, as the page has them. Or an id's start.
            status: Such as "failed".
            until: That of an earlier page of the same search.
        """
        return self._tasks.search(text, status, until, offset, limit)

    def find_tasks(self, ids: Sequence[str]) -> list[Delegation]:
        """Those of the tasks that the store still has."""
        return self._tasks.find(ids)

    def held_tasks(self) -> int:
        """How many tasks await approval."""
        return self._tasks.held()

    def is_unattended(self, task: Delegation) -> bool:
        """Whether a task's worker has fallen silent, or nobody takes it although its target has room."""
        return self._tasks.is_unattended(task)

    def close(self) -> None:
        """Release the store."""
        self._database.close()

    def _version(self, team: str) -> tuple[object, ...]:
        """Changes with the team's evidence, in its first two parts, and with its decisions."""
        return next(iter(self._database.read(_VERSION, [team])), ())

    def _view(self, name: str, team: str, version: object, make: Callable[[], T]) -> T:
        """A page asks for the same views once a second, and mostly nothing has changed."""
        with self._viewing:
            known = self._views.get((name, team))
        if not known or known[0] != version:
            known = version, make()
            with self._viewing:
                self._views[name, team] = known
        view: T = known[1]
        return view

    def _evidence(self, team: str) -> tuple[list[Sign], Outcomes]:
        def read() -> tuple[list[Sign], Outcomes]:
            return (entries := read_entries(self._database, team)), outcomes_of(entries)

        return self._view("evidence", team, self._version(team)[:2], read)

    def _decisions(self, team: str) -> Decisions:
        return Decisions(self._database, team, self._evidence(team)[1])

    def _summaries(self, team: str) -> list[Summary]:
        return self._view("summaries", team, self._version(team), lambda: self._decisions(team).summaries())

    def _recall(self, team: str, decision_id: str) -> tuple[PastDecision, Decision]:
        names = [member.name for member in self.members(team)]
        past = next(iter(self.find_decisions(team, [decision_id])), None)
        if not past or not past.excerpt:
            raise UsageError("That decision has no excerpt, or no longer has one, so it cannot teach.")
        return past, Decision(past.member, past.reason, past.sure, (), turn=past.excerpt.among(names))

    def _judge(self, team: str, decision_id: str, verdict: str | None) -> None:
        self._decisions(team).judge(decision_id, verdict)
        with self._viewing:
            self._views.clear()

    def _reopen(self, team: str) -> Team:
        # The store may hold teams of several encoders, and vectors are of use only to the one that made them.
        stored = rosters.profile(self._database, team)
        is_its_own = stored and self._encoder and stored.encoder in (self._encoder.name, None)
        return Team.reopen(team, self._store, encoder=self._encoder if is_its_own else None)
