"""The outbox: a queue for each user and channel, which is an item of that channel's due queue."""

from typing import NamedTuple

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.keys import ShardKeys, UserKeys
from reveil.broker.privacy import traces
from reveil.broker.queues import due
from reveil.broker.queues.due import DueItem, DueQueue
from reveil.broker.servers import scripts
from reveil.config.outbound import Outbound, OutboundMessage, OutboundRequest
from reveil.config.seams import NATS

decode = msgspec.json.Decoder(Outbound).decode


def queue_name(channel: str) -> str:
    """Each channel has a due queue of its own, so that a dead one holds up no other."""
    return f"outbox-{channel}"


def add(keys: UserKeys, channel: str, message: Outbound, now: int) -> Change:
    """Queue a message. A queue that is leased, or was told to wait, keeps its time."""
    due_now = due.put(keys.shard, queue_name(channel), keys.user, now, "NX")
    push = ("RPUSH", keys.shard.outbox(channel, keys.user), dump(message))
    return Change((push, *due_now.writes), (), due_now.rings)


def send(keys: UserKeys, message: OutboundMessage | OutboundRequest, now: int) -> Change:
    """Queue a message for its channel. The stream gets a copy, so it has the whole conversation."""
    change = add(keys, NATS, message, now)
    return change + add(keys, message.channel, message, now) if message.channel != NATS else change


def parts_field(shard: ShardKeys, channel: str, user: str) -> str:
    """The field of `shard.tries` that counts the sent parts of a queue's first message."""
    return f"{shard.outbox(channel, user)} parts"


class Progress(NamedTuple):
    """How many messages are done with, the seconds until the next, and what else to store.

    `parts` is how many parts of the first message have now been sent, if it has more.
    """

    done: int
    wait: float = 0
    also: Change = Change()
    parts: int = 0


class Outbox:
    """A dispatcher's side of one channel."""

    def __init__(self, broker: Broker, channel: str) -> None:
        self._broker = broker
        self._channel = channel
        self.queue = DueQueue(broker, queue_name(channel), lambda shard: shard.outbox(channel, ""))

    async def finish(self, item: DueItem, progress: Progress) -> None:
        """Store a dispatcher's progress with a queue, and end its lease."""
        count, seconds, also, parts = progress
        shard, user = item.shard, item.member
        left = await self._broker.redis.run(
            scripts.SENT,
            shard.outbox(self._channel, user),
            shard.clock,
            shard.due(queue_name(self._channel)),
            shard.tries,
            user,
            item.head[0] if item.head else False,
            count,
            round(seconds * 1000),
            also.writes,
            parts,
            parts_field(shard, self._channel, user),
        )
        if left < 0:
            await traces.mop_up(self._broker, user)
        if left >= 0 and also.rings:
            await self._broker.bells.ring(also.rings, await self._broker.now())
        if left > 0:
            self.queue.expect(shard.number, seconds)

    async def failures(self, item: DueItem) -> tuple[int, int]:
        """How often a queue's first message has failed, and how often it was told to wait."""
        field = item.shard.outbox(self._channel, item.member)
        return await self._broker.redis.record(item.shard.tries, field, tuple[int, int]) or (0, 0)

    def set_failures(self, item: DueItem, tries: int, waits: int) -> Change:
        """Count the failures of a queue's first message."""
        field = item.shard.outbox(self._channel, item.member)
        return Change([("HSET", item.shard.tries, field, dump((tries, waits)))])

    async def parts_sent(self, item: DueItem) -> int:
        """How many parts of a queue's first message have been sent."""
        field = parts_field(item.shard, self._channel, item.member)
        return await self._broker.redis.record(item.shard.tries, field, int) or 0
