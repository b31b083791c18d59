"""Targets that are OpenAI-compatible servers."""

import re
from collections.abc import Mapping

from whoknows_cli.model_server import ServerError
from whoknows_cli.targets.settings import Settings

CUT_SHORT = "\n\n[The model reached its length limit, so this answer is incomplete.]"
PARTLY_READ = "\n\n[The model read only part of the request, which is too long for its context window.]"

_SMALLEST_WINDOW = 512  # In tokens. A server that reports fewer is not counting.


async def ask_model(settings: Settings, prompt: str, model: str | None, files: Mapping[str, str]) -> str:
    """Send one request to a model server, and return the answer.

    A last line is added if the model reached its length limit, or the server dropped part of the request.

    Args:
        settings: The server.
        prompt: The task, with its context.
        model: The model's name, or None for the server's first.
        files: Texts by name, to send with it.

    Raises:
        NotSubmitted: The server did not take the request, so it is safe to send again.
        ServerError: It failed in any other way.
    """
    # The files go first: a server that cuts a long prompt short drops its start.
    content = "\n\n".join([*(_fenced(name, text) for name, text in files.items()), prompt])
    reply, is_cut_short = await settings.server.complete(content, model or await _usual_model(settings))
    answer = reply.text
    # A word is at least one token, so a count far below the words' means that the server dropped some.
    if _SMALLEST_WINDOW <= reply.input_tokens < 0.9 * len(content.split()):
        answer += PARTLY_READ
    return answer + CUT_SHORT if is_cut_short else answer


async def _usual_model(settings: Settings) -> str:
    if settings.models:
        return settings.models[0]
    offered = [name for name in await settings.server.models() if "embed" not in name.lower()]
    if len(offered) > 1 and settings.cost != "free":
        raise ServerError("The server has several models that may cost money. Name one in `model`.")
    return offered[0] if offered else "default"  # A server with one model ignores the name.


def _fenced(name: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"File {name}:\n{fence}\n{text}\n{fence}"
