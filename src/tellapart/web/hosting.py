"""Running an application, and keeping other sites' pages away from it."""

import ipaddress
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import PurePath
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tellapart.core.errors import TellapartError

LOOPBACK = "127.0.0.1"
_BACKLOG = 2048
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class OwnPagesOnly:
    """Refuses what a browser sends for another site.

    While ``is_local``, the server must also be called by a loopback name. Otherwise a site could
    point its own name at this machine, and so count as the same origin.
    """

    def __init__(self, app: ASGIApp, *, is_local: bool) -> None:
        self._app, self._is_local = app, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if scope["type"] == "http" and (reason := self._objection(Headers(scope=scope))):
            await JSONResponse({"detail": reason}, 403)(scope, receive, guarded)
        else:
            await self._app(scope, receive, guarded)

    def _objection(self, headers: Headers) -> str | None:
        host = headers.get("host", "")
        if self._is_local and not is_loopback(_host_name(host)):
            return f"This server answers only as {LOOPBACK} or localhost."
        # Only a browser that does not say where a request comes from is judged by its origin,
        # since a proxy may have changed the host.
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        is_own = (
            site in ("same-origin", "none")
            if site
            else not origin or origin.partition("://")[2] == host
        )
        return None if is_own else "This server takes no request from another site's page."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def add_page(app: FastAPI, page: str) -> None:
    """Serve one of this package's pages at the root, and the files that it loads."""
    for name in (f"{page}.html", f"{page}.js", "common.js", "pages.css"):
        path = "/" if name.endswith(".html") else f"/{name}"
        content = files("tellapart.web").joinpath("pages", name).read_bytes()
        response = Response(content, media_type=_TYPES[PurePath(name).suffix])
        app.router.add_route(path, response, ["GET"], include_in_schema=False)  # type: ignore[arg-type]


def listen(host: str, port: int, *, or_any: bool = False) -> socket.socket:
    """Take the port or, if allowed and need be, any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        if or_any:
            return listen(host, 0)
        raise TellapartError(f"Cannot listen on {host}, port {port}: {error}") from None
    # Accepted connections inherit this. Without it, each answer waits 40 ms between its two parts.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: ASGIApp, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C or SIGTERM, and then finish the requests that were accepted."""
    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        OwnPagesOnly(app, is_local=is_loopback(host)),
        log_level="warning",
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
    )
    config.load()
    # uvicorn passes the signal on once it has stopped, and a stop that was asked for is no failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}/")
        uvicorn.Server(config).run([listener])
