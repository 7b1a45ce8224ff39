"""Users' stored credentials, and what the proxy publishes so that others can store them."""

import os
from collections.abc import AsyncIterator
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, at_most, dump, unchanged
from reveil.broker.secrets.sealing import Keyring, Sealed, seal
from reveil.broker.servers import scripts
from reveil.config.errors import ConfigError
from reveil.config.names import Address

Kind = Literal["stored", "oauth"]


class Published(Struct, frozen=True):
    """The key to seal with, the proxy's URL for browsers, and the services that users connect."""

    public_key: str
    public_url: str
    services: dict[str, Kind]


class Secret(Struct, frozen=True, omit_defaults=True):
    """What is sealed. A grant is refreshed from `stale`, in seconds since the epoch."""

    value: str
    refresh_token: str = ""
    stale: float | None = None

    def __repr__(self) -> str:
        return "Secret(…)"


class Record(Struct, frozen=True):
    """What is stored. `revision` changes with the secret, and not with the key that seals it."""

    sealed: Sealed
    revision: str
    updated: int


async def publish(broker: Broker, published: Published) -> None:
    """Say how credentials are to be stored from now on."""
    await broker.transact(Change([("SET", broker.keys.proxy, dump(published))]))


async def published(broker: Broker) -> Published:
    """What the latest proxy to start has said."""
    if found := await broker.redis.call("GET", broker.keys.proxy):
        return msgspec.json.decode(found, type=Published)
    raise ConfigError(
        f'no proxy has run for agent "{broker.agent}"; give it services=[…], then start '
        "`reveil up FILE` or `reveil run FILE --role proxy`"
    )


class Slot:
    """The place of one user's credential for one service."""

    def __init__(self, broker: Broker, user: str, service: str) -> None:
        self.user = user
        self.service = service
        self.keys = broker.keys.of(Address(user))
        self._broker = broker
        self._key = self.keys.credentials
        self._owner = f"{broker.agent} {service} {user}"
        self._revision, self._asked = f"revision:{service}", f"asked:{service}"
        self._lease = self.keys.refreshing(service)

    async def read(self) -> Record | None:
        """The record, if there is one."""
        return await self._broker.redis.record(self._key, self.service, Record)

    def open(self, record: Record, keyring: Keyring) -> Secret:
        """Decrypt the slot's record."""
        return msgspec.json.decode(keyring.open(record.sealed, self._owner), type=Secret)

    async def write(self, secret: Secret, public_key: str, over: Record | None = None) -> Record:
        """Store a secret. With `over`, not if that one has been replaced or deleted since."""
        sealed = seal(public_key, msgspec.json.encode(secret), self._owner)
        record = Record(sealed, os.urandom(8).hex(), await self._broker.now())
        fields = (self.service, dump(record), self._revision, record.revision)
        writes = [("HSET", self._key, *fields), ("HDEL", self._key, self._asked)]
        # A refresh token that a failover forgot could not be had again.
        await self._broker.redis.run(
            scripts.TRANSACT, self._key, self._still(over).guards, writes, replicated=True
        )
        return record

    async def delete(self, only: Record | None = None) -> None:
        """Remove the credential. With `only`, not if that one has been replaced since."""
        remove = Change([("HDEL", self._key, self.service, self._revision, self._asked)])
        await self._broker.transact(remove + self._still(only))

    async def reseal(self, keyring: Keyring) -> bool:
        """Seal it with the first key. False if there was nothing to do."""
        while (old := await self.read()) and old.sealed.key != keyring.id:
            data = keyring.open(old.sealed, self._owner)
            new = replace(old, sealed=seal(keyring.public_key, data, self._owner))
            if await self._broker.transact(
                Change([("HSET", self._key, self.service, dump(new))]) + self._still(old)
            ):
                return True
        return False

    async def lease(self, record: Record, holder: str, seconds: float) -> bool:
        """Become the one process that refreshes this record."""
        take = ("SET", self._lease, holder, "NX", "PX", round(seconds * 1000))
        await self._broker.transact(Change([take]) + self._still(record))
        # Read back, since a script whose reply was lost runs twice.
        return bool(await self._broker.redis.call("GET", self._lease) == holder.encode())

    async def release(self, holder: str) -> None:
        """End a lease."""
        await self._broker.transact(Change([("DEL", self._lease)], [(holder, "GET", self._lease)]))

    async def was_asked(self, now: int) -> bool:
        """Whether the user has been asked to connect, and that still stands."""
        return (await self._broker.redis.record(self._key, self._asked, int) or 0) > now

    def mark_asked(self, now: int, until: int) -> Change:
        """Note that the user is asked to connect. It fails if they have been already."""
        mark = Change([("HSET", self._key, self._asked, until)])
        return mark + at_most(self._key, self._asked, now)

    def _still(self, record: Record | None) -> Change:
        return unchanged(self._key, self._revision, record.revision) if record else Change()


async def of_user(broker: Broker, user: str) -> dict[str, Record]:
    """A user's records, by service."""
    fields = await broker.redis.call("HGETALL", broker.keys.of(Address(user)).credentials)
    return {
        name.decode(): msgspec.json.decode(value, type=Record)
        for name, value in sorted(fields.items())
        if b":" not in name
    }


async def owners(broker: Broker) -> AsyncIterator[str]:
    """Every user who may have a credential. One may come twice."""
    async for keys in broker.redis.scan(broker.keys.any_credentials):
        for key in keys:
            # The pattern also fits other keys, of users whose ids look like this part of one.
            user = key.split(":", 4)[4]
            if broker.keys.of(Address(user)).credentials == key:
                yield user
