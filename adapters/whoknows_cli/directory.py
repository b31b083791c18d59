"""`whoknows directory`: who knows what."""

from typing import Annotated

import typer

from whoknows import Team, UsageError
from whoknows_cli.terminal import AnyStore, existing_stores, harmless, plain_errors


def directory(
    name: Annotated[str | None, typer.Option(help="Only the team with this name.")] = None,
    store: AnyStore = None,
) -> None:
    """Show who knows what, and how many selector calls that has saved."""
    with plain_errors():
        teams = [team for each in existing_stores(store) for team in Team.stored(each)]
        if name is not None and name not in (names := [team.name for team in teams]):
            raise UsageError(f"The store has no team named {name!r}. It has {names}.")
        if not teams:
            typer.echo("No team has used this store yet.")
        for team in teams:
            with team:
                if name in (None, team.name):
                    print_directory(team)


def print_directory(team: Team) -> None:
    typer.secho(harmless(f"{team.name}: {team.savings()}"), bold=True)
    for line in team.lines():
        typer.echo(f"  {harmless(line)}")
