"""Plays one room. Frozen: an arm may choose who speaks, what they are shown and when to stop, and no more."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

from whoknows import Decision, Team

from .cases import Case
from .members import Speech, positions, speak

TURNS = 15
DESCRIPTION = "Sits on the purchasing committee"
"""The same for everyone, so that no prior gives the expert away."""


@dataclass(frozen=True, slots=True)
class Outcome:
    right_after: tuple[bool, ...]
    """Whether the verdict would have been right, had the room been stopped after each turn."""
    speakers: tuple[str, ...]
    selector_calls: int = 0

    def is_right(self, budget: int = TURNS) -> bool:
        return self.right_after[:budget][-1]


@dataclass
class Selector:
    """Scripted, and knows nothing of who knows. It follows the prompt's first bid, or else draws lots."""

    random: Random
    calls: int = 0

    def __call__(self, prompt: str) -> str:
        self.calls += 1
        if bid := re.search(r"Have a reason to speak:\n(\w+)", prompt):
            return bid[1]
        names: list[str] = re.findall(r"^- (\w+)", prompt, re.MULTILINE)
        last = re.findall(r"Have spoken, latest first:\n(\w+)", prompt)
        return self.random.choice([name for name in names if name not in last] or names)


@dataclass(frozen=True)
class Protocol:
    """What a host does around `Team.route`. The defaults leave everything to the team."""

    in_order: bool = False
    """Members speak in turn."""
    majority: bool = False
    """The host stops the room once a majority agrees."""
    secret: bool = False
    """Members hear nobody, and so each turn is a ballot."""
    turns: int = TURNS
    guests: dict[str, Callable[[Case, Decision], Speech]] = field(default_factory=dict)
    """Seats that another team speaks from."""


def play(team: Team, members: Sequence[str], case: Case, protocol: Protocol) -> Outcome:
    random = Random(f"room {case.id}")
    order, selector = random.sample(members, len(members)), Selector(random)
    messages = [{"role": "user", "content": case.task}]
    heard: list[Speech] = []
    speakers, right_after = [], []
    for turn in range(protocol.turns):
        decision = team.route(
            messages,
            conversation=case.id,
            candidates=[order[turn % len(order)]] if protocol.in_order else None,
            can_finish=bool(turn) and not protocol.in_order,
            selector=selector,
        )
        if not (name := decision.member):
            break
        if guest := protocol.guests.get(name):
            speech = guest(case, decision)
        else:
            speech = speak(name, case, [] if protocol.secret else heard, decision.briefing)
        heard.append(speech)
        speakers.append(name)
        messages.append({"role": "assistant", "name": name, "content": speech.text})
        votes = Counter(positions(heard).values())
        right_after.append(_verdict(votes, case) == case.best)
        if protocol.majority and 2 * max(votes.values(), default=0) > len(members):
            break
    team.observe(messages, conversation=case.id)
    return Outcome(tuple(right_after), tuple(speakers), selector.calls)


def _verdict(votes: Counter[str], case: Case) -> str | None:
    """The option with most backers. A tie goes by lot, and with no position taken the room is wrong."""
    leaders = sorted(option for option, count in votes.items() if count == max(votes.values()))
    return Random(f"tie {case.id}").choice(leaders) if leaders else None
