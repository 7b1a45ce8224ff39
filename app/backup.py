"""Backup and restore of an agent, or of every agent in a namespace.

A backup reads Redis, then the streams and objects, then Redis again, and is kept only if Redis
has not changed. It is then what a crash of every worker at one moment would have left.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec import Struct

from reveil.broker.backup import archive
from reveil.broker.backup.archive import Chunk, Key, Manifest, Object, Record, Stream
from reveil.broker.backup.copies import Holdings, load_keys, load_objects
from reveil.broker.backup.snapshots import restore_snapshot, take_snapshot
from reveil.broker.broker import RESTORING, Broker, Servers, connect_servers
from reveil.broker.keys import agents_key
from reveil.broker.servers.fitness import refuse_unsafe
from reveil.broker.servers.streams import replicas
from reveil.config.errors import ConfigError, ConflictError, InvalidInputError
from reveil.config.records import FORMAT
from reveil.config.settings import Settings
from reveil.discovery import with_local_servers

__all__ = ["Contents", "back_up", "restore"]

_PATIENCE = 30


class Contents(Struct, frozen=True):
    """What a backup holds. `messages` are the streams', and `objects` are a bucket's."""

    agents: tuple[str, ...]
    keys: int
    messages: int
    objects: int


async def back_up(
    file: Path | str, agent: str | None = None, settings: Settings | None = None
) -> Contents:
    """Write a backup to a new file. Publishers may go on meanwhile.

    Args:
        file: It holds users' data unencrypted, so only its owner can read it.
        agent: By default every agent in the namespace.
        settings: By default from the environment.

    Raises:
        ConflictError: Roles changed the data meanwhile. No file is left.
    """
    tally = _Tally()
    async with _connect(settings) as servers:
        namespace = servers.settings.namespace
        formats = await servers.redis.records(agents_key(namespace), int)
        agents = [agent] if agent else sorted(formats)
        if not agents or any(formats.get(name) != FORMAT for name in agents):
            whole = ", ".join(sorted(name for name in formats if formats[name] == FORMAT))
            raise ConfigError(
                f'no such agent in the namespace "{namespace}"; it has: {whole or "none"}'
            )
        with archive.writing(Path(file)) as add:

            def write(record: Record) -> None:
                tally.count(record)
                add(record)

            write(Manifest(FORMAT, namespace, agents))
            for name in agents:
                await _copy(servers, name, write)
    return tally.contents(agents)


async def restore(file: Path | str, settings: Settings | None = None) -> Contents:
    """Put a backup on servers that have nothing of its agents. A failed restore can be run again.

    Args:
        file: It is checked from end to end before anything is written.
        settings: By default from the environment.
    """
    file, tally = Path(file), _Tally()
    for record in archive.read(file):
        tally.count(record)
    manifest = next(archive.read(file))
    if not isinstance(manifest, Manifest) or manifest.format != FORMAT:
        raise InvalidInputError(f"{file} is from another version of Reveil; restore it with that")
    contents = tally.contents(manifest.agents)
    async with _connect(settings) as servers:
        await _make_room(servers, manifest, contents)
        await _load(servers, archive.read(file), iter(tally.streams))
        for name in manifest.agents:
            await servers.redis.call("HSET", agents_key(manifest.namespace), name, FORMAT)
            await Broker.of(servers, name).set_up(update=False)
    return contents


class _Tally:
    def __init__(self) -> None:
        self.streams: list[dict[str, Any]] = []
        self._kinds: Counter[type] = Counter()

    def count(self, record: Record) -> None:
        self._kinds[type(record)] += 1
        if isinstance(record, Stream):
            self.streams.append(record.described)

    def contents(self, agents: list[str]) -> Contents:
        messages = sum(stream["state"]["messages"] for stream in self.streams)
        return Contents(tuple(agents), self._kinds[Key], messages, self._kinds[Object])


def _connect(settings: Settings | None) -> AbstractAsyncContextManager[Servers]:
    return connect_servers(with_local_servers(settings or Settings()), _PATIENCE)


async def _copy(servers: Servers, agent: str, write: Callable[[Record], None]) -> None:
    holdings = Holdings(servers, agent)
    before = await holdings.dump_keys(write)
    for name in await holdings.streams():
        write(Stream(await take_snapshot(servers.nats, name, lambda data: write(Chunk(data)))))
    await holdings.dump_objects(write)
    if await holdings.dump_keys(lambda _: None) != before:
        raise ConflictError(
            f'agent "{agent}" was at work during the backup, so none was written; stop its agent, '
            "timer and dispatcher roles, and run it again. Events wait meanwhile"
        )


async def _make_room(servers: Servers, manifest: Manifest, contents: Contents) -> None:
    """Refuse live data, keep roles from starting, and clear what a failed restore has left."""
    if manifest.namespace != servers.settings.namespace:
        raise ConfigError(
            f"the backup is of another namespace; set REVEIL_NAMESPACE={manifest.namespace}"
        )
    if contents.objects and not servers.bucket:
        raise ConfigError("the backup holds a bucket's objects; set REVEIL_OBJECT_STORE_URL")
    await refuse_unsafe(servers.redis, servers.settings)
    registry = agents_key(manifest.namespace)
    formats = await servers.redis.records(registry, int)
    for name in manifest.agents:
        if formats.get(name) != RESTORING and await Holdings(servers, name).exist():
            raise ConfigError(
                f'agent "{name}" already has data on these servers, so nothing was restored; '
                "restore onto an empty NATS and Redis, before any role starts"
            )
    if servers.bucket:
        await servers.bucket.adopt(servers.redis)
    for name in manifest.agents:
        await servers.redis.call("HSET", registry, name, RESTORING)
        await Holdings(servers, name).remove()


async def _load(
    servers: Servers, records: Iterator[Any], streams: Iterator[dict[str, Any]]
) -> None:
    for kind, group in groupby(records, type):
        if kind is Key:
            await load_keys(servers, group)
        elif kind is Chunk:
            chunks, count = (
                (chunk.data for chunk in group),
                replicas(servers.nats, servers.settings),
            )
            await restore_snapshot(servers.nats, next(streams), chunks, count)
        elif kind is Object and servers.bucket:
            await load_objects(servers.bucket, group)
