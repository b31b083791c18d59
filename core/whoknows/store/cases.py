"""Recent decisions with their own features, from which a later correction or rating learns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from whoknows.directory.features import Features
from whoknows.directory.wording import Wording
from whoknows.fold.names import FINISH
from whoknows.store.database import Database, Row
from whoknows.store.encoding import unpack_features
from whoknows.store.rosters import Profile, wordings_of_decisions

_CASES = """SELECT id, member, turn, conversation, replaced,
    shape, encoder, vectors, wording, prompt, model, progress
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
    wording: Wording
    """That under which it was made, which need not be this process's."""
    replaced: str = ""


class Cases:
    """Features that another encoder made come without their vector."""

    def __init__(self, database: Database, profile: Profile, encoder: str) -> None:
        self._database, self._team, self._encoder = database, profile.name, encoder
        self._own = profile.wording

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
        wordings = wordings_of_decisions(self._database.read, self._team)
        return [self._case(row, wordings) for row in rows]

    def _case(self, row: Row, wordings: Mapping[str, Wording]) -> Case:
        identity, member, turn, conversation, replaced, *rest = row
        shape, tag, vectors, wording_id, prompt, model, progress = rest
        features = unpack_features(shape, tag, vectors, self._encoder)
        of_team = wordings.get(wording_id, self._own)  # A decision from before format 3 names none.
        wording = replace(of_team, prompt=prompt, model=model, progress=progress)
        return Case(identity, member or FINISH, turn, conversation, features, wording, replaced)
