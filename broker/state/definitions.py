"""The parts of an agent's definition that must outlive the process that had them."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.change import Change, at_most, dump
from reveil.broker.keys import ShardKeys
from reveil.broker.queues import due, timers
from reveil.broker.queues.due import DueItem
from reveil.config.journal import Prefix
from reveil.config.names import Address
from reveil.config.rollout import BASE, Rollout
from reveil.config.schedule import Declaration
from reveil.config.seams import NATS

SWEEP = Address("")
"""The address of the items that wake a shard's users in turn. The key is the last user woken."""

BELL = "declared"
"""Rung for every process when a declaration has been stored."""

_SWEEP_PAGE = 500
_CHANNEL = "channel:"


class Definitions:
    """Stores them, and keeps what it has read."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._declaration = Declaration()
        self._prefixes: dict[str, Prefix] = {}

    async def freeze(self, prefix: Prefix, of: str = BASE) -> str:
        """Store a prefix, and return its name: its hash, after the id of a stored version."""
        stored = msgspec.json.encode(prefix)
        version = blake2b(stored, digest_size=6).hexdigest()
        version = version if of == BASE else f"{of}.{version}"
        await self._broker.redis.call("HSET", self._broker.keys.prefixes, version, stored)
        self._prefixes[version] = prefix
        return version

    async def prefix(self, version: str) -> Prefix | None:
        """The prefix of a version, which an earlier deployment may have stored."""
        if version not in self._prefixes:
            found = await self._broker.redis.record(self._broker.keys.prefixes, version, Prefix)
            if found is None:
                return None
            self._prefixes[version] = found
        return self._prefixes[version]

    async def note_deployed(self, version: str, channels: Iterable[str]) -> None:
        """Tell operators, who do not have the definition, what a starting worker runs."""
        fields = [part for name in channels for part in (_CHANNEL + name, "")]
        key = self._broker.keys.newest
        await self._broker.redis.call("HSET", key, "version", version, *fields)

    async def deployed(self) -> tuple[str, list[str]]:
        """The prefix in force, which is the newest worker's own by default, and every channel."""
        found = await self._broker.redis.call("HGETALL", self._broker.keys.newest)
        names = {field.decode().removeprefix(_CHANNEL) for field in found if field != b"version"}
        prefix = (await self.in_force()).prefix or found.get(b"version", b"").decode()
        return prefix, sorted({NATS, *names})

    async def in_force(self) -> Declaration:
        """The latest declaration."""
        return (await self._stored())[0]

    async def declaration(self, revision: int) -> Declaration:
        """The declaration with this revision, or a later one."""
        if self._declaration.since < revision:
            self._declaration = await self.in_force()
        return self._declaration

    async def declare(
        self,
        known: Mapping[str, Declaration],
        step: Callable[[Rollout | None], Rollout | None] = lambda rollout: rollout,
    ) -> Declaration:
        """Put these versions' schedules in force, and take a step with the rollout.

        If anyone's schedules have changed, every user is woken to follow them.
        """
        broker, key = self._broker, self._broker.keys.declaration
        while True:
            stored, text = await self._stored()
            new = stored.revised(step(stored.rollout), known, await broker.now())
            change = Change([("SET", key, dump(new))], guards=[(text, "GET", key)])
            if new is stored or await broker.transact(change):
                break
        self._declaration = new
        # Even with nothing new, so that a crash between two shards is made good.
        await asyncio.gather(*(self._announce(shard, new) for shard in broker.keys.shards))
        await broker.nats.tell(broker.subjects.bell(BELL))
        return new

    async def _stored(self) -> tuple[Declaration, str]:
        text = (await self._broker.redis.call("GET", self._broker.keys.declaration) or b"").decode()
        return msgspec.json.decode(text or "{}", type=Declaration), text

    async def _announce(self, shard: ShardKeys, declaration: Declaration) -> None:
        broker, since = self._broker, declaration.since
        named = {
            user
            for version in declaration.versions.values()
            for schedule in version.schedules
            for user in schedule.users or ()
            if broker.keys.of(Address(user)).shard is shard
            and schedule in declaration.of(user).schedules
        }
        mark = Change([("HSET", shard.state, "declared", since)])
        waking = mark + Change([("ZADD", shard.users, 0, user) for user in named])
        if named or await broker.redis.call("EXISTS", shard.users):
            waking += due.put(shard, timers.QUEUE, timers.member(SWEEP, ""), since)
        behind = at_most(shard.state, "declared", declaration.changed - 1)
        if not await broker.transact(waking + behind):
            await broker.transact(mark + at_most(shard.state, "declared", since - 1))


async def sweep(broker: Broker, item: DueItem, after: str) -> None:
    """Wake the next page of a shard's users, and leave an item for the page after it."""
    shard, now = item.shard, await broker.now()
    page = await broker.redis.call(
        "ZRANGE", shard.users, f"({after}", "+", "BYLEX", "LIMIT", 0, _SWEEP_PAGE
    )
    users = [user.decode() for user in page]
    members = [timers.member(Address(user), timers.WAKE) for user in users]
    if len(users) == _SWEEP_PAGE:
        members.append(timers.member(SWEEP, users[-1]))
    puts = [due.put(shard, timers.QUEUE, member, now, "LT") for member in members]
    writes = [write for put in puts for write in put.writes]
    done = due.remove(shard, timers.QUEUE, item.member)
    await broker.transact(done + Change(writes, rings=puts[0].rings if puts else ()))
