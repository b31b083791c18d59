"""A decision and its parts: the values that routing makes and the store keeps."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from operator import add

from whoknows.directory.assessment import Clue
from whoknows.fold.turn import Turn

BEST_BID = "best_bid"
"""The `fallback` that lets the likeliest member act when the selector fails."""


class Reason(StrEnum):
    """What settled a turn."""

    NOBODY = "nobody"
    """No member is eligible."""
    ONLY = "only"
    """One member is eligible."""
    TOOL = "tool"
    """A tool call goes to the member who executes it."""
    HANDOFF = "handoff"
    """A member handed over: by a `transfer_to_` tool, the `handoff` field, or a message that says only so."""
    NO_PROGRESS = "no_progress"
    """The conversation may finish, and three members declined or three turns said nothing new."""
    RULE = "rule"
    """A plugin gave the turn with a decisive bid, or ended the conversation."""
    DIRECTORY = "directory"
    """whoknows was sure from what the team has learned."""
    SELECTOR = "selector"
    """The selector was asked, and its pick stands."""
    AUDIT = "audit"
    """whoknows was sure, and the selector was asked all the same. The selector's pick stands."""
    OUTCOME = "outcome"
    """The selector was asked, but corrections, declines or ratings on like requests name another member."""
    FALLBACK = "fallback"
    """The selector failed, and this is the member whom the team names for that case."""
    BID = "bid"
    """A guess: the team has no selector, or asked for its best bid when the selector fails."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What a selector may return in place of plain text, so that its tokens are counted."""

    text: str
    input_tokens: int = 0
    output_tokens: int = 0


def text_of(reply: object) -> str | None:
    text = reply.text if isinstance(reply, Reply) else reply
    return text if isinstance(text, str) else None


@dataclass(frozen=True, slots=True)
class Cost:
    """What the selector took on one turn. Tokens are 0 unless it returned a `Reply`."""

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0

    @classmethod
    def of(cls, replies: Iterable[object], since: float) -> "Cost":
        """`since` is when the first was asked for, on the monotonic clock."""
        counted = [reply for reply in replies if isinstance(reply, Reply)]
        tokens = sum(r.input_tokens or 0 for r in counted), sum(r.output_tokens or 0 for r in counted)
        return cls(*tokens, time.monotonic() - since)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, astuple(self), astuple(other)))


@dataclass(frozen=True, slots=True)
class Bid:
    """A reason for a member to speak next."""

    member: str
    reason: str
    strength: float
    """From 1 up, the bid keeps the directory from giving the turn to anyone else."""
    decisive: bool = False
    """The strongest such bid takes the turn, without the selector. Nothing is learned from it."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """How one member stood on a turn, and why."""

    name: str
    score: float
    """The directory's estimate, from 0 to 1, that this is the right member among the eligible."""
    evidence: tuple[Clue, ...] = ()
    bids: tuple[Bid, ...] = ()
    excluded: str | None = None
    """Why the member was not eligible."""


@dataclass(frozen=True, slots=True)
class Decision:
    """Who acts next, and why. Print it for a short explanation."""

    member: str | None
    """Who acts next. None if the conversation finishes or nobody is eligible."""
    reason: Reason
    sure: bool
    """Whether a fact of the turn or the directory settled it, with no need of the selector."""
    candidates: tuple[Candidate, ...]
    """Every member, the best first and the excluded last."""
    notes: tuple[str, ...] = ()
    """Why earlier steps passed, and what went wrong on the way."""
    turn: Turn | None = field(default=None, repr=False, compare=False)
    briefing: str = field(default="", repr=False)
    """What plugins want the member shown on this turn. The host adds it to the member's prompt."""
    replaced: str = field(default="", repr=False)
    """The member in whose place `member` is tried, because it was rated poorly on like requests."""
    id: str = field(default_factory=lambda: secrets.token_hex(8), repr=False, compare=False)
    """A short name for this decision, by which it can be rated later and from another process."""

    def with_notes(self, *notes: str) -> "Decision":
        """This decision, with those of `notes` added that it does not have."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes)))) if notes else self

    def __str__(self) -> str:
        lines = [f"{self.member or 'nobody'} ({self.reason}, {'sure' if self.sure else 'unsure'})"]
        for each in self.candidates:
            why = [f"{'+'.join(clue.kinds)} {clue.similarity:.2f}" for clue in each.evidence]
            why += [f"bid: {bid.reason}" for bid in each.bids]
            lines.append(f"  {each.score:4.0%}  {each.name}  {each.excluded or ', '.join(why)}".rstrip())
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])
