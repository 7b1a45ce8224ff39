"""Looking at users, inboxes and queues without a baton. Nothing here changes anything."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.inboxes import suspension
from reveil.broker.keys import UserKeys
from reveil.broker.queues import outbox
from reveil.config.journal import Opened
from reveil.config.outbound import Outbound
from reveil.config.records import Profile, Waiting

_HEAD = 10


class UserView(NamedTuple):
    """`spent` is nanodollars, by the user's day. `suspended` is their own suspension."""

    profile: Profile
    spent: dict[str, int]
    suspended: bool


class InboxView(NamedTuple):
    """`held`: a worker has the baton."""

    held: bool
    pending: tuple[Waiting, ...]
    journal: bytes


class QueueView(NamedTuple):
    """A user's unsent messages on a channel: how many, the next try, and the first few."""

    length: int
    due: int
    failures: int
    head: list[Outbound]


class Totals(Struct, frozen=True):
    """Sums over all shards."""

    users: int
    requests: int
    dead: int
    parked: int


async def totals(broker: Broker) -> Totals:
    """How many users, waiting requests, dead letters and parked inboxes the agent has."""
    fields = Totals.__struct_fields__
    counts = await asyncio.gather(
        *(
            broker.redis.call("ZCARD", key)
            for shard in broker.keys.shards
            for key in (shard.users, shard.requests, shard.dead, shard.parked)
        )
    )
    return Totals(*(sum(counts[place :: len(fields)]) for place in range(len(fields))))


async def user(broker: Broker, keys: UserKeys) -> UserView | None:
    """A user, if they have had an event or are named by a schedule."""
    known, found = await asyncio.gather(
        broker.redis.call("ZSCORE", keys.shard.users, keys.user),
        broker.redis.call("HGETALL", keys.state),
    )
    if known is None:
        return None
    fields = {field.decode(): value for field, value in found.items()}
    return UserView(
        msgspec.json.decode(fields.get("profile") or b"{}", type=Profile),
        {field[2:]: int(nanos) for field, nanos in fields.items() if field.startswith("d:")},
        suspension.FIELD in fields,
    )


async def threads(broker: Broker, keys: UserKeys) -> list[str]:
    """The names of a user's inboxes. The main one's is empty."""
    return ["", *sorted(map(bytes.decode, await broker.redis.call("SMEMBERS", keys.threads)))]


async def inbox(broker: Broker, keys: UserKeys) -> InboxView:
    """One inbox."""
    held, pending, journal = await asyncio.gather(
        broker.redis.call("HEXISTS", keys.inbox, "baton"),
        broker.redis.call("GET", keys.pending),
        broker.redis.call("GET", keys.journal),
    )
    waiting = msgspec.json.decode(pending or b"[]", type=tuple[Waiting, ...])
    return InboxView(bool(held), waiting, journal or b"")


async def sessions(broker: Broker, keys: UserKeys) -> AsyncIterator[tuple[Opened, bytes]]:
    """An inbox's sessions with their journals, newest first, as far as retention has kept them."""
    journal = await broker.redis.call("GET", keys.journal)
    if not journal:
        previous = await broker.redis.call("HGET", keys.inbox, "previous")
        journal = previous and await broker.objects.get(keys.user, previous.decode())
    while journal:
        opened = msgspec.json.decode(journal[: journal.index(b"\n")], type=Opened)
        yield opened, journal
        journal = opened.previous and await broker.objects.get(keys.user, opened.previous)


async def queue(broker: Broker, keys: UserKeys, channel: str) -> QueueView | None:
    """A user's queue on a channel, if anything is in it."""
    shard, key = keys.shard, keys.shard.outbox(channel, keys.user)
    length, due, failures, head = await asyncio.gather(
        broker.redis.call("LLEN", key),
        broker.redis.call("ZSCORE", shard.due(outbox.queue_name(channel)), keys.user),
        broker.redis.record(shard.tries, key, tuple[int, int]),
        broker.redis.call("LRANGE", key, 0, _HEAD - 1),
    )
    if not (length and head and due):
        return None
    return QueueView(length, int(float(due)), sum(failures or ()), [*map(outbox.decode, head)])
