"""`whoknows warm-up`: have a model write example requests, so that a new team starts with some knowledge."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from whoknows import Member, Reply, Team, UsageError, WhoknowsError
from whoknows.adapting import NoEncoder
from whoknows_cli.commands.encoder import EncoderName, load_encoder
from whoknows_cli.commands.options import MembersFile, stored_rosters
from whoknows_cli.commands.terminal import Store, harmless, plain_errors

_NOT_IN_FILE = (
    "The file has none, or they were written from another description or other instructions. "
    "Pass --base-url and --model to write them."
)


def warm_up(
    file: Annotated[
        Path | None, typer.Argument(help="A JSON file of examples. It is read, and new ones are saved to it.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="An OpenAI-compatible server.")] = None,
    model: Annotated[str | None, typer.Option(help="The model on it. Best is your selector's own.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable that holds its key.")] = None,
    members: MembersFile = None,
    instructions: Annotated[
        str | None, typer.Option(show_default="the stored ones", help="The router's, as in your code.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The team's name, if your code gives it one.")] = None,
    store: Store = None,
    encoder: EncoderName = None,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for each reply.")] = 120,
) -> None:
    """Have a model write example requests for each member, or load them from a file."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from whoknows_cli.logs import read_members

    console = Console(stderr=True)
    bar = Progress(
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with plain_errors():
        if bool(base_url) != bool(model) or not (base_url or (file and file.exists())):
            raise UsageError("Pass --base-url and --model together, or a file of examples that exists.")
        selector = _selector(base_url, model, api_key_env, timeout) if base_url and model else None
        roster = tuple(read_members(members)) if members else ()
        # The selector's own limit comes first, since its error says what to do.
        options = {"instructions": instructions, "timeout": timeout + 5}
        with _open_team(name, store, roster, encoder, options) as team, bar:
            task = bar.add_task("Writing examples", total=None)
            done = team.warm_up(
                file, selector=selector, progress=lambda at, of: bar.update(task, completed=at, total=of)
            )
    also = f", also in {file}" if file else ""
    typer.echo(harmless(f"{team.name} has {done.examples:,} examples{also}."))
    typer.echo(
        f"Model calls: {done.calls}. Tokens: {done.input_tokens:,} in, {done.output_tokens:,} out. "
        f"Lost batches: {len(done.failed)}."
    )
    if done.failed:
        typer.echo(harmless(f"Run it again to write those for {', '.join(done.failed)}."), err=True)
        raise typer.Exit(1)
    if done.missing:
        why = "Another worker is writing them." if selector else _NOT_IN_FILE
        typer.echo(harmless(f"There are no examples yet for {', '.join(done.missing)}. {why}"), err=True)


def _open_team(
    name: str | None,
    store: str | None,
    members: tuple[Member, ...],
    encoder: str | None,
    options: dict[str, Any],
) -> Team:
    """A stored team keeps the settings that its program gave it. Otherwise a new one is made."""
    rosters = stored_rosters(store, will_write=bool(members))
    wanted = {member.name for member in members}
    fitting = [team for team, roster in rosters.items() if not wanted or {m.name for m in roster} == wanted]
    match [name] if name else fitting:
        case [team] if team in rosters:  # Examples are stored as text, so no encoder need be loaded.
            return Team.reopen(team, store, members=members, encoder=NoEncoder(), **options)
        case [] | [_] if members:
            given = {key: value for key, value in options.items() if value is not None}
            return Team(members, name=name, store=store, encoder=load_encoder(encoder), **given)
    stored = f", or one of the store's teams with --name: {list(rosters)[:20]}" if rosters else ""
    raise UsageError(f"Give a new team's --members{stored}.")


def _selector(
    url: str, model: str, variable: str | None, timeout: float
) -> Callable[[str], Awaitable[Reply]]:
    from whoknows_cli.model_server import ModelServer, check_url, check_variable  # It loads an HTTP library.

    try:
        server = ModelServer(check_url(url), variable and check_variable(variable))
    except ValueError as error:
        raise UsageError(f"{error}.") from None

    async def ask(prompt: str) -> Reply:
        try:
            reply, _ = await asyncio.wait_for(server.complete(prompt, model), timeout)
        except TimeoutError:
            raise WhoknowsError(f"The model took over {timeout:g} s. Raise --timeout.") from None
        return reply

    return ask
