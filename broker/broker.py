"""One agent's place on the servers: the connections, with its keys and subjects."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

from opentelemetry.trace import Tracer

from reveil.broker.change import Change
from reveil.broker.keys import AgentKeys, agents_key
from reveil.broker.queues.bells import Bells
from reveil.broker.servers import scripts
from reveil.broker.servers.nats import Nats, connect_nats
from reveil.broker.servers.redis import Redis, connect_redis
from reveil.broker.servers.streams import ensure_consumer, ensure_streams
from reveil.broker.storage.bucket import Bucket, BucketObjects, find_bucket
from reveil.broker.storage.objects import StreamObjects
from reveil.broker.subjects import Subjects
from reveil.broker.watching.meter import Meter
from reveil.broker.watching.tracing import find_tracer
from reveil.config.errors import ConfigError
from reveil.config.records import FORMAT
from reveil.config.seams import ObjectStore
from reveil.config.settings import Settings

RESTORING = 0
"""Stands for an agent's format while its data is only partly there."""


@dataclass(frozen=True, slots=True)
class Servers:
    """The connections of one process."""

    settings: Settings
    nats: Nats
    redis: Redis
    bucket: Bucket | None = None
    tracer: Tracer | None = None

    async def agents(self) -> list[str]:
        """The names of the agents that have run in this namespace."""
        return sorted(await self.redis.records(agents_key(self.settings.namespace), int))


@asynccontextmanager
async def connect_servers(settings: Settings, patience: float | None) -> AsyncIterator[Servers]:
    """Connect to NATS and Redis. Calls wait out an outage for `patience` seconds, or for ever."""
    if not settings.nats_url or not settings.redis_url:
        raise ConfigError(
            "no servers found; start `reveil up FILE` in this folder, "
            "or set REVEIL_NATS_URL and REVEIL_REDIS_URL"
        )
    async with (
        find_tracer() as tracer,
        connect_nats(settings.nats_url, settings, patience) as nats,
        connect_redis(settings.redis_url, settings, patience) as redis,
    ):
        if not nats.server.get("jetstream"):
            raise ConfigError("NATS runs without JetStream; start it with `nats-server -js`")
        yield Servers(settings, nats, redis, await find_bucket(redis, settings, patience), tracer)


@dataclass(frozen=True, slots=True)
class Broker:
    """What the rest of this layer works on."""

    agent: str
    settings: Settings
    nats: Nats
    redis: Redis
    keys: AgentKeys
    subjects: Subjects
    bells: Bells
    objects: ObjectStore
    tracer: Tracer | None = None
    meter: Meter = field(default_factory=Meter)

    @classmethod
    def of(cls, servers: Servers, agent: str) -> Self:
        """An agent's broker. It makes nothing on the servers."""
        settings, nats = servers.settings, servers.nats
        subjects = Subjects(settings.namespace, agent)
        keys = AgentKeys(settings.namespace, agent)
        bells = Bells(nats, subjects, settings.beat_seconds)
        objects: ObjectStore = StreamObjects(nats, subjects)
        if servers.bucket:
            objects = BucketObjects(servers.bucket, agent, earlier=objects)
        return cls(
            agent, settings, nats, servers.redis, keys, subjects, bells, objects, servers.tracer
        )

    async def set_up(self, *, update: bool = True) -> None:
        """Make what the agent needs on the servers. Any number of processes may, at once.

        Without `update`, what exists keeps its settings: a client's own are not the workers'.
        """
        registry = agents_key(self.settings.namespace)
        found = await self.redis.record(registry, self.agent, int)
        if found == RESTORING:
            raise ConfigError(
                f'a restore of agent "{self.agent}" has not finished; wait for it, or run it again'
            )
        if found not in (None, FORMAT):
            raise ConfigError(
                f'the data of agent "{self.agent}" has format {found}, and this version of Reveil '
                f"reads format {FORMAT}; upgrade Reveil"
            )
        await ensure_streams(self.nats, self.subjects, self.settings, update=update)
        await self.redis.call("HSETNX", registry, self.agent, FORMAT)
        if not update:
            return
        floors = await asyncio.gather(
            *(self.redis.call("HGET", shard.state, "floor") for shard in self.keys.shards)
        )
        start = min(int(floor or 0) for floor in floors) + 1
        await ensure_consumer(self.nats, self.subjects, self.settings, start)

    async def now(self) -> int:
        """The namespace's time, in milliseconds since the epoch."""
        return int(await self.redis.run(scripts.NOW, self.keys.clock))

    async def clock_offset(self) -> int:
        """The milliseconds by which a test has moved that time. Streams' times do not move."""
        return int(await self.redis.call("GET", self.keys.clock) or 0)

    async def transact(self, change: Change) -> bool:
        """Apply a change without a baton, and ring its bells. False if a guard did not hold."""
        applied = await self.redis.transact(change)
        if applied and change.rings:
            await self.bells.ring(change.rings, await self.now())
        return applied

    async def progress(self) -> "Progress":
        """How far the agent workers have come through the inbox stream."""
        info = await self.nats.api(
            f"CONSUMER.INFO.{self.subjects.inbox_stream}.{self.subjects.consumer}"
        )
        return Progress(
            floor=info["ack_floor"]["stream_seq"],
            delivered=info["delivered"]["stream_seq"],
            held=info["num_ack_pending"],
            waiting=info["num_pending"],
        )


@dataclass(frozen=True, slots=True)
class Progress:
    """The consumer's state.

    Attributes:
        floor: Every event up to this sequence is acknowledged.
        delivered: The highest sequence given to a worker.
        held: Deliveries not yet acknowledged.
        waiting: Events not yet delivered.
    """

    floor: int
    delivered: int
    held: int
    waiting: int
