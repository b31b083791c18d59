"""The teams in a store and their members."""

from collections.abc import Container

from whoknows.members import Member
from whoknows.store.database import Database


def team_names(database: Database) -> list[str]:
    return [name for (name,) in database.read("SELECT name FROM teams ORDER BY name")]


def roster(database: Database, team: str) -> list[Member]:
    """The members that a team was last opened with."""
    query = "SELECT name, description FROM members WHERE team = ? AND place IS NOT NULL ORDER BY place"
    return [Member(*row) for row in database.read(query, [team])]


def rosters(database: Database) -> dict[str, list[Member]]:
    return {team: roster(database, team) for team in team_names(database)}


def teams_with(database: Database, names: Container[str]) -> list[str]:
    """The teams on which any of `names` sits."""
    seats = database.read("SELECT team, name FROM members WHERE place IS NOT NULL ORDER BY team")
    return [*dict.fromkeys(team for team, name in seats if name in names)]
