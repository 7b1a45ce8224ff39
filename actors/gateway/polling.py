"""Asking a service for its news, in one process at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from reveil.actors.gateway.inlet import SourceInlet
from reveil.actors.tasks import background
from reveil.broker.broker import Broker
from reveil.broker.servers.retries import backoff
from reveil.broker.state.sources import Lease
from reveil.config.calling import cause_of
from reveil.config.errors import PostponeError, UnavailableError
from reveil.config.sources import Poller

log = structlog.get_logger()

_LONGEST_PAUSE = 60


@asynccontextmanager
async def polling(poller: Poller, broker: Broker) -> AsyncIterator[None]:
    """Poll whenever this process has the lease."""
    turns = _Turns(poller, broker)
    try:
        async with background(turns.take):
            yield
    finally:
        with suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(broker.settings.beat_seconds):
                await turns.lease.release()


class _Turns:
    def __init__(self, poller: Poller, broker: Broker) -> None:
        self.lease = Lease(broker, poller.name)
        self._poller = poller
        self._settings = broker.settings
        self._inlet = SourceInlet(broker, poller.name, self.lease)
        self._failures = 0

    async def take(self) -> None:
        if await self.lease.take():
            async with background(self._poll):
                await self._hold()
        await asyncio.sleep(self._settings.beat_seconds)

    async def _hold(self) -> None:
        """Returns when the lease is lost, or before it could lapse unnoticed."""
        beat = self._settings.beat_seconds
        with suppress(TimeoutError):
            while True:
                await asyncio.sleep(beat)
                async with asyncio.timeout(self._settings.takeover_seconds - 2 * beat):
                    if not await self.lease.renew():
                        return

    async def _poll(self) -> None:
        try:
            pause = await self._poller.poll(self._inlet)
            self._failures = 0
        except Exception as error:
            self._failures += 1
            asked = error.seconds if isinstance(error, PostponeError) else None
            pause = asked or backoff(self._failures, first=0.5, most=_LONGEST_PAUSE)
            cause = cause_of(error)
            log.warning("poll.failed", source=self._poller.name, cause=cause, pause=round(pause, 1))
        await asyncio.sleep(pause)
