"""Publishing as part of a step: a message is stored with the step; the timer role sends it."""

import msgspec
from msgspec import Raw, Struct

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.keys import UserKeys
from reveil.broker.privacy import traces
from reveil.broker.queues import timers
from reveil.config.names import Address

PREFIX = "o:"


class _Relayed(Struct, frozen=True):
    subject: str
    body: Raw


def post(keys: UserKeys, id: str, subject: str, record: object, now: int) -> Change:
    """Have a record published at least once."""
    stored = dump(_Relayed(subject, Raw(msgspec.json.encode(record))))
    store = Change([("HSET", keys.parcels, PREFIX + id, stored)])
    return store + timers.ring_at(keys, "", PREFIX + id, now)


async def send(broker: Broker, user: str, key: str) -> None:
    """Publish what was posted, and forget it."""
    keys = broker.keys.of(Address(user))
    if relayed := await broker.redis.record(keys.parcels, key, _Relayed):
        sequence = await broker.nats.publish(relayed.subject, bytes(relayed.body), once=key)
        await traces.take_back(broker, keys, relayed.subject, sequence)
    await broker.transact(Change([("HDEL", keys.parcels, key)]) + timers.silence(keys, "", key))
