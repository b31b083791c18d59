"""The closed loop in which every router is scored.

A router starts cold and picks a member for each recorded turn, and whoever it picks speaks the recorded
reply. It may ask the selector, which answers with the turn's recorded `pick`, or else with the right member.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Protocol

from whoknows.adapting import FINISH

from .data import Conversation, Message, Roster, Texts, said

_MISRATED = 0.1  # the share of thumbs that are the wrong way round
_DENIED = 0.05  # the share of requests that get a "no", where replies are routed


@dataclass(frozen=True, slots=True)
class Conditions:
    """What happens around the router."""

    noise: float = 0.0
    """The share of the selector's answers that name another member at random."""
    corrections: float = 0.0
    """The share of wrong picks that a person corrects."""
    declines: float = 0.0
    """The share of wrongly picked members who decline. Above 0, every reply is routed too, as in a
    supervisor's loop. The selector then names the right member after a decline, and otherwise finishes."""
    seed: int = 1
    """Sets which requests are corrected, declined or denied, and in which words."""
    replies: Texts = field(default_factory=dict, repr=False)
    """The words of "declines", "denials" and "answers"."""
    ratings: float = 0.0
    """The share of turns that a user gives a thumb up or down."""


class Selector:
    """Gives the answer that it is handed, unless the prompt leaves out that member or the latest message."""

    def __init__(self, noise: float) -> None:
        self._noise, self._chance = noise, Random(0)
        self.calls = self.characters = 0
        self.expect({}, "", "")

    def expect(self, members: Roster, answer: str, latest: str) -> None:
        self._members, self._answer = members, answer
        self._essentials = {answer, *re.findall(r"\w+", latest[:40])}

    def __call__(self, prompt: str) -> str:
        self.calls += 1
        self.characters += len(prompt)
        if all(word in prompt for word in self._essentials) and self._chance.random() >= self._noise:
            return self._answer
        return self._chance.choice([name for name in self._members if name != self._answer] or [self._answer])


class Router(Protocol):
    def pick(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str | None:
        """Who acts next."""

    def review(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str | None:
        """Who acts after a member's reply, or None to finish."""

    def correct(self, member: str) -> None:
        """Hear from a person that the latest pick should have been `member`."""

    def rate(self, is_good: bool) -> None:
        """Hear a user's thumb for the latest pick."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one recorded turn."""

    owner: str
    right: bool
    """Whether the first pick was."""
    first_calls: int
    """The selector's calls for the first pick."""
    calls: int
    """Those, and its calls after replies."""
    prompt_characters: int
    reply: str
    """Its kind, where replies are routed."""
    passed_on: bool
    """Whether another member got the request after that reply."""
    differed: bool
    """Whether the first pick was another than the selector's."""
    is_after_outage: bool


def play(router: Router, conversations: Iterable[Conversation], under: Conditions) -> list[Outcome]:
    loop = _Loop(router, under)
    return [outcome for conversation in conversations for outcome in loop.converse(conversation)]


def accuracy(outcomes: Iterable[Outcome]) -> float:
    return mean(outcome.right for outcome in outcomes)


def calls(outcomes: Iterable[Outcome]) -> float:
    return mean(outcome.calls for outcome in outcomes)


def lost(outcomes: Iterable[Outcome]) -> float:
    """The share of turns that whoknows got wrong by itself. At most this is lost by not always asking."""
    return mean(outcome.differed and not outcome.right for outcome in outcomes)


def last_fifth(outcomes: Sequence[Outcome]) -> Sequence[Outcome]:
    return outcomes[4 * len(outcomes) // 5 :]


def mean(values: Iterable[float]) -> float:
    """Not a number if there are no values, which a table shows as a dash."""
    return fmean([*values] or [float("nan")])


class _Loop:
    def __init__(self, router: Router, under: Conditions) -> None:
        self._router, self._under, self._selector = router, under, Selector(under.noise)
        self._lots, self._words = Random(under.seed), Random(under.seed + 1)
        self._thumbs = Random(under.seed + 2)

    def converse(self, conversation: Conversation) -> Iterator[Outcome]:
        transcript: list[Message] = []
        for recorded in conversation.messages:
            if recorded["role"] == "assistant":
                outcome, spoken = self._turn(conversation, transcript, recorded)
                transcript += spoken
                yield outcome
            else:
                transcript.append(recorded)

    def _turn(
        self, conversation: Conversation, transcript: Sequence[Message], recorded: Message
    ) -> tuple[Outcome, list[Message]]:
        selector, under, lot = self._selector, self._under, self._lots.random()
        owner, expected = recorded["name"], recorded.get("pick", recorded["name"])
        lot = 0 if "always_declined" in recorded else lot
        able = (owner, *recorded.get("also_right", ()))
        selector.calls = selector.characters = 0
        selector.expect(conversation.members, expected, transcript[-1]["content"])
        member = self._router.pick(conversation, transcript, selector)
        right, first_calls = member in able, selector.calls
        if not right and lot < under.corrections:
            self._router.correct(owner)
        if self._thumbs.random() < under.ratings:
            self._router.rate(right != (self._thumbs.random() < _MISRATED))

        spoken, kind, heir = [], "", None

        def reply(speaker: str | None, kind: str) -> str | None:
            """Returns the other member who then gets the request, if any."""
            spoken.append(said(text := self._words.choice(under.replies[kind]), by=speaker))
            selector.expect(conversation.members, owner if kind == "declines" else FINISH, text)
            after = self._router.review(conversation, [*transcript, *spoken], selector)
            return None if after == speaker else after

        if not under.declines:
            spoken.append(said(recorded["content"], by=member))
        elif right or lot >= under.declines:
            heir = reply(member, kind := "denials" if lot > 1 - _DENIED else "answers")
        elif heir := reply(member, kind := "declines"):
            reply(heir, "answers")
        costs = first_calls, selector.calls, selector.characters
        return Outcome(
            owner, right, *costs, kind, bool(heir), member != expected, "after_outage" in recorded
        ), spoken
