"""A change to Redis, as data, so that several can be applied in one transaction."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

Command = tuple[str | int, ...]


class Ring(Struct, frozen=True):
    """An item that a due queue's next poll would find too late."""

    queue: str
    shard: int
    at: int


class Change(Struct, frozen=True, gc=False):
    """Writes within one shard, the guards that must hold for them, and the bells to ring after."""

    writes: Sequence[Command] = ()
    guards: Sequence[Command] = ()
    rings: Sequence[Ring] = ()

    def __add__(self, other: "Change") -> "Change":
        return Change(
            (*self.writes, *other.writes),
            (*self.guards, *other.guards),
            (*self.rings, *other.rings),
        )


def unchanged(key: str, field: str, value: str) -> Change:
    """Requires that a hash's field still has a value; the empty string stands for none."""
    return Change(guards=[(value, "HGET", key, field)])


def at_most(key: str, field: str, most: int) -> Change:
    """Requires that a hash's field is absent, or a number no higher than this."""
    return Change(guards=[(most, "HGET", key, field)])


def dump(record: object) -> str:
    """A record as it is stored. Lua's MessagePack reads strings but not bytes."""
    return msgspec.json.encode(record).decode()
