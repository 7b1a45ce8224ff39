"""Messages that wait for a reviewer.

Each keeps its place in the outbox's queues, with a mark that stops the dispatcher. So whatever is
said to the user later, by any version or by the runtime, waits behind it.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.keys import UserKeys
from reveil.broker.queues import due, outbox
from reveil.config.channel import Sendable
from reveil.config.outbound import RunEnded
from reveil.config.seams import NATS

PARKED_SECONDS = 3650 * 86_400
"""How long a queue waits that begins with such a message. A decision makes it due."""

_MARK = '{"held":'


class _Marked(Struct, frozen=True):
    held: tuple[str, int]


class Held(NamedTuple):
    """A waiting message, the prefix of the version that wrote it, and its entry in the queues."""

    message: Sendable
    prefix: str
    at: int
    body: str


def hold(keys: UserKeys, message: Sendable, now: int, prefix: str) -> Change:
    """As `outbox.send`, but nothing leaves until a reviewer has decided."""
    body = f"{_MARK}{dump((prefix, now))},{dump(message)[1:]}"
    change = Change([("ZADD", keys.shard.reviews, now, _member(message))])
    for channel in {NATS, message.channel}:
        change += Change([("RPUSH", keys.shard.outbox(channel, keys.user), body)])
        change += due.put(keys.shard, outbox.queue_name(channel), keys.user, now, "NX")
    return change


def is_held(body: str) -> bool:
    """Whether an entry of a queue waits for a reviewer."""
    return body.startswith(_MARK)


def cleared(head: Sequence[str]) -> list[str]:
    """The entries at the start of a queue that may leave."""
    return list(takewhile(lambda body: not is_held(body), head))


async def waiting(broker: Broker, keys: UserKeys) -> list[Held]:
    """A user's waiting messages, in order."""
    bodies = await broker.redis.call("LRANGE", keys.shard.outbox(NATS, keys.user), 0, -1)
    found = []
    for body in filter(is_held, map(bytes.decode, bodies)):
        message = outbox.decode(body)
        assert not isinstance(message, RunEnded)
        found.append(Held(message, *msgspec.json.decode(body, type=_Marked).held, body))
    return found


async def decide(
    broker: Broker, keys: UserKeys, held: Held, send: Sendable | None, also: Change
) -> bool:
    """Put a message in a waiting one's place, or none. False if it has been decided meanwhile."""
    shard = keys.shard
    while True:
        change, now = Change([("ZREM", shard.reviews, _member(held.message))]), await broker.now()
        for channel in {NATS, held.message.channel}:
            queue = shard.outbox(channel, keys.user)
            if (place := await broker.redis.call("LPOS", queue, held.body)) is None:
                return False
            write = ("LSET", queue, place, dump(send)) if send else ("LREM", queue, 1, held.body)
            change += Change([write], [(str(place), "LPOS", queue, held.body)])
            if not place:  # else a dispatcher may be sending, and a second would send it again
                change += due.put(shard, outbox.queue_name(channel), keys.user, now)
        if await broker.transact(change + also):
            return True


async def count(broker: Broker) -> int:
    """How many messages wait."""
    calls = [broker.redis.call("ZCARD", shard.reviews) for shard in broker.keys.shards]
    return sum([await call for call in calls])


async def oldest(broker: Broker) -> int | None:
    """Since when the message has waited that has waited longest."""
    calls = [broker.redis.call("ZRANGE", s.reviews, 0, 0, "WITHSCORES") for s in broker.keys.shards]
    return min([int(head[0][1]) for call in calls if (head := await call)], default=None)


def _member(message: Sendable) -> str:
    return f"{message.user} {message.id}"
