"""All that the gateway serves, as one ASGI app."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from urllib.parse import quote, unquote

import msgspec

from reveil.actors.gateway import hooks
from reveil.actors.gateway.asgi import (
    JSON,
    App,
    Receive,
    Scope,
    Send,
    headers_of,
    respond,
    unavailable,
)
from reveil.actors.gateway.feeds import Feeds
from reveil.actors.gateway.role import gateway_role
from reveil.actors.tasks import background
from reveil.broker.broker import Broker
from reveil.broker.watching import tracing
from reveil.config.agent import Agent
from reveil.config.settings import Settings
from reveil.config.sources import HookResponse
from reveil.console import pages
from reveil.health import Health
from reveil.http.api import make_api

# Of a host's scope, only these: its own framework has left its routing in the others.
_ASGI_KEYS = ("type", "asgi", "http_version", "method", "scheme", "query_string", "headers")


class Front:
    """Answers probes from the start, and all else while it is open."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._probes = {"/healthz": health.live, "/readyz": health.ready}
        self._apps: tuple[App, App] | None = None
        self._feeds: Feeds | None = None
        self._under_way = 0

    @asynccontextmanager
    async def open(self, agent: Agent, broker: Broker) -> AsyncIterator[None]:
        """Serve the agent. On leaving, feeds end, and other requests under way finish."""
        feeds = self._feeds = Feeds(broker)
        async with gateway_role(agent, broker) as webhooks, background(feeds.follow):
            self._apps = webhooks, make_api(broker, feeds)
            try:
                yield
            finally:
                self._apps = None
                await self._drain(feeds, broker.settings)

    def end_feeds(self) -> None:
        if self._feeds:
            self._feeds.end_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        path = _own_path(scope)
        if probe := self._probes.get(path):
            verdict = await probe()
            await respond(send, HookResponse(msgspec.json.encode(verdict), JSON, verdict.status))
            return
        if pages.is_console(path):
            await respond(send, pages.answer(path, scope))
            return
        if path == "/metrics":
            given = headers_of(scope).get("authorization", "")
            status, kind, body = await self._health.metrics(given)
            await respond(send, HookResponse(body, kind, status))
            return
        if self._apps is None:
            await respond(send, unavailable("the gateway is starting or stopping").response)
            return
        webhooks, api = self._apps
        own = {key: scope.get(key) for key in _ASGI_KEYS} | {"path": path}
        self._under_way += 1
        try:
            with self._callers_trace(scope):
                await (webhooks if path.startswith(hooks.PREFIX) else api)(own, receive, send)
        finally:
            self._under_way -= 1

    def _callers_trace(self, scope: Scope) -> AbstractContextManager[None]:
        if (servers := self._health.servers) and servers.tracer:
            return tracing.continuing(headers_of(scope).get(tracing.HEADER, ""))
        return nullcontext()

    async def _drain(self, feeds: Feeds, settings: Settings) -> None:
        deadline = time.monotonic() + min(settings.http_seconds, settings.stop_seconds)
        while self._under_way and time.monotonic() < deadline:
            feeds.end_all()  # each time, since one may have been opening
            await asyncio.sleep(0.01)


def _own_path(scope: Scope) -> str:
    """The path below the place of mounting, still percent-encoded, so that %2F is no separator.

    Starlette names that place in `root_path`, and Litestar takes it off `path`.
    """
    below: str = scope["path"].removeprefix(scope.get("root_path", ""))
    raw: str = scope["raw_path"].decode("latin-1") if scope.get("raw_path") else quote(below)
    if raw == below:
        return raw
    raw = raw.partition("?")[0]
    above = len(_segments(unquote(raw))) - len(_segments(below))
    return "/" + "/".join(_segments(raw)[max(above, 0) :])


def _segments(path: str) -> list[str]:
    return [segment for segment in path.split("/") if segment]
