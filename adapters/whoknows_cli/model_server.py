"""A client for OpenAI-compatible servers. Of the environment it sends only the key that it is told to."""

import json
import os
import re
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import httpx

from whoknows import Reply, WhoknowsError
from whoknows.queue import NotSubmitted
from whoknows_cli.keys import KeyMask

_TIMEOUT = 3  # Seconds to connect, and to list models.
_MOST_MODELS = 50  # A gateway lists hundreds, and the caller would pay to read them.
_BUSY = (429, 503, 529)


class ServerError(WhoknowsError):
    """A server did not give an answer. It may have started on the request."""


class ServerBusy(NotSubmitted):
    """A server turned the request away for now. Its `headers` may say for how long."""

    def __init__(self, message: str, headers: httpx.Headers) -> None:
        super().__init__(message)
        self.headers = headers


@dataclass(frozen=True, slots=True)
class ModelServer:
    url: str
    api_key_env: str | None = None
    """The variable that holds its key."""

    async def models(self) -> list[str]:
        """The models that the server offers, or none if it keeps no list.

        Raises:
            NotSubmitted: Nothing answers at its address.
            ServerError: Its key is missing or wrong.
        """
        try:
            async with self._client() as client:
                response = await client.get("models", timeout=_TIMEOUT)
        except httpx.RequestError as error:
            raise NotSubmitted(f"Nothing answers at {self.url}.") from error
        if response.status_code == 401:
            raise ServerError("The server wants a key, or refused this one. Check api_key_env.")
        try:
            return [str(model["id"]) for model in response.json()["data"][:_MOST_MODELS]]
        except (LookupError, TypeError, ValueError):
            return []

    async def complete(self, content: str, model: str) -> tuple[Reply, bool]:
        """A model's reply to one message, and whether it reached its length limit.

        Raises:
            NotSubmitted: The server did not take the request, so it is safe to send again.
            ServerError: It failed in any other way.
        """
        body = await self._post({"model": model, "messages": [{"role": "user", "content": content}]})
        try:
            reply = json.loads(body)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            answer, ending = _text(choice["message"].get("content")), choice.get("finish_reason")
            tokens = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ServerError(f"The reply is no chat completion. Is {self.url} the right url?") from error
        if not answer.strip():
            raise ServerError(f"The model gave no text, and stopped for the reason {ending!r}.")
        return Reply(answer, *tokens), ending == "length"

    async def _post(self, request: dict[str, Any]) -> bytes:
        try:
            async with self._client() as client:
                response = await client.post("chat/completions", content=json.dumps(request))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise NotSubmitted(f"Nothing answers at {self.url}.") from error
        except httpx.RequestError as error:
            raise ServerError("The server hung up before it had answered.") from error
        if response.is_success:
            return response.content
        said = KeyMask([self.api_key_env]).mask(response.text)  # A server may quote a key that is wrong.
        message = f"The server answered with status {response.status_code}: {said[:1000]}"
        raise ServerBusy(message, response.headers) if response.status_code in _BUSY else ServerError(message)

    def _client(self) -> httpx.AsyncClient:
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "whoknows"}
        if self.api_key_env:
            headers["Authorization"] = f"Bearer {_key(self.api_key_env)}"
        url = urlsplit(self.url)
        try:
            return httpx.AsyncClient(
                base_url=self.url,
                headers=headers,
                timeout=httpx.Timeout(None, connect=_TIMEOUT),
                trust_env=not is_this_machine(url.hostname or ""),  # Or the work could leave by a proxy.
                verify=url.scheme != "http",  # Loading certificates costs more than all the rest of a call.
            )
        except Exception as error:  # Its text may quote a proxy's password.
            kind = type(error).__name__
            raise ServerError(f"The url, or the proxy for it, cannot be used ({kind}).") from error


def check_url(url: str) -> str:
    """Raises `ValueError`, which never quotes the address, since that may hold a key."""
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or " " in url or not url.isprintable():
        raise ValueError("Give a whole address, such as http://127.0.0.1:11434/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("Keep keys out of the address, and name a variable in api_key_env")
    return url


def check_variable(name: str) -> str:
    """Capitals only, so that a key pasted here raises `ValueError` and is never quoted as a missing name."""
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ValueError("Give the name of an environment variable, in capitals, and not the key itself")
    return name


def is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ServerError(f"The variable {variable} is not set where whoknows runs.")
    if not (key.isascii() and key.isprintable()):
        raise ServerError(f"The variable {variable} has a character that no key has.")
    return key


def _text(content: object) -> str:
    """Mistral's reasoning models reply with a list of parts, of which only those of text are the answer."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _count(tokens: object) -> int:
    return tokens if isinstance(tokens, int) else 0
