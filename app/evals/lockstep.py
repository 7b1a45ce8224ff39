"""An agent role alone on local servers, with the caller in place of the timer and the dispatcher.

Nothing else writes, so nothing is polled: the agent is idle once it has acknowledged every event.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import chain

import msgspec
from nats.aio.msg import Msg

from reveil.broker.broker import Broker
from reveil.broker.keys import ShardKeys
from reveil.broker.queues import outbox, relay, timers
from reveil.broker.queues.due import DueItem
from reveil.broker.state.definitions import SWEEP, sweep
from reveil.config.events import Due, Inbound
from reveil.config.names import Address
from reveil.config.outbound import Outbound
from reveil.config.seams import NATS

_FIRST_FEW = 16
_LEASE_MS = 10_000


class Lockstep:
    """The clock, the due queue and the outbox of a namespace that has no other writer."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._offset = self._published = 0
        self._acknowledged: set[int] = set()
        self._news = asyncio.Event()
        self._shards: set[ShardKeys] = set()
        self._fired: set[tuple[str, int]] = set()
        self._sent: list[Outbound] = []
        self._next: list[tuple[DueItem, int]] = []
        self.due: int | None = None
        """When the next item falls due, as of the last `settle`."""

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Hear the worker's acknowledgements, and keep its bells from crossing the network."""
        broker = self._broker
        async with (
            broker.nats.hearing(f"$JS.ACK.{broker.subjects.inbox_stream}.>", self._hear),
            broker.bells.listen(timers.QUEUE, self._watch),
            broker.bells.listen(outbox.queue_name(NATS), self._watch),
        ):
            yield

    @property
    def now(self) -> int:
        """The namespace's time. Redis is on this machine, so the two clocks are one."""
        return int(time.time() * 1000) + self._offset

    async def set_time(self, at: int) -> None:
        """Move the clock, which runs on from there."""
        self._offset += at - self.now
        pairs = ((shard.clock, str(self._offset)) for shard in self._broker.keys.shards)
        await self._broker.redis.call("MSET", *chain(*pairs))

    async def publish(self, address: Address, event: Inbound) -> None:
        """Store an event, with no wait for the agent."""
        broker, body = self._broker, msgspec.json.encode(event)
        self._shards.add(broker.keys.of(address).shard)
        sequence = await broker.nats.publish(broker.subjects.inbox(address), body)
        self._published = max(self._published, sequence)

    async def settle(self, *, everywhere: bool = False) -> None:
        """Fire what is due until the agent is idle. `everywhere` after a change from outside."""
        while True:
            if everywhere:
                stream = self._broker.subjects.inbox_stream
                self._published = await self._broker.nats.last_sequence(stream)
            while len(self._acknowledged) < self._published:
                self._news.clear()
                await self._news.wait()
            await self._look(everywhere)
            if not await self.fire():
                return

    async def fire(self) -> bool:
        """Publish what the last look found and is due by now. False if nothing is."""
        now = self.now
        due = [(item, at) for item, at in self._next if at <= now]
        for item, at in due:
            await self._fire(item, at)
        return bool(due)

    async def sent(self) -> list[Outbound]:
        """All that has entered the outbox, in each user's order. It never leaves Redis."""
        redis = self._broker.redis
        for shard in sorted(self._shards, key=lambda shard: shard.number):
            for user in await redis.call("ZRANGE", shard.due(outbox.queue_name(NATS)), 0, -1):
                key = shard.outbox(NATS, user.decode())
                bodies, _ = await asyncio.gather(
                    redis.call("LRANGE", key, 0, -1), redis.call("DEL", key)
                )
                self._sent += map(outbox.decode, bodies)
        return self._sent

    async def _look(self, everywhere: bool) -> None:
        shards = [*(self._broker.keys.shards if everywhere else self._shards)]
        call, few = self._broker.redis.call, (0, _FIRST_FEW - 1, "WITHSCORES")
        heads = [call("ZRANGE", shard.due(timers.QUEUE), *few) for shard in shards]
        self._next = [
            (DueItem(shard, member.decode(), []), int(float(at)))
            for shard, head in zip(shards, heads, strict=True)
            for member, at in await head
        ]
        self._shards.update(item.shard for item, _ in self._next)
        self.due = min((at for _, at in self._next), default=None)

    async def _fire(self, item: DueItem, at: int) -> None:
        broker = self._broker
        address, key = timers.parse_member(item.member)
        if address == SWEEP:
            await sweep(broker, item, after=key)
        elif key.startswith(relay.PREFIX):
            await relay.send(broker, address.user, key)
            self._shards.update(broker.keys.shards)  # it may be for any user
            self._published = await broker.nats.last_sequence(broker.subjects.inbox_stream)
        elif (item.member, at) in self._fired:  # its holder left it: at once, it would never end
            queue = item.shard.due(timers.QUEUE)
            await broker.redis.call("ZADD", queue, "XX", self.now + _LEASE_MS, item.member)
        else:
            self._fired.add((item.member, at))
            await self.publish(address, Due(key=key))

    def _watch(self, shard: int, _: float) -> None:
        self._shards.add(self._broker.keys.shards[shard])

    def _hear(self, message: Msg) -> None:
        if not message.data:  # with a body, it says that work goes on
            self._acknowledged.add(int(message.subject.split(".")[-4]))
            self._news.set()
