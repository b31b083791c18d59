"""Recent decisions with their own features, from which a later correction or rating learns."""

from dataclasses import dataclass

from whoknows.directory.features import Features
from whoknows.fold.names import FINISH
from whoknows.store.database import Database
from whoknows.store.encoding import unpack_features

_CASES = """SELECT id, member, turn, conversation, shape, encoder, vectors FROM decisions
    WHERE team = ? AND shape IS NOT NULL"""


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

    def _read(self, rest: str, value: object) -> list[Case]:
        rows = self._database.read(f"{_CASES} {rest}", [self._team, value])
        return [
            Case(
                identity,
                member or FINISH,
                turn,
                conversation,
                unpack_features(shape, tag, vectors, self._encoder),
            )
            for identity, member, turn, conversation, shape, tag, vectors in rows
        ]
