"""Waking the inboxes that no delivery will come for: their claim or their baton is lost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import structlog

from reveil.broker.batches import batches
from reveil.broker.broker import Broker
from reveil.broker.inboxes.inbox_stream import position_at
from reveil.broker.keys import ShardKeys, UserKeys
from reveil.broker.queues import timers
from reveil.broker.servers import scripts
from reveil.broker.servers.nats import Position
from reveil.config.errors import InvalidInputError
from reveil.config.names import Address

log = structlog.get_logger()

_EVENTS_IN_PIECE = 2048
_EVENTS_AT_ONCE = 256
_BATONS_AT_ONCE = 16


def keys_of(broker: Broker, member: str) -> UserKeys:
    """The keys of an inbox that a shard's sorted set names."""
    user, _, thread = member.partition(" ")
    return broker.keys.of(Address(user, thread))


async def announce_again(broker: Broker, after: int, last: int) -> AsyncIterator[int]:
    """Compare a part of the stream with the inboxes, and wake those that have not heard of it.

    After each piece but the last, it yields the sequence up to which that is done.
    """
    stream = broker.subjects.inbox_stream
    # A search passes over a gap, such as a purge leaves, in one read.
    while (ahead := await broker.nats.read(stream, after + 1, ">")) and ahead.seq <= last:
        after = min(ahead.seq + _EVENTS_IN_PIECE - 1, last)
        latest: dict[str, Position] = {}  # an inbox's last event announces those before it
        for sequences in batches(range(ahead.seq, after + 1), _EVENTS_AT_ONCE):
            found = await asyncio.gather(*(broker.nats.read(stream, each) for each in sequences))
            latest |= {stored.subject: stored.position for stored in found if stored}
        await asyncio.gather(*(_compare(broker, *each) for each in latest.items()))
        if after < last:
            yield after


async def _compare(broker: Broker, subject: str, position: Position) -> None:
    with suppress(InvalidInputError):  # it names no inbox
        await _rescue(
            broker, broker.keys.of(broker.subjects.address(subject)), position, lost_baton=False
        )


async def drop_baton(broker: Broker, member: str, baton: Position) -> None:
    """Take a lost baton from an inbox, if that still has it, and wake the inbox."""
    await _rescue(broker, keys_of(broker, member), baton, lost_baton=True)


async def check_batons(broker: Broker, shard: ShardKeys, after: int) -> int:
    """Drop those of a shard's next few batons whose event is gone.

    Returns the sequence to go on after, and 0 at the end.
    """

    async def check(member: str) -> None:
        if found := await broker.redis.call("HGET", shard.inboxes + member, "baton"):
            baton = Position.parse(found.decode())
            if await position_at(broker, baton.sequence) != baton:
                await drop_baton(broker, member, baton)

    page = await broker.redis.call(
        "ZRANGE",
        shard.held,
        after + 1,
        "+inf",
        "BYSCORE",
        "LIMIT",
        0,
        _BATONS_AT_ONCE,
        "WITHSCORES",
    )
    await asyncio.gather(*(check(member.decode()) for member, _ in page))
    return int(page[-1][1]) if len(page) == _BATONS_AT_ONCE else 0


async def _rescue(broker: Broker, keys: UserKeys, position: Position, *, lost_baton: bool) -> None:
    shard, wake = keys.shard, timers.wake_at(keys, 0)
    arguments = shard.state, shard.held, keys.member, str(position), lost_baton, wake.writes
    if await broker.redis.run(scripts.RESCUE, keys.inbox, *arguments, shard.erased, keys.user):
        lost = "baton" if lost_baton else "claim"
        log.warning("inbox.rescued", user=keys.user, lost=lost, at=position.sequence)
        await broker.bells.ring(wake.rings, 0)
