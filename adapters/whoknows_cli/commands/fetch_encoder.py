"""`whoknows fetch-encoder`: get the encoder while an image is built."""

from typing import Annotated

import typer

from whoknows_cli.commands.terminal import harmless, plain_errors


def fetch_encoder(
    name: Annotated[
        str | None, typer.Argument(show_default="the default encoder", help="A model on the hub: OWNER/MODEL.")
    ] = None,
) -> None:
    """Download an encoder into the Hugging Face cache, so that no turn needs the network."""
    from whoknows.adapting import encoders  # It loads numpy, which most commands can do without.

    with plain_errors():
        typer.echo(harmless(f"The encoder is in {encoders.fetch_encoder(name)}"))
