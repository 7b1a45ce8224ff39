"""How late the agent's work is. The cost of a look does not depend on the number of users."""

import asyncio
from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.queues import reviews, timers


class Delays(NamedTuple):
    """Seconds, or 0 if there is no such thing.

    Attributes:
        waiting: The age of the oldest event that no worker has been given.
        held: The age of the oldest that a worker has been given and has not finished with.
        timer: How long the earliest timer has been due with no timer role to take it.
        review: The age of the oldest message that waits for a reviewer.
        alarms: What the alarms that are still in their quiet time are about.
    """

    waiting: float
    held: float
    timer: float
    review: float
    alarms: list[str]


async def measure(broker: Broker, now: int) -> Delays:
    """The delays at this time."""
    progress, due = await broker.progress(), await timers.earliest(broker)
    raised = await asyncio.gather(
        *(broker.redis.records(s.alarms, int) for s in broker.keys.shards)
    )
    return Delays(
        await age_after(broker, progress.delivered, now) if progress.waiting else 0,
        await age_after(broker, progress.floor, now) if progress.held else 0,
        max(0, now - (due or now)) / 1000,
        max(0, now - (await reviews.oldest(broker) or now)) / 1000,
        sorted({about for each in raised for about, until in each.items() if until > now}),
    )


async def age_after(broker: Broker, sequence: int, now: int) -> float:
    """The age in seconds of the event that follows a sequence; 0 if there is none."""
    stored = await broker.nats.read(broker.subjects.inbox_stream, sequence + 1, ">")
    return max(0, now - stored.position.micros // 1000) / 1000 if stored else 0
