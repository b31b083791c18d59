"""whoknows in the closed loop, and the framework without it."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from whoknows import Member, Team
from whoknows.adapting import FINISH

from .data import Conversation, Message, Roster, Texts
from .embeddings import CACHE
from .protocol import Selector


class WhoKnows:
    """A team on a new SQLite store, opened again whenever its roster changes. `settings` go to `Team`."""

    team: Team

    def __init__(self, examples: Texts | None = None, **settings: Any) -> None:
        self._examples, self._members = examples or {}, dict[str, str]()
        self._folder, self._open_team = TemporaryDirectory(), ExitStack()
        store = Path(self._folder.name, "store.db")
        self._settings = {"name": "stream", "store": store, "plugins": [CACHE], **settings}

    def pick(
        self, conversation: Conversation, transcript: Sequence[Message], ask: Selector | None
    ) -> str | None:
        self.open(conversation.members)
        self._latest = self.team.route(transcript, conversation=conversation.id, selector=ask)
        return self._latest.member

    def review(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str | None:
        return self.team.route(transcript, conversation=conversation.id, selector=ask, can_finish=True).member

    def correct(self, member: str) -> None:
        self.team.feedback(self._latest, False, instead=member)

    def rate(self, is_good: bool) -> None:
        self.team.rate(self._latest, float(is_good))

    def open(self, members: Roster) -> None:
        if members != self._members:
            self._open_team.close()
            roster = [Member(name, text, self._examples.get(name, ())) for name, text in members.items()]
            self.team = self._open_team.enter_context(Team(roster, **self._settings))
            self._members = dict(members)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_team.close()
        self._folder.cleanup()


class Stock:
    """Asks the selector on every turn, and learns nothing."""

    def __init__(self, examples: Texts) -> None:
        self._examples = examples

    def pick(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str:
        return ask(_least_prompt(conversation, transcript))

    def review(self, conversation: Conversation, transcript: Sequence[Message], ask: Selector) -> str | None:
        return None if (heir := ask(_least_prompt(conversation, transcript))) == FINISH else heir

    def correct(self, member: str) -> None:
        pass

    def rate(self, is_good: bool) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


def _least_prompt(conversation: Conversation, transcript: Sequence[Message]) -> str:
    return "\n".join([*conversation.members, FINISH, transcript[-1]["content"]])
