"""Timers and schedules."""

import asyncio
from datetime import datetime
from typing import Literal

from msgspec import Struct

from reveil.broker.broker import Broker
from reveil.broker.queues import timers
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import indexes, views
from reveil.broker.watching.indexes import Mark
from reveil.config.errors import InvalidInputError, NotFoundError
from reveil.config.names import Address
from reveil.config.records import Fired, Timer
from reveil.config.schedule import Declaration, Schedule
from reveil.operations.pages import LIMIT, MAX_LIMIT, Page, Paging, Report, moment
from reveil.operations.users import known


class TimerInfo(Struct, frozen=True):
    """A user's timer, or the next firing of a declared schedule. `id` is its key or its name."""

    id: str
    user: str
    thread: str
    kind: Literal["timer", "schedule"]
    due: datetime
    cron: str
    timezone: str
    note: str


class Timers:
    """`client.timers`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def page(
        self, *, user: str | None = None, after: str | None = None, limit: int = LIMIT
    ) -> Page[TimerInfo]:
        """Timers and schedules, soonest first."""
        broker, paging = self._broker, Paging(after, limit)
        declaration = await Definitions(broker).in_force()
        if user is not None:
            stored = await timers.get_all(broker.redis, await known(broker, user))
            return paging.cut(
                (Mark(timer.due, key), _info(user, key, timer, declaration))
                for key, timer in stored.items()
            )

        async def load(mark: Mark) -> TimerInfo | None:
            address, key = timers.parse_member(mark.member)
            timer = await timers.get(broker.redis, broker.keys.of(address), key)
            if timer is None or timer.thread != address.thread:
                return None
            return _info(address.user, key, timer, declaration)

        return await paging.load(indexes.due(broker, paging.after, limit), load, indexes.is_armed)

    async def get(self, id: str, *, user: str) -> TimerInfo:
        """One timer, or else the schedule of that name."""
        broker = self._broker
        keys = await known(broker, user)
        for key in (timers.TIMER + id, timers.SCHEDULE + id):
            if timer := await timers.get(broker.redis, keys, key):
                return _info(user, key, timer, await Definitions(broker).in_force())
        raise NotFoundError(f'"{user}" has no timer {id[:80]!r}; see `reveil get timers`')

    async def delete(self, id: str, *, user: str) -> TimerInfo:
        """Cancel a timer. Unless a run has taken it already, it does not fire."""
        broker, key = self._broker, timers.TIMER + id
        keys = await known(broker, user)
        while (info := await self.get(id, user=user)).kind == "timer":
            if timer := await timers.get(broker.redis, keys, key):
                change = timers.disarm(keys, key, timer.thread) + timers.still(keys, key, timer)
                if await broker.transact(change):
                    return info
        raise InvalidInputError(
            f'"{id}" is a declared schedule; switch it off with the event '
            f'{{"kind": "profile", "schedules": {{"{id}": false}}}}'
        )

    async def trigger(self, name: str, *, user: str) -> None:
        """Fire a declared schedule for a user now. Its next firing stays as it is."""
        await known(self._broker, user)
        if not await self._fire(await self._schedule(name), user, await self._broker.now()):
            raise InvalidInputError(f'schedule "{name}" is switched off or not meant for "{user}"')

    async def trigger_all(self, name: str, *, report: Report | None = None) -> int:
        """Fire a declared schedule now for all who have it switched on. Returns how many."""
        broker, schedule = self._broker, await self._schedule(name)
        fired, after = 0, None
        while True:
            paging, now = Paging(after, MAX_LIMIT), await broker.now()
            users = indexes.users(broker, paging.after, paging.limit)
            page = await paging.take((mark, mark.member) async for mark in users)
            fired += sum(await asyncio.gather(*(self._fire(schedule, u, now) for u in page.items)))
            if report:
                report(fired)
            if (after := page.next) is None:
                return fired

    async def _schedule(self, name: str) -> Schedule:
        declared = (await Definitions(self._broker).in_force()).schedules
        if schedule := next((each for each in declared if each.name == name), None):
            return schedule
        names = ", ".join(each.name for each in declared) or "none"
        raise NotFoundError(f"there is no schedule {name[:80]!r}; the agent declares {names}")

    async def _fire(self, schedule: Schedule, user: str, now: int) -> bool:
        keys, name = self._broker.keys.of(Address(user)), schedule.name
        view = await views.user(self._broker, keys)
        if not view or name in view.profile.schedules_off:
            return False
        if name not in (await Definitions(self._broker).in_force()).offered(
            user, view.profile.plan
        ):
            return False
        fired = Fired(timers.SCHEDULE + name, schedule.task, now, not schedule.quiet)
        parcel = timers.post(keys, "", fired.key, timers.Parcel(fired), now)
        return await self._broker.transact(parcel)


def _info(user: str, key: str, timer: Timer, declaration: Declaration) -> TimerInfo:
    prefix, _, id = key.partition(":")
    declared = f"{prefix}:" == timers.SCHEDULE
    schedule = next((s for s in declaration.schedules if declared and s.name == id), None)
    return TimerInfo(
        id=id,
        user=user,
        thread=timer.thread,
        kind="schedule" if declared else "timer",
        due=moment(timer.due),
        cron=timer.cron,
        timezone=timer.zone,
        note=schedule.task if schedule else timer.note,
    )
