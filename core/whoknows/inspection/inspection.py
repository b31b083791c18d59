"""Reads a store that other processes are using."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from cachetools import LRUCache

from whoknows.errors import UsageError
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Conditions
from whoknows.inspection.corrections import Effect, compare
from whoknows.inspection.decisions import Decisions, Origin, PastDecision, Summary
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
from whoknows.inspection.outcomes import Correction, Outcomes
from whoknows.inspection.review import Seen, Worth, rank
from whoknows.inspection.tasks import Tasks
from whoknows.members import Member
from whoknows.queue import Delegation
from whoknows.routing.assembly import stored_encoder
from whoknows.routing.encoder import MINILM, EncoderLike, as_encoder, can_be_found
from whoknows.routing.feedback import verdicts
from whoknows.routing.no_encoder import NoEncoder
from whoknows.routing.replica import Replica
from whoknows.store import rosters
from whoknows.store.cases import Case, Cases
from whoknows.store.database import open_database
from whoknows.store.evidence import Erased, EvidenceStore
from whoknows.store.journal import Journal, Period
from whoknows.store.rosters import Profile
from whoknows.store.savings import Savings
from whoknows.team import Store, Team

T = TypeVar("T")

_TRAFFIC = 1000  # The recent turns for which a label may stand.
_PATIENCE = 10  # Seconds, for reading all of a team's evidence.
_MOVABLE = 500  # Those on which a correction is tried out.
_VERSION = """SELECT epoch, sequence, (SELECT max(at) FROM decisions WHERE team = t.name),
    (SELECT count(*) FROM decisions WHERE team = t.name) FROM teams t WHERE name = ?"""


@dataclass
class _Absent:
    """Stands in for an encoder that is not at hand, so that the vectors which it made are still read."""

    name: str

    def encode(self, text: str) -> None:
        return None


class Inspection:
    """What a store's teams know and have decided, and how its tasks stand. Safe to share between threads.

    Only `correct`, `withdraw`, `pause`, `resume` and the methods that forget change anything. Every method
    raises `StoreError` if the store fails. The argument `team` is a team's name. A search skips `offset`
    rows, and returns up to `limit`.

    Args:
        store: A path or a URL. By default `WHOKNOWS_STORE`, or `.whoknows/` in the working folder.
        encoder: That of the teams, if it is not the default. Without it, `effect` makes less of descriptions.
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
        name = kept.encoder if kept else None
        return name is not None and name != NoEncoder.name and not can_be_found(name)

    def has_default_encoder(self, team: str) -> bool:
        """Whether `Team.reopen` would give the team the default encoder. Nothing is downloaded."""
        kept = self._profile(team)
        return kept.encoder in (None, MINILM.name) and stored_encoder(self._database, kept) is MINILM

    def members(self, team: str) -> list[Member]:
        """The members that a team was last opened with. Raises `UsageError` if there is no such team."""
        if roster := rosters.roster(self._database, team):
            return roster
        raise UsageError(f"The store has no team named {team!r:.80}.")

    def last_conditions(self, team: str) -> Conditions:
        """The prompt and model that a team last ran under, as digests, which only a frozen team takes."""
        return rosters.last_conditions(self._database, team)

    # What a team knows

    def map(self, team: str) -> DirectoryMap:
        """Each member's evidence and, if the team keeps excerpts, where requests with each word have gone."""
        members = self.members(team)

        def draw() -> DirectoryMap:
            return draw_map(members, self._outcomes(team).signs, self._decisions(team).with_excerpts())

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
            kind: A `Reason`, or "confirmed", "corrected", "declined", "rated_poorly", "overruled" or
                "close_call". "mistaken", "confused" and "disagreed" give those that `mistakes`, `confusions`
                and `shadow_trial` count, and "unassigned" the mistakes for which nobody was named.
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

    def origins(self, team: str, decision: PastDecision) -> list[list[Origin | None]]:
        """When each piece of each candidate's evidence was made, and on which decision."""
        return self._decisions(team).origins(decision, self._summaries(team))

    # What a person can do about it

    def review(self, team: str, count: int = 20, *, skip: Collection[str] = ()) -> list[Worth]:
        """Up to `count` decisions whose label would teach most, apart from those with an id in `skip`.

        Only those that can be judged are offered: they have an excerpt, and nobody has judged them yet.
        """
        cases, names = self._recent(team), {FINISH, *self._names(team)}
        past = {each.id: each for each in self.decisions(team, len(cases))}
        known = [(case, past[case.id]) for case in cases if case.id in past and case.member in names]
        offered = {each.id for _, each in known if each.is_open_to_review}.difference(skip)
        return rank([Seen.of(*pair) for pair in known], offered, count)

    def effect(self, team: str, decision_id: str, instead: str) -> Effect:
        """What `correct` would do to routing. Nothing is changed, and the errors are the same."""
        case, names = self._open_case(team, decision_id, instead), self._names(team)
        [past] = self.find_decisions(team, [case.id])
        if past.obstacle:
            return Effect(0, 0, past.obstacle)
        replica = self._replica(team)
        replica.refresh(_PATIENCE)
        after = replica.supposing(verdicts(case, instead))
        recent = self._recent(team)[:_MOVABLE]
        with replica.directory() as before:
            return compare(before, after, case, instead, recent, names)

    def correct(self, team: str, decision_id: str, *, instead: str | None = None) -> None:
        """Give `Team.feedback` on a decision: it was right, or `instead` was, which may be "FINISH".

        It teaches from the decision's own features, so it needs neither an excerpt nor the encoder.

        Raises:
            UsageError: The decision is gone or too old, or has been judged already.
        """
        with self._judging:
            case, replica = self._open_case(team, decision_id, instead), self._replica(team)
            replica.write_records(verdicts(case, instead or case.member))

    def corrections(self, team: str) -> list[Correction]:
        """All that people have corrected or confirmed and not withdrawn, by any means. The latest first."""
        return [*reversed(self._outcomes(team).corrections.values())]

    def withdraw(self, team: str, decision_id: str) -> None:
        """Undo all feedback on a decision, so that it can be judged again.

        Raises:
            UsageError: The store has neither that decision nor a correction of it.
        """
        if decision_id not in self._outcomes(team).corrections and not self.find_decisions(
            team, [decision_id]
        ):
            raise UsageError("The store has neither that decision nor a correction of it.")
        self._replica(team).withdraw(decision_id)

    def forget_ratings(self, team: str, member: str | None = None) -> Erased:
        """Erase a team's ratings, or those of one member's turns, and keep all else that it has learned."""
        return self._replica(team).change(lambda store: store.forget_ratings(member), load=False)

    def forget_conversation_of(self, decision_id: str, teams: Sequence[str]) -> dict[str, Erased]:
        """As `Team.forget` in each of `teams`, for a conversation whose own id is not known.

        Returns:
            What each team erased.

        Raises:
            UsageError: None of them has that decision.
        """
        owner, conversation = self._conversation_of(decision_id, teams)
        # The decision goes last, so that a call which fails halfway can be made again.
        in_order = [*(team for team in teams if team != owner), owner]
        return {team: EvidenceStore(self._database, team, "").forget(None, conversation) for team in in_order}

    def forget_tasks(
        self, *, conversation: str | None = None, decision_id: str | None = None, name: str | None = None
    ) -> int:
        """Erase the tasks that were delegated in a conversation, with their results, and say how many.

        Args:
            conversation: Its id, which is its tasks' `thread`.
            decision_id: In place of that, the id of a decision that was made in it.
            name: Spare the queues and teams that have another name. An unnamed queue may be any team's.

        Raises:
            UsageError: There is no such decision, or one of the tasks has not ended. Nothing is erased.
        """
        if (conversation is None) == (decision_id is None):
            raise UsageError("Pass either a conversation or a decision_id.")
        if decision_id is None:
            return self._tasks.erase(digest(conversation), name)
        _, key = self._conversation_of(decision_id, self.teams() if name is None else [name])
        return self._tasks.erase(key, name)

    def pause(self, team: str | None = None) -> None:
        """Have a team follow its own router in every process. With none, all do, even those made later."""
        if team is not None:
            self.members(team)
        rosters.pause(self._database, team)

    def resume(self, team: str | None = None) -> None:
        """End a team's pause or, with none, every pause.

        Raises:
            UsageError: A team is named, but the whole store is paused.
        """
        rosters.resume(self._database, team)

    def pauses(self) -> dict[str | None, float]:
        """When each paused team was paused. None stands for the whole store."""
        return rosters.read_pauses(self._database)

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

    def _conversation_of(self, decision_id: str, teams: Sequence[str]) -> tuple[str, str]:
        """The team that made a decision, and the digest of its conversation's id."""
        query = "SELECT conversation FROM decisions WHERE team = ? AND id = ?"
        for team in teams:
            for (conversation,) in self._database.read(query, [team, decision_id]):
                return team, conversation
        raise UsageError(
            f"Nothing was erased: there is no decision {decision_id!r:.80}. A team keeps its latest 10,000."
        )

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

    def _outcomes(self, team: str) -> Outcomes:
        version = self._version(team)[:2]
        return self._view("outcomes", team, version, lambda: Outcomes.read(self._database, team))

    def _decisions(self, team: str) -> Decisions:
        return Decisions(self._database, team, self._outcomes(team))

    def _summaries(self, team: str) -> list[Summary]:
        return self._view("summaries", team, self._version(team), lambda: self._decisions(team).summaries())

    def _names(self, team: str) -> list[str]:
        return [member.name for member in self.members(team)]

    def _profile(self, team: str) -> Profile:
        if (profile := rosters.profile(self._database, team)) and profile.members:
            return profile
        raise UsageError(f"The store has no team named {team!r:.80}.")

    def _recent(self, team: str) -> list[Case]:
        cases = Cases(self._database, self._profile(team), self._replica(team).encoder.name)
        return self._view("cases", team, self._version(team), lambda: cases.latest(_TRAFFIC))

    def _replica(self, team: str) -> Replica:
        """One of the inspection's own. It reads the evidence only if it is asked to."""
        profile = self._profile(team)

        def make() -> Replica:
            encoder = self._encoder
            if not encoder or profile.encoder not in (encoder.name, None):
                encoder = stored_encoder(self._database, profile)
            if profile.encoder and profile.encoder != encoder.name:
                encoder = _Absent(profile.encoder)
            return Replica(self._database, profile, encoder)

        return self._view("replica", team, profile.id, make)

    def _open_case(self, team: str, decision_id: str, instead: str | None) -> Case:
        """A decision that can still be judged, in favour of `instead`."""
        if instead not in (None, FINISH, *(names := self._names(team))):
            raise UsageError(f"{instead!r:.80} is not on the team. Its members are {names}.")
        if earlier := self._outcomes(team).corrections.get(decision_id):
            favour = f", in favour of {earlier.right}" if earlier.right else ""
            raise UsageError(f"That decision has been judged already{favour}.")
        if case := self._replica(team).cases().find(decision_id):
            return case
        raise UsageError("That decision is unknown, too old or forgotten, so a correction cannot take hold.")
