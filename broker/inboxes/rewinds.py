"""Rewinds: after a power cut, a restore or a deletion, the stream uses sequences a second time."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import structlog

from reveil.broker.broker import Broker
from reveil.broker.inboxes import rescue
from reveil.broker.inboxes.inbox_stream import Span, last_until, position_at, span
from reveil.broker.keys import ShardKeys
from reveil.broker.queues.turns import turn
from reveil.broker.servers import scripts
from reveil.broker.servers.nats import JetStreamError, Position
from reveil.broker.servers.streams import ensure_consumer

log = structlog.get_logger()


class _Marks(NamedTuple):
    floor: int
    top: Position
    rewound: int


class _Rewind(NamedTuple):
    """What was lost ends at the time `until`, and no sequence after `at_most` has survived."""

    until: int
    at_most: int


async def check(broker: Broker) -> None:
    """Return once the stream and its consumer exist, and agree with what Redis knows of them."""
    while await _find(broker):
        async with turn(broker, "rewind") as mine:
            if not mine:
                await asyncio.sleep(broker.settings.beat_seconds / 4)
            elif rewind := await _find(broker):
                await _follow(broker, *rewind)


async def _find(broker: Broker) -> _Rewind | None:
    """A rewind that is not yet dealt with."""
    # Redis, the consumer, then the stream: in this order, none is ahead of the next by chance.
    shards = await _marks(broker)
    try:
        progress = await broker.progress()
    except JetStreamError as error:
        if not error.not_found:
            raise
        log.warning("consumer.missing", cause=str(error))
        await broker.set_up()
        progress = await broker.progress()
    stream = await span(broker)

    async def is_lost(top: Position) -> bool:
        if top.sequence < stream.first:
            return False
        # An event that was merely deleted leaves its sequence unused.
        found = await position_at(broker, top.sequence)
        return found != top if found else top.sequence > stream.last

    tops = [shard.top for shard in shards if shard.top.sequence]
    verdicts = await asyncio.gather(*map(is_lost, tops))
    lost = [top for top, verdict in zip(tops, verdicts, strict=True) if verdict]
    latest = max(shard.rewound for shard in shards)
    if lost or max(progress.delivered, *(shard.floor for shard in shards)) > stream.last:
        until = max([latest + 1, *(top.micros for top in lost or tops)])
        return _Rewind(until, min([stream.last, *(top.sequence - 1 for top in lost)]))
    # A process that died half way through has marked only some of the shards.
    return _Rewind(latest, stream.last) if any(s.rewound < latest for s in shards) else None


async def _follow(broker: Broker, until: int, at_most: int) -> None:
    first, names = (await span(broker)).first, broker.subjects
    survivor = await last_until(broker, until, Span(first, at_most)) or Position(first - 1, 0)
    log.error("stream.rewound", stream=names.inbox_stream, last_kept=survivor.sequence)
    # The consumer may have passed sequences that now hold new events. It goes first, so that no
    # shard, once marked, is given the old one's ack floor.
    start = min(survivor.sequence, *(shard.floor for shard in await _marks(broker))) + 1
    with suppress(JetStreamError):
        await broker.nats.api(f"CONSUMER.DELETE.{names.inbox_stream}.{names.consumer}")
    await ensure_consumer(broker.nats, names, broker.settings, start)

    async def mark(shard: ShardKeys) -> None:
        arguments = shard.held, shard.inboxes, str(survivor), str(until)
        await broker.redis.run(scripts.REWIND, shard.state, *arguments)
        after = survivor.sequence
        while after := await rescue.check_batons(broker, shard, after):
            pass

    await asyncio.gather(*map(mark, broker.keys.shards))


async def _marks(broker: Broker) -> list[_Marks]:
    fields = await asyncio.gather(
        *(broker.redis.call("HMGET", shard.state, *_Marks._fields) for shard in broker.keys.shards)
    )
    return [
        _Marks(int(floor or 0), Position.parse((top or b"0:0").decode()), int(rewound or 0))
        for floor, top, rewound in fields
    ]
