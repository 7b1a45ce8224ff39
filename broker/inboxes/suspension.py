"""Suspending and resuming. A holder that stops with work left parks its wake for the resume."""

import asyncio

from reveil.broker.broker import Broker
from reveil.broker.change import Change, Command, Ring
from reveil.broker.keys import ShardKeys, UserKeys
from reveil.broker.queues import due, timers

FIELD = "suspended"
"""The field of a shard's or a user's hash that holds the time of the suspension."""

_FEW = 2_000


async def suspend_agent(broker: Broker) -> None:
    """Stop every inbox after the step that it is in."""
    now, shards = await broker.now(), broker.keys.shards
    await asyncio.gather(*(broker.transact(_mark(shard.state, now)) for shard in shards))


async def resume_agent(broker: Broker) -> None:
    """Wake the parked inboxes, and no others."""
    # One shard at a time, so that other calls get their turn between the merges.
    for shard in broker.keys.shards:
        few = await broker.redis.call("ZCARD", shard.parked) <= _FEW
        if not (few and await _wake_each(broker, shard, shard.state, "-", "+")):
            await _merge(broker, shard)


async def is_agent_suspended(broker: Broker) -> bool:
    """Whether any shard is, so that a suspend or resume that was cut off shows."""
    calls = (broker.redis.call("HEXISTS", shard.state, FIELD) for shard in broker.keys.shards)
    return any(await asyncio.gather(*calls))


async def suspend_user(broker: Broker, keys: UserKeys) -> None:
    """Stop each of a user's inboxes after the step that it is in."""
    await broker.transact(_mark(keys.state, await broker.now()))


async def resume_user(broker: Broker, keys: UserKeys) -> None:
    """Wake the user's parked inboxes."""
    while not await _wake_each(broker, keys.shard, keys.state, f"[{keys.user} ", f"({keys.user}!"):
        pass


async def _wake_each(broker: Broker, shard: ShardKeys, state: str, *names: str) -> bool:
    """End a suspension, and wake the inboxes parked in a range of names. False if they changed."""
    parked = [*map(bytes.decode, await broker.redis.call("ZRANGE", shard.parked, *names, "BYLEX"))]
    now = await broker.now()
    writes: list[Command] = [("HDEL", state, FIELD), ("ZREMRANGEBYLEX", shard.parked, *names)]
    # An inbox that parks between the read and the change would sleep for ever.
    guards: list[Command] = [(str(len(parked)), "ZLEXCOUNT", shard.parked, *names)]
    for member in parked:
        guards.append(("0", "ZSCORE", shard.parked, member))
        writes += due.put(shard, timers.QUEUE, member, now).writes
    rings = [Ring(timers.QUEUE, shard.number, now)] if parked else []
    return await broker.transact(Change(writes, guards, rings))


async def _merge(broker: Broker, shard: ShardKeys) -> None:
    """Resume a shard with no read that could go stale, at the cost of copying its due queue."""
    queue = shard.due(timers.QUEUE)
    writes = [
        ("HDEL", shard.state, FIELD),
        ("ZUNIONSTORE", queue, 2, queue, shard.parked, "AGGREGATE", "MIN"),
        ("UNLINK", shard.parked),
    ]
    await broker.transact(Change(writes, rings=[Ring(timers.QUEUE, shard.number, 0)]))


def _mark(key: str, now: int) -> Change:
    return Change([("HSETNX", key, FIELD, now)])
