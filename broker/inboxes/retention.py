"""Retention: removing the events, threads and prefixes that are done with and old."""

import asyncio
from functools import partial

from reveil.broker.batches import for_each
from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.inboxes.inbox_stream import Span, last_until, span
from reveil.broker.inboxes.rescue import keys_of
from reveil.broker.keys import ShardKeys
from reveil.broker.queues.turns import turn
from reveil.broker.servers import scripts
from reveil.broker.storage import litter
from reveil.config.settings import DAY

_EVENTS_IN_ROUND = 4096
_EVENTS_AT_ONCE = 64
_THREADS_IN_ROUND = 128
# A run that waits, for the model or for a resume, needs the prefix that it began with.
_LEAST_PREFIX_SECONDS = 30 * DAY


async def trim(broker: Broker) -> bool:
    """One round of removal, unless another process is at it. True if more is waiting."""
    async with turn(broker, "trim") as mine:
        if not mine:
            return False
        more = await _trim_events(broker)
        stream = await span(broker)
        threads = await asyncio.gather(*(_retire(broker, s, stream) for s in broker.keys.shards))
        await asyncio.gather(*(litter.sweep(broker, shard) for shard in broker.keys.shards))
        return more or any(threads)


async def keep_prefix(broker: Broker, version: str) -> None:
    """Note that a worker runs a version, and remove the prefixes that none has run for long."""
    keys, now = broker.keys, await broker.now()
    await broker.transact(Change([("ZADD", keys.deployed, now, version)]))
    before = now - round(max(broker.settings.retention_seconds, _LEAST_PREFIX_SECONDS) * 1000)
    for old in map(
        bytes.decode, await broker.redis.call("ZRANGE", keys.deployed, 0, before, "BYSCORE")
    ):
        removal = [("HDEL", keys.prefixes, old), ("ZREM", keys.deployed, old)]
        await broker.transact(Change(removal, guards=[(before, "ZSCORE", keys.deployed, old)]))


async def _trim_events(broker: Broker) -> bool:
    offset = await broker.clock_offset()
    cutoff = round((await broker.now() - offset - broker.settings.retention_seconds * 1000) * 1000)
    first = (await span(broker)).first
    if not await last_until(broker, cutoff, Span(first, first)):
        return False
    taken = await asyncio.gather(
        *(broker.redis.run(scripts.TAKEN, s.state, s.held, s.inboxes) for s in broker.keys.shards)
    )
    # The ack floor too: the shards' floors are too high after a rewind that is not yet noticed.
    last = min(*taken, (await broker.progress()).floor, first + _EVENTS_IN_ROUND - 1)
    if not (end := await last_until(broker, cutoff, Span(first, last))):
        return False
    delete = partial(broker.nats.delete, broker.subjects.inbox_stream)
    await for_each(range(first, end.sequence + 1), delete, _EVENTS_AT_ONCE)
    return end.sequence - first >= _EVENTS_IN_ROUND // 2


async def _retire(broker: Broker, shard: ShardKeys, stream: Span) -> bool:
    """Forget some threads whose events have all left the stream. True if there may be more."""

    async def retire(member: bytes) -> None:
        keys = keys_of(broker, member.decode())
        await broker.redis.run(
            scripts.RETIRE,
            keys.inbox,
            shard.threads,
            keys.member,
            keys.threads,
            keys.address.thread,
            keys.pending,
            keys.journal,
            *stream,
        )

    members = await broker.redis.call(
        "ZRANGE", shard.threads, 0, stream.first - 1, "BYSCORE", "LIMIT", 0, _THREADS_IN_ROUND
    )
    await asyncio.gather(*map(retire, members))
    return len(members) == _THREADS_IN_ROUND
