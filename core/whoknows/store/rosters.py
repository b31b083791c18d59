"""The teams in a store, what each was last opened with, and which are paused."""

import json
import secrets
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from whoknows.directory.wording import Wording
from whoknows.errors import UsageError
from whoknows.fold.transcript import digest
from whoknows.fold.turn import Conditions
from whoknows.lazy import lazy
from whoknows.members import Member, check_tolerance
from whoknows.store.database import Database, Row, Transaction

HAS_DECISIONS = "EXISTS (SELECT 1 FROM decisions WHERE team = wordings.team AND wording = wordings.id)"
"""An expression about a row of `wordings`."""
_WORDINGS = """SELECT id, instructions, descriptions, prompt, model, progress, withheld
    FROM wordings WHERE team = ?"""


@dataclass(frozen=True)
class Profile:
    """What a team is opened with, as far as it can be stored."""

    name: str
    members: tuple[Member, ...]
    instructions: str = ""
    tolerance: float | None = None
    encoder: str | None = None
    """Its name. This and the tolerance are None for a team last opened before format 2."""

    @lazy
    def wording(self) -> Wording:
        return Wording.of(self.members, self.instructions)

    @lazy
    def id(self) -> str:
        return digest(self.instructions, self.tolerance, self.encoder, *self.members)


def team_names(database: Database) -> list[str]:
    """Those with a roster. Release 0.3 could leave a team without one, until it is opened again."""
    query = """SELECT name FROM teams WHERE EXISTS
        (SELECT 1 FROM members WHERE team = teams.name AND place IS NOT NULL) ORDER BY name"""
    return [name for (name,) in database.read(query)]


def roster(database: Database, team: str) -> list[Member]:
    """The members that a team was last opened with."""
    query = (
        "SELECT name, description, details FROM members WHERE team = ? AND place IS NOT NULL ORDER BY place"
    )
    return [read_member(*row) for row in database.read(query, [team])]


def profile(database: Database, team: str) -> Profile | None:
    for (settings,) in database.read("SELECT settings FROM teams WHERE name = ?", [team]):
        return read_profile(team, roster(database, team), settings)
    return None


def read_member(name: str, description: str, details: str) -> Member:
    return Member(name, description, **json.loads(details))


def read_profile(team: str, members: Sequence[Member], settings: str) -> Profile:
    found = Profile(team, tuple(members), **json.loads(settings))
    if not isinstance(found.instructions, str) or not isinstance(found.encoder, str | None):
        raise UsageError("The instructions and the encoder's name must be text.")
    if found.tolerance is not None:
        check_tolerance(found.tolerance)
    return found


def teams_with(database: Database, names: Container[str]) -> list[str]:
    """The teams on which any of `names` sits."""
    seats = database.read("SELECT team, name FROM members WHERE place IS NOT NULL ORDER BY team")
    return [*dict.fromkeys(team for team, name in seats if name in names)]


def add_team(tx: Transaction, team: str) -> None:
    """Its epoch starts anywhere, so that a reader notices if the team is deleted and made again."""
    insert = "INSERT INTO teams (name, epoch) VALUES (?, ?) ON CONFLICT DO NOTHING"
    tx.execute_many(insert, [(team, secrets.randbits(48))])


def enrol_if_missing(tx: Transaction, given: Profile) -> None:
    """For a team that was pruned while it was open. Evidence must never be left without a roster."""
    if not tx.execute("SELECT 1 FROM teams WHERE name = ? FOR NO KEY UPDATE", [given.name]):
        enrol(tx, given)


def enrol(tx: Transaction, given: Profile) -> None:
    """Record that a team has been opened."""
    team = given.name
    settings = {"instructions": given.instructions, "tolerance": given.tolerance, "encoder": given.encoder}
    add_team(tx, team)
    tx.execute(
        "UPDATE teams SET settings = ?, profile = ?, opened_at = ? WHERE name = ?",
        [json.dumps(settings), given.id, tx.now(), team],
    )
    if tx.execute("SELECT 1 FROM entries WHERE team = ? AND wording = '' LIMIT 1", [team]):
        stored = tx.execute("SELECT name, description FROM members WHERE team = ?", [team])
        earlier = Wording.of([Member(*row) for row in stored], given.instructions)
        add_wording(tx, team, earlier)
        tx.execute("UPDATE entries SET wording = ? WHERE team = ? AND wording = ''", [earlier.id, team])
        tx.execute("UPDATE teams SET epoch = epoch + 1 WHERE name = ?", [team])
    tx.execute("UPDATE members SET place = NULL WHERE team = ?", [team])
    tx.execute_many(
        """INSERT INTO members (team, name, description, place, details) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (team, name) DO UPDATE SET
           description = excluded.description, place = excluded.place, details = excluded.details""",
        [
            (team, each.name, each.description.replace("\0", " "), at, _details(each))  # PostgreSQL: no NUL
            for at, each in enumerate(given.members)
        ],
    )


def add_wording(tx: Transaction, team: str, wording: Wording) -> None:
    conditions = wording.prompt, wording.model, wording.progress, json.dumps(wording.withheld)
    row = team, wording.id, wording.instructions, json.dumps(wording.descriptions), *conditions
    tx.execute_many("INSERT INTO wordings VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", [row])


def wordings_in(database: Database, team: str, after: int, until: int) -> dict[str, Wording]:
    """By id, those of the entries between two sequences."""
    used = "SELECT wording FROM entries WHERE team = ? AND sequence > ? AND sequence <= ?"
    return _wordings(database.read(f"{_WORDINGS} AND id IN ({used})", [team, team, after, until]))


def wordings_of_decisions(
    read: Callable[[str, Sequence[object]], list[Row]], team: str
) -> dict[str, Wording]:
    """By id. `read` is a database's, or a transaction's `execute`."""
    return _wordings(read(f"{_WORDINGS} AND {HAS_DECISIONS}", [team]))


def _wordings(rows: list[Row]) -> dict[str, Wording]:
    return {
        identity: Wording(
            instructions, json.loads(described), prompt, model, progress, tuple(json.loads(withheld))
        )
        for identity, instructions, described, prompt, model, progress, withheld in rows
    }


def last_conditions(database: Database, team: str) -> Conditions:
    """The prompt and model of the latest decision. A team that was only taught or imported has only picks."""
    decided = "SELECT prompt, model FROM decisions WHERE team = ? ORDER BY at DESC LIMIT 1"
    picked = """SELECT prompt, model FROM entries e JOIN wordings w ON w.team = e.team AND w.id = e.wording
        WHERE e.team = ? AND kind = 'pick' ORDER BY sequence DESC LIMIT 1"""
    [(prompt, model)] = database.read(decided, [team]) or database.read(picked, [team]) or [("", "")]
    return Conditions(prompt=prompt, model=model, is_digested=True)


def _details(member: Member) -> str:
    return json.dumps({key: getattr(member, key) for key in ("examples", "tools", "affinity", "tolerance")})


# A paused team follows its own router. A team of None stands for all of them.

IS_PAUSED = "EXISTS (SELECT 1 FROM pauses WHERE team IN ('', ?))"
"""An expression, whose parameter is a team's name."""


def read_pauses(database: Database) -> dict[str | None, float]:
    return {team or None: at for team, at in database.read("SELECT team, at FROM pauses ORDER BY team")}


def pause(database: Database, team: str | None) -> None:
    insert = "INSERT INTO pauses (team, at) VALUES (?, ?) ON CONFLICT DO NOTHING"
    database.write(lambda tx: tx.execute(insert, [team or "", tx.now()]))


def resume(database: Database, team: str | None) -> None:
    def work(tx: Transaction) -> None:
        if team and tx.execute("SELECT 1 FROM pauses WHERE team = ''"):
            raise UsageError("Every team in the store is paused, so they can only be resumed together.")
        tx.execute("DELETE FROM pauses WHERE ? IN ('', team)", [team or ""])

    database.write(work)
