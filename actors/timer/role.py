"""The timer role: publishes a pointer for each item that falls due.

It finishes nothing. The inbox's holder does, so an item whose pointer is lost comes again.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from reveil.actors.tasks import background
from reveil.actors.timer.pacing import Pacer
from reveil.actors.timer.upkeep import upkeep
from reveil.broker.broker import Broker
from reveil.broker.memories import memory
from reveil.broker.memories.memory_upkeep import tidy_due
from reveil.broker.queues import relay, timers
from reveil.broker.queues.due import DueItem, DueQueue
from reveil.broker.state.definitions import SWEEP, sweep
from reveil.config.agent import Agent
from reveil.config.events import Due


@asynccontextmanager
async def timer_role(agent: Agent, broker: Broker) -> AsyncIterator[None]:
    """Publish what falls due, and look after the inbox stream and the users' memory."""
    timer, untidy = _Timer(broker), DueQueue(broker, memory.QUEUE)
    async with (
        timer.queue.listening(),
        background(timer.publish_due),
        upkeep(broker),
        untidy.listening(),
        background(lambda: tidy_due(broker, untidy)),
    ):
        yield


class _Timer:
    def __init__(self, broker: Broker) -> None:
        self.queue = DueQueue(broker, timers.QUEUE)
        self._broker = broker
        self._pacer = Pacer(broker)

    async def publish_due(self) -> None:
        await self.queue.wait()
        items = await self.queue.claim(await self._pacer.room(), self._pacer.shards)
        await asyncio.gather(*map(self._publish, items))
        self._pacer.published(items)

    async def _publish(self, item: DueItem) -> None:
        broker = self._broker
        address, key = timers.parse_member(item.member)
        if address == SWEEP:
            await sweep(broker, item, after=key)
            return
        if key.startswith(relay.PREFIX):
            await relay.send(broker, address.user, key)
            return
        pointer = msgspec.json.encode(Due(key=key))
        sequence = await broker.nats.publish(broker.subjects.inbox(address), pointer)
        self._pacer.undelivered.append(sequence)
