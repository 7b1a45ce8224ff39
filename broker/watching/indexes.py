"""Walking the shards' sorted sets as one, from any place, at a cost that ignores their size."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.keys import SHARDS
from reveil.broker.queues import outbox, timers
from reveil.broker.servers.scripts import Script

_PAGE = Script("page")
_decode = msgspec.msgpack.Decoder(list[str]).decode


class Mark(NamedTuple):
    """A place in a listing. `source` is the number of the set that holds the member."""

    score: float = -1
    member: str = ""
    source: int = 0


async def users(broker: Broker, after: Mark, wanted: int, prefix: str = "") -> AsyncIterator[Mark]:
    """Every user whose id begins so, by id."""
    keys = [shard.users for shard in broker.keys.shards]
    async for mark in _walk(broker, keys, max(after, Mark(0, prefix, -1)), wanted):
        if not mark.member.startswith(prefix):
            return
        yield mark


def dead_letters(broker: Broker, after: Mark, wanted: int) -> AsyncIterator[Mark]:
    """Each dead letter as "<user> <id>", oldest first."""
    return _walk(broker, [shard.dead for shard in broker.keys.shards], after, wanted)


def requests(broker: Broker, after: Mark, wanted: int) -> AsyncIterator[Mark]:
    """Each waiting request as "<user> <id>", soonest to expire first."""
    return _walk(broker, [shard.requests for shard in broker.keys.shards], after, wanted)


def reviews(broker: Broker, after: Mark, wanted: int) -> AsyncIterator[Mark]:
    """Each message that waits for a reviewer as "<user> <id>", oldest first."""
    return _walk(broker, [shard.reviews for shard in broker.keys.shards], after, wanted)


def due(broker: Broker, after: Mark, wanted: int) -> AsyncIterator[Mark]:
    """The due queue's items, soonest first."""
    return _walk(broker, [shard.due(timers.QUEUE) for shard in broker.keys.shards], after, wanted)


def is_armed(mark: Mark) -> bool:
    """Whether one of those is a timer or a schedule, and not one of the runtime's own wakes."""
    return timers.parse_member(mark.member)[1].startswith((timers.TIMER, timers.SCHEDULE))


def queues(
    broker: Broker, channels: Sequence[str], after: Mark, wanted: int
) -> AsyncIterator[Mark]:
    """The users with unsent messages, by their next try. `channel_of` names each one's channel."""
    names = map(outbox.queue_name, channels)
    keys = [shard.due(name) for name in names for shard in broker.keys.shards]
    return _walk(broker, keys, after, wanted)


def channel_of(mark: Mark, channels: Sequence[str]) -> str:
    """The channel of one of the marks that `queues` gave."""
    return channels[mark.source // SHARDS]


async def _walk(broker: Broker, keys: list[str], after: Mark, wanted: int) -> AsyncIterator[Mark]:
    """Each round reads a little over each set's share of the number wanted."""
    share = 2 * wanted // SHARDS + 6
    while True:
        parts = await asyncio.gather(
            *(_read(broker, key, source, after, share) for source, key in enumerate(keys))
        )
        # Past the end of a full part, that set may hold entries that were not read.
        sure_to = min((part[-1] for part in parts if len(part) == share), default=None)
        for mark in sorted(mark for part in parts for mark in part):
            if sure_to is None or mark <= sure_to:
                yield mark
        if sure_to is None:
            return
        after = sure_to


async def _read(broker: Broker, key: str, source: int, after: Mark, limit: int) -> list[Mark]:
    place = repr(after.score), after.member, source > after.source
    flat = _decode(await broker.redis.run(_PAGE, key, *place, limit))
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return [Mark(float(score), member, source) for member, score in pairs]
