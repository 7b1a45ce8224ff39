"""Kept objects that nothing refers to any more. They are listed until they are deleted."""

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.keys import ShardKeys, UserKeys

QUEUE = "litter"
_IN_ROUND = 16


def add(keys: UserKeys, ref: str) -> Change:
    """Goes with the change that drops a reference, so that a crash leaves no object for ever."""
    return Change([("ZADD", keys.shard.due(QUEUE), 0, f"{keys.user} {ref}")])


async def clear(broker: Broker, shard: ShardKeys, user: str, ref: str) -> None:
    """Delete an object, and take it off the list."""
    await broker.objects.delete(user, ref)
    await broker.transact(Change([("ZREM", shard.due(QUEUE), f"{user} {ref}")]))


async def sweep(broker: Broker, shard: ShardKeys) -> None:
    """Delete some of what crashes have left."""
    for member in await broker.redis.call("ZRANGE", shard.due(QUEUE), 0, _IN_ROUND - 1):
        await clear(broker, shard, *member.decode().split(" "))
