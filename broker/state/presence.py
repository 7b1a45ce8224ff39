"""Whether someone watches a user: a mark for each open feed, in the user's hash.

The inbox's holder has loaded that hash already, so a run that nobody watches pays nothing.
"""

import secrets
from collections.abc import Mapping

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.config.names import Address

LIFE_SECONDS = 900
"""How long a mark lasts. It only runs out if its gateway has died."""

_FIELD = "watch:"


def is_watched(fields: Mapping[str, str], now: int) -> bool:
    """Whether a user's hash holds a mark that is in force."""
    return any(name.startswith(_FIELD) and int(until) > now for name, until in fields.items())


class Mark:
    """One feed's mark."""

    def __init__(self, broker: Broker, user: str) -> None:
        self._broker = broker
        self._key = broker.keys.of(Address(user)).state
        self._field = _FIELD + secrets.token_hex(6)

    async def set(self) -> None:
        """Make or renew the mark, and clear away any that a dead gateway left."""
        broker, now = self._broker, await self._broker.now()
        fields = await broker.redis.call("HGETALL", self._key)
        stale = [
            ("HDEL", self._key, name.decode())
            for name, until in fields.items()
            if name.startswith(_FIELD.encode()) and int(until) <= now
        ]
        mark = ("HSET", self._key, self._field, now + LIFE_SECONDS * 1000)
        await broker.transact(Change([*stale, mark]))

    async def clear(self) -> None:
        """Take the mark away."""
        await self._broker.transact(Change([("HDEL", self._key, self._field)]))
