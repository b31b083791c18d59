"""All of the commands, as one Typer application."""

import typer

from whoknows_cli.commands import queue
from whoknows_cli.commands.check import check
from whoknows_cli.commands.directory import directory
from whoknows_cli.commands.encoder import fetch_encoder
from whoknows_cli.commands.inspect import inspect
from whoknows_cli.commands.maintenance import export, import_, prune
from whoknows_cli.commands.mcp import hook, mcp
from whoknows_cli.commands.production import corrections, forget, pause, resume
from whoknows_cli.commands.replay import replay
from whoknows_cli.commands.warm_up import warm_up
from whoknows_cli.demo import demo

app = typer.Typer(
    help="Agent routing that learns who knows what, and hand-offs that are never lost or repeated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo,
    replay,
    warm_up,
    check,
    directory,
    inspect,
    pause,
    resume,
    corrections,
    forget,
    export,
    import_,
    prune,
    fetch_encoder,
    mcp,
    hook,
):
    app.command(command.__name__.rstrip("_").replace("_", "-"))(command)
app.add_typer(queue.app, name="queue")
