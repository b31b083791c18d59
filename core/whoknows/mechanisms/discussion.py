"""What the members have made of the user's last message so far."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from whoknows import Decision, Kind, Message, Turn, hookimpl, read_prose, read_traces
from whoknows.mechanisms.options import MOST_OPTIONS, Option, named_in, options_in, poses_choice, stems
from whoknows.mechanisms.per_request import PerRequest, fingerprint
from whoknows.mechanisms.rules import ASK_FOR_EVIDENCE, ASK_FOR_POSITION
from whoknows.mechanisms.votes import ABSTENTION, Vote, read_answer, read_vote, vote_field, write_question

PANEL = 5
"""How many members are always polled. A team with more is a large one."""


@dataclass(frozen=True, slots=True)
class Statement:
    """What a member said on one turn."""

    member: str
    message: Message
    vote: Vote | None
    """None if it leaves the member's position as it was."""
    named: frozenset[Option]
    """The options that it speaks of."""
    question: str | None
    """The prompt that would have the selector read it. None if it has been read."""
    may_abstain: bool
    """Whether it has words with which a member declines or abstains."""


@dataclass(frozen=True, slots=True)
class Discussion:
    statements: tuple[Statement, ...]
    options: tuple[Option, ...]
    votes: Mapping[str, Vote]
    """Each member's latest."""
    outdated: frozenset[str]
    """Who backed the leading option when a colleague gave it up, and has not voted since."""

    @property
    def positions(self) -> dict[str, Option]:
        """What each member backs now."""
        return {name: vote.option for name, vote in self.votes.items() if vote.option}


class ReadsVotes:
    """A base for mechanisms that go by positions. With several of them, a message is still read once."""

    def __init__(self) -> None:
        # The briefing of each statement, by its place. If they are forgotten, the selector reads a few more.
        self._briefings: PerRequest[dict[int, str]] = PerRequest()

    @hookimpl
    def whoknows_decided(self, decision: Decision, turn: Turn) -> None:
        self._briefings.get(None, turn, dict)[len(statements(turn))] = decision.briefing

    @hookimpl
    def whoknows_ask(self, turn: Turn) -> Iterator[str]:
        """Has the selector read what may be a vote, and is not in a form that cannot be mistaken."""
        if not is_debate(turn):
            return
        briefings = self._briefings.get(None, turn, dict)
        for place, each in enumerate(discussion(turn).statements):
            briefing = briefings.get(place, "")
            volunteers = (each.named or each.may_abstain) and ASK_FOR_EVIDENCE not in briefing
            if each.question and (ASK_FOR_POSITION in briefing or volunteers):
                yield each.question


def discussion(turn: Turn) -> Discussion:
    """The replies to the user's last message, read with whatever the selector has said of them."""
    request = turn.task.text if turn.task else ""
    return _read(request, turn.members, tuple(statements(turn)), tuple(turn.answers.items()))


def leader(positions: Mapping[str, Option]) -> Option | None:
    """The option with most backers. Of those that tie, the one that was backed first."""
    return next((option for option, _ in Counter(positions.values()).most_common(1)), None)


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


def is_debate(turn: Turn) -> bool:
    """Whether the rules of a room apply. A rule that counted turns in a part of one would never finish."""
    if not turn.task or turn.whole or not turn.has_all_replies:
        return False
    is_follow_up = any(each.speaker and each.number < turn.task.number for each in turn.messages)
    return not is_follow_up or poses_choice(turn.task.text)


def debating(turn: Turn, scores: Mapping[str, float]) -> list[str]:
    """The waiting members who have not abstained, or none if this is no debate."""
    votes = discussion(turn).votes
    present = waiting(turn, scores) if is_debate(turn) else []
    return [name for name in present if not (name in votes and votes[name].abstains)]


def team_size(turn: Turn) -> int:
    return len(turn.members) - len(turn.vetoed)


def least_heard(turn: Turn, names: Iterable[str]) -> str:
    """Ties fall differently for each request, or the end of a long roster would never be heard."""
    taken, request = turns_taken(turn), fingerprint(turn.conversation, turn.task and turn.task.id)
    return min(names, key=lambda name: (taken[name], fingerprint(request, name)))


def taken_up(turn: Turn) -> set[int]:
    """The numbers of the messages on which a colleague has rested its position."""
    votes = {each.message.number for each in discussion(turn).statements if each.vote and each.vote.option}
    ends = (index + 1 for index, each in enumerate(turn.messages) if each.number in votes)
    return {number for end in ends for number in _cited_by_last(turn.members, turn.messages[:end])}


def heeded(turn: Turn) -> set[str]:
    """The members who wrote a message that was taken up."""
    numbers = taken_up(turn)
    return {each.member for each in discussion(turn).statements if each.message.number in numbers}


@lru_cache(maxsize=512)
def _cited_by_last(members: tuple[str, ...], messages: tuple[Message, ...]) -> frozenset[int]:
    traces = read_traces(Turn("", members, messages))
    return frozenset(trace.message.number for trace in traces if trace.kind is Kind.CITATION)


@lru_cache(maxsize=64)
def _read(
    request: str,
    members: tuple[str, ...],
    messages: tuple[Message, ...],
    answers: tuple[tuple[str, str], ...],
) -> Discussion:
    options, replies = options_in(request), dict(answers)
    read, votes, outdated = list[Statement](), dict[str, Vote](), set[str]()
    for message in messages:
        member = str(message.speaker)
        earlier = votes[member].option if member in votes else None
        statement = _read_one(request, members, options, earlier, message)
        if statement.question in replies:
            statement = _as_answered(statement, replies[statement.question], options, earlier)
        if vote := statement.vote:
            backed = {name: each.option for name, each in votes.items() if each.option}
            if earlier and vote.option not in (None, earlier) and earlier == leader(backed):
                outdated |= {name for name in backed if backed[name] == earlier}
            outdated.discard(member)
            votes[member] = vote
            if vote.option and vote.option not in options and len(options) < 2 * MOST_OPTIONS:
                options += (vote.option,)
        read.append(statement)
    return Discussion(tuple(read), options, votes, frozenset(outdated))


@lru_cache(maxsize=2048)
def _read_one(
    request: str,
    members: tuple[str, ...],
    options: tuple[Option, ...],
    earlier: Option | None,
    message: Message,
) -> Statement:
    text, is_open = message.text, not options_in(request)
    prose, vote = read_prose(text), read_vote(text, options, is_open)
    if message.declined or prose.defers:
        vote = ABSTENTION
    elif vote and not is_open and vote.option not in options and _names_a_member(vote, members):
        vote = None  # "I back Ada" sides with a colleague, and proposes nothing.
    is_read = vote or vote_field(text) == ""
    question = None if is_read else write_question(request, options, earlier, text)
    may_abstain = prose.refuses or "abstain" in prose.own
    return Statement(str(message.speaker), message, vote, named_in(text, options), question, may_abstain)


def _names_a_member(vote: Vote, members: tuple[str, ...]) -> bool:
    return vote.option is not None and stems(vote.option.name) in map(stems, members)


def _as_answered(
    statement: Statement, reply: str, options: tuple[Option, ...], earlier: Option | None
) -> Statement:
    """The statement as the selector read it, or still unread if its reply is of no use."""
    vote = read_answer(reply, options, earlier, statement.message.text)
    if not vote:
        return statement
    # Abstaining lowers the quorum for good, so it takes more than a model's word for "no vote".
    if vote.abstains and not statement.may_abstain:
        vote = Vote(None)
    return replace(statement, vote=vote, question=None)
