"""`whoknows hook`: Claude Code runs this on every prompt, so an ordinary one must pass quickly."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import typer

from whoknows import UsageError, WhoknowsError
from whoknows_cli.mcp import Caller, Config, Store, Workspace, read_setup
from whoknows_cli.terminal import harmless, plain_errors

# Neither a quotation, `>> text`, nor Python's `>>>`.
_ADDRESSED = re.compile(r"\s*((?:>>[^\s>]+(?:\s+|\Z))+)(.*)", re.DOTALL)


def hook(
    config: Config = None, store: Store = None, workspace: Workspace = None, caller: Caller = "mcp"
) -> None:
    """Send a Claude Code prompt such as `>>local Summarise this`, and let any other pass."""
    with plain_errors():  # Its status 1 shows the message and keeps the prompt, which 2 would erase.
        event = _read_event()
    if not (addressed := _ADDRESSED.match(event["prompt"])):
        return
    cwd = Path(event.get("cwd") or ".")
    root = workspace or Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd)
    stops = [word.removeprefix(">>") for word in addressed[1].split()]
    try:
        from whoknows_mcp.hook import send_prompt

        setup = read_setup(config, store, root, caller)
        for_user, for_model = send_prompt(
            setup, stops, addressed[2], cwd=cwd, prompt_id=event.get("prompt_id")
        )
    except (WhoknowsError, ModuleNotFoundError) as error:
        for_user = harmless(f"whoknows did not send this prompt. {error}")
        for_model = f"{for_user} Tell the user, and do not do the task unless they ask you to."
    context = {"hookEventName": "UserPromptSubmit", "additionalContext": for_model}
    typer.echo(json.dumps({"systemMessage": for_user, "hookSpecificOutput": context}))


def _read_event() -> dict[str, Any]:
    try:
        event = json.load(sys.stdin.buffer)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The hook's input is not JSON: {error}") from error
    if not (isinstance(event, dict) and isinstance(event.get("prompt"), str)):
        raise UsageError("The hook's input has no prompt. Register it for UserPromptSubmit.")
    return event
