"""The public keys by which the proxy knows the workers' tokens."""

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.config.passes import Minter

_KEPT_MS = 86_400_000


async def publish(broker: Broker, minter: Minter) -> None:
    """Have a key honoured for a day. It writes only when due, so that idle roles change nothing."""
    key = broker.keys.minter(minter.id)
    write = ("SET", key, minter.public_key, "PX", _KEPT_MS)
    await broker.transact(Change([write], [(_KEPT_MS // 2, "PTTL", key)]))


async def public_key(broker: Broker, id: str) -> str | None:
    """A worker's key, if it is published."""
    found = await broker.redis.call("GET", broker.keys.minter(id))
    return found.decode() if found else None
