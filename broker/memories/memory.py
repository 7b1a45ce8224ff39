"""A user's memory files and their versions, as they are stored.

A write goes to Redis alone, so it is one transaction with its step, and a conflict or a crash
leaves nothing behind. `memory_upkeep` moves large and old texts to the object store afterwards.
"""

from itertools import groupby

import msgspec
from msgspec.structs import replace

from reveil.broker.batches import for_each
from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump, unchanged
from reveil.broker.keys import UserKeys
from reveil.broker.queues import due
from reveil.broker.servers.redis import Redis
from reveil.config.errors import NotFoundError
from reveil.config.limits import Limits
from reveil.config.names import time_of
from reveil.config.records import File

ROOT = "/memories"
INSTRUCTIONS = f"{ROOT}/instructions.md"
TASKS = f"{ROOT}/tasks/"

QUEUE = "memory"
"""The due queue of the users whose memory needs upkeep."""
REVISION = "memory"
"""The field of the user's hash that changes with each change to their memory."""
FORGOTTEN = "forgotten"
"""The field of the user's hash with the time from which on no version is missing."""

_READS_AT_ONCE = 16

History = dict[str, list[File]]
"""The versions of each path, oldest first. The last is the file as it is, or its deletion."""


def written_at(file: File) -> int:
    """When a version was written."""
    return time_of(file.revision)


def version_field(path: str, file: File) -> str:
    """An earlier version's field in the hash of versions."""
    return f"{file.revision} {path}"


async def revision(redis: Redis, keys: UserKeys) -> str:
    """The revision of the latest change to any file."""
    found: bytes = await redis.call("HGET", keys.state, REVISION) or b""
    return found.decode()


async def index(redis: Redis, keys: UserKeys) -> dict[str, File]:
    """The entry of each file, by path."""
    return dict(sorted((await redis.records(keys.index, File)).items()))


async def history(redis: Redis, keys: UserKeys) -> History:
    """Every version that is kept."""
    # In this order, a version that a write replaces meanwhile is read twice rather than never.
    current = await index(redis, keys)
    found = {(path, file.revision): file for path, file in current.items()}
    for field, file in (await redis.records(keys.versions, File)).items():
        found[field.partition(" ")[2], file.revision] = file
    paths = groupby(sorted(found), key=lambda pair: pair[0])
    return {path: [found[pair] for pair in pairs] for path, pairs in paths}


async def as_of(redis: Redis, keys: UserKeys, at: int) -> dict[str, File]:
    """The entry of each file as it was at a time."""
    versions = await history(redis, keys)
    if at < int(await redis.call("HGET", keys.state, FORGOTTEN) or 0):
        raise NotFoundError("some versions of that time are no longer kept; choose a later one")
    then = {
        path: file for path, files in versions.items() for file in files if written_at(file) <= at
    }
    return {path: file for path, file in then.items() if not file.deleted}


async def read(broker: Broker, keys: UserKeys, path: str, file: File) -> str:
    """A version's text, wherever it has moved since its entry was read."""
    redis = broker.redis
    if file.text is not None or not file.size:
        return file.text or ""
    if file.ref:
        text = await broker.objects.get(keys.user, file.ref)
    else:
        text = await redis.call("HGET", keys.files, path)
        entry = await redis.record(keys.index, path, File)
        if entry is None or entry.revision != file.revision:
            entry = await redis.record(keys.versions, version_field(path, file), File)
        if entry != file:
            text = (await read(broker, keys, path, entry)).encode() if entry else None
    if text is None:
        raise NotFoundError(f"the text of {path} at revision {file.revision} is no longer stored")
    return text.decode()


async def read_all(broker: Broker, keys: UserKeys, files: dict[str, File]) -> dict[str, str]:
    """The texts of some files. One that the object store has lost is left out."""

    async def text_of(path: str) -> str | None:
        try:
            return await read(broker, keys, path, files[path])
        except NotFoundError:
            return None

    texts = await for_each(files, text_of, _READS_AT_ONCE)
    return {path: text for path, text in zip(files, texts, strict=True) if text is not None}


async def store(
    broker: Broker, keys: UserKeys, path: str, file: File, text: str, was: File | None
) -> Change:
    """Make a version the latest, unless the file has changed since its entry `was` read."""
    change = unchanged(keys.index, path, dump(was) if was else "")
    if was:
        old = was if was.ref else replace(was, text=await read(broker, keys, path, was))
        change += Change([("HSET", keys.versions, version_field(path, old), dump(old))])
    if not file.deleted:
        return change + Change(
            [("HSET", keys.index, path, dump(file)), ("HSET", keys.files, path, text)]
        )
    mark = ("HSET", keys.versions, version_field(path, file), dump(file))
    return change + Change([mark, ("HDEL", keys.index, path), ("HDEL", keys.files, path)])


def revise(keys: UserKeys, old: str, new: str, now: int) -> Change:
    """Goes with every change, which was checked against all the files at the `old` revision."""
    mark = Change([("HSET", keys.state, REVISION, new)]) + unchanged(keys.state, REVISION, old)
    return mark + due.put(keys.shard, QUEUE, keys.user, now, "LT")


async def declare_limits(broker: Broker, limits: Limits) -> None:
    """Let clients, which do not have the agent's definition, keep to its limits."""
    await broker.transact(Change([("SET", broker.keys.limits, dump(limits))]))


async def declared_limits(broker: Broker) -> Limits:
    """The limits of the worker that started last."""
    stored = await broker.redis.call("GET", broker.keys.limits)
    return msgspec.json.decode(stored or b"{}", type=Limits)
