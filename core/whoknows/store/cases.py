"""Recent decisions with their own features, from which a later correction or rating learns."""

from dataclasses import dataclass, replace

from whoknows.directory.features import Features
from whoknows.directory.wording import Wording
from whoknows.fold.names import FINISH
from whoknows.store.database import Database
from whoknows.store.encoding import unpack_features

_CASES = """SELECT id, member, turn, conversation, shape, encoder, vectors, prompt, progress, replaced
    FROM decisions WHERE team = ? AND shape IS NOT NULL"""


@dataclass(frozen=True, slots=True)
class Case:
    """A decision, as far as it can teach. It holds no text."""

    id: str
    member: str
    """Who was chosen, or FINISH."""
    turn: str
    conversation: str
    """A digest of its id."""
    features: Features
    prompt: str = ""
    """With `progress`, the digests of its conditions."""
    progress: str = ""
    replaced: str = ""

    def under(self, wording: Wording) -> Wording:
        """The team's wording, with this decision's conditions."""
        return replace(wording, prompt=self.prompt, progress=self.progress)


class Cases:
    """Features that another encoder made come without their vector."""

    def __init__(self, database: Database, team: str, encoder: str) -> None:
        self._database, self._team, self._encoder = database, team, encoder

    def find(self, decision_id: str) -> Case | None:
        """None if there never was such a decision, or it is too old, or has been forgotten."""
        if not (decision_id.isascii() and decision_id.isalnum()):  # It may come straight from a web request.
            return None
        return next(iter(self._read("AND id = ?", decision_id)), None)

    def latest(self, count: int) -> list[Case]:
        return self._read("ORDER BY at DESC LIMIT ?", count)

    def before(self, case: Case) -> list[Case]:
        """The latest earlier decisions of its conversation, the nearest first."""
        earlier = "at < (SELECT at FROM decisions WHERE team = ? AND id = ?)"
        rest = f"AND conversation = ? AND {earlier} ORDER BY at DESC LIMIT 50"
        return self._read(rest, case.conversation, self._team, case.id)

    def _read(self, rest: str, *values: object) -> list[Case]:
        rows = self._database.read(f"{_CASES} {rest}", [self._team, *values])
        return [
            Case(
                identity,
                member or FINISH,
                turn,
                conversation,
                unpack_features(shape, tag, vectors, self._encoder),
                *rest_of_row,
            )
            for identity, member, turn, conversation, shape, tag, vectors, *rest_of_row in rows
        ]
