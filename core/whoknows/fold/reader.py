"""Finds the traces in a message: the work of the built-in `whoknows_traces` hook."""

from collections.abc import Iterator, Sequence

from whoknows.fold.citations import sources
from whoknows.fold.prose import Marker, read_naming, read_prose
from whoknows.fold.traces import Kind, Trace
from whoknows.fold.transcript import Message
from whoknows.fold.turn import Turn


def read_traces(turn: Turn) -> Iterator[Trace]:
    """The traces that the last message of `turn` leaves."""
    *earlier, message = turn.messages
    if message.role == "user":
        yield from _corrections(turn, message, earlier)
    elif turn.refuses(len(earlier)):
        topics = [marker.topic for marker in read_prose(message.text).markers if marker.verb == "defer"]
        yield from (Trace(Kind.DEFERRAL, message, topic=topic) for topic in {"", *topics})
    elif message.role == "tool":
        yield from _tool_result(turn, message, earlier)
    elif message.failed or is_idle(message, turn.replies[:-1]):
        yield Trace(Kind.OBJECTION, message)
    # In words, a decline, a failure and a "no" on the merits look alike, so none of them counts either way.
    elif not (read_prose(message.text).refuses or read_prose(message.text).admits_failure):
        for marker in read_prose(message.text).markers:
            yield from _marked(marker, message, earlier)
        if corrections := list(_corrections(turn, message, earlier)):
            yield from corrections
        else:
            yield from _facts(turn, message, earlier)


def is_idle(message: Message, earlier: Sequence[Message]) -> bool:
    """Whether a member said nothing, or only what it has said since a tool was last put to new use."""
    if message.calls:
        return any((each.calls, each.arguments) == (message.calls, message.arguments) for each in earlier)
    if message.handoff or not message.text.strip():
        return message.role == "member" and not message.handoff
    for index in reversed(range(len(earlier))):
        other = earlier[index]
        if other.calls and not is_idle(other, earlier[:index]):
            break
        if (other.speaker, other.role) == (message.speaker, message.role) and _is_same(
            other.text, message.text
        ):
            return True
    return False


def _is_same(one: str, other: str) -> bool:
    """One new word is progress, and in code so is one new character."""
    return one == other or (
        "```" not in one and read_prose(one).words == read_prose(other).words != frozenset()
    )


def _tool_result(turn: Turn, result: Message, earlier: Sequence[Message]) -> Iterator[Trace]:
    """A result speaks for or against whoever asked for it, which may not be who ran it."""
    caller = next((message for message in reversed(earlier) if message.role != "tool"), None)
    if not caller or not (caller.calls or "```" in caller.text):
        caller = result
    if result.failed:
        yield Trace(Kind.OBJECTION, caller)
    elif result.text.strip() and not turn.handoff:
        yield Trace(Kind.DEPOSIT, caller)


def _corrections(turn: Turn, message: Message, earlier: Sequence[Message]) -> Iterator[Trace]:
    if not read_prose(message.text).corrects:
        return
    answers = [each for each in earlier if each.role != "user" and each.speaker != message.speaker]
    named = read_naming(message.text, turn.members).mentioned - {turn.handoff}
    disputed = [each for each in answers if each.speaker in named]
    if not disputed:  # Unless it names somebody, a correction is about what was said just before.
        disputed = [each for each in earlier[-1:] if each in answers]
    if disputed:
        yield Trace(Kind.OBJECTION, disputed[-1], by=message.speaker)


def _facts(turn: Turn, message: Message, earlier: Sequence[Message]) -> Iterator[Trace]:
    if read_prose(message.text).facts.difference(*(read_prose(each.text).facts for each in earlier)):
        yield Trace(Kind.CLAIM, message)
    for source in sources(message, earlier, turn.members):
        yield from _citation(source, message)


def _marked(marker: Marker, message: Message, earlier: Sequence[Message]) -> Iterator[Trace]:
    if marker.verb in ("evidence", "propose"):
        yield Trace(Kind.CLAIM, message, topic=marker.topic)
    answers = [each for each in earlier if each.role != "user"]
    cited = [each for each in answers if each.number in marker.cites]
    if not marker.cites and marker.verb in ("support", "object"):
        on_topic = (each for each in answers if marker.topic in _topics(each) or not marker.topic)
        cited = [each for each in on_topic if each.speaker != message.speaker][-1:]
    for source in cited:
        if marker.verb == "object":
            yield Trace(Kind.OBJECTION, source, by=message.speaker, topic=marker.topic)
        else:
            yield from _citation(source, message)


def _citation(source: Message, message: Message) -> Iterator[Trace]:
    if message.speaker not in (None, source.speaker):
        for topic in _topics(source) or {""}:
            yield Trace(Kind.CLAIM, source, topic=topic)
            yield Trace(Kind.CITATION, source, by=message.speaker, topic=topic)


def _topics(message: Message) -> set[str]:
    markers = read_prose(message.text).markers if message.role == "member" else ()
    return {marker.topic for marker in markers if marker.topic}
