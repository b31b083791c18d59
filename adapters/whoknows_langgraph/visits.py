"""A run's arrivals at whatever routes it: what the team is told, and what is kept for the chosen member."""

import logging
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from whoknows import Decision, Reason, Team, UsageError
from whoknows.adapting import Briefings, briefing_after
from whoknows_langgraph.state import as_message
from whoknows_langgraph.transcript import chat_of, is_bookkeeping, role_of, signer, supervised_history
from whoknows_langgraph.turns import Position, Request, Turns

log = logging.getLogger("whoknows")

MAX_TURNS = 25
CANDIDATES = "whoknows_candidates"
"""In a run's `configurable`: the members to choose from, or such a list by the name of each team."""


class Place(NamedTuple):
    """Which step of which graph is running."""

    thread: str | None
    task: str
    """The tasks that enclose the node's, and then its own, joined by "|"."""
    step: int

    @classmethod
    def of(cls, config: RunnableConfig) -> "Place":
        metadata, thread = config["metadata"], config["configurable"].get("thread_id")
        return cls.at(metadata)._replace(thread=thread)

    @classmethod
    def at(cls, metadata: Mapping[str, Any]) -> "Place":
        return cls(metadata.get("thread_id"), metadata["langgraph_checkpoint_ns"], metadata["langgraph_step"])


@dataclass(frozen=True)
class Visit:
    """One arrival of a run at the router."""

    place: Place
    position: Position
    chat: Sequence[Any]
    history: Sequence[Any] | None
    """What a supervisor's own model reads."""

    @property
    def replies(self) -> list[Mapping[str, Any]]:
        """All that has been said since the user's last message, however much that is."""
        said = (each for each in reversed(self.chat) if each and each["role"] != "system")
        return list(takewhile(lambda each: each["role"] != "user", said))[::-1]

    @property
    def is_answered(self) -> bool:
        return bool(self.replies)


class Visits:
    """Follows every run of one graph in this process. It is safe between threads.

    `supervisor` names the node that routes, if it has a model and tools of its own.
    """

    def __init__(
        self, team: Team, names: Sequence[str], max_turns: int = MAX_TURNS, supervisor: str | None = None
    ) -> None:
        self.team, self.names = team, tuple(names)
        self._max_turns, self.supervisor = max_turns, supervisor
        self.turns, self._briefings = Turns(), Briefings()

    def arrive(self, messages: Sequence[Any], place: Place) -> Visit:
        request, previous = self.requests(messages, place.thread)
        position = Position(request, place.step, len(messages))
        self.turns.arrive(position, previous, messages)
        history = supervised_history(messages, self._author) if self.supervisor else None
        return Visit(place, position, self.chat(messages), history)

    def chat(self, messages: Sequence[Any]) -> Sequence[Any]:
        return chat_of(messages, self._author, supervised=bool(self.supervisor))

    def leave(self, visit: Visit, decision: Decision) -> Decision:
        """The decision that stands, which is to stop if the request has had all its turns."""
        if decision.member and self.turns.give(visit.position, decision.member) > self._max_turns:
            why = f"the request is unfinished after {self._max_turns} turns"
            decision = replace(decision, member=None, reason=Reason.NO_PROGRESS, notes=(*decision.notes, why))
        if decision.member:
            for mark in _marks(visit.place._replace(step=visit.place.step + 1), visit.position.request):
                self._briefings.leave(mark, decision.member, decision.briefing)
        if decision.reason is Reason.NO_PROGRESS:
            log.warning("The team %s stopped: %s.", self.team.name, decision.notes[-1])
        return decision

    def briefing(self, messages: Sequence[Any], member: str, place: Place) -> str:
        """What `member`, whose node is running, is to be shown. A retry gets the same again."""
        # Only a thread can be replayed, which may give the node's task a new id.
        reader = None if place.thread else place.task
        request, _ = self.requests(messages, place.thread)
        found = [self._briefings.take(mark, member, reader) for mark in _marks(place, request)]
        left = next((each for each in found if each is not None), None)
        if left is None and member in self.names:  # The turn was decided in another process.
            return briefing_after(self.team, self.chat(messages), member, conversation=place.thread)
        return left or ""

    def _author(self, message: BaseMessage) -> str | None:
        if signed := signer(message, self.names):
            return signed
        is_supervisors = self.supervisor and message.name == self.supervisor
        return None if is_supervisors and getattr(message, "tool_calls", None) else self.turns.author(message)

    def requests(self, messages: Sequence[Any], thread: str | None) -> tuple[Request, Request | None]:
        """The user's last message, and the one before it."""
        latest_first = ((place, as_message(messages[place])) for place in reversed(range(len(messages))))
        requests = (
            Request(thread, hash(message.text), place, message.id)
            for place, message in latest_first
            if role_of(message) == "user" and not self._may_be_members(message)
        )
        return next(requests, Request(thread, 0, 0, None)), next(requests, None)

    def _may_be_members(self, message: BaseMessage) -> bool:
        return is_bookkeeping(message) or message.name in self.names or bool(signer(message, self.names))


def candidates(config: RunnableConfig, team: Team, names: Collection[str]) -> list[str]:
    """Those of `names` to whom this run may go.

    Raises:
        UsageError: The run's limit is not a list of the team's members.
    """
    limit = config.get("configurable", {}).get(CANDIDATES)
    limit = limit.get(team.name) if isinstance(limit, Mapping) else limit
    if limit is None:
        return list(names)
    if (
        isinstance(limit, str)
        or not isinstance(limit, Collection)
        or any(each not in names for each in limit)
    ):
        raise UsageError(f"{CANDIDATES} must be a list of some of {list(names)}; got {limit!r:.200}.")
    return [name for name in names if name in limit]


def check_max_turns(max_turns: object) -> None:
    if type(max_turns) is not int or max_turns < 1:
        raise UsageError(f"max_turns must be a whole number above 0; got {max_turns!r}.")


def _marks(place: Place, request: Request) -> tuple[Hashable, Hashable]:
    """A turn with its request's id and without, since an edge may see an id that does not last."""
    loose = request.thread, request.words, place.task.rpartition("|")[0], place.step
    return (loose, request.id), loose
