"""The gateway inside an ASGI app of your own."""

import asyncio
import signal
import threading
from contextlib import AsyncExitStack
from types import FrameType
from typing import Self

from reveil.actors.gateway.asgi import Receive, Scope, Send
from reveil.config.agent import Agent
from reveil.config.settings import Settings
from reveil.discovery import with_local_servers
from reveil.health import Health
from reveil.http.gateway import Front
from reveil.runtime import run_roles


class Gateway:
    """The gateway role as an ASGI app. Mount it, and enter it in your app's lifespan.

    Args:
        agent: The definition.
        settings: By default from the environment.
    """

    def __init__(self, agent: Agent, settings: Settings | None = None) -> None:
        self._agent = agent
        self._settings = settings
        self._health = Health()
        self._front = Front(self._health)
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        settings = with_local_servers(self._settings or Settings())
        settings.require_token()
        roles = run_roles(self._agent, {"gateway"}, settings, self._health, self._front)
        await self._stack.enter_async_context(roles)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._end_feeds_at(number)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._front(scope, receive, send)

    def _end_feeds_at(self, number: signal.Signals) -> None:
        """A server ends the lifespan only after its last response, and a feed's never ends."""
        loop, servers = asyncio.get_running_loop(), signal.getsignal(number)
        if not callable(servers):
            return

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self._front.end_feeds)
            servers(number, frame)

        def restore() -> None:
            if signal.getsignal(number) is handle:
                signal.signal(number, servers)

        signal.signal(number, handle)
        self._stack.callback(restore)
