"""Gives a host a warm store. Thousands of requests through a framework would take too long.

So one request is played through the host, to see what its adapter tells the driver. The others go straight to
a driver, under the same prompt, model and rules.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.hosts.stage import Host
from benchmarks.routing.data import Roster
from benchmarks.routing.embeddings import CACHE
from benchmarks.scripted import Dialogue

from whoknows import Team
from whoknows.adapting import FINISH, Call, Driver, Pick, tools_done

TEAM = "desk"


def routing_calls(play: Callable[[], object]) -> list[Call]:
    """The routing calls that an adapter reads during `play`, without their conversations."""
    with patch.object(Driver, "opening", autospec=True, side_effect=Driver.opening) as spy:
        play()
    calls = [each.args[1] for each in spy.call_args_list]
    bare: dict[str, Any] = dict.fromkeys(("conversation", "history", "selector", "state", "done"))
    return [replace(call, messages=(), **bare) for call in calls if call.is_routing]


@dataclass
class Stores:
    """Hosts that route alike share what was learned."""

    folder: Path
    roster: Roster
    dialogues: Sequence[Dialogue]
    _learned: dict[str, Path] = field(default_factory=dict)

    def warm(self, name: str, host: Host, calls: Sequence[Call]) -> Path:
        """A store of the host's own."""
        if (key := repr((host.routed, host.calls_members, bool(host.task), calls))) not in self._learned:
            self._learned[key] = self.folder / str(len(self._learned))
            with Team(self.roster, name=TEAM, store=self._learned[key] / "store.db", plugins=[CACHE]) as team:
                driver = Driver(team, task=(lambda _: "A task") if host.task else None)
                for number, dialogue in enumerate(self.dialogues):
                    _serve(driver, f"earlier {number}", dialogue, host, calls)
        return shutil.copytree(self._learned[key], self.folder / name) / "store.db"


def _serve(driver: Driver, conversation: str, dialogue: Dialogue, host: Host, calls: Sequence[Call]) -> None:
    """The model is asked only where the team is unsure. A second call asks whether the request is done."""

    def route(call: Call, pick: Pick) -> str | None:
        messages = chat[-1:] if host.routed == "each alone" else chat[:]
        turn = replace(call, messages=messages, history=chat[:], conversation=conversation, done=done)
        return driver.run(turn, lambda _: pick).member

    chat: list[dict[str, Any]] = []
    done: set[str] = set()
    choosing, *finishing = calls
    for request in dialogue[:1] if host.routed == "the first" else dialogue:
        chat.append({"role": "user", "content": request.text})
        member = route(choosing, Pick(*request.owners, task=request.task if choosing.takes_task else None))
        chat.append({"role": "assistant", "name": member, "content": request.reply})
        if host.calls_members:
            done |= tools_done([{"role": "tool", "tool": member, "content": request.reply}], 0, [str(member)])
        for call in finishing[:1]:
            route(call, Pick(FINISH))
