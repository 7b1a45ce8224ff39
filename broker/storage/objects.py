"""The default object store: chunks in two JetStream streams, on one subject for each user.

A reference holds its chunks' sequences, so a read needs no consumer and no scan. JetStream's own
object store makes a consumer for each read, and cannot list or erase by user.
"""

import re
from collections.abc import AsyncIterator
from functools import partial
from zlib import crc32

from reveil.broker.batches import for_each
from reveil.broker.servers.nats import Nats, Stored
from reveil.broker.subjects import Subjects
from reveil.config.names import check_address

_CHUNK = 256 * 1024
_CHUNKS_AT_ONCE = 8  # all at once, a large object would have NATS drop a slow connection
_REF = re.compile(r"[ak]-[0-9a-f]+(-[1-9][0-9]{0,17})*")


class StreamObjects:
    """References are "<k or a>-<checksum>-<sequence>-…", for the kept stream or the archive."""

    def __init__(self, nats: Nats, names: Subjects) -> None:
        self._nats = nats
        self._names = names

    async def put(self, user: str, data: bytes, *, keep: bool = False, label: str = "") -> str:
        subject = self._names.objects(user, keep=keep)
        size = min(_CHUNK, self._nats.client.max_payload // 2)

        async def publish(start: int) -> str:
            once = label and f"{label} {start}"
            return str(await self._nats.publish(subject, data[start : start + size], once=once))

        sequences = await for_each(range(0, len(data), size), publish, _CHUNKS_AT_ONCE)
        return "-".join(["k" if keep else "a", f"{crc32(data):x}", *sequences])

    async def get(self, user: str, ref: str) -> bytes | None:
        if not _REF.fullmatch(ref):
            return None
        stream, subject, checksum, sequences = self._locate(user, ref)
        # A user writes references too, and one chunk named again and again would fill the memory.
        if len(set(sequences)) < len(sequences):
            return None
        chunks = []
        for chunk in await for_each(sequences, partial(self._nats.read, stream), _CHUNKS_AT_ONCE):
            # A stream that was made again has given this sequence to something else.
            if chunk is None or chunk.subject != subject:
                return None
            chunks.append(chunk.data)
        data = b"".join(chunks)
        return data if f"{crc32(data):x}" == checksum else None

    async def delete(self, user: str, ref: str) -> None:
        if await self.get(user, ref) is None:
            return
        stream, _, _, sequences = self._locate(user, ref)
        for sequence in sequences:
            await self._nats.delete(stream, sequence)

    async def discard(self, user: str, label: str) -> None:
        async for stream, chunk in self._chunks(user, keep=True):
            if f" {label} ".encode() in chunk.hdrs:
                await self._nats.delete(stream, chunk.seq)

    async def erase(self, user: str) -> None:
        for keep in (True, False):
            async for stream, chunk in self._chunks(user, keep=keep):
                await self._nats.delete(stream, chunk.seq, overwrite=True)

    async def _chunks(self, user: str, *, keep: bool) -> AsyncIterator[tuple[str, Stored]]:
        check_address(user)  # a wildcard would match other users' objects
        stream = self._names.kept_stream if keep else self._names.archive_stream
        async for chunk in self._nats.read_on(stream, self._names.objects(user, keep=keep)):
            yield stream, chunk

    def _locate(self, user: str, ref: str) -> tuple[str, str, str, list[int]]:
        kind, checksum, *sequences = ref.split("-")
        stream = self._names.kept_stream if kind == "k" else self._names.archive_stream
        return stream, self._names.objects(user, keep=kind == "k"), checksum, [*map(int, sequences)]
