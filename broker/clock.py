"""Moving a namespace's clock, as tests do, and knowing when all is quiet."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.change import Ring
from reveil.broker.keys import ShardKeys
from reveil.broker.queues import outbox, timers
from reveil.broker.servers.scripts import Script
from reveil.config.agent import Agent
from reveil.config.seams import NATS

_SOONEST = Script("soonest")
_decode = msgspec.msgpack.Decoder(tuple[int, bool, list[tuple[int, int]]]).decode


class Quiet(NamedTuple):
    """A time at which there was nothing to do, and when the next item falls due."""

    now: int
    due: int | None


def queues_of(agent: Agent) -> list[str]:
    """The names of an agent's due queues."""
    channels = {NATS, *(channel.name for channel in agent.channels)}
    return [timers.QUEUE, *map(outbox.queue_name, channels)]


async def set_time(broker: Broker, at: int, *, only_forward: bool = False) -> None:
    """Move the clock of every agent in the broker's namespace. It runs on from there."""
    redis = broker.redis
    offset, now = await asyncio.gather(redis.call("GET", broker.keys.clock), broker.now())
    if at > now or not only_forward:
        offset = int(offset or 0) + at - now
        pairs = [[(shard.clock, offset) for shard in group] for group in _groups(broker)]
        await asyncio.gather(*(redis.call("MSET", *chain(*each)) for each in pairs))


async def until_quiet(broker: Broker, queues: Iterable[str]) -> Quiet:
    """Wait until no event waits, no baton is held and nothing is due."""
    groups = [[(queue, shard) for queue in queues for shard in group] for group in _groups(broker)]
    pause = 0.001
    while True:
        before = await broker.progress()
        if not (before.held or before.waiting):
            looks = await asyncio.gather(*(_look(broker, places) for places in groups))
            now = max(look.now for look in looks)
            firsts = [ring for look in looks for ring in look.firsts]
            due = [ring for ring in firsts if ring.at <= now]
            await broker.bells.ring(due, now)
            busy = due or any(look.leased for look in looks)
            # Work passes between Redis and NATS, so it could slip between two single looks.
            if not busy and await broker.progress() == before:
                return Quiet(now, min((ring.at for ring in firsts), default=None))
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, 0.02)


class _Look(NamedTuple):
    now: int
    leased: bool
    firsts: list[Ring]


async def _look(broker: Broker, places: list[tuple[str, ShardKeys]]) -> _Look:
    keys = [shard.due(queue) for queue, shard in places]
    now, leased, firsts = _decode(await broker.redis.run(_SOONEST, places[0][1].clock, *keys))
    return _Look(now, leased, [Ring(places[i][0], places[i][1].number, at) for i, at in firsts])


def _groups(broker: Broker) -> list[Sequence[ShardKeys]]:
    """The shards that one call can reach together."""
    shards = broker.keys.shards
    return [[shard] for shard in shards] if broker.redis.is_cluster else [shards]
