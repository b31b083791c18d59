"""What a turn shows, before it is written down."""

import uuid
from dataclasses import dataclass

from whoknows.directory.assessment import Lesson
from whoknows.directory.features import Request
from whoknows.fold.traces import Entry, Kind
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Turn
from whoknows.lazy import lazy


@dataclass(frozen=True)
class Draft:
    kind: Kind
    member: str
    turn: Turn
    source: str = ""
    """What tells it from other entries of its kind on the turn, such as the message that left it."""
    by: str = ""
    topic: str = ""
    lesson: Lesson | None = None
    withheld: tuple[str, ...] = ()
    """The choices that were not on offer when a pick was made."""
    needs_model: bool = False

    @classmethod
    def pick(cls, turn: Turn, member: str, lesson: Lesson, by: str = "selector") -> "Draft":
        return cls(Kind.PICK, member, turn, f"{by} {occurrence(turn)}", lesson=lesson)

    @lazy
    def request(self) -> Request:
        return Request.about(self.topic, self.turn.id) if self.topic else Request.of(self.turn)

    @lazy
    def entry(self) -> Entry:
        key = self.request.key
        # A pick's id leaves out the member, so a turn that is replayed cannot be learned twice.
        identity = digest(key, self.kind, self.by, self.source, "" if self.lesson else self.member)
        return Entry(
            identity, self.kind, self.member, self.by, self.turn.id, key, needs_model=self.needs_model
        )


def occurrence(turn: Turn) -> str:
    """The same if a turn is replayed. With no id for the conversation, a request that comes again is new."""
    return turn.messages[-1].key if turn.is_identified and turn.messages else uuid.uuid4().hex
