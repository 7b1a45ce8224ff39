"""The floor: the sequence up to which every event has been claimed, so that reads start there.

It lives in the shard, so a floor that outlasts a failover implies that the claims below it did.
"""

import asyncio
from typing import NamedTuple

import msgspec
import structlog

from reveil.broker.broker import Broker
from reveil.broker.inboxes import rescue
from reveil.broker.keys import ShardKeys
from reveil.broker.queues.turns import turn
from reveil.broker.servers import scripts
from reveil.broker.servers.nats import Position

log = structlog.get_logger()

_MOST_LOST_AT_ONCE = 64


class _Outcome(NamedTuple):
    """`doubted` names the Redis server, if the floor had to stay."""

    doubted: str
    floor: int
    lost: list[tuple[str, str]]


class _Consumer(NamedTuple):
    """`skipped` grows when sequences are passed with no delivery, as by a purge on NATS 2.9."""

    floor: int
    delivered: int
    skipped: int


_decode = msgspec.msgpack.Decoder(_Outcome).decode


async def raise_floors(broker: Broker, *, compare: bool = True) -> None:
    """Note the consumer's ack floor in each shard, and rescue the inboxes that it has left behind.

    Without `compare`, a shard whose claims are in doubt is left as it is.
    """
    shards = broker.keys.shards
    marks = await asyncio.gather(*(broker.redis.call("HGET", s.state, "rewound") for s in shards))

    async def attempt(
        shard: ShardKeys, consumer: _Consumer, compared: str = "", to: int = 0
    ) -> _Outcome:
        reply = await broker.redis.run(
            scripts.FLOOR,
            shard.state,
            shard.held,
            shard.inboxes,
            consumer.floor,
            consumer.skipped,
            int(marks[shard.number] or 0),
            compared,
            to,
            _MOST_LOST_AT_ONCE,
        )
        outcome = _decode(reply)
        await asyncio.gather(
            *(
                rescue.drop_baton(broker, name, Position.parse(at))
                for name, at in outcome.lost
                if at
            )
        )
        return outcome

    consumer = await _consumer(broker)
    outcomes = await asyncio.gather(*(attempt(shard, consumer) for shard in shards))
    doubts = {shard: each for shard, each in zip(shards, outcomes, strict=True) if each.doubted}
    if not (doubts and compare):
        return
    async with turn(broker, "compare") as mine:
        if mine:
            # Read again: the old server may have taken claims since the first look.
            consumer = await _consumer(broker)
            after = min(each.floor for each in doubts.values())
            async for to in rescue.announce_again(broker, after, consumer.delivered):
                # Fresh each time, so that lost batons are found while a long comparison lasts.
                acked = consumer._replace(floor=(await _consumer(broker)).floor)
                since = await asyncio.gather(
                    *(attempt(s, acked, each.doubted, to) for s, each in doubts.items())
                )
                if [each.doubted for each in since] != [each.doubted for each in doubts.values()]:
                    return  # another process has finished, or Redis has changed once more
            await asyncio.gather(
                *(attempt(s, consumer, each.doubted) for s, each in doubts.items())
            )
            log.info("claims.compared", after=after, last=consumer.delivered)


async def _consumer(broker: Broker) -> _Consumer:
    names = broker.subjects
    info = await broker.nats.api(f"CONSUMER.INFO.{names.inbox_stream}.{names.consumer}")
    sequence, count = info["delivered"]["stream_seq"], info["delivered"]["consumer_seq"]
    return _Consumer(info["ack_floor"]["stream_seq"], sequence, sequence - count)
