"""Goes through one conversation, and notes each turn and what a team would have seen on it.

A selector writes no message, so its picks show in who speaks. Any other router calls on members, to transfer
the conversation or to get a result. Those are the very calls that are being estimated, so they are taken out.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from whoknows import Member
from whoknows.adapting import FINISH
from whoknows_cli.logs.chats import Call, Chat, Message
from whoknows_cli.logs.members import Names, spelling
from whoknows_cli.logs.speakers import called


@dataclass(frozen=True, slots=True)
class Turn:
    seen: int
    """How many of the conversation's messages came before it."""
    read: int
    """The same for its history."""
    pick: str
    """Whom the log's router chose: a member, or `FINISH`, which also stands for all that only it can do."""
    can_finish: bool = False
    previous: str | None = None
    """The member who has just spoken, if one has."""
    needs_answer: bool = False
    """Whether the router's model would have to write something in order to finish."""
    arguments: tuple[object, ...] = ()
    """What the router wrote for the member, such as a task."""


@dataclass(frozen=True, slots=True)
class Rules:
    """How the log's framework routes. What is None is read from the log."""

    router: str | None = None
    finish: bool | None = None
    """Whether the router is also asked when the work is done."""
    repeats: bool | None = None
    """Whether a member may speak twice running."""
    whole: bool = False
    """Whether a member who is picked gets the whole request."""


@dataclass(slots=True)
class Remarks:
    left_out: Counter[str] = field(default_factory=Counter)
    """How much could not be replayed, by what it was and why."""
    respelled: dict[str, str] = field(default_factory=dict)
    """The member that each other name in the log was taken for."""
    other_calls: int = 0
    """The router's calls that read a tool's result, which are never saved."""


class _Reading:
    """One conversation's messages and turns, as far as they have been read."""

    def __init__(self, members: tuple[Member, ...], rules: Rules, remarks: Remarks) -> None:
        self._members, self._rules, self._remarks = Names.of(members), rules, remarks
        self.messages: list[Message] = []
        self.history: list[Message] = []
        self.turns: list[Turn] = []
        self._speaker: str | None = None
        """The member who spoke last, if any has since the person did."""

    def _member(self, name: str | None) -> str | None:
        member = self._members.find(name)
        if name and member and name != member and "{" not in member:  # A template is meant to differ.
            self._remarks.respelled[name] = member
        return member

    def _keep(self, message: Message) -> None:
        self.messages.append(message)
        self.history.append(message)

    def _add_turn(self, pick: str, can_finish: bool, **more: Any) -> None:
        if any(each.role != "system" for each in self.messages):
            seen, read = len(self.messages), len(self.history)
            self.turns.append(Turn(seen, read, pick, can_finish, self._speaker, **more))
        else:
            self._leave_out("opening messages, which answer no request")

    def _leave_out(self, what: str) -> None:
        self._remarks.left_out[what] += 1

    def _leave_out_stranger(self, message: Message) -> None:
        who = f"by {message.name}, who is not a member" if message.name else "of an assistant with no name"
        self._leave_out(f"messages {who}")


class GroupChat(_Reading):
    """A group chat. A member was picked for each of its replies, unless it was only going on."""

    def read(self, chat: Chat) -> None:
        person = next((each.name for each in chat.messages if each.role == "user"), None)
        last = Message("user")
        for message in chat.messages:
            if message.role == "user":
                self._end()
                if message.name not in (None, person):
                    self._leave_out(
                        f"messages by {message.name}, who is not a member and is taken for a person"
                    )
            elif message.role == "assistant":
                message = self._reply(message, last, goes_on=bool(last.calls) and not chat.asks_after_tools)
            self._keep(message)
            last = message if message.role in ("user", "assistant") else last
        self._end()

    def _reply(self, message: Message, last: Message, goes_on: bool) -> Message:
        member = self._member(message.name) if message.name or not goes_on else self._speaker
        if not member:
            self._leave_out_stranger(message)
        elif last.transfers:
            self._leave_out("turns that a member handed over itself, so that no router was asked")
        elif not (goes_on and member == self._speaker):
            self._add_turn(member, bool(self._rules.finish and self._speaker))
        self._speaker = member
        return replace(message, name=member or message.name)

    def _end(self) -> None:
        if self._rules.finish and self._speaker:
            self._add_turn(FINISH, True)
        self._speaker = None


class RoutersCalls(_Reading):
    """The log of a supervisor, a triage agent or a lead. Each of its replies was a call to its model."""

    def __init__(
        self,
        members: tuple[Member, ...],
        rules: Rules,
        remarks: Remarks,
        routers: set[str],
        subagents: Mapping[str, str],
    ) -> None:
        super().__init__(members, rules, remarks)
        self._routers, self._subagents = routers, subagents
        self._holder: str | None = None
        """The member who has the conversation. None if the router has."""
        self._expected: set[str | None] = set()
        """Those to whom it has been transferred since the person spoke."""
        self._answered: set[str] = set()
        """The members who have replied since the person did."""

    def read(self, chat: Chat) -> None:
        caller, is_routers = Message("user"), False
        for message in chat.messages:
            if message.role == "tool":
                self._result(message, caller, is_routers)
            elif message.role == "system":
                self._keep(message)
            elif message.role == "user":
                self._speaker, self._expected, self._answered = None, set(), set()
                caller, is_routers = message, False
                self._keep(message)
            else:
                reads_result = is_routers and bool(caller.calls) and not caller.transfers
                caller, is_routers = message, self._is_routers(message, caller)
                if is_routers:
                    self._route(message, reads_result)
                else:
                    self._reply(message)

    def _is_routers(self, message: Message, last: Message) -> bool:
        if not message.name:
            is_new_transfer = last.role == "user" and bool(message.transfers)
            return self._rules.router is not None and (is_new_transfer or not self._holder)
        # A nested team may answer under its own supervisor's name.
        is_answer = bool(self._holder and last.transfers and not message.transfers)
        return spelling(message.name) in self._routers and not is_answer

    def _route(self, message: Message, reads_result: bool) -> None:
        names = [message.handoff] if message.handoff else list(map(self._called, message.calls))
        self._pass_on(message, None)
        if self._speaker and (last := self.history[-1]).name == self._speaker and not last.calls:
            # To a supervisor, a member's reply is the result of its call.
            self.history[-1] = replace(last, role="tool", tool=self._speaker)
        finish, needs_answer = bool(self._rules.finish), len(self._answered) != 1
        if reads_result and not message.transfers:
            self._remarks.other_calls += 1
        elif len(names) != 1 or not names[0]:
            if finish:
                self._add_turn(FINISH, True, needs_answer=needs_answer or bool(message.calls))
        elif member := self._member(names[0]):
            written = tuple(value for call in message.calls for value in call.written)
            self._add_turn(member, finish, needs_answer=needs_answer, arguments=written)
        else:
            self._leave_out(f"calls on {names[0]}, who is not a member")
        if not message.transfers:
            self.history.append(message)
        if not (names or self._answered):  # Its own answer is kept, but not its summary of a member's.
            self.messages.append(replace(message, name=None))

    def _called(self, call: Call) -> str | None:
        name = called(call, self._subagents, self._members)
        if name and name not in (call.name, call.target):
            self._remarks.respelled[call.name] = name
        return name

    def _reply(self, message: Message) -> None:
        member = self._member(message.name) or self._holder
        if self._rules.router is None:
            self._leave_out("replies for which no router chose among agents, by a call or by a branch")
        elif not member:
            self._leave_out_stranger(message)
        elif member not in self._expected:
            self._leave_out("turns that a member took with no call by the router")
        self._pass_on(message, member)
        if self._holder or not message.transfers:  # Handing back to the router is no reply.
            self._keep(replace(message, name=member or message.name))
            self._note_answer(member)

    def _result(self, result: Message, caller: Message, is_routers: bool) -> None:
        if not is_routers:
            if self._holder or not caller.transfers:
                self._keep(result)
        elif not caller.transfers:
            calls = [call for call in caller.calls if call.id == result.answers or len(caller.calls) == 1]
            member = self._member(self._called(calls[0])) if calls else None
            self.history.append(replace(result, tool=member) if member else result)
            if member:
                reply = replace(result, name=member, answers=None)
                self.messages.append(reply if result.failed else replace(reply, role="assistant"))
                self._note_answer(member)

    def _pass_on(self, message: Message, author: str | None) -> None:
        """The conversation stays with a message's author, unless that transfers it."""
        holders = [self._member(name) for name in message.transfers] or [author]
        self._holder = holders[0]
        self._expected.update(holders)

    def _note_answer(self, member: str | None) -> None:
        self._speaker = member
        if member:
            self._answered.add(member)
