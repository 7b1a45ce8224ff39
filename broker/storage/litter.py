"""Kept objects that nothing refers to. They are listed until they are deleted.

A member is "<user> <reference>", or for an upload "<user> label:<label>". Its score is when it may
be deleted, and 0 once it must be.
"""

from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.keys import ShardKeys, UserKeys
from reveil.config.names import new_id

QUEUE = "litter"
UPLOAD_SECONDS = 3600
"""An upload that nothing refers to after this long is removed."""

_LABEL = "label:"
_IN_ROUND = 16


class Upload(NamedTuple):
    """A kept object that is litter until `adoption` is applied, with its reference."""

    ref: str
    adoption: Change


async def upload(broker: Broker, keys: UserKeys, data: bytes) -> Upload:
    """Store a kept object. It is listed first, so that a crash leaves no object for ever."""
    key = keys.shard.due(QUEUE)
    while True:
        label = new_id(now := await broker.now())
        member, until = f"{keys.user} {_LABEL}{label}", now + UPLOAD_SECONDS * 1000
        await broker.transact(Change([("ZADD", key, until, member)]))
        ref = await broker.objects.put(keys.user, data, keep=True, label=label)
        # The guard, or a paused writer could store a reference to what has been swept.
        adoption = Change([("ZREM", key, member)], [(str(until), "ZSCORE", key, member)])
        if await broker.now() < until - UPLOAD_SECONDS * 500:
            return Upload(ref, adoption)
        await drop(broker, keys, Upload(ref, adoption))  # an outage has used up its time


async def drop(broker: Broker, keys: UserKeys, unused: Upload) -> None:
    """Delete an upload whose adoption was never applied."""
    await broker.objects.delete(keys.user, unused.ref)
    await broker.transact(Change(unused.adoption.writes))


def add(keys: UserKeys, ref: str) -> Change:
    """Goes with the change that drops a reference, so that a crash leaves no object for ever."""
    return Change([("ZADD", keys.shard.due(QUEUE), 0, f"{keys.user} {ref}")])


async def clear(broker: Broker, shard: ShardKeys, user: str, name: str) -> None:
    """Delete an object, by its reference or its label, and take it off the list."""
    key, member = shard.due(QUEUE), f"{user} {name}"
    if name.startswith(_LABEL):
        await broker.transact(Change([("ZADD", key, "XX", 0, member)]))  # it can be adopted no more
        if await broker.redis.call("ZSCORE", key, member) is None:  # it just has been
            return
        await broker.objects.discard(user, name.removeprefix(_LABEL))
    else:
        await broker.objects.delete(user, name)
    await broker.transact(Change([("ZREM", key, member)]))


async def sweep(broker: Broker, shard: ShardKeys) -> None:
    """Delete some of what crashes have left."""
    key = shard.due(QUEUE)
    for member, at in await broker.redis.call("ZRANGE", key, 0, _IN_ROUND - 1, "WITHSCORES"):
        if float(at) <= await broker.now():
            await clear(broker, shard, *member.decode().split(" "))
