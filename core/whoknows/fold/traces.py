"""What a conversation leaves behind about who knows what."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from whoknows.fold.transcript import Message


class Kind(StrEnum):
    """What sort of sign a trace is. The values are stored."""

    PRIOR = "prior"
    """A description, an example or a tool's name says that the member does such work."""
    PICK = "pick"
    """The selector, a person or a colleague chose the member."""
    DEPOSIT = "deposit"
    """The member's tool call succeeded."""
    CLAIM = "claim"
    """The member stated a new fact. It is a deposit once the turn is picked, cited or confirmed."""
    CITATION = "citation"
    """Another member built on the answer."""
    CONFIRMATION = "confirmation"
    """Feedback says that the member was, or would have been, the right one."""
    OBJECTION = "objection"
    """The answer was corrected, or the work failed."""
    REJECTION = "rejection"
    """Feedback says that the member was the wrong one."""
    PRAISE = "praise"
    """An end user or an evaluator rated the turn well."""
    COMPLAINT = "complaint"
    """An end user or an evaluator rated the turn poorly."""
    DEFERRAL = "deferral"
    """The member declined the request."""
    OVERRULED = "overruled"
    """The selector picked the member, and outcomes on like requests spoke for another."""
    TRIAL = "trial"
    """The member was given a request although it had declined like ones."""
    ANSWER = "answer"
    """The member took on a request after it had declined others. That may undo those declines."""
    DEFERRING_REPLY = "deferring reply"
    """The selector took this reply for a decline. It is filed under the reply, and not the request."""
    CHANGE = "change"
    """The selector no longer agrees with the member's earlier evidence, which must be checked again."""


VERDICTS = frozenset({Kind.CONFIRMATION, Kind.REJECTION})
"""What a person says through feedback."""
RATINGS = frozenset({Kind.PRAISE, Kind.COMPLAINT})
AGREEING = "+"
"""Stands as `by` on a confirmation that corrects nothing."""


class Series(IntEnum):
    """Each series of entries ages by its own count, so that a flood of one cannot wear out another."""

    PICKS = 0
    VERDICTS = 1
    """Corrections, and changes of duties. Both are rare."""
    OTHERS = 2
    OPINIONS = 3
    """Ratings, and confirmations that correct nothing. Either may come on every turn."""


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
    """The member who left the trace; empty for the selector, feedback and users."""
    turn: str
    request: str
    """The key of the features of what the trace is about."""
    wording: str = ""
    """The id of the instructions and descriptions that the team had at the time."""
    sequence: int = 0
    """How many entries the team had once this one was first written."""
    place: int = 0
    """How many of those were in its series."""
    needs_model: bool = False
    """Whether a pick's call held more than whoknows could have made up."""
    score: int = 0
    """A rating's, in thousandths."""

    @property
    def series(self) -> Series:
        if self.kind is Kind.PICK and not self.by:  # No member's talk can produce one of these.
            return Series.PICKS
        if self.kind in RATINGS or (self.kind is Kind.CONFIRMATION and self.by == AGREEING):
            return Series.OPINIONS
        # A change must outlast the picks that it outdates, and any turn may leave one of the others.
        return Series.VERDICTS if self.kind in VERDICTS or self.kind is Kind.CHANGE else Series.OTHERS
