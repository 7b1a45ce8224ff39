"""A shadow's place on the servers: a namespace of its own, fed with copies of the live events."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reveil.broker.backup.copies import Holdings
from reveil.broker.broker import Broker, Servers
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.inboxes import suspension
from reveil.broker.keys import agents_key
from reveil.broker.memories import memory
from reveil.broker.privacy import erasure
from reveil.broker.queues.turns import turn
from reveil.broker.servers.nats import Stored
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.events import Attachment, Cancel, Event, Message, ProfileUpdate, decode_event
from reveil.config.names import Address
from reveil.config.rollout import Stage

KEPT_MS = 86_400_000
"""How long a shadow's data can still be looked at after it has ended."""

_AT_ONCE = 128
# So that a shadow cannot crowd the live runs out of their process.
_MOST_SLOTS = 64


class _Shadow(Struct, frozen=True):
    fed: int
    ended: int = 0


def broker_of(live: Broker, version: str) -> Broker:
    """The broker of a version's shadow. Its objects are in streams, and go with them."""
    changes = {
        "namespace": f"{live.settings.namespace}-shadow-{version}",
        "slots": min(live.settings.slots, _MOST_SLOTS),
    }
    servers = Servers(live.settings.model_copy(update=changes), live.nats, live.redis)
    return Broker.of(servers, live.agent)


async def begin(live: Broker, version: str) -> None:
    """Have a shadow fed from the next event on."""
    await (shadow := broker_of(live, version)).set_up(update=False)
    last = await live.nats.last_sequence(live.subjects.inbox_stream)
    await live.redis.call("HSET", live.keys.shadows, version, dump(_Shadow(last)))
    if await suspension.is_agent_suspended(live):
        await suspension.suspend_agent(shadow)


async def with_live(live: Broker) -> list[Broker]:
    """All that a suspension must stop: a shadow spends money, and reads with users' credentials."""
    return [live, *(await listed(live)).values()]


async def listed(live: Broker) -> dict[str, Broker]:
    """The shadows that may hold data, by version."""
    versions = sorted(await live.redis.records(live.keys.shadows, _Shadow))
    return {version: broker_of(live, version) for version in versions}


async def existing(live: Broker) -> dict[str, Broker]:
    """The same, with streams that can be read."""
    found = await listed(live)
    for shadow in found.values():  # a restored backup has the list, and not the streams
        await shadow.set_up(update=False)
    return found


async def feed(live: Broker, version: str, stage: Stage) -> bool:
    """Copy some events, unless another process is at it. True if there may be more."""
    key, stream = live.keys.shadows, live.subjects.inbox_stream
    state, last = (
        await live.redis.record(key, version, _Shadow),
        await live.nats.last_sequence(stream),
    )
    if state is None or state.fed == last:
        return False
    async with turn(live, "shadow") as mine:
        if not mine or state != await live.redis.record(key, version, _Shadow):
            return False
        end, shadow = min(last, state.fed + _AT_ONCE), broker_of(live, version)
        reads = (live.nats.read(stream, sequence) for sequence in range(state.fed + 1, end + 1))
        for stored in filter(None, await asyncio.gather(*reads)):
            with suppress(InvalidInputError):  # it is a dead letter of the live agent's
                if stage.shadows((address := live.subjects.address(stored.subject)).user):
                    await _copy(live, shadow, address, stored)
        await _update(live, version, state, _Shadow(end))
        return True


async def tidy(live: Broker, running: str) -> None:
    """Note which shadows have ended, and remove those that ended long enough ago."""
    for version, state in (await live.redis.records(live.keys.shadows, _Shadow)).items():
        now = await live.now()
        if version == running:
            if state.ended:
                await _update(live, version, state, _Shadow(state.fed))
        elif not state.ended:
            await _update(live, version, state, replace(state, ended=now))
        elif now - state.ended > KEPT_MS:
            await _wipe(broker_of(live, version))
            await _update(live, version, state, None)


async def _update(live: Broker, version: str, old: _Shadow, new: _Shadow | None) -> None:
    key = live.keys.shadows
    write = ("HSET", key, version, dump(new)) if new else ("HDEL", key, version)
    await live.transact(Change([write]) + unchanged(key, version, dump(old)))


async def _copy(live: Broker, shadow: Broker, address: Address, stored: Stored) -> None:
    """Answers and the runtime's own events point to live records, and are left out."""
    event, user = decode_event(stored.data), address.user
    if not isinstance(event, Message | Event | ProfileUpdate | Cancel):
        return
    await _introduce(live, shadow, user, stored.position.micros // 1000)
    if isinstance(event, Message):
        files = [await _copy_file(live, shadow, user, each) for each in event.attachments]
        event = replace(event, attachments=tuple(files))
    body = msgspec.json.encode(event)
    await shadow.nats.publish(shadow.subjects.inbox(address), body, once=str(stored.position))
    # An erasure deletes the live events before it turns to the shadows, so one sees the other.
    if await live.nats.read(live.subjects.inbox_stream, stored.seq) is None:
        await erasure.erase(shadow, user)


async def _copy_file(live: Broker, shadow: Broker, user: str, file: Attachment) -> Attachment:
    data = await live.objects.get(user, file.ref) if file.ref else None
    return replace(file, ref=await shadow.objects.put(user, data)) if data else file


async def _introduce(live: Broker, shadow: Broker, user: str, at: int) -> None:
    """Before a user's first event: their profile, and their memory as it was when that came."""
    source, keys = live.keys.of(Address(user)), shadow.keys.of(Address(user))
    if await shadow.redis.call("HEXISTS", keys.state, "profile"):
        return
    at += await live.clock_offset()
    try:
        files = await memory.as_of(live.redis, source, at - 1)
    except NotFoundError:
        files = await memory.index(live.redis, source)
    profile = await live.redis.call("HGET", source.state, "profile") or b"{}"
    change = Change([("HSET", keys.state, "profile", profile.decode())])
    for path, text in (await memory.read_all(live, source, files)).items():
        file = replace(files[path], ref="", text=None)
        change += await memory.store(shadow, keys, path, file, text, None)
    if files:
        latest = max(file.revision for file in files.values())
        change += memory.revise(keys, "", latest, await shadow.now())
    await shadow.transact(change + unchanged(keys.state, "profile", ""))
    if await live.redis.call("HEXISTS", source.state, suspension.FIELD):
        await suspension.suspend_user(shadow, keys)


async def _wipe(shadow: Broker) -> None:
    await Holdings(Servers(shadow.settings, shadow.nats, shadow.redis), shadow.agent).remove()
    await shadow.redis.call("HDEL", agents_key(shadow.settings.namespace), shadow.agent)
