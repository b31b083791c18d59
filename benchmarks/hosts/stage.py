"""What every host is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.routing.data import Roster

Play = Callable[[Iterator[str]], Awaitable[None]]
"""Holds one conversation, with the user's messages in turn."""

# A member's prompt is seldom one line, and a short one would make routing's share of the tokens look large.
_POLICY = ("Be polite, check the customer's details, and confirm before you change anything. " * 13)[:1000]


@dataclass(frozen=True)
class Stage:
    url: str
    roster: Roster
    options: Mapping[str, Any] | None
    """The adapter's keyword arguments, or None for stock."""

    def instructions(self, member: str) -> str:
        return f"{self.roster[member]}. {_POLICY}"

    @property
    def listing(self) -> str:
        return "\n".join(f"{name}: {text}" for name, text in self.roster.items())


@dataclass(frozen=True)
class Host:
    build: Callable[[Stage], Play]
    routed: Literal["each in context", "each alone", "the first"] = "each in context"
    """Which of a conversation's requests the router gets."""
    calls_members: bool = False
    """Whether a member's reply is the result of a tool call."""
    lead_answers: bool = False
    """Whether the user waits for the lead's last call, and cannot be shown the member's reply."""
    task: Callable[[Any], str] | None = None
    """The adapter's `task`."""
