"""What `replay`, `check` and `warm-up` share: their options, and the stored teams that those name."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from whoknows import Member, Team, UsageError

MembersFile = Annotated[
    Path | None,
    typer.Option(help="Descriptions by name, CrewAI's agents.yaml, or semantic-router's routes."),
]
ColumnNames = Annotated[
    str | None,
    typer.Option(metavar="REQUEST,MEMBER", help="A table's two columns, if their names do not say."),
]
Tolerance = Annotated[
    float | None, typer.Option(show_default="the stored team's, or the default", help="As the team's option.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def split_columns(text: str | None) -> tuple[str, str] | None:
    """The two names in `--columns`. Raises `UsageError` unless there are two."""
    match text and text.split(","):
        case None:
            return None
        case [request, member] if request and member:
            return request, member
    raise UsageError("--columns takes two names, such as --columns question,department.")


def stored_rosters(
    store: str | os.PathLike[str] | None, *, will_write: bool = False
) -> dict[str, list[Member]]:
    """Each team's members, by its name. A file that does not exist has none, and is not made.

    An empty PostgreSQL database is an error, unless the caller `will_write` a team there.
    """
    from whoknows.inspection import Inspection  # It loads numpy, which most commands can do without.

    place = os.fspath(store or os.environ.get("WHOKNOWS_STORE") or Path(".whoknows", "store.db"))
    if "://" not in place and not Path(place).expanduser().is_file():
        return {}
    with closing(Inspection(place, read_only=not will_write)) as inspection:
        return {team: inspection.members(team) for team in inspection.teams()}


def reopen(name: str, store: str | os.PathLike[str] | None, **options: Any) -> Team:
    """As `Team.reopen`, but raise `UsageError` where the team would go without its own encoder."""
    from whoknows.inspection import Inspection

    with closing(Inspection(store, read_only=True)) as inspection:
        if inspection.has_own_encoder(name) and not (options.get("encoder") or options.get("plugins")):
            raise UsageError(f"The team {name} has an encoder of its own. Name it, as with --encoder.")
    return Team.reopen(name, store, **options)
