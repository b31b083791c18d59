"""The closed loop: whoever is picked speaks the recorded reply, so no wrong pick is ever pointed out."""

import random
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from .data import Conversation, Message, Roster, said

STAND_IN = "The selector is a scripted stand-in for a model: it answers with the recorded speaker."


class ScriptedSelector:
    """Knows the right member, but errs at the rate `noise`, and on a prompt that no model could answer."""

    def __init__(self, noise: float = 0.0) -> None:
        self._noise, self._chance = noise, random.Random(0)
        self.prepare({}, "", "")

    def prepare(self, members: Roster, answer: str, latest: str) -> None:
        self._members, self._answer = members, answer
        self._essentials = {answer, *re.findall(r"\w+", latest[:40])}
        self.prompts: list[str] = []
        """What it has been asked on this turn."""

    def __call__(self, prompt: str) -> str:
        self.prompts.append(prompt)
        if any(word not in prompt for word in self._essentials) or self._chance.random() < self._noise:
            others = [name for name in self._members if name != self._answer]
            return self._chance.choice(others or [self._answer])
        return self._answer

    def ask(self, members: Roster, transcript: Sequence[Message]) -> str:
        """Answer for a contender that writes no prompt of its own."""
        return self("\n".join([*members, transcript[-1]["content"]]))


class Contender(Protocol):
    selector: ScriptedSelector

    def route(self, conversation: str, members: Roster, transcript: Sequence[Message]) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Outcome:
    latest: str
    """The text of the message before the turn."""
    owner: str
    right: bool
    calls: int
    prompt_characters: int
    seconds: float
    changes_subject: bool
    """Whether the conversation's previous turn belonged to another member."""


def play(contender: Contender, conversations: Iterable[Conversation]) -> list[Outcome]:
    return [outcome for conversation in conversations for outcome in _converse(contender, conversation)]


def accuracy(outcomes: Iterable[Outcome]) -> float:
    return mean(outcome.right for outcome in outcomes)


def asked(outcomes: Iterable[Outcome]) -> float:
    """Selector calls for each turn."""
    return mean(outcome.calls for outcome in outcomes)


def unasked(outcomes: Iterable[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if not outcome.calls]


def last_fifth(outcomes: Sequence[Outcome]) -> Sequence[Outcome]:
    return outcomes[4 * len(outcomes) // 5 :]


def mean(values: Iterable[float]) -> float:
    """Not a number if there are no values, which a table shows as a dash."""
    return fmean([*values] or [float("nan")])


def _converse(contender: Contender, conversation: Conversation) -> Iterator[Outcome]:
    selector, previous_owner = contender.selector, None
    transcript: list[Message] = []
    for recorded in conversation.messages:
        if recorded["role"] != "assistant":
            transcript.append(recorded)
            continue
        owner, latest = recorded["name"], transcript[-1]["content"]
        selector.prepare(conversation.members, owner, latest)
        began = time.perf_counter()
        member = contender.route(conversation.id, conversation.members, transcript)
        seconds = time.perf_counter() - began
        yield Outcome(
            latest,
            owner,
            right=member == owner or member in recorded.get("also_right", ()),
            calls=len(selector.prompts),
            prompt_characters=sum(map(len, selector.prompts)),
            seconds=seconds,
            changes_subject=previous_owner not in (None, owner),
        )
        transcript.append(said(recorded["content"], by=member))
        previous_owner = owner
