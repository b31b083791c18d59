"""The front door: a team joins the fold, the directory, routing and the store, and does the waiting."""

import asyncio
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, TypedDict

from whoknows.directory.decision import BEST_BID, Decision
from whoknows.errors import UsageError
from whoknows.fold.names import FINISH
from whoknows.fold.transcript import (
    Translated,
    opening,
    read_system,
    read_transcript,
)
from whoknows.fold.turn import Conditions, Turn
from whoknows.hooks import Standing
from whoknows.members import Member, Roster, well_formed
from whoknows.plugins import listed
from whoknows.routing.inquiries import Inquiries
from whoknows.routing.order import Unsettled
from whoknows.routing.question import Question
from whoknows.routing.selector import Selector
from whoknows.routing.settings import check_settings, default_name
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
        plugins: Iterable[object] = (),
    ) -> None:
        self.members = Member.roster(members)
        """As `Member` objects, in the order given."""
        self._names = tuple(member.name for member in self.members)
        check_settings(name, selector, instructions, tolerance, timeout)
        instructions = well_formed(instructions)
        self._check_known([] if fallback in (None, BEST_BID) else [fallback])
        self.name = name or default_name(self._names)
        """What its evidence is stored under."""
        self.selector, self.shadow, self.frozen = selector, shadow, frozen
        self.instructions, self.store, self.plugins = instructions, store, listed(plugins)
        self._timeout, self._ignore_system = timeout, ignore_system

        from whoknows.routing import assembly
        from whoknows.routing.warm_up import WarmUpInTurns
        from whoknows.store.rosters import Profile

        loaded = assembly.load_plugins(self.plugins)
        chosen, notes = assembly.choose_encoder(encoder, loaded)
        profile = Profile(self.name, self.members, instructions, tolerance)
        with ExitStack() as on_failure:
            self._database = on_failure.enter_context(
                closing(open_database(store, read_only=frozen, may_be_away=True))
            )
            assembly.check_known(self._database, profile, is_named=bool(name))
            self._router = assembly.assemble(
                self._database,
                profile,
                chosen,
                loaded,
                shadow=shadow,
                excerpts=excerpts is True,
                fallback=fallback,
                notes=notes,
            )
            on_failure.pop_all()
        if not (frozen or isinstance(self, _Reopened)):
            self._router.replica.open()
        file = None if isinstance(warm_up, bool) else _path(warm_up)
        self._warm_up = WarmUpInTurns(self._router.replica, timeout, file) if warm_up and not frozen else None
        self._inquiries = Inquiries(self.name, loaded, timeout)
        loaded.tell("whoknows_team_opened", team=self)

    @staticmethod
    def reopen(name: str, store: Store = None, *, members: Roster | None = None, **options: Any) -> "Team":
        """A stored team, with the members, instructions and tolerance that it was last opened with.

        `members` and `options` are used in their place, but the store keeps its own. A team whose
        encoder was a function or a folder needs it again, or its n-grams work alone.

        Raises:
            UsageError: The store has no team of that name.
        """
        from whoknows.routing.assembly import stored_encoder
        from whoknows.store import rosters

        with closing(open_database(store, read_only=bool(options.get("frozen")))) as database:
            if not (kept := rosters.profile(database, name)) or not kept.members:
                raise UsageError(
                    f"The store has no team named {name!r}. It has {rosters.team_names(database)[:20]}."
                )
            stored: dict[str, Any] = {"instructions": kept.instructions, "tolerance": kept.tolerance}
            if options.get("encoder") is None and not options.get("plugins"):  # One may give the encoder.
                stored["encoder"] = stored_encoder(database, kept)
            given = {key: value for key, value in (*stored.items(), *options.items()) if value is not None}
            return _Reopened(members or kept.members, name=name, store=store, **given)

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
        outcome = self._open_turn(
            self._turn(messages, conversation, whole, conditions), candidates, can_finish, selector
        )
        if isinstance(outcome, Decision):
            return outcome
        if not (selector := selector or self.selector):
            return self._without_selector(outcome)
        return self._question(outcome).ask(self._patient(selector))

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
        outcome = await self._aopen_turn(
            self._turn(messages, conversation, whole, conditions), candidates, can_finish, selector
        )
        if isinstance(outcome, Decision):
            return outcome
        if not (selector := selector or self.selector):
            return await asyncio.to_thread(self._without_selector, outcome)
        return await self._question(outcome).aask(self._patient(selector))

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
        outcome = self._open_turn(
            self._turn(messages, conversation, whole, conditions), candidates, can_finish, selector
        )
        return outcome if isinstance(outcome, Decision) else self._question(outcome)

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
        outcome = await self._aopen_turn(
            self._turn(messages, conversation, whole, conditions), candidates, can_finish, selector
        )
        return outcome if isinstance(outcome, Decision) else self._question(outcome)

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
        outcome = self._open_turn(self._turn(messages, conversation), candidates, can_finish=False)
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
        return self._router.ruling(self._turn(messages, conversation, whole), self._known(candidates))

    def expert(self, request: str) -> str | None:
        """Whom the directory alone is sure of for a new request, if anyone. Nothing is recorded."""
        return self._router.expert(self._turn([request], None))

    def observe(self, messages: Sequence[object], *, conversation: str | None = None) -> None:
        """Learn from messages without deciding anything, as after a conversation's last turn."""
        self._router.observe(self._turn(messages, conversation))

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

        self._check_known([member])
        turn = self._turn(messages, conversation, conditions=conditions)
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

        self._check_known([instead] if instead and instead != FINISH else [])
        judge(decision, right, instead, self._router.replica)

    def rate(self, decision: Decision | str, score: float) -> None:
        """Say how well a turn went, from 0 to 1, as an end user or an evaluator would. It names nobody.

        One rating changes nothing. Where a member steadily fails a kind of request, another is tried, and
        keeps the work only if it does better. A later rating of the same decision replaces this one.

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

        Returns:
            The numbers of pieces of `evidence` and of `decisions` that were deleted.

        Raises:
            StoreError: It could not be deleted.
        """
        if member is None or conversation is None:
            raise UsageError("forget() was given None. To forget the whole team, call it with no argument.")
        return self._router.replica.forget(
            *(None if each is ... else str(each) for each in (member, conversation))
        )

    def warm_up(
        self,
        file: File | None = None,
        *,
        selector: Selector | None = None,
        progress: "Progress | None" = None,
    ) -> "WarmUp":
        """Have the selector's model write example requests for the members that have none.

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

    def _turn(
        self,
        messages: Sequence[object],
        conversation: str | None,
        whole: bool = False,
        conditions: Conditions | None = None,
    ) -> Turn:
        if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
            raise UsageError(
                "Pass a list of messages, such as [{'role': 'user', 'content': 'Refund invoice 7'}]."
            )
        identity, is_identified = opening(messages) if conversation is None else (str(conversation), True)
        system = "" if self._ignore_system else read_system(messages)
        read = read_transcript(messages, self._names)
        return self._inquiries.recall(
            Turn(
                identity,
                self._names,
                read,
                is_identified,
                system=system,
                whole=whole,
                conditions=conditions or Conditions(),
            )
        )

    def _open_turn(
        self,
        turn: Turn,
        candidates: Collection[str] | None,
        can_finish: bool,
        selector: Selector | None = None,
    ) -> Decision | Unsettled:
        candidates, selector = self._known(candidates), selector or self.selector
        if self._warm_up:
            self._warm_up.before_turn(selector)
        spent = self._inquiries.ask(turn, None if self.shadow else selector)
        return self._router.open(self._inquiries.recall(turn), candidates, bool(can_finish), spent)

    async def _aopen_turn(
        self, turn: Turn, candidates: Collection[str] | None, can_finish: bool, selector: Selector | None
    ) -> Decision | Unsettled:
        candidates, selector = self._known(candidates), selector or self.selector
        if self._warm_up:
            await self._warm_up.abefore_turn(selector)
        spent = await self._inquiries.aask(turn, None if self.shadow else selector)
        turn = self._inquiries.recall(turn)
        return await asyncio.to_thread(self._router.open, turn, candidates, bool(can_finish), spent)

    def _patient(self, selector: Selector) -> Selector:
        return self._warm_up.patient(selector) if self._warm_up else selector

    def _known(self, candidates: Collection[str] | None) -> Collection[str] | None:
        if candidates is not None:
            self._check_known(candidates := {candidates} if isinstance(candidates, str) else set(candidates))
        return candidates

    def _question(self, unsettled: Unsettled) -> Question:
        return Question(self._router, unsettled, self._timeout)

    def _without_selector(self, unsettled: Unsettled) -> Decision:
        if self.shadow:
            raise UsageError("In shadow mode a selector decides every turn. Give the team one.")
        return self._router.guess(unsettled)

    def _check_known(self, names: Iterable[str]) -> None:
        if unknown := set(names).difference(self._names):
            raise UsageError(
                f"{sorted(map(str, unknown))} are not on the team. Its members are {list(self._names)}."
            )


class _Reopened(Team):
    """Leaves the stored roster and settings as the program that owns the team wrote them."""


def _path(file: File | None) -> Path | None:
    return Path(file).expanduser() if file else None
