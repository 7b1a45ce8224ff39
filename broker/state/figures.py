"""Counters by shard, hour and version of the definition. They name no user.

A day is one string of 64-bit numbers, so that one command adds to any number of counters.
"""

import asyncio
import struct
from collections import Counter, defaultdict
from collections.abc import Mapping

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.keys import ShardKeys

HOUR_MS = 3_600_000
KEPT_DAYS = 35

# A name's place is where it is stored: add to the end only.
COUNTERS = (
    *("nanos", "ms", "prompted", "unprompted", "useful"),
    *("approved", "edited", "denied", "expired"),
    *("review_accepted", "review_edited", "review_rejected"),
    *("message", "silence", "request", "report", "triaged", "cancelled", "step_limit"),
    *("time_limit", "run_budget", "day_budget", "month_budget", "cannot_tell", "check_failed"),
    *("refused", "too_long", "no_answer", "model_error", "crashed"),
)
_ROW = struct.Struct(">40q")
_BITS = {name: place * 64 for place, name in enumerate(COUNTERS)}


def add(shard: ShardKeys, at: int, version: str, counts: Mapping[str, int]) -> Change:
    """Add to some `COUNTERS`. It must share a commit, or a guard, with what it counts."""
    day, hour = divmod(at // HOUR_MS, 24)
    member, row = f"{day} {version}", hour * _ROW.size * 8
    command: tuple[str | int, ...] = ("BITFIELD", shard.figures(member))
    for name, number in counts.items():
        if number:
            command += ("INCRBY", "i64", row + _BITS[name], number)
    return Change((command, ("ZADD", shard.figured, day, member)) if len(command) > 2 else ())


async def read(broker: Broker, first: int, last: int) -> dict[tuple[int, str], Counter[str]]:
    """The counters of these hours since the epoch, by hour and version. None is empty."""
    days: dict[str, int] = defaultdict(int)
    size = 24 * _ROW.size

    async def add_up(shard: ShardKeys) -> None:
        listed = await broker.redis.call("ZRANGEBYSCORE", shard.figured, first // 24, last // 24)
        members = [member.decode() for member in listed]
        found = await broker.redis.call("MGET", *map(shard.figures, members)) if members else ()
        for member, day in zip(members, found, strict=True):
            # No counter is negative or overflows, so one addition sums them all.
            days[member] += int.from_bytes((day or b"").ljust(size, b"\0"))

    await asyncio.gather(*map(add_up, broker.keys.shards))
    hours = {}
    for member, total in days.items():
        day, _, version = member.partition(" ")
        for hour, row in enumerate(_ROW.iter_unpack(total.to_bytes(size)), int(day) * 24):
            if first <= hour <= last and any(row):
                hours[hour, version] = +Counter(dict(zip(COUNTERS, row, strict=False)))
    return hours


async def trim(broker: Broker) -> None:
    """Remove the days that are no longer kept."""
    last = await broker.now() // HOUR_MS // 24 - KEPT_DAYS - 1
    for shard in broker.keys.shards:
        if listed := await broker.redis.call("ZRANGEBYSCORE", shard.figured, "-inf", last):
            old = [member.decode() for member in listed]
            writes = [("ZREM", shard.figured, *old), ("DEL", *map(shard.figures, old))]
            await broker.transact(Change(writes))
