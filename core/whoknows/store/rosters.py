"""The teams in a store and their members, read one team at a time."""

from whoknows.members import Member
from whoknows.store.database import Database


def team_names(database: Database) -> list[str]:
    return [name for (name,) in database.read("SELECT name FROM teams ORDER BY name")]


def roster(database: Database, team: str) -> list[Member]:
    """The members that a team was last opened with."""
    query = "SELECT name, description FROM members WHERE team = ? AND place IS NOT NULL ORDER BY place"
    return [Member(*row) for row in database.read(query, [team])]
