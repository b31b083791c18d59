"""The front door: a team checks its arguments, and hands each call to the part of routing that does it."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, TypedDict

from whoknows.directory.decision import BEST_BID, Decision
from whoknows.errors import UsageError
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import Translated
from whoknows.fold.turn import Conditions
from whoknows.hooks import Standing
from whoknows.members import Member, Roster, check_on_team, well_formed
from whoknows.plugins import listed
from whoknows.routing.question import Question
from whoknows.routing.selector import Selector
from whoknows.steps import arun, run
from whoknows.store.budgets import Budget
from whoknows.store.database import open_database
from whoknows.store.savings import Savings

if TYPE_CHECKING:
    from whoknows.routing.encoder import EncoderLike
    from whoknows.routing.warm_up import Progress, WarmUp
    from whoknows.store.evidence import Erased

File = str | os.PathLike[str]
Store = File | None


class TeamOptions(TypedDict, total=False):
    """The keyword arguments that every routing adapter takes. Those not described are `Team`'s."""

    team: "Team | None"
    """A ready team, in place of all the others."""
    descriptions: Mapping[str, str] | None
    """Used in place of the agents' own."""
    name: str | None
    store: Store
    instructions: str
    tolerance: float
    shadow: bool
    timeout: float
    excerpts: bool
    fallback: str | None
    ignore_system: bool
    warm_up: bool | File
    encoder: "EncoderLike | None"
    frozen: bool
    plugins: Iterable[object]


class Team:
    """Members, and what is known about them. One team may serve many conversations and threads at once.

    Args:
        members: Descriptions by name, or `Member` objects.
        name: Evidence is kept under it while the roster changes. By default, the members' names.
        store: A path, ":memory:" or a PostgreSQL URL. By default `WHOKNOWS_STORE`, or else `.whoknows/`.
        selector: Takes a prompt and returns a model's reply, sync or async. It is asked on unsure turns.
        instructions: Added to the selector's prompt.
        tolerance: The share of turns on which whoknows may route otherwise than the selector would have.
        shadow: Let the selector decide every turn, while the team learns and counts what it would save.
        excerpts: Store a few lines of text with each recent decision, so that a person can judge it.
        timeout: Seconds to wait for the selector.
        fallback: Who acts if the selector fails on an unsure turn: a member, or "best_bid" for the
            likeliest. By default nobody does, and the selector's error is raised.
        ignore_system: Skip system messages. By default a conversation that has one is left to the selector.
        warm_up: On the first turn, have the selector's model write example requests for each member.
            A path in place of True names a file of them, as for the method `warm_up`.
        encoder: A model's name on the hub or its folder, or a function from text to a vector.
        frozen: Route from what the store holds, and write nothing. The store may be read-only.
        preview: Though `frozen`, try another member after poor ratings, as a team that learns does. It is
            for tests of where such a team's traffic goes.
        plugins: Objects or modules with hooks.

    Raises:
        UsageError: The roster is empty, two names clash, or an argument cannot work.
        StoreError: The store is damaged, or from a newer release.
    """

    def __init__(
        self,
        members: Roster,
        *,
        name: str | None = None,
        store: Store = None,
        selector: Selector | None = None,
        instructions: str = "",
        tolerance: float = 0.03,
        shadow: bool = False,
        excerpts: bool = False,
        timeout: float = 60,
        fallback: str | None = None,
        ignore_system: bool = False,
        warm_up: bool | File = False,
        encoder: "EncoderLike | None" = None,
        frozen: bool = False,
        preview: bool = False,
        plugins: Iterable[object] = (),
    ) -> None:
        from whoknows.routing import assembly
        from whoknows.routing.intake import Intake
        from whoknows.routing.warm_up import WarmUpInTurns
        from whoknows.store.rosters import Profile

        self.members = Member.roster(members)
        """As `Member` objects, in the order given."""
        self._names = tuple(member.name for member in self.members)
        assembly.check_settings(name, selector, instructions, tolerance, timeout)
        instructions = well_formed(instructions)
        if fallback not in (None, BEST_BID):
            check_on_team([fallback], self._names)
        self.name = name or assembly.default_name(self._names)
        """What its evidence is stored under."""
        self.selector, self.shadow, self.frozen = selector, shadow, frozen
        self.instructions, self.store, self.plugins = instructions, store, listed(plugins)
        self._timeout = timeout

        self._database, self._router = assembly.open_router(
            store,
            Profile(self.name, self.members, instructions, tolerance),
            encoder,
            self.plugins,
            is_named=bool(name),
            frozen=frozen,
            preview=preview,
            shadow=shadow,
            excerpts=excerpts is True,
            fallback=fallback,
        )
        if not (frozen or isinstance(self, _Reopened)):
            self._router.replica.open()
        warming = None
        if warm_up and not frozen:
            file = None if warm_up is True else _path(warm_up)
            warming = WarmUpInTurns(self._router.replica, timeout, file)
        self._intake = Intake(
            self._router, self._names, warming, timeout=timeout, shadow=shadow, ignore_system=ignore_system
        )
        self._router.plugins.tell("whoknows_team_opened", team=self)

    @staticmethod
    def reopen(name: str, store: Store = None, *, members: Roster | None = None, **options: Any) -> "Team":
        """A stored team, with the members, instructions and tolerance that it was last opened with.

        `members` and `options` are used in their place, but the store keeps its own. A team whose
        encoder was a function or a folder needs it again, or its n-grams work alone.

        Raises:
            UsageError: The store has no team of that name.
        """
        from whoknows.routing.assembly import stored_options

        given = {key: value for key, value in options.items() if value is not None}
        with closing(open_database(store, read_only=bool(given.get("frozen")))) as database:
            kept, settings = stored_options(database, name, given)
            return _Reopened(members or kept, name=name, store=store, **settings)

    @classmethod
    def stored(cls, store: Store = None) -> Sequence["Team"]:
        """Every team in a store, in order of name. Each is opened, as by `reopen`, when it is first used."""
        from whoknows.store.rosters import team_names

        with closing(open_database(store)) as database:
            return Translated(team_names(database), cache(lambda name: cls.reopen(name, store)))

    @property
    def standing(self) -> Standing:
        """What the members have earned, as hooks see it."""
        return self._router.replica

    def budget(self, name: str, limit: float) -> Budget:
        """A balance for a plugin, kept under `name` in the team's store, and within `limit` of 0."""
        return Budget(self._database, self.name, name, limit)

    def route(
        self,
        messages: Sequence[object],
        *,
        conversation: str | None = None,
        candidates: Collection[str] | None = None,
        can_finish: bool = False,
        whole: bool = False,
        conditions: Conditions | None = None,
        selector: Selector | None = None,
    ) -> Decision:
        """Decide who acts next, and learn from the messages that are new.

        A message is a dict or an object with `role`, `name`, `content` (text, parts or None) and
        `tool_calls`. The roles `assistant`, `ai`, `model` and `agent` are a member's. Any role but those and
        a tool's or the system's is a user's, and no field of a user's message can steer the turn. Four more
        fields are read:

        - `id`: the host's id for the message. A turn with the same ids is learned once, however often it is
          replayed. Without it, a digest of the message and the one before it is used.
        - `is_error`: the result is a failure. A tool result that opens with an error is read as one anyway.
        - `handoff`: the member to whom the message hands over.
        - `declined`: the speaker declined the work.

        Args:
            messages: The conversation so far, as OpenAI-style chat messages.
            conversation: Its id. By default the first message's `id`, or else a digest of that message.
            candidates: The members to choose from. By default, all.
            can_finish: Whether the conversation may end, in which case `member` is None.
            whole: Whether the member gets the whole request, with no later turn for anyone else. A request
                whose parts seem to belong to different members is then never sure.
            conditions: What else the selector goes by. Picks made under others are checked before they count.
            selector: Used in place of the team's own.

        Raises:
            Exception: What the selector raised, on an unsure turn of a team with no `fallback`.
            SelectorError: Likewise, if the selector named no eligible member.
        """
        turn = self._intake.read(messages, conversation, whole, conditions)
        return run(self._intake.deciding(turn, candidates, can_finish, selector or self.selector))

    async def aroute(
        self,
        messages: Sequence[object],
        *,
        conversation: str | None = None,
        candidates: Collection[str] | None = None,
        can_finish: bool = False,
        whole: bool = False,
        conditions: Conditions | None = None,
        selector: Selector | None = None,
    ) -> Decision:
        """As `route`, without blocking the event loop."""
        turn = self._intake.read(messages, conversation, whole, conditions)
        return await arun(self._intake.deciding(turn, candidates, can_finish, selector or self.selector))

    def begin(
        self,
        messages: Sequence[object],
        *,
        conversation: str | None = None,
        candidates: Collection[str] | None = None,
        can_finish: bool = False,
        whole: bool = False,
        conditions: Conditions | None = None,
        selector: Selector | None = None,
    ) -> Decision | Question:
        """The first half of `route`, for a host that asks the model itself.

        The arguments are those of `route`, but `selector` serves only warm-up and plugins' questions.

        Returns:
            The decision or, if a model must be asked, a `Question`.
        """
        turn = self._intake.read(messages, conversation, whole, conditions)
        return run(self._intake.beginning(turn, candidates, can_finish, selector or self.selector))

    async def abegin(
        self,
        messages: Sequence[object],
        *,
        conversation: str | None = None,
        candidates: Collection[str] | None = None,
        can_finish: bool = False,
        whole: bool = False,
        conditions: Conditions | None = None,
        selector: Selector | None = None,
    ) -> Decision | Question:
        """As `begin`, without blocking the event loop."""
        turn = self._intake.read(messages, conversation, whole, conditions)
        return await arun(self._intake.beginning(turn, candidates, can_finish, selector or self.selector))

    def suggest(
        self,
        messages: Sequence[object],
        *,
        conversation: str | None = None,
        candidates: Collection[str] | None = None,
    ) -> Decision | None:
        """Decide if no selector is needed. The arguments are those of `route`.

        Returns:
            The decision, or None to leave the turn to the host, whose pick is then learned.
        """
        turn = self._intake.read(messages, conversation)
        outcome = run(self._intake.opening(turn, candidates, can_finish=False, selector=self.selector))
        if isinstance(outcome, Decision):
            return outcome
        self._router.leave_to_host(outcome)
        return None

    def ruling(
        self,
        messages: Sequence[object],
        *,
        conversation: str | None = None,
        candidates: Collection[str] | None = None,
        whole: bool = False,
    ) -> Decision | None:
        """What plugins' rules alone would decide, if anything. Nothing is learned or recorded.

        The arguments are those of `route`.
        """
        turn = self._intake.read(messages, conversation, whole)
        return self._router.ruling(turn, self._intake.checked(candidates))

    def expert(self, request: str) -> str | None:
        """Who would get a new request with no selector asked, ratings included. Nothing is recorded."""
        return self._router.expert(self._intake.read([request], None))

    def observe(self, messages: Sequence[object], *, conversation: str | None = None) -> None:
        """Learn from messages without deciding anything, as after a conversation's last turn."""
        self._router.observe(self._intake.read(messages, conversation))

    def teach(
        self,
        messages: Sequence[object],
        member: str,
        *,
        conversation: str | None = None,
        conditions: Conditions | None = None,
    ) -> None:
        """Record that a person or a colleague chose `member` to answer `messages`, under `conditions`.

        Raises:
            StoreError: It could not be stored.
        """
        from whoknows.routing.learner import teach

        check_on_team([member], self._names)
        turn = self._intake.read(messages, conversation, conditions=conditions)
        teach(self._router.replica.recall(turn), member, self._router.replica)

    def feedback(self, decision: Decision | str, right: bool, *, instead: str | None = None) -> None:
        """Say whether a decision was right and, if not, who should have acted, or "FINISH" for nobody.

        This is for a person who can be trusted. A correction holds for this request and for like ones,
        whatever the selector picks later.

        Raises:
            UsageError: `decision` is an id, and the store no longer has that decision.
            StoreError: It could not be stored.
        """
        from whoknows.routing.feedback import judge

        if instead and instead != FINISH:
            check_on_team([instead], self._names)
        judge(decision, right, instead, self._router.replica)

    def rate(self, decision: Decision | str, score: float) -> None:
        """Say how well a turn went, from 0 to 1, as an end user or an evaluator would. It names nobody.

        One rating changes nothing. Where a member steadily fails a kind of request, another is tried, and
        keeps the work only if it does better. A later rating of the same decision replaces this one.

        A rating holds under the instructions, descriptions and prompt with which its decision was made. One
        of a follow-up counts for the request that the member was first given. `expert`, `whoknows check`
        and `assert_routes` name the member who is being tried.

        Args:
            decision: A decision, or its `id`. Any process that shares the store may have made it.
            score: 1 for a thumb up, and 0 for a thumb down.

        Raises:
            UsageError: `decision` is an id, and the store no longer has that decision.
            StoreError: It could not be stored.
        """
        from whoknows.routing.feedback import rate

        rate(decision, score, self._router.replica)

    def withdraw(self, decision: Decision | str) -> None:
        """Undo all `feedback` on a decision.

        Raises:
            StoreError: It could not be undone.
        """
        from whoknows.routing.feedback import id_of

        self._router.replica.withdraw(id_of(decision))

    def forget(self, *, member: str | EllipsisType = ..., conversation: str | EllipsisType = ...) -> "Erased":
        """Delete the evidence about a member, from a conversation, or with neither, all of this team's.

        A conversation's excerpts go with it. Forgetting a member deletes all of the team's excerpts.
        Delegated tasks belong to a queue: `whoknows forget` and `Inspection.forget_tasks` erase those.

        Returns:
            The numbers of pieces of `evidence` and of `decisions` that were deleted.

        Raises:
            StoreError: It could not be deleted.
        """
        if member is None or conversation is None:
            raise UsageError("forget() was given None. To forget the whole team, call it with no argument.")
        return self._router.replica.forget(
            member=None if member is ... else str(member),
            conversation=None if conversation is ... else str(conversation),
        )

    def warm_up(
        self,
        file: File | None = None,
        *,
        selector: Selector | None = None,
        progress: "Progress | None" = None,
    ) -> "WarmUp":
        """Have the selector's model write example requests for the members that have none.

        Workers that share a store divide the calls, and take over from one that is killed. Up to eight run
        at once, and fewer at a rate limit. It gives up after a minute in which nothing got through. Under
        `warm_up=True` it stops 20 seconds after it meets a limit, and leaves the rest to later turns.

        Args:
            file: A JSON file. Its examples replace the stored ones, and new ones are saved to it.
            selector: Used in place of the team's own.
            progress: Called with the number of batches done, and the number in all.

        Raises:
            UsageError: There is no selector and no file, the file cannot be used, or the team is frozen.
            Exception: What the selector raised, if it answered none of the first calls.
        """
        from whoknows.routing.warm_up import warm_up

        return warm_up(self._router.replica, selector or self.selector, self._timeout, _path(file), progress)

    async def awarm_up(
        self,
        file: File | None = None,
        *,
        selector: Selector | None = None,
        progress: "Progress | None" = None,
    ) -> "WarmUp":
        """As `warm_up`, without blocking the event loop."""
        from whoknows.routing.warm_up import awarm_up

        return await awarm_up(
            self._router.replica, selector or self.selector, self._timeout, _path(file), progress
        )

    def lines(self) -> list[str]:
        """Who knows what, a line for each member. They hold only the team's own words, and no user's."""
        return self._router.replica.lines()

    def topics(self) -> dict[str, list[str]]:
        """For each member, the words of the team's own texts that turn up most in its requests."""
        return self._router.replica.topics()

    def savings(self) -> Savings:
        """How many selector calls were saved or, in shadow mode, would have been."""
        return self._router.journal.savings()

    def close(self) -> None:
        """Write the decisions that are still to be stored, and release the store."""
        self._router.journal.close()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Team {self.name}>"


class _Reopened(Team):
    """Leaves the stored roster and settings as the program that owns the team wrote them."""


def _path(file: File | None) -> Path | None:
    return Path(file).expanduser() if file else None
