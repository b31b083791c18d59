"""A conversation at the moment when somebody must be chosen to speak."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

from whoknows.fold.amounts import has_number
from whoknows.fold.names import fold_case, mentions, resolve
from whoknows.fold.prose import read_naming, read_prose
from whoknows.fold.transcript import WINDOW, Message, digest
from whoknows.lazy import lazy

_CODE = re.compile(r"^ *```(?!(?:plain)?text|markdown|json|output)\w+", re.MULTILINE)
_TRANSFER = re.compile(r"(?:transfer|hand_?off)_(?:back_)?to_(.+)")


class Form(IntEnum):
    """What kind of message a turn follows. The numbers are stored."""

    NOTHING = 0
    USER = 1
    STATEMENT = 2
    QUESTION = 3
    CODE = 4
    CALL = 5
    RESULT = 6
    FAILURE = 7


@dataclass(frozen=True, slots=True)
class Conditions:
    """What a host's model goes by, besides the conversation. A pick holds only under the same conditions."""

    prompt: str = ""
    """What the model is told, without the parts that vary harmlessly, such as an id or the time."""
    model: str = ""
    """The model's name."""
    done: frozenset[str] = frozenset()
    """The tools that have succeeded in the conversation."""
    must_ask: str = ""
    """Why only the model may decide this turn, if that is so. Nothing is learned from its pick."""
    follows_up: bool = False
    """Whether the model writes a task here, and could draw on an earlier conversation for it."""
    needs_model: frozenset[str] = frozenset()
    """The choices that the host can act on only by calling its model. They never save a call."""
    is_digested: bool = False
    """Whether `prompt` and `model` are a store's digests of them. Only a frozen team takes those."""
    has_number: bool = False
    """Whether a tool has returned a number, which a rule such as "over $500" could turn on."""


@dataclass(frozen=True)
class Turn:
    """What hooks see of a conversation."""

    conversation: str
    members: tuple[str, ...]
    messages: tuple[Message, ...]
    """The latest messages, oldest first."""
    is_identified: bool = True
    """Whether the host gave the conversation or its first message an id."""
    vetoed: frozenset[str] = frozenset()
    """The members whom a plugin keeps from this turn. It is filled in once vetoes have been asked for."""
    system: str = ""
    """The conversation's own system messages."""
    whole: bool = False
    """Whether the chosen member gets the whole request, with no later turn for anyone else."""
    answers: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The selector's reply to each prompt that `whoknows_ask` has returned in this conversation."""
    conditions: Conditions = field(default_factory=Conditions, repr=False)
    goes_by_amounts: bool = field(default=False, repr=False)
    """Whether the selector is told of a threshold, such as "over $500"."""

    @property
    def caveat(self) -> str | None:
        """What only a model can take into account here. Such a turn is never sure, and is not learned."""
        if self.conditions.must_ask:
            return self.conditions.must_ask
        if self.system:
            return "the conversation has a system message of its own"
        if self.goes_by_amounts and self._has_number:
            return "the team goes by amounts, which only the selector can compare"
        return "the request has more than text" if self.request and self.request.attachments else None

    @lazy
    def _has_number(self) -> bool:
        """Whether anyone has written one in the conversation, or a tool has returned one."""
        return self.conditions.has_number or any(has_number(each.text) for each in self.messages)

    @lazy
    def id(self) -> str:
        """The same for as long as members only decline: the request is still the one to answer."""
        return self.id_after(self.request)

    def id_after(self, message: Message | None) -> str:
        """The id of the turn whose request is `message`."""
        return digest(self.conversation, message and (message.key or message.id))

    @lazy
    def history(self) -> tuple[Message, ...]:
        """The messages up to the request."""
        end = len(self.messages)
        while end > 1 and self.refuses(end - 1):
            end -= 1
        return self.messages[:end]

    @property
    def request(self) -> Message | None:
        """The message that the next speaker answers."""
        return self.history[-1] if self.history else None

    @property
    def refusals(self) -> tuple[str, ...]:
        """The members who have declined the request, in order."""
        return tuple(message.speaker for message in self.messages[len(self.history) :] if message.speaker)

    @lazy
    def task(self) -> Message | None:
        """The user's last message."""
        return next((message for message in reversed(self.messages) if message.role == "user"), None)

    @lazy
    def replies(self) -> tuple[Message, ...]:
        """All that has been said since the user's last message."""
        since = self.task.number if self.task else 0
        return tuple(message for message in self.messages if message.number > since)

    @property
    def has_all_replies(self) -> bool:
        """Whether `replies` goes all the way back to a task. Only the latest messages are read."""
        return self.task is not None and self.messages[-1].number - self.task.number <= WINDOW

    @lazy
    def speakers(self) -> tuple[str, ...]:
        """The members who have spoken before, the latest first."""
        spoken = (message.speaker for message in reversed(self.history) if message.role != "user")
        return tuple(dict.fromkeys(filter(None, spoken)))

    @lazy
    def form(self) -> Form:
        """What sort of message is to be answered, such as a user's, a tool's result or a failure."""
        if not (request := self.request):
            return Form.NOTHING
        if request.role == "user":
            return Form.USER
        prose = read_prose(request.text)
        if request.failed or (request.role == "member" and prose.admits_failure):
            return Form.FAILURE
        if request.role == "tool":
            return Form.RESULT
        if request.calls:
            return Form.CALL
        if not request.text.strip():
            return Form.FAILURE
        if _CODE.search(request.text):
            return Form.CODE
        return Form.QUESTION if prose.asks else Form.STATEMENT

    @property
    def answers_question(self) -> bool:
        """Whether the request is a user's reply to a member's question."""
        if self.form is not Form.USER or len(self.history) < 2:
            return False
        return self.history[-2].role == "member" and read_prose(self.history[-2].text).asks

    @lazy
    def handoff(self) -> str | None:
        """The member to whom the last message hands over in so many words."""
        if not self.messages:
            return None
        last = self.messages[-1]
        targets: set[str | None] = {last.handoff} if last.handoff in self.members else set()
        if not targets and last.role != "user":
            call = self.messages[self._start_of(len(self.messages) - 1)]
            transfers = filter(None, map(_TRANSFER.fullmatch, () if last.failed else call.calls))
            targets = {resolve(transfer[1], self.members) for transfer in transfers}
        if not targets and last.role == "member" and (naming := read_naming(last.text, self.members)).is_bare:
            # A name that a user or a tool brought in may only be repeated here.
            outside = (each.text for each in self.messages if each.role != "member")
            targets = set[str | None](naming.handed).difference(
                *(_named(text, self.members) for text in outside)
            )
        targets -= {None, last.speaker}
        return targets.pop() if len(targets) == 1 else None

    def refuses(self, index: int) -> bool:
        """Whether a message declines the work for certain: by the host's word, or by the `!defer` marker."""
        message = self.messages[index]
        if message.speaker is None or message.role == "user":
            return False
        return message.declined or (self.is_bare_reply(index) and read_prose(message.text).defers)

    def is_bare_reply(self, index: int) -> bool:
        """Whether a message is all of a member's turn. One who has used a tool has taken on the work."""
        message = self.messages[index]
        return message.role == "member" and not message.calls and self._start_of(index) == index

    def with_declines(self, numbers: Collection[int]) -> "Turn":
        """This turn, with the messages of those numbers taken for declines."""
        marked = (replace(each, declined=True) if each.number in numbers else each for each in self.messages)
        return replace(self, messages=tuple(marked)) if numbers else self

    def until(self, index: int) -> "Turn":
        """The turn that came after the message at `index`."""
        return replace(self, messages=self.messages[: index + 1])

    def answered_by(self, message: Message) -> "Turn":
        """The turn on which `message` was written."""
        index = next(index for index, each in enumerate(self.messages) if each.number == message.number)
        return self.until(self._start_of(index) - 1)

    def _start_of(self, index: int) -> int:
        """Where a member's turn began: its tool calls and their results are part of it."""
        speaker = self.messages[index].speaker
        while index and (before := self.messages[index - 1]).speaker == speaker:
            if not before.calls and before.role != "tool":
                break
            index -= 1
        return index


def _named(text: str, members: tuple[str, ...]) -> set[str]:
    return {name for name, _, _ in mentions(fold_case(text), members)}
