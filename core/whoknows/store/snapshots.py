"""All that one team has learned, read from a store at one instant and put into one in a single write."""

import json
import secrets
import time
from typing import Annotated, NamedTuple, get_args

from pydantic import BaseModel, Field

from whoknows.directory.charges import Charge
from whoknows.store.database import Database, Transaction
from whoknows.store.journal import Journal
from whoknows.store.rosters import add_team, add_wording, wordings_of_decisions

_Count = Annotated[int, Field(ge=0, lt=2**63)]


# A row of each table, without the team's name. The fields are columns, which the schema explains.
class _Team(NamedTuple):
    sequence: _Count
    picks: _Count
    verdicts: _Count
    settings: str
    profile: str
    opinions: _Count = 0


class _Member(NamedTuple):
    name: str
    description: str
    place: _Count | None
    details: str


class _Wording(NamedTuple):
    id: str
    instructions: str
    descriptions: str
    prompt: str = ""
    model: str = ""
    progress: str = ""
    withheld: str = "[]"


class _EntryRow(NamedTuple):
    id: str
    kind: str
    member: str
    left_by: str
    turn: str
    request: str
    sequence: _Count
    place: _Count
    conversation: str
    wording: str
    lesson: str | None
    cues: bytes | None
    decision: str = ""
    at: float | None = None
    score: _Count = 0
    needs_model: _Count = 0


class _Request(NamedTuple):
    id: str
    conversation: str
    shape: str
    encoder: str | None
    vectors: bytes


class _Examples(NamedTuple):
    batch: str
    texts: str | None
    claimed_until: float


class _Budget(NamedTuple):
    name: str
    balance: float


class Snapshot(BaseModel, frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"):
    """Each field but `risks` is a table."""

    teams: tuple[_Team]
    members: list[_Member]
    wordings: list[_Wording]
    entries: list[_EntryRow]
    requests: list[_Request]
    examples: list[_Examples]
    budgets: list[_Budget]
    risks: list[Charge | float]
    """Of the latest turns, which share the tolerance with the next ones."""


COLUMNS: dict[str, tuple[str, ...]] = {
    table: get_args(field.annotation)[0]._fields
    for table, field in Snapshot.model_fields.items()
    if table != "risks"
}
PARTS = [table for table in COLUMNS if table != "teams"]
"""The tables that hold a team's learning, besides its row in `teams`."""


def take(database: Database, team: str) -> Snapshot | None:
    """None if the store has no such team.

    One statement reads every table. Both databases answer it from one instant, with no lock, so this
    works read-only and behind a pooler, and no worker waits for it.
    """
    names = [f"{table}.{column}" for table, columns in COLUMNS.items() for column in columns]
    spans = {
        table: slice(start := names.index(f"{table}.{columns[0]}") + 1, start + len(columns))
        for table, columns in COLUMNS.items()
    }

    def select(table: str) -> str:
        padded = ", ".join(name if name.startswith(f"{table}.") else "NULL" for name in names)
        return f"SELECT '{table}', {padded} FROM {table} WHERE {'name' if table == 'teams' else 'team'} = ?"

    types = f"SELECT '', {', '.join(names)} FROM {', '.join(COLUMNS)} WHERE 1 = 0"  # For PostgreSQL's NULLs.
    tables: dict[str, list[object]] = {table: [] for table in COLUMNS}
    for row in database.read(" UNION ALL ".join([types, *map(select, COLUMNS)]), [team] * len(COLUMNS)):
        tables[row[0]].append(row[spans[row[0]]])
    if not tables["teams"]:
        return None
    return Snapshot.model_validate(
        {**tables, "risks": [each.charge for each in Journal(database, team).charges()]}
    )


def restore(tx: Transaction, team: str, snapshot: Snapshot) -> None:
    """Put `snapshot` in place of what the team has learned. Its past decisions stay, as its history."""
    add_team(tx, team)
    # This comes first, since writers take turns by this row. The new epoch has running teams start again.
    changed = (*COLUMNS["teams"], "epoch", "opened_at", "imported_at", "imported_risks")
    tx.execute(
        f"UPDATE teams SET {', '.join(f'{column} = ?' for column in changed)} WHERE name = ?",
        [*snapshot.teams[0], secrets.randbits(48), tx.now(), time.time(), json.dumps(snapshot.risks), team],
    )
    of_decisions = wordings_of_decisions(tx.execute, team)
    for table in PARTS:
        columns = COLUMNS[table]
        tx.execute(f"DELETE FROM {table} WHERE team = ?", [team])
        tx.execute_many(
            f"INSERT INTO {table} (team, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})",
            [(team, *row) for row in getattr(snapshot, table)],
        )
    for wording in of_decisions.values():
        add_wording(tx, team, wording)
    tx.execute(
        "DELETE FROM examples WHERE team = ? AND texts IS NULL", [team]
    )  # Nobody is writing them here.
