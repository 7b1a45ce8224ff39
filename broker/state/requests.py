"""Waiting requests."""

from hmac import compare_digest

from reveil.broker.change import Change, dump
from reveil.broker.keys import UserKeys
from reveil.broker.queues import timers
from reveil.broker.servers.redis import Redis
from reveil.config.records import Request

# An approver who was erased sends no word. One who answered in time, before an outage, still may.
_GRACE_MS = 7 * 86_400_000


def add(keys: UserKeys, request: Request) -> Change:
    """Store a request. It expires in the main inbox, in order with the answers that come there."""
    store = Change([("HSET", keys.requests, request.id, dump(request))])
    expiry = timers.EXPIRY + request.id
    if request.approver:  # the approver's copy is the one that is listed, answered and expires
        store += Change([("SADD", keys.approvers, request.approver)])
        return store + timers.ring_at(keys, "", expiry, request.expires + _GRACE_MS)
    listed = Change([("ZADD", keys.shard.requests, request.expires, f"{keys.user} {request.id}")])
    return store + listed + timers.ring_at(keys, "", expiry, request.expires)


def close(keys: UserKeys, request: Request) -> Change:
    """Remove a request, if no other thread has: so it is decided once."""
    remove = Change(
        [
            ("HDEL", keys.requests, request.id),
            ("ZREM", keys.shard.requests, f"{keys.user} {request.id}"),
        ],
        guards=[("1", "HEXISTS", keys.requests, request.id)],
    )
    return remove + timers.silence(keys, "", timers.EXPIRY + request.id)


async def get(redis: Redis, keys: UserKeys, id: str) -> Request | None:
    """One request."""
    return await redis.record(keys.requests, id, Request)


async def by_token(redis: Redis, keys: UserKeys, token: str) -> Request | None:
    """The request that has this token."""
    found = await get(redis, keys, token.partition("-")[0])
    return found if found and compare_digest(found.token.encode(), token.encode()) else None


async def get_all(redis: Redis, keys: UserKeys) -> list[Request]:
    """The user's requests, soonest to expire first."""
    return sorted((await redis.records(keys.requests, Request)).values(), key=lambda r: r.expires)
