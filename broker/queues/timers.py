"""Timers, and all else that reaches an inbox at a set time: each is a key that falls due."""

import asyncio

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.keys import UserKeys
from reveil.broker.queues import due
from reveil.broker.servers.redis import Redis
from reveil.config.names import Address
from reveil.config.records import Arrived, Decided, Fired, Later, Report, Task, Timer

QUEUE = "timers"

TIMER = "t:"
SCHEDULE = "s:"
EXPIRY = "x:"
PARCEL = "p:"
RETRY = "r:"
DIGEST = "digest"
RESEND = "resend"
WAKE = "wake"
"""Points to nothing: the holder just looks at its inbox again."""


class Parcel(Struct, frozen=True):
    """An item on its way to an inbox, from another of the same user or from an operator.

    With no item, it cancels the job that the inbox is doing.
    """

    item: Decided | Fired | Task | Report | Later | Arrived | None


def member(address: Address, key: str) -> str:
    """An item of the queue."""
    return f"{address.user} {address.thread} {key}"


def parse_member(item: str) -> tuple[Address, str]:
    """The inbox and the key of an item of the queue."""
    user, thread, key = item.split(" ", 2)
    return Address(user, thread), key


def ring_at(keys: UserKeys, thread: str, key: str, at: int) -> Change:
    """Have a pointer to `key` published to one of the user's inboxes at a time."""
    return due.put(keys.shard, QUEUE, member(Address(keys.user, thread), key), at)


def ring_by(keys: UserKeys, key: str, at: int) -> Change:
    """Have a pointer published to the user's main inbox at a time, unless one comes sooner."""
    return due.put(keys.shard, QUEUE, member(Address(keys.user), key), at, "LT")


def silence(keys: UserKeys, thread: str, key: str) -> Change:
    """Have no more pointers to `key` published to one of the user's inboxes."""
    return due.remove(keys.shard, QUEUE, member(Address(keys.user, thread), key))


def wake_at(keys: UserKeys, at: int | None) -> Change:
    """Set the inbox's one wake, or with None remove it."""
    thread = keys.address.thread
    return silence(keys, thread, WAKE) if at is None else ring_at(keys, thread, WAKE, at)


def park(keys: UserKeys) -> Change:
    """Have the inbox woken when its user or the agent is resumed."""
    return Change([("ZADD", keys.shard.parked, 0, member(keys.address, WAKE))])


def arm(keys: UserKeys, key: str, timer: Timer) -> Change:
    """Set or replace a timer."""
    store = Change([("HSET", keys.timers, key, dump(timer))])
    return store + ring_at(keys, timer.thread, key, timer.due)


def disarm(keys: UserKeys, key: str, thread: str) -> Change:
    """Remove a timer. A pointer still due in another thread will find no record."""
    return Change([("HDEL", keys.timers, key)]) + silence(keys, thread, key)


def still(keys: UserKeys, key: str, timer: Timer | None) -> Change:
    """Requires that no other thread has set or cancelled the timer since it was read."""
    return unchanged(keys.timers, key, dump(timer) if timer else "")


async def get(redis: Redis, keys: UserKeys, key: str) -> Timer | None:
    """One timer."""
    return await redis.record(keys.timers, key, Timer)


async def get_all(redis: Redis, keys: UserKeys) -> dict[str, Timer]:
    """The user's timers and schedules."""
    return await redis.records(keys.timers, Timer)


def post(keys: UserKeys, thread: str, name: str, parcel: Parcel, now: int) -> Change:
    """Send an item to another of the user's inboxes, in the sender's own transaction."""
    store = Change([("HSET", keys.parcels, PARCEL + name, dump(parcel))])
    return store + ring_at(keys, thread, PARCEL + name, now)


async def collect(redis: Redis, keys: UserKeys, key: str) -> tuple[Parcel | None, Change]:
    """A posted item, and the change that removes it."""
    return await redis.record(keys.parcels, key, Parcel), Change([("HDEL", keys.parcels, key)])


async def earliest(broker: Broker) -> int | None:
    """When the first item of all is due, or its lease ends."""
    heads = await asyncio.gather(
        *(broker.redis.call("ZRANGE", s.due(QUEUE), 0, 0, "WITHSCORES") for s in broker.keys.shards)
    )
    return min((int(float(head[0][1])) for head in heads if head), default=None)
