"""Puts the parts together, and listens on loopback."""

import mimetypes
import re
import secrets
import socket
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from whoknows import UsageError
from whoknows.adapting.encoders import EncoderLike
from whoknows_cli.inspector import tasks, teams, webhook
from whoknows_cli.inspector.stores import Stores
from whoknows_cli.inspector.web import ERROR_HANDLERS, SameOrigin, Token

_LOOPBACK = "127.0.0.1"
_LARGEST_BODY = 8 * 2**20

# Windows's registry may say otherwise, and no module would load.
mimetypes.add_type("text/javascript", ".js")


class Inspector:
    """The page and the webhook.

    Args:
        stores: Paths or URLs. A file that is not there yet is shown once it is.
        port: On 127.0.0.1. 0 takes any that is free.
        token: What every request for data must carry. By default a new one is made.
        encoder: That of the teams to be corrected, if it is not the default.

    Raises:
        UsageError: The port is taken, or the token is too weak.
        StoreError: One of the stores cannot be opened.
    """

    def __init__(
        self,
        stores: Sequence[str],
        *,
        port: int = 0,
        token: str | None = None,
        encoder: EncoderLike | None = None,
    ) -> None:
        self.token = token or secrets.token_urlsafe(24)
        if not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", self.token):
            raise UsageError("The token must be 16 to 200 letters, digits, hyphens or underscores.")
        with ExitStack() as stack:
            self._socket = stack.enter_context(_listen(port))
            served = stack.enter_context(closing(Stores(stores, encoder)))
            guarded = [Middleware(Token, self.token)]
            app = Starlette(
                routes=[
                    webhook.route(served, guarded),
                    Mount("/api", routes=[*teams.routes(served), *tasks.routes(served)], middleware=guarded),
                    Mount("/", StaticFiles(packages=[("whoknows_cli.inspector", "page")], html=True)),
                ],
                # A site whose name has been pointed at loopback still sends that name as its Host.
                middleware=[
                    Middleware(TrustedHostMiddleware, [_LOOPBACK, "localhost"]),
                    Middleware(SameOrigin),
                ],
                exception_handlers=ERROR_HANDLERS,
                max_body_size=_LARGEST_BODY,
            )
            self._server = uvicorn.Server(
                uvicorn.Config(
                    app,
                    log_config=None,
                    access_log=False,
                    ws="none",
                    lifespan="off",
                    timeout_graceful_shutdown=5,
                )
            )
            self._opened = stack.pop_all()
        self.origin = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}"

    @property
    def url(self) -> str:
        """The token is in the fragment, which a browser sends to no server."""
        return f"{self.origin}/#token={self.token}"

    def serve(self) -> None:
        """Answer requests until Ctrl-C or `stop`."""
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used: {error.strerror}. Choose another.") from error
    # Connections inherit this. Without it, each answer's body waits 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
