"""`whoknows inspect`: serve the inspector."""

import os
from contextlib import suppress
from typing import Annotated

import typer

from whoknows import UsageError
from whoknows_cli.terminal import AnyStore, existing_stores, plain_errors


def inspect(
    store: AnyStore = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="On 127.0.0.1. 0 takes any free one.")] = 8470,
) -> None:
    """Watch the directory, decisions and the queue on a local page. WHOKNOWS_TOKEN fixes its token."""
    with plain_errors():
        from whoknows_inspector import Inspector

        if not (stores := existing_stores(store)):
            raise UsageError("There is no store here yet. Run your team once, or pass --store.")
        # Not an option, since other users can read a command line.
        token = os.environ.get("WHOKNOWS_TOKEN")
        with Inspector(stores, port=port, token=token) as inspector, suppress(KeyboardInterrupt):
            url = f"{inspector.origin}/#token= followed by WHOKNOWS_TOKEN" if token else inspector.url
            typer.echo(f"Open {url}\nPress Ctrl-C to stop.")
            inspector.serve()
