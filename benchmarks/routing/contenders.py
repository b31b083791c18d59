"""whoknows and the two baselines, as the closed loop drives them."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from whoknows import Team

from .data import Conversation, Message, Roster
from .embeddings import CACHE
from .protocol import Outcome, ScriptedSelector, play


class WhoKnows:
    """A named team, opened again whenever its roster changes. `settings` go to `Team`."""

    def __init__(self, *, noise: float = 0.0, store: Path | str | None = None, **settings: Any) -> None:
        self.selector = ScriptedSelector(noise)
        self.team: Team | None = None
        self._members: Roster = {}
        self._cleanup = ExitStack()
        store = store or Path(self._cleanup.enter_context(TemporaryDirectory()), "team.db")
        self._settings = {"name": "stream", "store": store, "selector": self.selector, **settings}

    def route(self, conversation: str, members: Roster, transcript: Sequence[Message]) -> str | None:
        if not self.team or members != self._members:
            self._close_team()
            self.team, self._members = Team(members, **self._settings), members
        return self.team.route(transcript, conversation=conversation).member

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_team()
        self._cleanup.close()

    def _close_team(self) -> None:
        if self.team:
            self.team.close()


class AlwaysAsk:
    def __init__(self) -> None:
        self.selector = ScriptedSelector()

    def route(self, conversation: str, members: Roster, transcript: Sequence[Message]) -> str:
        return self.selector.ask(members, transcript)


class Stay(AlwaysAsk):
    """Stays with the last speaker, and asks only while there is none."""

    def route(self, conversation: str, members: Roster, transcript: Sequence[Message]) -> str:
        return last_speaker(transcript) or super().route(conversation, members, transcript)


def last_speaker(transcript: Sequence[Message]) -> str | None:
    return next((each["name"] for each in reversed(transcript) if each["role"] == "assistant"), None)


def play_from_cold(conversations: Iterable[Conversation], **settings: Any) -> list[Outcome]:
    """Run whoknows from an empty store. The embeddings are cached, so the times mean nothing."""
    with WhoKnows(plugins=[CACHE], **settings) as contender:
        return play(contender, conversations)
