"""Times a page of each listing among few users and among many: `python -m bench.listing`.

Each user has a daily schedule, due at the same instant, a waiting request and a dead letter for
one in ten, and one announced run for one in five. The two sizes take turns, so that other load on
the machine falls on both.
"""

import asyncio
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from reveil import Agent, Client, RunEnded
from reveil.broker.change import Change, Command, dump
from reveil.broker.queues import timers
from reveil.broker.state import requests
from reveil.config.names import Address, new_id
from reveil.config.records import DeadLetter, Request, Timer
from reveil.testing import Testbed, throwaway_servers

SIZES = 1_000, 1_000_000
KINDS = "users", "runs", "timers", "requests", "dead_letters"
ROUNDS = 51
DUE = 4_000_000_000_000


async def fill(client: Client, count: int) -> None:
    """Store what workers would have, without running them."""
    broker = client.broker
    now = await broker.now()
    for start in range(0, count, 5_000):
        writes: dict[int, list[Command]] = defaultdict(list)
        for number in range(start, min(count, start + 5_000)):
            user = f"user{number}"
            keys = broker.keys.of(Address(user))
            own = writes[keys.shard.number]
            own.append(("ZADD", keys.shard.users, 0, user))
            own += timers.arm(keys, "s:brief", Timer(DUE, "0 8 * * *", "UTC")).writes
            if number % 10 == 0:
                own += requests.add(keys, Request("r1", "", "", "", "pay", {}, "", DUE + 1)).writes
                own.append(
                    ("HSET", keys.dead, "1", dump(DeadLetter("1", "in", user, "", 1, "", b"")))
                )
                own.append(("ZADD", keys.shard.dead, 1, f"{user} 1"))
            if number % 5 == 0:
                await broker.nats.tell(broker.subjects.runs(user), announcement(user, now))
        await asyncio.gather(*(broker.transact(Change(own)) for own in writes.values()))
        await broker.nats.last_sequence(broker.subjects.outbox_stream)


def announcement(user: str, now: int) -> bytes:
    """An ended run."""
    id = new_id(now)
    fields: dict[str, Any] = dict.fromkeys(["model", "version", "session"], "")
    fields |= dict.fromkeys(["steps", "input_tokens", "cached_tokens", "output_tokens"], 0)
    run = RunEnded(
        id=id, user=user, run=id, outcome="silence", usd=0, seconds=0, began=now, **fields
    )
    return msgspec.json.encode(run)


async def milliseconds(work: Callable[[], Awaitable[object]]) -> float:
    """How long one call takes."""
    began = time.perf_counter()
    await work()
    return (time.perf_counter() - began) * 1000


async def main() -> None:
    """Print the median time of each kind's first and second page, at each size."""
    agent = Agent(name="bench", model="claude-sonnet-5-6", instructions="None.")
    with throwaway_servers() as servers:
        async with Testbed(servers) as few, Testbed(servers) as many:
            clients = [await bed.start(agent, roles=()) for bed in (few, many)]
            for client, size in zip(clients, SIZES, strict=True):
                await fill(client, size)
            for kind in KINDS:
                pages = [getattr(client, kind).page for client in clients]
                seconds = [partial(page, after=(await page()).next) for page in pages]
                for name, calls in (("first", pages), ("second", seconds)):
                    rounds = [[await milliseconds(call) for call in calls] for _ in range(ROUNDS)]
                    small, large = map(statistics.median, zip(*rounds, strict=True))
                    print(f"{kind:13}{name:7}{small:7.1f} ms{large:7.1f} ms{large / small:6.2f}x")
            await clients[1].agent.suspend()
            print(
                f"resuming {SIZES[1]:,} users: {await milliseconds(clients[1].agent.resume):.0f} ms"
            )


if __name__ == "__main__":
    asyncio.run(main())
