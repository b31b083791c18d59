import pytest

from chat import MEMBERS
from whoknows import Team


@pytest.fixture
def make():
    """Makes teams, by default of the usual four in the default store, and closes them afterwards."""
    teams = []

    def make(members=MEMBERS, **options):
        teams.append(Team(members, **options))
        return teams[-1]

    yield make
    for team in teams:
        team.close()
