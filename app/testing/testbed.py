"""An agent under test, on real servers."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from reveil.broker import clock
from reveil.broker.broker import Broker, connect_servers
from reveil.broker.inboxes import dead
from reveil.broker.queues import outbox
from reveil.broker.secrets.sealing import new_key
from reveil.client import Client, connect
from reveil.config.agent import Agent
from reveil.config.outbound import Outbound, OutboundMessage, OutboundRequest, RunEnded
from reveil.config.records import DeadLetter
from reveil.config.settings import Settings
from reveil.local import LocalServers, free_port
from reveil.local.proxy import and_proxy
from reveil.local.scratch import throwaway_servers
from reveil.runtime import DEFAULT_ROLES, serve


class Testbed:
    """One agent in a namespace of its own: `async with Testbed() as bed`.

    Args:
        servers: Servers to share with other tests; by default it starts its own.
        settings: Fields of `Settings`.
    """

    __test__ = False

    def __init__(self, servers: LocalServers | None = None, **settings: Any) -> None:
        self._servers = servers
        self._settings = {"namespace": f"test-{os.urandom(4).hex()}", "stop_seconds": 2} | settings
        self._stack = AsyncExitStack()
        self._roles = AsyncExitStack()
        self.url = ""
        """Where the gateway that was started last listens. `settings.token` is its operator's."""
        self._out: list[Outbound] = []
        self._read_to = 0
        self._client: Client | None = None

    async def __aenter__(self) -> Self:
        servers = self._servers or self._stack.enter_context(throwaway_servers())
        assert servers.nats and servers.redis
        urls = {"nats_url": servers.nats.url, "redis_url": servers.redis.url}
        self.settings = Settings(**urls | {"token": os.urandom(16).hex()} | self._settings)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        async with self._stack:
            await self.stop()

    @property
    def client(self) -> Client:
        """A client of the agent."""
        assert self._client, "call `await bed.start(agent)` first"
        return self._client

    @property
    def environ(self) -> dict[str, str]:
        """The variables that point another process at this testbed."""
        given = self.settings.model_dump(exclude_unset=True)
        return {f"REVEIL_{name.upper()}": str(value) for name, value in given.items()}

    async def start(self, agent: Agent, roles: Iterable[str] = DEFAULT_ROLES) -> Client:
        """Run roles in this process, beside any that run already. With none, only connect."""
        if agent.services and not self.settings.proxy_keys:
            self.settings = self.settings.model_copy(update={"proxy_keys": new_key()})
        roles, settings = and_proxy(tuple(roles), self.settings), self.settings
        if "gateway" in roles:
            settings = settings.model_copy(update={"http_port": settings.http_port or free_port()})
            self.url = f"http://{settings.http_host}:{settings.http_port}"
        await self._roles.enter_async_context(serve(agent, roles, settings))
        self._client = self._client or await self._stack.enter_async_context(
            connect(agent, self.settings)
        )
        self._queues = clock.queues_of(agent)
        return self._client

    async def stop(self) -> None:
        """Stop the roles, as a deployment does. What is stored stays, and `start` carries on."""
        await self._roles.aclose()

    async def now(self) -> datetime:
        """The agent's time."""
        return datetime.fromtimestamp(await self.client.broker.now() / 1000, UTC)

    async def set_time(self, when: datetime) -> None:
        """Jump to a time, as if all had been down until then. It may come before `start`."""
        async with connect_servers(self.settings, patience=10) as servers:
            await clock.set_time(Broker.of(servers, "any"), round(when.timestamp() * 1000))

    async def advance(self, to: datetime | None = None, **duration: float) -> None:
        """Let time pass, with each timer firing in its turn: `advance(hours=3)`."""
        broker = self.client.broker
        target = round((to or await self.now() + timedelta(**duration)).timestamp() * 1000)
        while (due := await self._until_quiet()) is not None and due <= target:
            await clock.set_time(broker, due, only_forward=True)
        await clock.set_time(broker, target, only_forward=True)

    async def settle(self, timeout: float = 30) -> None:
        """Wait until the agent has done and sent all that it can for now."""
        await self._until_quiet(timeout)

    async def messages(self, user: str | None = None) -> list[OutboundMessage]:
        """The messages sent on the default channel so far, to one user or to all."""
        return [item for item in await self._read(user) if isinstance(item, OutboundMessage)]

    async def requests(self, user: str | None = None) -> list[OutboundRequest]:
        """The requests sent on the default channel so far."""
        return [item for item in await self._read(user) if isinstance(item, OutboundRequest)]

    async def runs(self, user: str | None = None) -> list[RunEnded]:
        """The runs announced so far."""
        return [item for item in await self._read(user) if isinstance(item, RunEnded)]

    async def dead_letters(self, user: str) -> list[DeadLetter]:
        """A user's dead letters."""
        return await dead.get_all(self.client.broker, user)

    async def _until_quiet(self, timeout: float = 30) -> int | None:
        try:
            async with asyncio.timeout(timeout):
                return (await clock.until_quiet(self.client.broker, self._queues)).due
        except TimeoutError:
            progress = await self.client.broker.progress()
            raise TimeoutError(f"the agent is still busy after {timeout} s: {progress}") from None

    async def _read(self, user: str | None) -> list[Outbound]:
        broker = self.client.broker
        stream = broker.subjects.outbox_stream
        # A search passes over the gaps that an erasure leaves.
        while stored := await broker.nats.read(stream, self._read_to + 1, ">"):
            if stored.seq > self._read_to:  # else a call beside this one has just added it
                self._read_to = stored.seq
                self._out.append(outbox.decode(stored.data))
        return [item for item in self._out if user in (None, item.user)]
