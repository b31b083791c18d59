"""`whoknows mcp` and `hook`: offer the configured targets to a coding agent."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import platformdirs
import typer

from whoknows import WhoknowsError
from whoknows_cli.commands.encoder import EncoderName, load_encoder
from whoknows_cli.commands.terminal import harmless, mcp_store, plain_errors
from whoknows_cli.prompt import address, read_event

if TYPE_CHECKING:
    from whoknows_cli.mcp import Setup

ConfigFile = Annotated[
    Path | None, typer.Option(show_default="whoknows.toml in your user folder", help="The file of targets.")
]
Store = Annotated[
    str | None,
    typer.Option(
        envvar="WHOKNOWS_STORE",
        show_default="mcp.db in your user folder",
        help="A file or a postgresql:// URL.",
    ),
]
Workspace = Annotated[
    Path | None,
    typer.Option(show_default="the project's folder", help="What files and cwd must stay inside."),
]
CallerName = Annotated[str, typer.Option(help="The client's name. For an inbox, its target's name.")]


def mcp(
    config: ConfigFile = None,
    store: Store = None,
    workspace: Workspace = None,
    caller: CallerName = "mcp",
    wait: Annotated[float, typer.Option(min=0, max=86_400, help="Seconds that delegate waits.")] = 50,
    encoder: EncoderName = None,
    init: Annotated[bool, typer.Option("--init", help="Write a starter configuration, and stop.")] = False,
) -> None:
    """Let an MCP client hand work to local models and other agents."""
    with plain_errors():
        if init:
            return _write_starter(config or _own_config())
        from whoknows_cli.mcp.server import serve

        setup = read_setup(config, store, workspace, caller, Path.cwd())
        folder = Path() if encoder else setup.config.resolve().parent
        return serve(setup, wait, load_encoder(encoder or setup.encoder, folder))


def read_setup(
    config: Path | None, store: str | None, workspace: Path | None, caller: str, project: Path
) -> "Setup":
    """Read the configuration. `project` is the folder that the client started us in."""
    from whoknows_cli.mcp import Setup
    from whoknows_cli.targets import Config, read_config

    # The workspace is never searched: a configuration can run programs, and a repository may be a stranger's.
    path = config.expanduser() if config else _own_config()
    shown = store and ("URL" if "://" in store else shlex.quote(str(Path(store).expanduser().absolute())))
    read = read_config(path) if config or path.exists() else Config(targets={})
    return Setup(
        config=path,
        targets=read.targets,
        encoder=read.encoder,
        store=store or str(mcp_store()),
        workspace=(workspace or project).expanduser(),
        shares_files=bool(workspace) or not Path.home().resolve().is_relative_to(project.resolve()),
        caller=caller,
        store_option=f" --store {shown}" if shown else "",
    )


def _own_config() -> Path:
    return platformdirs.user_config_path("whoknows", appauthor=False) / "whoknows.toml"


def _write_starter(path: Path) -> None:
    from whoknows_cli.targets import write_starter

    names = write_starter(path.expanduser())
    found = (
        f"with the targets {', '.join(names)}" if names else "with examples, as no known program is on PATH"
    )
    typer.echo(harmless(f"Wrote {path}, {found}."))


def hook(
    config: ConfigFile = None, store: Store = None, workspace: Workspace = None, caller: CallerName = "mcp"
) -> None:
    """Send a Claude Code prompt such as `>>local Summarise this`, and let any other pass."""
    with plain_errors(ValueError):  # Its status 1 shows the message and keeps the prompt.
        event = read_event(sys.stdin.buffer.read())
    if not (addressed := address(event["prompt"])):
        return
    cwd = Path(event.get("cwd") or ".")
    project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd)
    try:
        from whoknows_cli.mcp.hook import send_prompt

        setup = read_setup(config, store, workspace, caller, project)
        for_user, for_model = send_prompt(setup, *addressed, cwd=cwd, prompt_id=event.get("prompt_id"))
    except (WhoknowsError, OSError, ModuleNotFoundError) as error:
        for_user = harmless(f"whoknows did not send this prompt. {error}")
        for_model = f"{for_user} Tell the user, and do not do the task unless they ask you to."
    context = {"hookEventName": "UserPromptSubmit", "additionalContext": for_model}
    typer.echo(json.dumps({"systemMessage": for_user, "hookSpecificOutput": context}))
