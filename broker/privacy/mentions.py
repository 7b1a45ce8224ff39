"""What others hold about a user: approvers' copies of their requests, and alarms that name them."""

import asyncio
from contextlib import suppress

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.inboxes import dead
from reveil.broker.keys import UserKeys
from reveil.broker.privacy import traces
from reveil.broker.queues import outbox
from reveil.broker.state import requests
from reveil.config.errors import InvalidInputError
from reveil.config.events import Posted, decode_event
from reveil.config.names import Address
from reveil.config.outbound import OutboundMessage, OutboundRequest


async def erase(broker: Broker, keys: UserKeys, channels: list[str]) -> None:
    """Remove them, each from the place that it comes to first, so that none moves out of sight."""
    for other in await _holders(broker, keys):
        theirs = broker.keys.of(Address(other))
        await _erase_requests(broker, theirs, keys.user)
        for channel in channels:
            await _erase_unsent(broker, theirs, channel, keys.user)
        await _erase_sent(broker, theirs, keys.user)


async def _holders(broker: Broker, keys: UserKeys) -> set[str]:
    found = await asyncio.gather(
        broker.redis.call("SMEMBERS", keys.approvers),
        *(broker.redis.call("ZRANGE", shard.alarmed, 0, -1) for shard in broker.keys.shards),
    )
    return {name.decode() for names in found for name in names}


async def _erase_requests(broker: Broker, theirs: UserKeys, user: str) -> None:
    stream = broker.subjects.inbox_stream
    async for stored in traces.read(broker, stream, broker.subjects.inbox(theirs.address)):
        with suppress(InvalidInputError):
            event = decode_event(stored.data)
            # A decision that the user made as an approver is the other's to act on.
            if isinstance(event, Posted) and event.sender == user and "decided" not in event.news:
                await traces.remove(broker, stream, stored.seq)
    for request in await requests.get_all(broker.redis, theirs):
        if request.owner == user:
            await broker.transact(requests.close(theirs, request))


async def _erase_unsent(broker: Broker, theirs: UserKeys, channel: str, user: str) -> None:
    shard = theirs.shard
    queue, parts = (
        shard.outbox(channel, theirs.user),
        outbox.parts_field(shard, channel, theirs.user),
    )
    for body in map(bytes.decode, await broker.redis.call("LRANGE", queue, 0, -1)):
        if _is_about(body, user):
            # Or the next message would be taken as partly sent.
            first = Change([("LPOP", queue), ("HDEL", shard.tries, queue, parts)])
            await broker.transact(first + Change(guards=[(body, "LINDEX", queue, 0)]))
            await broker.redis.call("LREM", queue, 0, body)


async def _erase_sent(broker: Broker, theirs: UserKeys, user: str) -> None:
    for letter in await dead.get_all(broker, theirs.user):
        body = letter.direction == "out" and await dead.body_of(broker, letter)
        if body and _is_about(body, user):
            await dead.discard(broker, letter)
    stream = broker.subjects.outbox_stream
    async for stored in traces.sent(broker, theirs.user):
        if _is_about(stored.data, user):
            await traces.remove(broker, stream, stored.seq)


def _is_about(body: bytes | str, user: str) -> bool:
    match outbox.decode(body):
        case OutboundRequest(about=about):
            return about == user
        case OutboundMessage(code="alarm", text=text):
            return f" of user {user}, " in text
    return False
