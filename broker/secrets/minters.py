"""The public keys by which the proxy knows the workers' tokens."""

import time

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.config.passes import Minter, Pass

_KEPT_MS = 86_400_000
_CLOCKS_DIFFER = 60


async def publish(broker: Broker, minter: Minter) -> None:
    """Have a key honoured for a day. It writes only when due, so that idle roles change nothing."""
    key = broker.keys.minter(minter.id)
    write = ("SET", key, minter.public_key, "PX", _KEPT_MS)
    await broker.transact(Change([write], [(_KEPT_MS // 2, "PTTL", key)]))


async def revoke(broker: Broker, claims: Pass) -> None:
    """Have a token refused for the rest of its time."""
    seconds = max(0, round(claims.expires - time.time())) + _CLOCKS_DIFFER
    await broker.transact(Change([("SET", broker.keys.revoked(claims.id), "", "EX", seconds)]))


async def is_revoked(broker: Broker, claims: Pass) -> bool:
    """Whether a token's call has ended."""
    return bool(await broker.redis.call("EXISTS", broker.keys.revoked(claims.id)))


async def public_key(broker: Broker, id: str) -> str | None:
    """A worker's key, if it is published."""
    found = await broker.redis.call("GET", broker.keys.minter(id))
    return found.decode() if found else None
