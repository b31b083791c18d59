"""The hooks that a plugin may implement. whoknows's own behaviour is written on the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import pluggy

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from whoknows.directory.decision import Bid, Decision
    from whoknows.fold.traces import Trace
    from whoknows.fold.turn import Turn
    from whoknows.queue.target import Job
    from whoknows.team import Team

hookspec = pluggy.HookspecMarker("whoknows")
hookimpl = pluggy.HookimplMarker("whoknows")
"""Marks a plugin's function or method as a hook."""


@runtime_checkable
class Encoder(Protocol):
    """Turns a text into a vector, so that requests can be compared by meaning."""

    name: str
    """Tags the stored vectors. Those with another tag are not compared with this encoder's."""

    def encode(self, text: str) -> ArrayLike | None:
        """A vector of length 1, or shorter for a text that it can only partly read. None if it has none."""


class Standing(Protocol):
    """What a team's members have earned. Being picked, or talking, earns nothing."""

    def credit(self, request: str) -> Mapping[str, float]:
        """Each member's citations and results on like requests, less objections. It is 0 for a stranger."""

    def chance(self, member: str, request: str) -> float:
        """How likely `member` is to succeed at `request`, by feedback and declines. With neither, it is 1."""

    def lines(self) -> list[str]:
        """Who knows what, a line for each member."""


class Hooks:
    @hookspec
    def whoknows_traces(self, turn: Turn) -> Iterable[Trace] | None:
        """The traces that the last message of `turn` leaves. Those of all plugins are kept."""

    @hookspec
    def whoknows_learned(self, trace: Trace, turn: Turn) -> None:
        """A trace that the last message of `turn` left is stored. After a restart it may be told again."""

    @hookspec
    def whoknows_ask(self, turn: Turn) -> Iterable[str] | None:
        """Prompts for the selector, before the turn is decided. The replies appear in `turn.answers`.

        At most eight are asked on one turn. A process remembers the latest 64 answers of a conversation.
        """

    @hookspec
    def whoknows_encoder(self) -> Encoder | None:
        """The model that turns a text into a vector. The first answer is used."""

    @hookspec
    def whoknows_veto(self, member: str, turn: Turn) -> str | bool | None:
        """Keep `member` from this turn by returning the reason, or True. An error is a veto too."""

    @hookspec
    def whoknows_bid(
        self, turn: Turn, scores: Mapping[str, float], standing: Standing
    ) -> Iterable[Bid] | None:
        """Reasons for members to speak next. `scores` has the directory's for each eligible member."""

    @hookspec
    def whoknows_stop(self, turn: Turn) -> str | None:
        """Why the conversation is over. It then ends, if it may and no member has a decisive bid."""

    @hookspec
    def whoknows_brief(self, member: str, turn: Turn, bid: Bid | None, standing: Standing) -> str | None:
        """Text for the chosen member's prompt. `bid` is the decisive one that won it the turn, if any."""

    @hookspec
    def whoknows_decided(self, decision: Decision, turn: Turn, bid: Bid | None, standing: Standing) -> None:
        """A turn has been decided. `bid` is the decisive one that won it, if any."""

    @hookspec
    def whoknows_team_opened(self, team: Team) -> None:
        """A team has been made with this plugin."""

    @hookspec
    def whoknows_queue_opened(self, queue: Any) -> None:
        """A `whoknows.queue.Queue` has been made with this plugin."""

    @hookspec
    def whoknows_approve(self, job: Job) -> bool | None:
        """Allow (True) or deny (False) work for a target that is not free, or leave it to a person (None).

        Every plugin is asked. One denial, error or other answer is a no.
        """

    @hookspec
    def whoknows_dispatch_accepted(self, task_id: str, target: str) -> None:
        """The target has taken the work, and the store says so. Called after both have succeeded."""

    @hookspec
    def whoknows_dispatch_error(self, task_id: str, target: str, error: BaseException) -> None:
        """An attempt failed, before or after it was accepted. `error` may hold the task's text."""

    @hookspec
    def whoknows_event(self, name: str, data: Mapping[str, Any]) -> None:
        """Observe what happened. `data` holds ids, names, reasons and numbers, never a message's text.

        `decision` has `team`, `conversation`, `member`, `reason`, `sure`, `asked`, `saved`, `agreed` and
        `openedAt`. The selector's real cost is in `inputTokens`, `outputTokens` and `seconds`, and the
        estimates are `estimatedTokensSaved` and `estimatedSecondsSaved`.

        `delegation.status` has `taskId`, `state`, `status`, `reason`, `queue`, `source`, `thread`,
        `sourceRunId`, `target`, `step`, `steps`, `attemptCount`, `revision`, `createdAt` and `updatedAt`.
        A refused request has only its receipt's fields, and the `status` `refused`.
        """
