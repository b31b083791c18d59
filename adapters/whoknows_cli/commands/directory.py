"""`whoknows directory`: who knows what."""

from contextlib import ExitStack, closing
from typing import Annotated

import typer

from whoknows import Team, UsageError
from whoknows.adapting import NoEncoder
from whoknows_cli.commands.terminal import AnyStore, existing_stores, harmless, plain_errors


def directory(
    name: Annotated[str | None, typer.Option(help="Only the team with this name.")] = None,
    store: AnyStore = None,
) -> None:
    """Show who knows what, and how many selector calls that has saved."""
    from whoknows.inspection import Inspection  # It loads numpy, which most commands can do without.

    with plain_errors(), ExitStack() as stack:
        opened = {each: stack.enter_context(closing(Inspection(each))) for each in existing_stores(store)}
        teams = [(each, team) for each, inspection in opened.items() for team in inspection.teams()]
        names = [team for _, team in teams]
        if name is not None and name not in names:
            raise UsageError(f"The store has no team named {name!r}. It has {names}.")
        if not teams:
            typer.echo("No team has used this store yet.")
        for each, stored in teams:  # One at a time, since each holds connections and all of its evidence.
            if name in (None, stored):
                with Team.reopen(stored, each, frozen=True, encoder=NoEncoder()) as team:  # Lines need none.
                    print_directory(team)
                if opened[each].pauses().keys() & {None, stored}:
                    typer.echo("  This team is paused: its selector decides until `whoknows resume`.")


def print_directory(team: Team) -> None:
    typer.secho(harmless(f"{team.name}: {team.savings()}"), bold=True)
    for line in team.lines():
        typer.echo(f"  {harmless(line)}")
