"""Targets that are OpenAI-compatible servers."""

import os
import re
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

import openai
import openai.resources.chat  # The client would import these on first use, in whichever thread that is.
import openai.resources.models

from whoknows import Reply
from whoknows.queue import NotSubmitted
from whoknows_cli.targets.errors import TargetError
from whoknows_cli.targets.settings import Settings

CUT_SHORT = "\n\n[The model reached its length limit, so this answer is incomplete.]"
PARTLY_READ = "\n\n[The model read only part of the request, which is too long for its context window.]"

_TIMEOUT = 3  # Seconds to connect, and to list models.
_SMALLEST_WINDOW = 512  # In tokens. A server that reports fewer is not counting.
_MOST_MODELS = 50  # A gateway lists hundreds, and the caller would pay to read them.
_RETRY_STATUSES = (429, 503)
# By name, since releases of openai differ in the HTTP library that they are built on.
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout")


class _Client(openai.AsyncOpenAI):
    """Sends none of the environment's OPENAI_ headers and ids, which are meant for one server only."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        json = "application/json"
        return {"Accept": json, "Content-Type": json, "User-Agent": "whoknows", **self.auth_headers}


async def list_models(settings: Settings) -> list[str]:
    """The models that the server offers, or none if it keeps no list.

    Raises:
        NotSubmitted: Nothing answers at its address.
        TargetError: Its key is missing or refused.
    """
    try:
        async with _client(settings) as client:
            return [model.id for model in (await client.models.list(timeout=_TIMEOUT)).data[:_MOST_MODELS]]
    except openai.APIConnectionError as error:
        raise _unreachable(settings) from error
    except openai.AuthenticationError as error:
        raise TargetError("The server wants a key, or refused this one. Check api_key_env.") from error
    except (openai.APIError, AttributeError, TypeError, ValueError):
        return []


async def ask_model(settings: Settings, prompt: str, model: str | None, files: Mapping[str, str]) -> str:
    """Send one request to a model server, and return the answer.

    Args:
        settings: The server.
        prompt: The task, with its context.
        model: The model's name, or None for the server's first.
        files: Texts by name, to send with it.

    Raises:
        NotSubmitted: The server did not take the request, so it is safe to send again.
        TargetError: It failed in any other way.
    """
    # The files go first: a server that cuts a long prompt short drops its start.
    content = "\n\n".join([*(_fenced(name, text) for name, text in files.items()), prompt])
    reply, is_cut_short = await complete(settings, content, model or await _usual_model(settings))
    # A word is at least one token, so a count far below the words' means that the server dropped some.
    is_partly_read = _SMALLEST_WINDOW <= reply.input_tokens < 0.9 * len(content.split())
    return reply.text + PARTLY_READ * is_partly_read + CUT_SHORT * is_cut_short


async def complete(settings: Settings, content: str, model: str) -> tuple[Reply, bool]:
    """A model's reply to one message, and whether it reached its length limit. Raises as `ask_model` does."""
    try:
        async with _client(settings) as client:
            reply = await client.chat.completions.create(
                model=model, messages=[{"role": "user", "content": content}]
            )
        answer, ending = _text(reply.choices[0].message.content), reply.choices[0].finish_reason
    except openai.APIStatusError as error:
        failure = NotSubmitted if error.status_code in _RETRY_STATUSES else TargetError
        raise failure(f"The server answered with status {error.status_code}: {error.body}") from error
    except openai.APIConnectionError as error:
        if type(error.__cause__).__name__ in _NEVER_CONNECTED:
            raise _unreachable(settings) from error
        raise TargetError("The server hung up before it had answered.") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise TargetError(f"The reply is no chat completion. Is {settings.url} the right url?") from error
    if not (isinstance(answer, str) and answer.strip()):
        raise TargetError(f"The model gave no text, and stopped for the reason {ending!r}.")
    counts = (getattr(reply.usage, name, None) for name in ("prompt_tokens", "completion_tokens"))
    return Reply(answer, *(each if isinstance(each, int) else 0 for each in counts)), ending == "length"


def _text(content: object) -> object:
    """Mistral's reasoning models reply with a list of parts, of which only those of text are the answer."""
    if not isinstance(content, list):
        return content
    return "".join(part["text"] for part in content if isinstance(part, dict) and part.get("type") == "text")


async def _usual_model(settings: Settings) -> str:
    offered = settings.models or [name for name in await list_models(settings) if "embed" not in name.lower()]
    if not settings.models and len(offered) > 1 and settings.cost != "free":
        raise TargetError("The server has several models that may cost money. Name one in `model`.")
    return offered[0] if offered else "default"  # A server with one model ignores the name.


def _unreachable(settings: Settings) -> NotSubmitted:
    return NotSubmitted(f"Nothing answers at {settings.url}.")


def _client(settings: Settings) -> openai.AsyncOpenAI:
    key = os.environ.get(settings.api_key_env, "").strip() if settings.api_key_env else "none"
    if not key:
        raise TargetError(f"The variable {settings.api_key_env} is not set in the server's environment.")
    url = urlsplit(settings.url or "")
    try:
        return _Client(
            base_url=settings.url,
            api_key=key,
            max_retries=0,  # The queue decides what may be sent twice, and how long to wait.
            timeout=openai.Timeout(None, connect=_TIMEOUT),
            http_client=openai.DefaultAsyncHttpxClient(
                trust_env=not _is_this_machine(url.hostname or ""),  # Or the work could leave by a proxy.
                follow_redirects=False,
                verify=url.scheme != "http",  # Loading certificates costs more than all the rest of a call.
            ),
        )
    except Exception as error:  # Of whichever HTTP library. Its text may quote a proxy's password.
        raise TargetError(
            f"The url, or the proxy for it, cannot be used ({type(error).__name__})."
        ) from error


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _fenced(name: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"File {name}:\n{fence}\n{text}\n{fence}"
