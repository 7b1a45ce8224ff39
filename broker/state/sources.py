"""What a source keeps in Redis: its saved values, and the lease of the process that polls it."""

import secrets

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.config.errors import FencedOutError


class Lease:
    """One process's claim to poll a source. It lapses one takeover after it was last held."""

    def __init__(self, broker: Broker, source: str) -> None:
        self._broker = broker
        self._key = broker.keys.turn(f"poll:{source}")
        self._token = secrets.token_hex(8)
        self.guard = Change(guards=[(self._token, "GET", self._key)])

    async def take(self) -> bool:
        """Have the lease, if it is free or this process's already."""
        return await self._set(Change(guards=[(0, "EXISTS", self._key)])) or await self.renew()

    async def renew(self) -> bool:
        """False if the lease has lapsed."""
        return await self._set(self.guard)

    async def release(self) -> None:
        """Let another process go on at once."""
        await self._broker.transact(Change([("DEL", self._key)]) + self.guard)

    async def _set(self, guard: Change) -> bool:
        lease = self._broker.settings.takeover_ms
        write = Change([("SET", self._key, self._token, "PX", lease)])
        return await self._broker.transact(write + guard)


async def load(broker: Broker, source: str, key: str) -> str | None:
    """A value that a source has saved."""
    found: bytes | None = await broker.redis.call("HGET", broker.keys.source(source), key)
    return None if found is None else found.decode()


async def save(broker: Broker, source: str, key: str, value: str, lease: Lease | None) -> None:
    """Keep a value. A poller that has lost its lease would put a cursor back, so it is refused."""
    change = Change(
        [("HSET", broker.keys.source(source), key, value), ("SADD", broker.keys.sources, source)]
    )
    if not await broker.transact(change + lease.guard if lease else change):
        raise FencedOutError(f'another process polls "{source}" now')
