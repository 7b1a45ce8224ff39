"""The timer role publishes a wave only as fast as the workers take it."""

import asyncio

from reveil import Agent
from reveil.actors.timer.pacing import Pacer
from reveil.broker.queues import due, timers
from reveil.broker.queues.due import DueQueue
from reveil.testing import FunctionModel, say


async def test_batches_grow_while_pointers_are_taken_and_shrink_when_they_are_not(bed):
    agent = Agent(name="paced", model=FunctionModel(lambda _: say("Hi.")), instructions="None.")
    broker = (await bed.start(agent, roles=())).broker
    pacer, queue, shard = Pacer(broker), DueQueue(broker, timers.QUEUE), broker.keys.shards[0]

    async def batch(taken):
        room = await pacer.room()
        for number in range(room):
            await broker.transact(due.put(shard, timers.QUEUE, f"u{number}  wake", 0))
        queue.expect(shard.number, 0)
        items = await queue.claim(room * len(broker.keys.shards))
        for item in items * taken:
            await broker.transact(due.remove(shard, timers.QUEUE, item.member))
        pacer.published(items)
        return room

    least = await batch(taken=True)
    async with asyncio.timeout(30):
        while await batch(taken=True) < 2 * least:
            pass
    sizes = [await batch(taken=False) for _ in range(6)]
    assert sizes[0] > sizes[-1] == least
