"""A backup's file: gzip around MessagePack records, each after its length.

A `Manifest` comes first, and `End` last.
"""

import gzip
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reveil.config.errors import ConfigError, InvalidInputError


class _Record(Struct, frozen=True, tag=True, array_like=True):
    pass


class Manifest(_Record, frozen=True):
    format: int
    namespace: str
    agents: list[str]


class Key(_Record, frozen=True):
    """A Redis key as DUMP gives it, and when it expires, or 0."""

    name: str
    value: bytes
    expires: int


class Chunk(_Record, frozen=True):
    """A part of the snapshot of the `Stream` that follows."""

    data: bytes


class Stream(_Record, frozen=True):
    described: dict[str, Any]


class Object(_Record, frozen=True):
    """An object of a bucket. Those in JetStream are part of its streams."""

    path: str
    data: bytes


class End(_Record, frozen=True):
    pass


Record = Manifest | Key | Chunk | Stream | Object | End

_decode = msgspec.msgpack.Decoder(Record).decode
_MOST_BYTES = 1 << 30


@contextmanager
def writing(file: Path) -> Iterator[Callable[[Record], None]]:
    """Add records to a file that only its owner can read, and that appears only when whole."""
    if file.exists():
        raise ConfigError(f"{file} exists; choose another name, or remove it")

    def write(record: Record) -> None:
        data = msgspec.msgpack.encode(record)
        packed.write(len(data).to_bytes(4) + data)

    draft = None
    try:
        descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
        with os.fdopen(descriptor, "wb") as raw:
            with gzip.GzipFile("", "wb", 1, raw) as packed:
                yield write
                write(End())
            raw.flush()
            os.fsync(descriptor)
        Path(draft).rename(file)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)


def read(file: Path) -> Iterator[Record]:
    """A file's records. Damage anywhere in it is noticed by the time that they end."""
    record = None
    try:
        with gzip.open(file) as packed:
            while length := packed.read(4):
                yield (record := _decode(packed.read(min(int.from_bytes(length), _MOST_BYTES))))
    except (gzip.BadGzipFile, zlib.error, EOFError, msgspec.DecodeError, UnicodeDecodeError):
        record = None
    except OSError as error:
        raise InvalidInputError(f"cannot read {file}: {error.strerror}") from None
    if not isinstance(record, End):
        raise InvalidInputError(f"{file} is not a whole Reveil backup; use another copy")
