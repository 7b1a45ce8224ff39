"""The HTTP server of a process that has no other: /healthz, /readyz and /metrics."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from http import HTTPStatus

import msgspec

from reveil.config.errors import ConfigError
from reveil.health import Health

_MOST_BYTES = 8192
_SECONDS = 5
_JSON = "application/json"
_AUTHORIZATION = re.compile(rb"\nauthorization:[ \t]*([^\r]*)", re.IGNORECASE)


def listen(host: str, port: int) -> socket.socket:
    """The process's one listening socket."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {host}:{port} ({str(error.strerror).partition(' (')[0]}); "
            "change REVEIL_HTTP_PORT or REVEIL_HTTP_HOST"
        ) from None


@asynccontextmanager
async def serve_probes(health: Health, listener: socket.socket) -> AsyncIterator[None]:
    """Answer probes while the block lasts."""
    server = await asyncio.start_server(partial(_serve, health), sock=listener, limit=_MOST_BYTES)
    with closing(server):
        yield


async def _serve(
    health: Health, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        async with asyncio.timeout(_SECONDS):
            method, target, rest = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
            status, kind, body = await _answer(health, method, target.partition(b"?")[0], rest)
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
                f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
                "Allow: GET, HEAD\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode() + (b"" if method == b"HEAD" else body))
            await writer.drain()


async def _answer(
    health: Health, method: bytes, path: bytes, headers: bytes
) -> tuple[int, str, bytes]:
    if path not in (b"/healthz", b"/readyz", b"/metrics"):
        return 404, _JSON, b'{"error":"only /healthz, /readyz and /metrics are served here"}'
    if method not in (b"GET", b"HEAD"):
        return 405, _JSON, b'{"error":"use GET or HEAD"}'
    if path == b"/metrics":
        given = _AUTHORIZATION.search(headers)
        return await health.metrics(given[1].decode("latin-1") if given else "")
    verdict = await (health.live if path == b"/healthz" else health.ready)()
    return verdict.status, _JSON, msgspec.json.encode(verdict)
