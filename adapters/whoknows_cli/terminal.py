"""What every command needs: errors without a traceback, and text that cannot steer the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from whoknows import WhoknowsError

Store = Annotated[
    str | None,
    typer.Option(envvar="WHOKNOWS_STORE", show_default=".whoknows/store.db", help="Where the store is."),
]


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (WhoknowsError, OSError, ModuleNotFoundError) as error:
        typer.echo(harmless(str(error)), err=True)
        raise typer.Exit(1) from error


def harmless(text: str) -> str:
    """`text` with whatever could steer a terminal spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
