"""A publisher's process: it reads a batch from each line, and answers with its publish times.

Peers import it without Reveil at hand.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable

import msgspec

from bench.wake.workload import LANES, user_of

Publish = Callable[[str, str], Awaitable[object]]
"""Takes a user and an event's id, and returns once the system has stored the event."""


class Batch(msgspec.Struct, frozen=True):
    """Events to publish: at a rate, or else as fast as the lanes allow."""

    first: int
    count: int
    users: int
    rate: float | None = None


async def serve(publish: Publish) -> None:
    while line := await asyncio.to_thread(sys.stdin.readline):
        times = await _publish(publish, msgspec.json.decode(line, type=Batch))
        print(msgspec.json.encode(times).decode(), flush=True)


async def _publish(publish: Publish, batch: Batch) -> dict[int, float]:
    times: dict[int, float] = {}
    start = time.monotonic()

    async def lane(events: list[int]) -> None:
        for event in events:
            if batch.rate:
                await asyncio.sleep(start + (event - batch.first) / batch.rate - time.monotonic())
            times[event] = time.time()
            await publish(user_of(event, batch.users), str(event))

    # A user keeps to one lane, or their events could be stored out of order.
    lanes: list[list[int]] = [[] for _ in range(LANES)]
    for event in range(batch.first, batch.first + batch.count):
        lanes[event % batch.users % LANES].append(event)
    await asyncio.gather(*map(lane, lanes))
    return times
