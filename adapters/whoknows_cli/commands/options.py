"""The options that `replay` and `check` share."""

from pathlib import Path
from typing import Annotated

import typer

from whoknows import UsageError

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
Prompt = Annotated[str, typer.Option(help="The prompt of your router, under which its picks hold.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def split_columns(text: str | None) -> tuple[str, str] | None:
    """The two names in `--columns`. Raises `UsageError` unless there are two."""
    match text and text.split(","):
        case None:
            return None
        case [request, member] if request and member:
            return request, member
    raise UsageError("--columns takes two names, such as --columns question,department.")
