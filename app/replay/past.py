"""What the live servers hold of a user's past. All of it is only read."""

from dataclasses import dataclass
from typing import Self

from reveil.broker.broker import Broker
from reveil.broker.inboxes.inbox_stream import position_at, span
from reveil.broker.keys import UserKeys
from reveil.broker.memories import memory
from reveil.broker.queues import timers
from reveil.broker.state import requests
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import history, views
from reveil.config.journal import Opened, Prefix
from reveil.config.outbound import Outbound
from reveil.config.records import Profile, Request, Timer
from reveil.config.seams import ObjectStore
from reveil.operations.users import known
from reveil.replay.cues import Cue, read_cues
from reveil.replay.stories import Story, read_stories


@dataclass(frozen=True)
class Past:
    """A user's records, each oldest first, and their profile, timers and requests as they are now.

    Attributes:
        prefixes: Those of their sessions that are still kept, by version.
        forgotten: No version of a memory file is missing from this time on.
        trimmed: No event is missing from this time on.
    """

    broker: Broker
    keys: UserKeys
    now: int
    stories: list[Story]
    cues: list[Cue]
    outbound: list[Outbound]
    memory: memory.History
    prefixes: dict[str, Prefix]
    profile: Profile
    timers: dict[str, Timer]
    requests: list[Request]
    forgotten: int
    trimmed: int

    @classmethod
    async def read(cls, broker: Broker, user: str) -> Self:
        """Everything that retention has kept."""
        keys, redis, now = await known(broker, user), broker.redis, await broker.now()
        stories, versions = await read_stories(broker, user), await memory.history(redis, keys)
        sent: list[tuple[int, Outbound]] = [each async for each in history.said(broker, user)]
        sent += [each async for each in history.newest(broker, user)]
        definitions, view = Definitions(broker), await views.user(broker, keys)
        used = dict.fromkeys(opened_of(story).version for story in stories)
        return cls(
            broker=broker,
            keys=keys,
            now=now,
            stories=stories,
            cues=await read_cues(broker, user, stories, versions),
            outbound=[item for _, item in sorted(sent, key=lambda pair: pair[0])],
            memory=versions,
            prefixes={v: prefix for v in used if (prefix := await definitions.prefix(v))},
            profile=view.profile if view else Profile(),
            timers=await timers.get_all(redis, keys),
            requests=await requests.get_all(redis, keys),
            forgotten=int(await redis.call("HGET", keys.state, memory.FORGOTTEN) or 0),
            trimmed=await _trimmed(broker, now),
        )


class Overlay:
    """A scratch object store that can also read the live one, which journals refer to."""

    def __init__(self, live: ObjectStore, own: ObjectStore) -> None:
        self._live = live
        self._own = own

    async def get(self, user: str, ref: str) -> bytes | None:
        found = await self._own.get(user, ref)
        return await self._live.get(user, ref) if found is None else found

    async def put(self, user: str, data: bytes, *, keep: bool = False, label: str = "") -> str:
        return await self._own.put(user, data, keep=keep, label=label)

    async def delete(self, user: str, ref: str) -> None:
        await self._own.delete(user, ref)

    async def discard(self, user: str, label: str) -> None:
        await self._own.discard(user, label)

    async def erase(self, user: str) -> None:
        await self._own.erase(user)


def opened_of(story: Story) -> Opened:
    """The first entry of a run's session."""
    opened = story.session[0]
    assert isinstance(opened, Opened)
    return opened


async def _trimmed(broker: Broker, now: int) -> int:
    if (first := (await span(broker)).first) <= 1:
        return 0
    offset = await broker.clock_offset()
    position = await position_at(broker, first)
    return position.micros // 1000 + offset if position else now
