"""Dead letters."""

import structlog
from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.inboxes.inbox import Inbox
from reveil.broker.keys import UserKeys
from reveil.broker.queues import outbox, timers
from reveil.broker.servers.redis import Redis
from reveil.broker.storage import litter
from reveil.config.events import Inbound, decode_event
from reveil.config.names import Address
from reveil.config.records import DeadLetter

log = structlog.get_logger()

NOBODY = "_"
"""The user under whom events are kept whose subject names no valid user."""

_MOST_IN_REDIS = 8192


async def bury(broker: Broker, letter: DeadLetter) -> Change:
    """The change that keeps a dead letter."""
    adoption = Change()
    if len(letter.body) > _MOST_IN_REDIS:
        keys = broker.keys.of(Address(letter.user))
        ref, adoption = await litter.upload(broker, keys, letter.body)
        letter = replace(letter, body=b"", ref=ref)
    _log(letter)
    return _store(broker, letter) + adoption


async def bury_in(inbox: Inbox, id: str, cause: str, body: bytes) -> None:
    """Keep an inbox's event as a dead letter, with its next commit."""
    user, thread = inbox.keys.address
    letter = DeadLetter(id, "in", user, thread, inbox.now(), cause, body)
    if len(body) > _MOST_IN_REDIS:
        letter = replace(letter, body=b"", ref=await inbox.keep(body))
    inbox.stage(_store(inbox.broker, letter))
    inbox.after_commit(lambda: _log(letter))


def _store(broker: Broker, letter: DeadLetter) -> Change:
    keys = broker.keys.of(Address(letter.user))
    return Change(
        [
            ("HSET", keys.dead, letter.id, dump(letter)),
            ("ZADD", keys.shard.dead, letter.at, f"{letter.user} {letter.id}"),
        ]
    )


def _log(letter: DeadLetter) -> None:
    fields = {name: getattr(letter, name) for name in ("user", "id", "direction", "cause")}
    log.warning("letter.dead", **fields)


async def get_all(broker: Broker, user: str) -> list[DeadLetter]:
    """A user's dead letters, oldest first."""
    letters = await broker.redis.records(broker.keys.of(Address(user)).dead, DeadLetter)
    return sorted(letters.values(), key=lambda letter: (letter.at, letter.id))


async def get(broker: Broker, user: str, id: str) -> DeadLetter | None:
    """One dead letter."""
    return await broker.redis.record(broker.keys.of(Address(user)).dead, id, DeadLetter)


async def body_of(broker: Broker, letter: DeadLetter) -> bytes | None:
    """A letter's body, wherever it is kept. None if the object store no longer has it."""
    return await broker.objects.get(letter.user, letter.ref) if letter.ref else letter.body


async def retry(broker: Broker, letter: DeadLetter, body: bytes) -> bool:
    """Put a letter back on its way as it is removed. False if it was gone already.

    An event is not published from here: a crash between NATS and Redis would lose or repeat it.
    """
    keys, now = broker.keys.of(Address(letter.user, letter.thread)), await broker.now()
    if letter.direction == "out":
        again = outbox.add(keys, letter.channel, outbox.decode(body), now)
    else:
        key = f"{timers.RETRY}{letter.at}-{letter.id}"
        again = Change([("HSET", keys.parcels, key, dump(body))])
        again += timers.ring_at(keys, letter.thread, key, now)
    return await _remove(broker, letter, again)


async def discard(broker: Broker, letter: DeadLetter) -> bool:
    """Remove a letter for good. False if it was gone already."""
    return await _remove(broker, letter, Change())


async def collect(redis: Redis, keys: UserKeys, key: str) -> tuple[Inbound | None, Change]:
    """A retried event, and the change that removes it."""
    body = await redis.record(keys.parcels, key, bytes)
    removal = Change([("HDEL", keys.parcels, key)]) + timers.silence(keys, keys.address.thread, key)
    return decode_event(body) if body else None, removal


async def _remove(broker: Broker, letter: DeadLetter, also: Change) -> bool:
    keys = broker.keys.of(Address(letter.user))
    removal = Change(
        [("HDEL", keys.dead, letter.id), ("ZREM", keys.shard.dead, f"{letter.user} {letter.id}")]
    )
    if letter.ref:
        removal += litter.add(keys, letter.ref)
    removed = await broker.transact(removal + also + unchanged(keys.dead, letter.id, dump(letter)))
    if removed and letter.ref:
        await litter.clear(broker, keys.shard, letter.user, letter.ref)
    return removed
