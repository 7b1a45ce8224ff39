"""Redis, as one node or a cluster."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

import msgspec
from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio import Redis as RedisClient
from redis.asyncio.connection import parse_url

from reveil.broker.change import Change, Command
from reveil.broker.servers import scripts
from reveil.broker.servers.cluster import Node, Router, Slots
from reveil.broker.servers.pipeline import Pipeline, ReplicatedPipeline
from reveil.broker.servers.retries import FirstContact
from reveil.broker.servers.scripts import Script
from reveil.broker.servers.urls import split_url, tls_context
from reveil.config.errors import ConfigError
from reveil.config.settings import Settings

T = TypeVar("T")


class Redis:
    """Runs scripts and reads. A call that may have been lost is sent again.

    Calls to one key keep their order, but for `replicated` ones, which go their own way so that
    their wait holds up no others.
    """

    def __init__(
        self, options: dict[str, Any], slots: Slots | None, timeout: float, patience: float | None
    ) -> None:
        def pipeline(kind: type[Pipeline], node: Node, router: Router) -> Pipeline:
            return kind(_client(options, node), timeout, patience, router.reroute)

        self._plain, self._replicated = (
            Router(slots, partial(pipeline, kind))
            if slots
            else kind(_client(options), timeout, patience)
            for kind in (Pipeline, ReplicatedPipeline)
        )
        self._slots = slots
        self._pack = msgspec.msgpack.Encoder().encode
        self._future = asyncio.get_running_loop().create_future

    @property
    def is_cluster(self) -> bool:
        """Whether a call must keep to the keys of one slot."""
        return bool(self._slots)

    def run(
        self, script: Script, key: str, *args: object, replicated: bool = False
    ) -> "asyncio.Future[Any]":
        """Run a script in the slot of `key`. With `replicated`, wait for the replicas too."""
        future = self._future()
        (self._replicated if replicated else self._plain).add(
            (self._pack(args), script, future, key)
        )
        return future

    def call(self, *command: str | int | bytes, near: str | None = None) -> "asyncio.Future[Any]":
        """Run one command, which must be safe to repeat.

        It goes to the node of its first argument, or else of the key `near`.
        """
        if near is None:
            first = command[1] if len(command) > 1 else ""
            near = first.decode() if isinstance(first, bytes) else str(first)
        future = self._future()
        self._plain.add((command, None, future, near))
        return future

    async def on_each(self, *command: str | int) -> list[Any]:
        """The reply of each primary to a command that has no key."""
        return await asyncio.gather(*(self.call(*command, near=key) for key in self._primaries()))

    async def scan(self, pattern: str) -> AsyncIterator[list[str]]:
        """The keys that match, a page at a time. A key may come twice."""
        for near in self._primaries():
            cursor = None
            while cursor != 0:
                command = ("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 200)
                cursor, keys = await self.call(*command, near=near)
                if keys:
                    yield [key.decode() for key in keys]

    async def transact(self, change: Change) -> bool:
        """Apply a change without a baton. False if a guard did not hold."""
        first: Command = change.writes[0]
        return bool(await self.run(scripts.TRANSACT, str(first[1]), change.guards, change.writes))

    async def record(self, key: str, field: str, shape: type[T]) -> T | None:
        """One JSON record of a hash."""
        found = await self.call("HGET", key, field)
        return None if found is None else msgspec.json.decode(found, type=shape)

    async def records(self, key: str, shape: type[T]) -> dict[str, T]:
        """All JSON records of a hash."""
        found = await self.call("HGETALL", key)
        return {k.decode(): msgspec.json.decode(v, type=shape) for k, v in found.items()}

    async def close(self) -> None:
        """Drop what is unsent, and disconnect."""
        await asyncio.gather(self._plain.close(), self._replicated.close())

    def _primaries(self) -> list[str]:
        return self._slots.key_on_each_primary() if self._slots else [""]


@asynccontextmanager
async def connect_redis(
    url: str, settings: Settings, patience: float | None
) -> AsyncIterator[Redis]:
    """Connect, or say in one line why that failed."""
    options = _options(url, settings)
    contact = FirstContact("Redis", settings, patience)
    while True:
        try:
            async with asyncio.timeout(5), _client(options) as client:
                slots = await _find_cluster(client, options)
            break
        except (exceptions.RedisError, OSError) as error:
            refused = isinstance(error, exceptions.AuthenticationError | exceptions.ResponseError)
            await contact.failed(error, for_good=refused)
    redis = Redis(options, slots, settings.takeover_seconds / 2, patience)
    try:
        yield redis
    finally:
        await redis.close()


async def _find_cluster(client: RedisClient, options: dict[str, Any]) -> Slots | None:
    if not (await client.info("cluster")).get("cluster_enabled"):
        return None
    seed = options.get("host", "localhost"), options.get("port", 6379)
    slots = Slots(seed, partial(_client, options))
    await slots.ask(client, seed)
    return slots


def _options(url: str, settings: Settings) -> dict[str, Any]:
    scheme = split_url("REVEIL_REDIS_URL", url, "redis", "rediss", "unix").scheme
    files = settings.redis_ca, settings.redis_cert, settings.redis_key
    if tls_context("Redis", *files) and scheme != "rediss":
        raise ConfigError("TLS files are set for Redis; start REVEIL_REDIS_URL with rediss://")
    names = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
    options: dict[str, Any] = {n: str(file) for n, file in zip(names, files, strict=True) if file}
    try:
        # One time limit covers a whole pipeline, which costs less than one for each reply.
        options |= {**parse_url(url.strip()), "socket_timeout": None}
        ConnectionPool(**options).make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, exceptions.RedisError):
        raise ConfigError("REVEIL_REDIS_URL has an option that redis-py does not take") from None
    return options


def _client(options: dict[str, Any], node: Node | None = None) -> RedisClient:
    address: dict[str, Any] = {"host": node[0], "port": node[1]} if node else {}
    return RedisClient.from_pool(ConnectionPool(**options | address))
