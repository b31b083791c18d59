"""What a conversation leaves behind about who knows what."""

from dataclasses import dataclass
from enum import StrEnum

from whoknows.fold.transcript import Message


class Kind(StrEnum):
    """The values are stored."""

    PRIOR = "prior"
    """The host described the member this way."""
    PICK = "pick"
    """The selector, a person or a colleague chose the member."""
    DEPOSIT = "deposit"
    """The member's tool call succeeded."""
    CLAIM = "claim"
    """The member stated a new fact. It is a deposit once the turn is picked, cited or confirmed."""
    CITATION = "citation"
    """Another member built on the answer."""
    CONFIRMATION = "confirmation"
    """The host says that the member was the right one."""
    OBJECTION = "objection"
    """The answer was corrected, or the work failed."""
    REJECTION = "rejection"
    """The host says that the member was the wrong one."""
    DEFERRAL = "deferral"
    """The member declined the request."""
    CHANGE = "change"
    """The member's duties have changed, so what came before no longer counts."""


@dataclass(frozen=True, slots=True)
class Trace:
    """A sign, read from a transcript, of how well the speaker of `message` suited its turn."""

    kind: Kind
    message: Message
    by: str | None = None
    """The member who cited or objected."""
    topic: str = ""
    """What the trace is about, if not the request that `message` answered."""


@dataclass(frozen=True, slots=True, order=True)
class Entry:
    """A trace as it is written down. It holds no text."""

    id: str
    kind: Kind
    member: str
    by: str
    """The member who left the trace; empty for the selector, the host and users."""
    turn: str
    request: str
    """The key of the features of what the trace is about."""
    sequence: int = 0
    """How many entries the team had once this one was first written."""
    picks: int = 0
    """How many of those were teaching picks."""

    @property
    def teaches(self) -> bool:
        """Whether this is a pick by the selector or a person, which no member's talk can produce."""
        return self.kind is Kind.PICK and not self.by
