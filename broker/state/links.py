"""Who a person at Slack or Telegram is here. A user has one identity at each source."""

import secrets
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.queues import undelivered
from reveil.config.channel import Sendable
from reveil.config.events import ProfileUpdate
from reveil.config.links import CODE_ALPHABET, CODE_LENGTH
from reveil.config.names import Address
from reveil.config.records import Profile


class Link(Struct, frozen=True):
    """A user's identity at a source, and where they are reached there."""

    user: str
    source: str
    identity: str
    address: str


class _Code(Struct, frozen=True):
    user: str
    expires: int
    made: Link | None = None


async def new_code(broker: Broker, user: str, seconds: float) -> str:
    """A code that links one identity to the user. Only its hash is stored."""
    code = "".join(secrets.choice(CODE_ALPHABET) for _ in range(CODE_LENGTH))
    life = round(seconds * 1000)
    record = _Code(user, await broker.now() + life)
    key = _code_key(broker, code)
    store = Change([("SET", key, dump(record), "PX", life)])
    await broker.transact(store + listed(broker, user, key, life))
    return code


def listed(broker: Broker, user: str, key: str, life: int) -> Change:
    """Note a code's key under its user, or their erasure could not find it."""
    theirs = broker.keys.link_codes(user)
    lasting = [("PEXPIRE", theirs, life, when) for when in ("NX", "GT")]
    return Change([("SADD", theirs, key), *lasting])


async def user_of(broker: Broker, source_name: str, identity: str) -> str | None:
    """The user to whom an identity is linked."""
    found = await _by_identity(broker, source_name, identity)
    return found.user if found else None


async def of_user(broker: Broker, user: str) -> dict[str, Link]:
    """A user's links, by source."""
    return await broker.redis.records(broker.keys.links(user), Link)


async def address_of(broker: Broker, user: str, channel: str) -> str | None:
    """Where a user is reached on a channel. A new link counts before the profile has taken it."""
    profile = await broker.redis.record(broker.keys.of(Address(user)).state, "profile", Profile)
    if profile and channel in profile.addresses:
        return profile.addresses[channel]
    found = await broker.redis.record(broker.keys.links(user), channel, Link)
    return found.address if found else None


async def addressed(broker: Broker, message: Sendable) -> Sendable | None:
    """A message with its user's address as it is now: they may have linked or unlinked since."""
    if (to := await address_of(broker, message.user, message.channel)) is None:
        return None
    if to != message.to and message.reply_to is not None:
        linked = (await of_user(broker, message.user)).get(message.channel)
        if linked and linked.address == to:  # the place to reply to may be a former identity's
            return replace(message, to=to, reply_to=None)
    return replace(message, to=to)


async def link(
    broker: Broker, source_name: str, identity: str, code: str, address: str
) -> str | None:
    """Use up a code, and return its user. None if it is unknown, expired or used by another.

    It replaces the user's earlier identity at the source, and the identity's earlier user.
    """
    key = _code_key(broker, code)
    while stored := await broker.redis.call("GET", key):
        record = msgspec.json.decode(stored, type=_Code)
        new = Link(record.user, source_name, identity, address)
        theirs = await _by_identity(broker, source_name, identity)
        if record.made == new == theirs:  # a repeat finishes what a crash may have cut off
            await _set_address(broker, new, address)
            await undelivered.send_again(broker, new.user, [source_name])
            return new.user
        if record.made or record.expires <= await broker.now():
            break
        if theirs and theirs.user != new.user:
            await unlink(broker, theirs.user, source_name)
            continue
        mine = (await of_user(broker, new.user)).get(source_name)
        use = ("SET", key, dump(replace(record, made=new)), "KEEPTTL")
        change = Change([use], [(stored.decode(), "GET", key)])
        change += unchanged(broker.keys.identities(source_name), identity, _stored(theirs))
        change += unchanged(broker.keys.links(new.user), source_name, _stored(mine))
        await broker.transact(change + _remove(broker, mine) + _add(broker, new))
    return None


async def unlink(broker: Broker, user: str, source_name: str) -> Link | None:
    """Remove a user's link at a source, and their address there. Returns what was removed."""
    key = broker.keys.links(user)
    while old := await broker.redis.record(key, source_name, Link):
        # First, or a crash would leave the user's messages going to someone who is not linked.
        await _set_address(broker, old, "")
        if await broker.transact(_remove(broker, old) + unchanged(key, source_name, dump(old))):
            break
    return old


async def _by_identity(broker: Broker, source_name: str, identity: str) -> Link | None:
    return await broker.redis.record(broker.keys.identities(source_name), identity, Link)


async def _set_address(broker: Broker, link: Link, address: str) -> None:
    update = ProfileUpdate(addresses={link.source: address})
    await broker.nats.publish(broker.subjects.inbox(Address(link.user)), dump(update).encode())


def _add(broker: Broker, link: Link) -> Change:
    return Change(
        [
            ("HSET", broker.keys.identities(link.source), link.identity, dump(link)),
            ("HSET", broker.keys.links(link.user), link.source, dump(link)),
        ]
    )


def _remove(broker: Broker, link: Link | None) -> Change:
    if not link:
        return Change()
    return Change(
        [
            ("HDEL", broker.keys.identities(link.source), link.identity),
            ("HDEL", broker.keys.links(link.user), link.source),
        ]
    )


def _stored(link: Link | None) -> str:
    return dump(link) if link else ""


def _code_key(broker: Broker, code: str) -> str:
    return broker.keys.link_code(sha256(code.upper().encode()).hexdigest())
