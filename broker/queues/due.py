"""The due queue: claim what is due under a lease, then finish it or postpone it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal, NamedTuple

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.change import Change, Ring
from reveil.broker.keys import SHARDS, ShardKeys
from reveil.broker.servers import scripts

_decode = msgspec.msgpack.Decoder(tuple[int | bool, list[tuple[str, list[str]]]]).decode
_HEAD = 16


class DueItem(NamedTuple):
    """An item under lease. `head` is the start of the list that it names, if it names one."""

    shard: ShardKeys
    member: str
    head: list[str]


def put(
    shard: ShardKeys, queue: str, member: str, at: int, only: Literal["NX", "LT"] | None = None
) -> Change:
    """Make an item due at a time; "NX" only if it is not there, and "LT" only if that is sooner."""
    key = shard.due(queue)
    write = ("ZADD", key, only, at, member) if only else ("ZADD", key, at, member)
    return Change((write,), (), (Ring(queue, shard.number, at),))


def remove(shard: ShardKeys, queue: str, member: str) -> Change:
    """Finish an item."""
    return Change((("ZREM", shard.due(queue), member),))


class DueQueue:
    """One process's view of a queue: it knows when each shard is next worth asking."""

    def __init__(
        self, broker: Broker, name: str, lists: Callable[[ShardKeys], str] = lambda shard: ""
    ) -> None:
        self._broker = broker
        self._name = name
        self._lists = lists
        self._lease = broker.settings.takeover_ms
        self._ask_at = [0.0] * SHARDS
        self._bell = asyncio.Event()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Hear the queue's bell."""
        async with self._broker.bells.listen(self._name, self.expect):
            yield

    def expect(self, shard: int, seconds: float) -> None:
        """Something is due in a shard after this long."""
        at = time.monotonic() + seconds
        if at < self._ask_at[shard]:
            self._ask_at[shard] = at
            self._bell.set()

    async def wait(self) -> None:
        """Return when some shard is worth asking."""
        while (seconds := min(self._ask_at) - time.monotonic()) > 0:
            self._bell.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds + 0.001):
                    await self._bell.wait()

    async def claim(self, room: int, most_shards: int = SHARDS) -> list[DueItem]:
        """Lease up to `room` due items, from those shards that have waited longest."""
        now, ask_at = time.monotonic(), self._ask_at
        numbers = sorted((n for n in range(SHARDS) if ask_at[n] <= now), key=ask_at.__getitem__)
        shards = [self._broker.keys.shards[number] for number in numbers[: min(room, most_shards)]]
        beat = self._broker.settings.beat_seconds
        calls = []
        for shard in shards:
            # Set before the call, so that a bell that rings during it is not overwritten.
            ask_at[shard.number] = now - now % beat + beat
            limit, lists = room // len(shards), self._lists(shard)
            arguments = shard.clock, limit, self._lease, lists, _HEAD
            calls.append(self._broker.redis.run(scripts.DUE, shard.due(self._name), *arguments))
        items = []
        for shard, reply in zip(shards, await asyncio.gather(*calls), strict=True):
            wait, leased = _decode(reply)
            if wait is not False:
                self.expect(shard.number, max(0, wait) / 1000)
            items += [DueItem(shard, member, head) for member, head in leased]
        return items

    def renew(self, item: DueItem) -> "asyncio.Future[object]":
        """Begin an item's lease again. The call is queued at once, so no later one passes it."""
        shard = item.shard
        return self._broker.redis.run(
            scripts.LEASE, shard.due(self._name), shard.clock, item.member, self._lease
        )
