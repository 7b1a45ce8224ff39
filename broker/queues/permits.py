"""A channel's limits, held across processes.

A receiver counts arrivals, and all that a sender knows of an arrival is that it falls within the
call. So a permit is in use from before a call until one window after its end, however slow it is.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from math import ceil
from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.servers.scripts import Script
from reveil.config.limits import Rate

PATIENCE = 5.0
"""A send that has to wait longer than this goes back to the queue."""

# Short, since a dispatcher that dies keeps its permits for so long. A slow send renews it.
_LEASE_MS = 2000
_TAKE = Script("permit")
_GIVE_BACK = Script("permit_back")
_IN_QUEUE, _AT_HAND, _AT_FRONT = range(3)


class _Limit(NamedTuple):
    key: str
    permits: int
    window: int
    whole_channel: bool


class Permits:
    """One process's way to the limits of one channel."""

    def __init__(self, broker: Broker, channel: str, rate: Rate | None) -> None:
        self._broker = broker
        self._channel = channel
        self._whole = [_limit(broker.keys.pace(channel), rate, True)] if rate else []
        self._front = asyncio.Lock()

    @asynccontextmanager
    async def hold(self, places: Mapping[str, Rate]) -> AsyncIterator[float]:
        """Yields 0 if a send may be made in the block, or else the seconds until the next try."""
        key = self._broker.keys.place_pace
        limits = [_limit(key(self._channel, name), rate, False) for name, rate in places.items()]
        limits += self._whole
        if not limits:
            yield 0
            return
        ticket = os.urandom(8).hex()
        if wait := await self._wait(ticket, limits):
            yield wait
            return
        renewing = asyncio.create_task(self._renew(ticket, limits))
        try:
            yield 0
        finally:
            renewing.cancel()
            # Not awaited, so that it goes to Redis with the progress and a stop is not held up.
            self._run(_GIVE_BACK, ticket, limits).add_done_callback(_drop_failure)

    async def _renew(self, ticket: str, limits: list[_Limit]) -> None:
        while True:
            await asyncio.sleep(_LEASE_MS / 2000)
            self._run(_TAKE, ticket, limits).add_done_callback(_drop_failure)

    async def _wait(self, ticket: str, limits: list[_Limit]) -> float:
        wait, where = await self._take(ticket, limits)
        while where != _IN_QUEUE:
            if where == _AT_HAND:
                await asyncio.sleep(wait)
                wait, where = await self._take(ticket, limits)
            else:
                wait, where = await self._take_in_turn(ticket, limits)
        return wait

    async def _take_in_turn(self, ticket: str, limits: list[_Limit]) -> tuple[float, int]:
        async with self._front:  # or every waiting send would ask for every permit
            while True:
                wait, where = await self._take(ticket, limits)
                if where != _AT_FRONT:
                    return wait, where
                await asyncio.sleep(wait)

    async def _take(self, ticket: str, limits: list[_Limit]) -> tuple[float, int]:
        wait, where = await self._run(_TAKE, ticket, limits)
        return wait / 1000, where if wait <= PATIENCE * 1000 else _IN_QUEUE

    def _run(
        self, script: Script, ticket: str, limits: list[_Limit]
    ) -> "asyncio.Future[list[int]]":
        clock = self._broker.keys.clock
        return self._broker.redis.run(script, clock, clock, ticket, _LEASE_MS, limits)


def _limit(key: str, rate: Rate, whole_channel: bool) -> _Limit:
    return _Limit(key, rate.count, ceil(rate.seconds * 1000), whole_channel)


def _drop_failure(call: "asyncio.Future[list[int]]") -> None:
    """A permit that was not given back is free when its lease ends."""
    if not call.cancelled():
        call.exception()
