"""How many pointers to publish at once, so that a wave of schedules buries no person's message.

Workers accept as many deliveries as they have slots, however busy their cores are. So what the
stream has delivered does not show that they keep up; how soon they take the pointers does.
"""

import asyncio
import math
import time
from collections.abc import Sequence

from reveil.broker.broker import Broker
from reveil.broker.keys import SHARDS
from reveil.broker.queues import timers
from reveil.broker.queues.due import DueItem

# The most pointers that can stand in the stream before a person's message.
_WINDOW = 128
_LEAST = 8
_STEP = 2
# How much longer than at its best a batch may take, before the next is made smaller.
_SLACK = 0.005
# A pointer waits while its inbox is at work, which must not hold up the others.
_PATIENCE = 0.1
_WATCHED = 3
_LOOK = 0.004


class Pacer:
    """Batches go one at a time. They grow while they are taken quickly, and shrink otherwise."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._size = _LEAST
        self._best = math.inf
        self._watched: Sequence[DueItem] = ()
        self._published_at = 0.0
        self.undelivered: list[int] = []
        """The sequences of published pointers, until they are known to have been delivered."""

    def published(self, items: Sequence[DueItem]) -> None:
        """Note that a batch has gone."""
        self._published_at = time.monotonic()
        self._watched = items[-_WATCHED:] if len(items) > self._size // 2 else ()

    @property
    def shards(self) -> int:
        """How many shards to ask. In a wave one fills a batch, and the shards take turns."""
        return 1 if self._watched else SHARDS

    async def room(self) -> int:
        """The size of the next batch, once it may go."""
        if time.monotonic() - self._published_at > _PATIENCE:
            self._best = math.inf  # the last wave's says nothing of the servers as they are now
        elif self._watched:
            took = await self._until_taken()
            self._best = min(self._best, took)
            is_quick = took < min(self._best + _SLACK, _PATIENCE)
            size = self._size + _STEP if is_quick else self._size * 3 // 4
            self._size = max(_LEAST, min(size, _WINDOW))
        return min(self._size, await self._room_in_stream())

    async def _until_taken(self) -> float:
        while (took := time.monotonic() - self._published_at) < _PATIENCE:
            await asyncio.sleep(_LOOK)
            if await self._any_taken():
                return time.monotonic() - self._published_at
        return took

    async def _any_taken(self) -> bool:
        shard = self._watched[-1].shard
        members = (item.member for item in self._watched if item.shard is shard)
        scores = await self._broker.redis.call("ZMSCORE", shard.due(timers.QUEUE), *members)
        return not all(at and float(at) % 1 for at in scores)  # a lease ends on a half millisecond

    async def _room_in_stream(self) -> int:
        """With no free slot, or no worker at all, nothing is delivered."""
        pause = _LOOK
        while len(self.undelivered) > _WINDOW // 2:
            progress = await self._broker.progress()
            still = [seq for seq in self.undelivered if seq > progress.delivered]
            self.undelivered = still if progress.waiting else []
            if len(self.undelivered) > _WINDOW // 2:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, self._broker.settings.beat_seconds)
        return _WINDOW - len(self.undelivered)
