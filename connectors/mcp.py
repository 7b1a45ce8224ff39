"""An MCP server as a set of tools."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

from reveil.config.context import Context, ProxyAccess
from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.extras import require_extra
from reveil.config.services import Service
from reveil.config.tools import Tier, Tool
from reveil.config.urls import parse_url

Credentials = Mapping[str, str]


async def _nothing_more(_: Context) -> Credentials:
    return {}


@dataclass(frozen=True, eq=False)
class MCP:
    """An MCP server, for `Agent(toolsets=[…])`.

    Args:
        server: A URL for streamable HTTP, or a command as a list for stdio. A URL at one of the
            agent's `services` is called through the proxy.
        allow: The server's names of the tools to offer; by default all.
        tiers: Tiers by the server's names. Any other tool is irreversible.
        prefix: Put before each name, against clashes.
        headers: Sent to an HTTP server with every request.
        env: A command's variables. Of the worker's own it gets only such as `PATH` and `HOME`.
        per_user: Gives a user's further headers or variables.
        shared: All users share one connection, or process, and whatever it keeps between calls.
        max_connections: The most users' connections in a worker.
        list_as: Through the proxy, the user with whose credential the tools are listed.
        seconds: The time limit of a call.
        connect_seconds: The time that the server has to start, or to show that it is alive.
    """

    server: str | Sequence[str] = field(repr=False)
    _: KW_ONLY
    allow: Sequence[str] | None = None
    tiers: Mapping[str, Tier] = field(default_factory=dict)
    prefix: str = ""
    headers: Credentials = field(default_factory=dict, repr=False)
    env: Credentials = field(default_factory=dict, repr=False)
    per_user: Callable[[Context], Credentials | Awaitable[Credentials]] | None = None
    shared: bool = False
    max_connections: int = 100
    list_as: str = ""
    seconds: float = 60
    connect_seconds: float = 30

    def __post_init__(self) -> None:
        require_extra("mcp", "mcp", "MCP")
        is_url = isinstance(self.server, str)
        if not self.server or (is_url and not str(self.server).startswith(("http://", "https://"))):
            raise ConfigError('an MCP server is an http(s) URL, or a list such as ["npx", "…"]')
        if self.env if is_url else self.headers:
            raise ConfigError(f"{self}: a URL takes headers=, and a command takes env=")
        for name, tier in self.tiers.items():
            if tier not in get_args(Tier):
                raise ConfigError(
                    f'{self}: give "{name}" the tier "read", "write" or "irreversible"'
                )
        if min(self.max_connections, self.seconds, self.connect_seconds) <= 0:
            raise ConfigError(f"{self}: max_connections and the time limits must be above 0")
        if self.shared and self.per_user:
            raise ConfigError(f"{self}: a shared connection cannot have per_user credentials")
        if not (self.shared or self.per_user):  # or one user would find what another had left
            object.__setattr__(self, "per_user", _nothing_more)

    def __str__(self) -> str:
        """Without the path or the arguments, which may hold a secret."""
        if isinstance(self.server, str):
            return f'MCP server "{urlsplit(self.server).netloc.rpartition("@")[2]}"'
        return f'MCP server "{Path(self.server[0]).name}"'

    def is_among(self, services: Sequence[Service]) -> bool:
        """Whether the server is at one of the proxy's services."""
        with suppress(InvalidInputError):
            return parse_url(str(self.server)).origin in [service.origin for service in services]
        return False

    @asynccontextmanager
    async def open(self, proxy: ProxyAccess | None = None) -> AsyncIterator[Sequence[Tool]]:
        """Connect, and give the server's tools. With `proxy`, all goes through the proxy."""
        from reveil.connectors.mcp_connections import Connections
        from reveil.connectors.mcp_tools import find_tools

        connections = Connections(self)
        try:
            yield await find_tools(self, connections, proxy)
        finally:
            await connections.close()
