"""Users' saved workspaces: one reference each, changed under a lease, and the sweep of the rest.

A lease's label is also that of the snapshot which it may upload. Any snapshot that is not a
user's present one is in the due queue, so none is forgotten, however a worker ends.
"""

import asyncio
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.change import Change, at_most, dump, unchanged
from reveil.broker.keys import UserKeys
from reveil.broker.queues import due
from reveil.config.names import Address, new_id

QUEUE = "workspaces"
UPLOAD_SECONDS = 600
"""A snapshot that is not the user's after this long is removed."""
REPLACED_SECONDS = 60
"""A replaced one is kept this long: a Redis that lost its last writes would name it again."""

_SWEPT_AT_ONCE = 4


class Saved(Struct, frozen=True, omit_defaults=True):
    """A workspace's snapshot, if it has files, and the version of the recipe that prepared it."""

    ref: str = ""
    label: str = ""
    prepared: str = ""


@dataclass(frozen=True, slots=True)
class Lease:
    """The sole right to change a user's workspace, among all their threads."""

    broker: Broker
    keys: UserKeys
    label: str
    saved: Saved

    async def renew(self) -> None:
        """Keep it for another takeover's time, unless another has taken it."""
        until = _end_of_lease(self.broker, await self.broker.now())
        await self.broker.transact(
            Change([("HSET", self.keys.workspace, "until", until)]) + self._held()
        )

    async def upload(self, archive: bytes) -> str:
        """Store a snapshot, which is removed again unless `replace` makes it the user's."""
        await self._sweep_later()
        ref = await self.broker.objects.put(self.keys.user, archive, keep=True, label=self.label)
        await self._sweep_later()  # a worker that was paused may have uploaded after the sweep
        return ref

    async def replace(self, saved: Saved) -> Change:
        """Make this the user's workspace and end the lease; refused if another has taken it."""
        change = _release(self.keys, self.label)
        change += Change([("HSET", self.keys.workspace, "saved", dump(saved))])
        if saved.label != self.saved.label:
            change += due.remove(self.keys.shard, QUEUE, _member(self.keys, saved.label))
            if self.saved.label:
                change += await self._sweep_in(REPLACED_SECONDS, self.saved.label)
        return change

    async def release(self) -> None:
        """End the lease with nothing changed."""
        await self.broker.transact(_release(self.keys, self.label))

    def _held(self) -> Change:
        return unchanged(self.keys.workspace, "holder", self.label)

    async def _sweep_later(self) -> None:
        await self.broker.transact(await self._sweep_in(UPLOAD_SECONDS, self.label))

    async def _sweep_in(self, seconds: int, label: str) -> Change:
        at = await self.broker.now() + seconds * 1000
        return due.put(self.keys.shard, QUEUE, _member(self.keys, label), at)


async def take(broker: Broker, user: str) -> Lease | None:
    """The lease on a user's workspace, unless another holds it."""
    keys, now = broker.keys.of(Address(user)), await broker.now()
    label, key = new_id(now), keys.workspace
    claim = Change([("HSET", key, "holder", label, "until", _end_of_lease(broker, now))])
    # The read tells, since a script whose reply was lost is refused the second time.
    await broker.transact(claim + at_most(key, "until", now))
    holder, saved = await broker.redis.call("HMGET", key, "holder", "saved")
    return Lease(broker, keys, label, _decode(saved)) if holder == label.encode() else None


async def read(broker: Broker, user: str) -> Saved:
    """What is saved for a user."""
    keys = broker.keys.of(Address(user))
    return _decode(await broker.redis.call("HGET", keys.workspace, "saved"))


async def sweep_due(broker: Broker, queue: due.DueQueue) -> None:
    """One round of removing snapshots that were replaced, or that never became a user's."""
    await queue.wait()
    await asyncio.gather(*(_sweep(broker, item) for item in await queue.claim(_SWEPT_AT_ONCE)))


async def _sweep(broker: Broker, item: due.DueItem) -> None:
    user, label = item.member.split()
    keys, finish = broker.keys.of(Address(user)), due.remove(item.shard, QUEUE, item.member)
    await broker.transact(_release(keys, label))  # from here on it cannot become the user's
    saved = await read(broker, user)
    if saved.label == label:  # it just has, and whoever replaces it will ask for a sweep
        finish += unchanged(keys.workspace, "saved", dump(saved))
    else:
        await broker.objects.discard(user, label)
    await broker.transact(finish)


def _release(keys: UserKeys, label: str) -> Change:
    end = Change([("HDEL", keys.workspace, "holder", "until")])
    return end + unchanged(keys.workspace, "holder", label)


def _end_of_lease(broker: Broker, now: int) -> int:
    return now + broker.settings.takeover_ms


def _member(keys: UserKeys, label: str) -> str:
    return f"{keys.user} {label}"


def _decode(saved: bytes | None) -> Saved:
    return msgspec.json.decode(saved, type=Saved) if saved else Saved()
