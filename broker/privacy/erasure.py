"""Erasing a user from every store. Each part can be done twice, so a second run ends a first."""

import asyncio
import re
from collections.abc import AsyncIterator

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.keys import ShardKeys, UserKeys
from reveil.broker.memories import memory
from reveil.broker.privacy import mentions, tombstones, traces
from reveil.broker.queues import outbox, timers
from reveil.broker.secrets import credentials
from reveil.broker.servers.nats import Position, Stored
from reveil.broker.state import links
from reveil.broker.state.definitions import Definitions
from reveil.broker.storage import litter, workspaces
from reveil.broker.watching import views
from reveil.config.names import Address

QUEUES = (timers.QUEUE, memory.QUEUE, workspaces.QUEUE, litter.QUEUE)
"""The due queues, beside those of the channels."""

_SCANNED_AT_ONCE = 1000


class Erased(Struct, frozen=True):
    """How much was removed: Redis keys, and the messages of the inbox, outbox and audit streams."""

    keys: int
    events: int
    messages: int
    actions: int


async def erase(broker: Broker, user: str) -> Erased:
    """Remove all that is held about a user. Redis goes first, since it feeds the other stores."""
    keys, names = broker.keys.of(Address(user)), broker.subjects
    _, channels = await Definitions(broker).deployed()
    first = await tombstones.mark(broker, keys, closed=True)
    count = await _erase_keys(broker, keys, channels)
    await _erase_members(broker, keys, channels)
    count += await _erase_links(broker, user)
    await _erase_cursors(broker, user)
    await mentions.erase(broker, keys, channels)
    count += await _delete(broker, [keys.approvers])
    events = await _erase_events(broker, user, first)
    messages = await _remove(broker, names.outbox_stream, traces.sent(broker, user))
    audit = traces.read(broker, names.audit_stream, names.audit(user))
    actions = await _remove(broker, names.audit_stream, audit)
    await broker.objects.erase(user)
    events += await _erase_events(broker, user, await tombstones.mark(broker, keys, closed=False))
    return Erased(count, events, messages, actions)


async def cursors(broker: Broker, user: str) -> AsyncIterator[tuple[str, str]]:
    """The source and field of what is saved about a mailbox whose address is the user's id."""
    for source in map(bytes.decode, await broker.redis.call("SMEMBERS", broker.keys.sources)):
        async for field in _scan(broker, "HSCAN", broker.keys.source(source), "* *"):
            if field.split(" ")[1].lower() == user.lower():
                yield source, field


async def _erase_keys(broker: Broker, keys: UserKeys, channels: list[str]) -> int:
    """The inboxes go first: with its fence gone, a holder can write nothing more."""
    count, user, shard = 0, keys.user, keys.shard
    for thread in await views.threads(broker, keys):
        inbox = broker.keys.of(Address(user, thread))
        count += await _delete(broker, inbox.of_inbox())
        await broker.nats.tell(broker.subjects.bell("interrupt"), inbox.member.encode())
    count += await _delete(broker, [*map(keys.refreshing, await credentials.of_user(broker, user))])
    # The approvers are needed until their copies are gone, should this be cut off.
    count += await _delete(broker, [key for key in keys.of_user() if key != keys.approvers])
    for channel in channels:
        queue, pace = shard.outbox(channel, user), broker.keys.place_pace(channel, f"user {user}")
        count += await _delete(broker, [queue, pace, f"{pace} line"])
        await broker.redis.call(
            "HDEL", shard.tries, queue, outbox.parts_field(shard, channel, user)
        )
    return count


async def _erase_members(broker: Broker, keys: UserKeys, channels: list[str]) -> None:
    """The sets are scanned, since an item can outlive the record that it was made for."""
    pattern = re.sub(r"[?\[\]\\]", r"\\\g<0>", keys.user) + " *"
    for key in _indexes(keys.shard, channels):
        await broker.redis.call("ZREM", key, keys.user)
        async for member in _scan(broker, "ZSCAN", key, pattern):
            await broker.redis.call("ZREM", key, member)


def _indexes(shard: ShardKeys, channels: list[str]) -> list[str]:
    return [*shard.indexes(), *map(shard.due, (*QUEUES, *map(outbox.queue_name, channels)))]


async def _erase_links(broker: Broker, user: str) -> int:
    """Not by `links.unlink`, whose profile event would bring the user back."""
    keys = broker.keys
    codes = map(bytes.decode, await broker.redis.call("SMEMBERS", keys.link_codes(user)))
    count = await _delete(broker, [*codes, keys.link_codes(user)])
    for link in (await links.of_user(broker, user)).values():
        known = keys.identities(link.source)
        removal = Change([("HDEL", known, link.identity)])
        await broker.transact(removal + unchanged(known, link.identity, dump(link)))
    return count + await _delete(broker, [keys.links(user)])


async def _erase_cursors(broker: Broker, user: str) -> None:
    async for source, field in cursors(broker, user):
        await broker.redis.call("HDEL", broker.keys.source(source), field)


async def _erase_events(broker: Broker, user: str, mark: Position) -> int:
    names, count = broker.subjects, 0
    async for stored in traces.events(broker, user):
        if mark.covers(stored.position):
            # Its holder will not, and a deleted delivery that stays open pins the ack floor.
            ack = f"$JS.ACK.{names.inbox_stream}.{names.consumer}.1.{stored.seq}.0.0.0"
            await broker.nats.tell(ack)
            await traces.remove(broker, names.inbox_stream, stored.seq)
            count += 1
    return count


async def _remove(broker: Broker, stream: str, messages: AsyncIterator[Stored]) -> int:
    count = 0
    async for stored in messages:
        await traces.remove(broker, stream, stored.seq)
        count += 1
    return count


async def _delete(broker: Broker, keys: list[str]) -> int:
    return sum(await asyncio.gather(*(broker.redis.call("UNLINK", key) for key in keys)))


async def _scan(broker: Broker, command: str, key: str, pattern: str) -> AsyncIterator[str]:
    """The members of a sorted set, or the fields of a hash, that match."""
    cursor = None
    while cursor != 0:
        cursor, found = await broker.redis.call(
            command, key, cursor or 0, "MATCH", pattern, "COUNT", _SCANNED_AT_ONCE
        )
        for name in dict(found):
            yield name.decode()
