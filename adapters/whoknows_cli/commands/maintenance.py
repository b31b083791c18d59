"""`whoknows export`, `import` and `prune`. Each loads the core's part only when it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whoknows_cli.commands.terminal import Store, existing_stores, harmless, plain_errors

if TYPE_CHECKING:
    from whoknows.maintenance import Moved

Names = Annotated[
    list[str] | None, typer.Option("--name", show_default="all", help="Only this team. May be repeated.")
]


def export(
    file: Annotated[Path, typer.Argument(help="The file to write, such as teams.zip.")],
    store: Store = None,
    names: Names = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite an earlier export.")] = False,
) -> None:
    """Save what teams have learned to a file, to ship it or to roll back to it."""
    from whoknows.maintenance import export_teams

    with plain_errors():
        _report("Exported", export_teams(file, store, names=names or (), replace=replace))


def import_(
    file: Annotated[Path, typer.Argument(help="What `whoknows export` wrote.")],
    store: Store = None,
    names: Names = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Erase what these teams have learned in the store.")
    ] = False,
) -> None:
    """Put exported teams into a store, all of them or none. Running teams take them up."""
    from whoknows.maintenance import import_teams

    with plain_errors():
        _report("Imported", import_teams(file, store, names=names or (), replace=replace))


def prune(
    days: Annotated[int, typer.Option(help="How long a team must have gone unused.")] = 90,
    store: Store = None,
    keep: Annotated[list[str] | None, typer.Option(help="A team to leave. May be repeated.")] = None,
    undated: Annotated[bool, typer.Option("--undated", help="Also those with no known last use.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Erase them. This cannot be undone.")] = False,
) -> None:
    """List the teams that nobody uses any more and, with --yes, erase them."""
    from whoknows.maintenance import prune_teams

    with plain_errors():
        existing_stores(store or ".whoknows/store.db")
        teams = prune_teams(store, days=days, keep=keep or (), undated=undated, erase=yes)
    for team in teams:
        when = f"last used {team.last_used:%Y-%m-%d}" if team.last_used else "last use unknown"
        typer.echo(harmless(f"{team.name}: {when}"))
    if not teams:
        typer.echo(f"No team has gone unused for {days} days.")
    elif yes:
        typer.echo(f"Erased {_teams(len(teams))}.")
    else:
        typer.echo(f"Nothing was changed. --yes would erase {_teams(len(teams))}.")
        typer.echo("A frozen team that reads a copy or a read-only mount is not seen. Name it in --keep.")


def _report(done: str, teams: Sequence["Moved"]) -> None:
    for team in teams:
        typer.echo(harmless(f"{team.name}: {team.entries:,} pieces of evidence"))
    typer.echo(f"{done} {_teams(len(teams))}.")


def _teams(count: int) -> str:
    return f"{count:,} team{'s' * (count != 1)}"
