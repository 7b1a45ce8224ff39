"""A user's messages in the streams, and the removal of what work in flight adds after an erasure.

NATS cannot check a tombstone, so such work writes first and looks afterwards: it either finds the
tombstone, or has written before the erasure read the stream.
"""

from collections.abc import AsyncIterator
from contextlib import suppress

from reveil.broker.broker import Broker
from reveil.broker.change import Change
from reveil.broker.inboxes.deliveries import Delivery
from reveil.broker.keys import UserKeys
from reveil.broker.privacy import tombstones
from reveil.broker.queues import timers
from reveil.broker.servers.nats import Stored
from reveil.config.errors import InvalidInputError
from reveil.config.events import Due, decode_event
from reveil.config.names import Address


async def read(broker: Broker, stream: str, subject: str) -> AsyncIterator[Stored]:
    """The messages on a subject, up to the stream's present end."""
    last = await broker.nats.last_sequence(stream)
    async for stored in broker.nats.read_on(stream, subject):
        if stored.seq > last:
            return
        yield stored


async def events(broker: Broker, user: str) -> AsyncIterator[Stored]:
    """A user's events: those of the main inbox, then those of any thread, known to Redis or not."""
    names = broker.subjects
    for thread in ("", "*"):
        async for stored in read(broker, names.inbox_stream, names.inbox(Address(user, thread))):
            yield stored


async def sent(broker: Broker, user: str) -> AsyncIterator[Stored]:
    """A user's messages, requests and ended runs, one subject after the other."""
    names = broker.subjects
    # For a wildcard NATS 2.9 would read everyone's messages, with its publishers held up.
    for subject in (names.outbox(user), names.sent(user), names.runs(user)):
        async for stored in read(broker, names.outbox_stream, subject):
            yield stored


async def remove(broker: Broker, stream: str, sequence: int) -> None:
    """Delete one message, and overwrite it on disk."""
    await broker.nats.delete(stream, sequence, overwrite=True)


async def refuse(broker: Broker, delivery: Delivery) -> None:
    """Remove an event that a tombstone has stopped."""
    keys = broker.keys.of(broker.subjects.address(delivery.subject))
    with suppress(InvalidInputError):
        if isinstance(event := decode_event(delivery.body), Due):
            # No holder will finish its item. A user who has come back may have set it anew.
            unknown = Change(guards=[("", "ZSCORE", keys.shard.users, keys.user)])
            await broker.transact(timers.silence(keys, keys.address.thread, event.key) + unknown)
    await remove(broker, broker.subjects.inbox_stream, delivery.position.sequence)
    await delivery.ack()


async def take_back(broker: Broker, keys: UserKeys, subject: str, sequence: int) -> None:
    """Remove an action or an event that was just published for a user, if they are erased."""
    if await tombstones.is_gone(broker, keys):
        names = broker.subjects
        is_action = subject == names.audit(keys.user)
        await remove(broker, names.audit_stream if is_action else names.inbox_stream, sequence)


async def mop_up(broker: Broker, user: str) -> None:
    """After Redis has refused a write: if the user is erased, remove what went before it."""
    keys, names = broker.keys.of(Address(user)), broker.subjects
    if not await tombstones.is_gone(broker, keys):
        return
    await broker.objects.erase(user)
    async for stored in sent(broker, user):
        if not await tombstones.is_gone(broker, keys):  # this one may be the new user's
            return
        await remove(broker, names.outbox_stream, stored.seq)
