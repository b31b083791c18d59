"""The contenders. Each mechanism is added alone to the room rules, which use no directory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from whoknows import Decision, Team
from whoknows.delegation import Delegator
from whoknows.mechanisms import (
    Cascade,
    Dissent,
    FairShare,
    Knows,
    Lines,
    Offers,
    Opening,
    Quorum,
    Referral,
    Thresholds,
    room,
)
from whoknows.queue import Job, Queue, Target

from ..routing.embeddings import CACHE
from .cases import Case, Setting
from .members import Speech, speak
from .room import DESCRIPTION, Protocol, play

_SEAT = "Annex"


def warm_up(setting: Setting) -> int:
    """How many rooms a warm team has sat in. A large one comes upon its experts more rarely."""
    return 100 if setting.size <= 5 else 300


def rules(opening: int | None = None) -> list[object]:
    return [Opening(opening), Quorum(), Dissent(), FairShare()]


@dataclass(frozen=True)
class Arm:
    plugins: Callable[[Sequence[str]], list[object]] = lambda _: []
    protocol: Protocol = field(default_factory=Protocol)
    learns: bool = False
    """Whether earlier rooms can change what it does. If not, cold and warm are the same."""
    refers: bool = False


ARMS = {
    "one member": Arm(protocol=Protocol(in_order=True, turns=1)),
    "vote": Arm(protocol=Protocol(in_order=True, secret=True)),
    "round robin": Arm(protocol=Protocol(in_order=True, majority=True)),
    "selector alone": Arm(protocol=Protocol(majority=True)),
    "rules": Arm(lambda _: rules()),
    "rules, opening of 14": Arm(lambda _: rules(opening=14)),
    "+ lines": Arm(lambda _: [*rules(), Lines()], learns=True),
    "+ cascade": Arm(lambda names: [*rules(), Cascade({n: i for i, n in enumerate(names, 1)})], learns=True),
    "+ thresholds": Arm(lambda _: [*rules(), Thresholds()], learns=True),
    "+ referral": Arm(lambda _: rules(), learns=True, refers=True),
    "+ offers": Arm(lambda _: [*rules(), Offers()], learns=True),
    "+ knows": Arm(lambda _: [*rules(), Knows()], learns=True),
    "room()": Arm(lambda _: room(), learns=True),
    "room() + offers": Arm(lambda _: [*room(), Offers()], learns=True),
}


@contextmanager
def seated(arm: Arm, setting: Setting, seed: str) -> Iterator[tuple[Team, Protocol]]:
    plugins = arm.plugins(setting.members)
    if not arm.refers:
        with _team(setting.members, plugins) as team:
            yield team, arm.protocol
        return
    with _Neighbours(setting, seed).open() as neighbours:
        protocol = replace(arm.protocol, guests={_SEAT: neighbours.answer})
        with _team([*setting.members, _SEAT], [*plugins, neighbours.referral]) as team:
            yield team, protocol


def _team(names: Sequence[str], plugins: Sequence[object]) -> Team:
    return Team(dict.fromkeys(names, DESCRIPTION), store=":memory:", plugins=[*plugins, CACHE])


class _Neighbours:
    """Another team, with a directory from rooms of its own."""

    referral: Referral
    _case: Case
    _speech: Speech

    def __init__(self, setting: Setting, seed: str) -> None:
        self._setting, self._seed = replace(setting, elsewhere=True), seed

    @contextmanager
    def open(self) -> Iterator["_Neighbours"]:
        names = self._setting.neighbours
        targets = [Target(name, self._run) for name in names]
        with _team(names, [*rules(), Knows()]) as team, Queue(targets, store=":memory:") as queue:
            for number in range(warm_up(self._setting)):
                play(team, names, self._setting.case(f"{self._seed} next door {number}"), Protocol())
            self.referral = Referral(_SEAT, Delegator(team, queue))
            yield self

    def answer(self, case: Case, decision: Decision) -> Speech:
        self._case = case
        reply = self.referral.answer(decision)
        assert reply["content"] == self._speech.text, reply
        return self._speech

    def _run(self, job: Job) -> str:
        self._speech = speak(job.target, self._case, [], job.context)
        return self._speech.text
