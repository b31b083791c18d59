"""Files what members earn in a discussion under its request, and shows them who is known for what."""

from collections.abc import Iterator
from dataclasses import replace

from whoknows import Kind, Standing, Trace, Turn, hookimpl, read_traces
from whoknows.mechanisms.per_request import PerRequest

KNOWN = 0.1
"""The credit from which a member is taken to know about a request: about two citations on like ones."""

_HEADING = "Who knows what. Ask a colleague about its subjects, and speak up on your own:"
_MOST_CHARACTERS = 6000


class EarnsCredit:
    """A base for mechanisms that read credit. With several of them, a trace still counts once."""

    @hookimpl
    def whoknows_traces(self, turn: Turn) -> Iterator[Trace]:
        if not (task := turn.task):
            return
        # Left alone, a trace is filed under the message before its own, which says little of the subject.
        for trace in read_traces(turn):
            is_judgement = trace.kind in (Kind.CITATION, Kind.OBJECTION) and trace.by and not trace.topic
            if not is_judgement or trace.message not in turn.replies:
                continue
            if turn.answered_by(trace.message).request != task:
                yield replace(trace, topic=task.text)


class Lines(EarnsCredit):
    """Adds `team.lines()` to each member's briefing, the member's own line first.

    The lines hold the team's own descriptions, examples and tool names, and never a user's words.
    """

    def __init__(self) -> None:
        # Writing the lines reads all of a team's evidence, which is too much for every turn.
        self._written: PerRequest[list[str]] = PerRequest()

    @hookimpl
    def whoknows_brief(self, member: str, turn: Turn, standing: Standing) -> str:
        lines = self._written.get(standing, turn, standing.lines)
        own_first = sorted(lines, key=lambda line: not line.startswith(f"{member}: "))
        whole = "".join(f"{line}\n" for line in (_HEADING, *own_first))
        return whole[:_MOST_CHARACTERS].rpartition("\n")[0]
