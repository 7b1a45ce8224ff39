"""Copying an agent's keys, streams and objects to a backup's records, and back."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable
from hashlib import blake2b

from reveil.broker.backup.archive import Key, Object, Record
from reveil.broker.batches import batches, for_each
from reveil.broker.broker import Servers
from reveil.broker.servers.nats import JetStreamError
from reveil.broker.servers.streams import stream_names
from reveil.broker.storage.bucket import Bucket
from reveil.broker.subjects import Subjects

_KEYS_AT_ONCE = 64
_OBJECTS_AT_ONCE = 8


class Holdings:
    """All that one agent has on the servers."""

    def __init__(self, servers: Servers, agent: str) -> None:
        self._servers = servers
        self._agent = agent
        self._streams = stream_names(Subjects(servers.settings.namespace, agent))

    async def key_names(self) -> AsyncIterator[list[str]]:
        """The names of its Redis keys, in pages."""
        namespace, agent = self._servers.settings.namespace, self._agent
        # The pattern alone would also match another agent's user whose id holds "}:<agent>:".
        own = re.compile(rf"{namespace}:\{{\d+\}}:{agent}:").match
        async for names in self._servers.redis.scan(f"{namespace}:{{*}}:{agent}:*"):
            for page in batches(filter(own, names), _KEYS_AT_ONCE):
                yield page

    async def dump_keys(self, write: Callable[[Record], None]) -> int:
        """Write its keys. Returns a checksum of those that do not expire, whatever their order."""
        redis, checksum = self._servers.redis, 0
        async for names in self.key_names():
            calls = [redis.call(ask, name) for name in names for ask in ("DUMP", "PEXPIRETIME")]
            replies = await asyncio.gather(*calls)
            for name, value, expires in zip(names, replies[::2], replies[1::2], strict=True):
                if value is None:
                    continue
                write(Key(name, value, max(0, expires)))
                if expires < 0:
                    checksum += int.from_bytes(blake2b(name.encode() + value).digest())
        return checksum

    async def dump_objects(self, write: Callable[[Record], None]) -> None:
        """Write its objects, if they are in a bucket."""
        if not (bucket := self._servers.bucket):
            return
        async for page in bucket.pages(self._agent):
            for paths in batches(page, _OBJECTS_AT_ONCE):
                found = await asyncio.gather(*map(bucket.get, paths))
                for path, data in zip(paths, found, strict=True):
                    if data is not None:  # else it has just expired
                        write(Object(path, data))

    async def streams(self) -> list[str]:
        """Those of its streams that exist."""
        found = []
        for name in self._streams:
            try:
                await self._servers.nats.api(f"STREAM.INFO.{name}")
                found.append(name)
            except JetStreamError as error:
                if not error.not_found:
                    raise
        return found

    async def exist(self) -> bool:
        """Whether it has any key or stream."""
        async for _ in self.key_names():
            return True
        return bool(await self.streams())

    async def remove(self) -> None:
        """Delete its keys and streams."""
        async for names in self.key_names():
            await asyncio.gather(*(self._servers.redis.call("UNLINK", name) for name in names))
        for name in await self.streams():
            await self._servers.nats.api(f"STREAM.DELETE.{name}")


async def load_keys(servers: Servers, keys: Iterable[Key]) -> None:
    """Store keys. One whose time has passed is dropped."""
    for batch in batches(keys, _KEYS_AT_ONCE):
        await asyncio.gather(
            *(
                servers.redis.call("RESTORE", key.name, key.expires, key.value, "REPLACE", "ABSTTL")
                for key in batch
            )
        )


async def load_objects(bucket: Bucket, objects: Iterable[Object]) -> None:
    """Store objects under the paths that their references name."""
    await for_each(objects, lambda each: bucket.put(each.path, each.data), _OBJECTS_AT_ONCE)
