"""The `--encoder` option, and `whoknows fetch-encoder`, which gets one while an image is built."""

import pkgutil
import runpy
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whoknows import UsageError
from whoknows.adapting import NoEncoder
from whoknows_cli.commands.terminal import harmless, plain_errors

if TYPE_CHECKING:
    from whoknows.adapting.encoders import EncoderLike

EncoderName = Annotated[
    str | None,
    typer.Option(
        "--encoder",
        show_default="the stored team's, or all-MiniLM-L6-v2",
        help="The text model: OWNER/MODEL on the hub, a folder, FILE.py:FUNCTION, MODULE:FUNCTION, or none.",
    ),
]


def load_encoder(name: str | None, folder: Path = Path()) -> "EncoderLike | None":
    """The `encoder=` of a team for what a user wrote. A relative path starts from `folder`.

    Raises:
        UsageError: The function cannot be loaded.
    """
    if name is None:
        return None
    if name == "none":
        return NoEncoder()
    path = folder / Path(name).expanduser()
    if path.exists():
        return path
    source, _, function = name.rpartition(":")
    if not (source and function.isidentifier()):
        return path if Path(name).exists() else name  # A name on the hub, or a mistake that the team reports.
    try:
        found: EncoderLike = (
            runpy.run_path(str(folder / Path(source).expanduser()))[function]
            if source.endswith(".py")
            else pkgutil.resolve_name(name)
        )
    except Exception as error:  # The user's own code runs here.
        raise UsageError(f"The encoder {name} cannot be loaded: {error!r}") from error
    return found


def ready_encoder(name: str | None, store: str | None, team: str | None) -> "EncoderLike | None":
    """As `load_encoder`, but wait for the default's download: figures without it would be another team's.

    `team` is the stored team that will be opened, if any. The default is left alone if that has another.

    Raises:
        UsageError: The encoder cannot be loaded or downloaded.
    """
    from whoknows.adapting import encoders  # It loads numpy, which most commands can do without.

    if name is None and (team is None or _has_default_encoder(store, team)):
        try:
            encoders.fetch_encoder()
        except encoders.NotReady as error:
            raise UsageError(f"{error}. To go by spelling alone, pass --encoder none.") from error
    return load_encoder(name)


def _has_default_encoder(store: str | None, team: str) -> bool:
    from whoknows.inspection import Inspection

    with closing(Inspection(store, read_only=True)) as inspection:
        return inspection.has_default_encoder(team)


def fetch_encoder(
    name: Annotated[
        str | None,
        typer.Argument(show_default="the default encoder", help="A model on the hub: OWNER/MODEL."),
    ] = None,
) -> None:
    """Download an encoder into the Hugging Face cache, so that no turn needs the network."""
    from whoknows.adapting import encoders  # It loads numpy, which most commands can do without.

    with plain_errors():
        typer.echo(harmless(f"The encoder is in {encoders.fetch_encoder(name)}"))
