"""What the members have made of the user's last message so far."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from whoknows import Kind, Message, Turn
from whoknows.fold.prose import read_prose
from whoknows.fold.reader import read_traces
from whoknows.fold.transcript import WINDOW, digest
from whoknows.mechanisms.stance import position_in

PANEL = 5
"""How many members are polled. A team with more is a large one."""

_POSES_CHOICE = re.compile(
    r"\b(?:or|which|whether|should|choose|decide|pick|select|settle|vote|reconsider)\b"
)


def statements(turn: Turn) -> list[Message]:
    """One message for each turn that a member has had. Tool calls and their results are steps within one."""
    return [each for each in turn.replies if each.role == "member" and each.speaker and not each.calls]


def turns_taken(turn: Turn) -> Counter[str]:
    return Counter(str(each.speaker) for each in statements(turn))


def waiting(turn: Turn, scores: Mapping[str, float]) -> list[str]:
    """The eligible members, or none while there is no request or a member is busy with its tools."""
    if not turn.task or turn.messages[-1].role == "tool" or turn.messages[-1].calls:
        return []
    return [name for name in turn.members if name in scores]


def is_in_view(turn: Turn) -> bool:
    """Whether all of the discussion is still read. A rule that counted turns in a part would never finish."""
    return turn.task is not None and turn.messages[-1].number - turn.task.number <= WINDOW


def debating(turn: Turn, scores: Mapping[str, float]) -> list[str]:
    """The waiting members who have not abstained, or none if a user's follow-up poses no choice."""
    if not turn.task or not is_in_view(turn):
        return []
    is_follow_up = any(each.speaker and each.number < turn.task.number for each in turn.messages)
    if is_follow_up and not _POSES_CHOICE.search(read_prose(turn.task.text).own):
        return []
    present = set(voters(turn))
    return [name for name in waiting(turn, scores) if name in present]


def team_size(turn: Turn) -> int:
    return len(turn.members) - len(turn.vetoed)


def voters(turn: Turn) -> list[str]:
    """The members who are not vetoed, and have not declined the request."""
    latest = {each.speaker: each for each in statements(turn)}
    abstained = {name for name, each in latest.items() if each.declined or read_prose(each.text).refuses}
    return [name for name in turn.members if name not in abstained and name not in turn.vetoed]


def least_heard(turn: Turn, names: Iterable[str]) -> str:
    """Ties fall differently for each request, or the end of a long roster would never be heard."""
    taken, request = turns_taken(turn), digest(turn.conversation, turn.task and turn.task.id)
    return min(names, key=lambda name: (taken[name], digest(request, name)))


def stances(turn: Turn) -> Iterator[tuple[Message, str | None]]:
    """Each statement, with what `position_in` makes of it."""
    request = turn.task.text if turn.task else ""
    return ((each, position_in(each.text, request)) for each in statements(turn))


def positions(turn: Turn) -> dict[str, str]:
    """What each member backs now."""
    latest = {str(each.speaker): option for each, option in stances(turn) if option is not None}
    return {name: option for name, option in latest.items() if option}


def cited(turn: Turn) -> set[str | None]:
    """The members on whose words a colleague has rested its position."""
    votes = (turn.until(turn.messages.index(each)) for each, option in stances(turn) if option)
    citations = (trace for vote in votes for trace in read_traces(vote) if trace.kind is Kind.CITATION)
    return {trace.message.speaker for trace in citations if trace.message in turn.replies}
