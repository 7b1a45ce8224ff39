"""Keeping a user's memory small in Redis: old versions go, and large texts move to the objects."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, at_most, dump, unchanged
from reveil.broker.keys import UserKeys
from reveil.broker.memories import memory
from reveil.broker.memories.memory import INSTRUCTIONS, TASKS, History, version_field, written_at
from reveil.broker.queues import due
from reveil.broker.storage import litter
from reveil.config.errors import NotFoundError
from reveil.config.names import Address
from reveil.config.records import File

VERSIONS_OF_FILE = 20
VERSIONS_OF_USER = 200
LARGE_BYTES = 4_000
RESIDENT_BYTES = 32_000
"""The most text that stays in Redis, beside the standing instructions."""

_USERS_AT_ONCE = 16


async def tidy_due(broker: Broker, queue: due.DueQueue) -> None:
    """One round. The turn of a user whose process dies comes again when its lease ends."""
    await queue.wait()
    items = await queue.claim(_USERS_AT_ONCE)
    await asyncio.gather(*(tidy(broker, broker.keys.of(Address(item.member))) for item in items))


async def tidy(broker: Broker, keys: UserKeys) -> None:
    """Look after one user. Writers, and another process that does the same, may be at work."""
    revision = await memory.revision(broker.redis, keys)
    history, now = await memory.history(broker.redis, keys), await broker.now()
    if revision != await memory.revision(broker.redis, keys):
        return  # what was read may be of two moments, and that write has asked for a new turn
    retention = round(broker.settings.retention_seconds * 1000)
    current = {path: files[-1] for path, files in history.items() if not files[-1].deleted}
    surplus, ends = _surplus(history), []
    for until, path, file in sorted(_earlier(history), key=lambda each: each[2].revision):
        if until + retention <= now or version_field(path, file) in surplus:
            if not await _forget(broker, keys, path, file, until):
                return  # a deletion must not be forgotten before the version that it ended
            continue
        ends.append(until + retention)
        if file.text:
            await _move_earlier(broker, keys, path, file)
    for path in _too_large(current):
        await _move_current(broker, keys, path, current[path])
    turn = (keys.shard, memory.QUEUE, keys.user)
    finish = due.put(*turn, min(ends)) if ends else due.remove(*turn)
    # A write meanwhile has asked for a turn, which this must not put off.
    await broker.transact(finish + unchanged(keys.state, memory.REVISION, revision))


def _earlier(history: History) -> Iterator[tuple[int, str, File]]:
    """Each version that is not a file's present text, after the time when it last mattered."""
    for path, files in history.items():
        yield from ((written_at(later), path, file) for file, later in pairwise(files))
        if files[-1].deleted:
            yield written_at(files[-1]), path, files[-1]


def _surplus(history: History) -> set[str]:
    """The versions past the counts, but for those that undoing the latest dream needs."""
    earlier = sorted(_earlier(history), key=lambda each: (each[0], each[2].revision))
    surplus = {version_field(path, file) for _, path, file in earlier[:-VERSIONS_OF_USER]}
    for path, files in history.items():
        surplus |= {version_field(path, file) for file in files[:-VERSIONS_OF_FILE]}
    dreamt = [(f.revision, p, f) for p, files in history.items() for f in files if f.by == "dream"]
    latest = max(dreamt)[2].run if dreamt else None
    for _, path, file in dreamt:
        if file.run == latest:
            surplus -= {version_field(path, file), f"{file.follows} {path}"}
            if history[path][-1].deleted:  # without that mark, the file would seem to exist
                surplus.discard(version_field(path, history[path][-1]))
    return surplus


def _too_large(current: dict[str, File]) -> Iterator[str]:
    """What briefings show stays in Redis first, and then what was written last."""
    room = RESIDENT_BYTES
    for path in sorted(current, key=lambda p: (p.startswith(TASKS), current[p].revision))[::-1]:
        file = current[path]
        if file.ref or path == INSTRUCTIONS:
            continue
        if file.size > min(LARGE_BYTES, room):
            yield path
        else:
            room -= file.size


async def _forget(broker: Broker, keys: UserKeys, path: str, file: File, until: int) -> bool:
    """The object goes before its record, so that a crash between the two leaves no orphan."""
    field = version_field(path, file)
    kept = unchanged(keys.versions, field, dump(file))  # or the mark could outlive an erased user
    mark = Change([("HSET", keys.state, memory.FORGOTTEN, until)]) + kept
    await broker.transact(mark + at_most(keys.state, memory.FORGOTTEN, until))
    if file.ref:
        await broker.objects.delete(keys.user, file.ref)
    return await broker.transact(Change([("HDEL", keys.versions, field)]) + kept)


async def _move_earlier(broker: Broker, keys: UserKeys, path: str, file: File) -> None:
    """To the archive, which keeps it as long as retention does, and needs no reference to end."""
    assert file.text
    ref = await broker.objects.put(keys.user, file.text.encode())
    field, moved = version_field(path, file), replace(file, text=None, ref=ref)
    swap = Change([("HSET", keys.versions, field, dump(moved))])
    await _swap(broker, keys, path, ref, swap + unchanged(keys.versions, field, dump(file)))


async def _move_current(broker: Broker, keys: UserKeys, path: str, file: File) -> None:
    try:
        text = await memory.read(broker, keys, path, file)
    except NotFoundError:  # replaced and forgotten since
        return
    ref, adoption = await litter.upload(broker, keys, text.encode())
    moved = dump(replace(file, ref=ref))
    swap = Change([("HSET", keys.index, path, moved), ("HDEL", keys.files, path)]) + adoption
    await _swap(broker, keys, path, ref, swap + unchanged(keys.index, path, dump(file)))


async def _swap(broker: Broker, keys: UserKeys, path: str, ref: str, swap: Change) -> None:
    if await broker.transact(swap):
        return
    # A script whose reply was lost is refused the second time, though it has been applied.
    files = (await memory.history(broker.redis, keys)).get(path, [])
    if all(file.ref != ref for file in files):
        await broker.objects.delete(keys.user, ref)
