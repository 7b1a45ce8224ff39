"""Looking after the inbox stream (its floors, its batons and its size) and the stored figures."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reveil.actors.tasks import background
from reveil.broker.broker import Broker
from reveil.broker.inboxes import floors, rescue, retention, rewinds
from reveil.broker.keys import SHARDS
from reveil.broker.servers.nats import JetStreamError
from reveil.broker.state import figures


@asynccontextmanager
async def upkeep(broker: Broker) -> AsyncIterator[None]:
    """Do the chores while the block lasts. Any number of processes may, at once."""
    settings = broker.settings
    checked_to = [0] * SHARDS

    async def keep_floors() -> None:
        await asyncio.sleep(settings.beat_seconds / 2)
        try:
            await floors.raise_floors(broker)
        except JetStreamError as error:
            if not error.not_found:
                raise
            await rewinds.check(broker)

    async def check_stream() -> None:
        await asyncio.sleep(settings.takeover_seconds)
        await rewinds.check(broker)
        checked_to[:] = await asyncio.gather(
            *(rescue.check_batons(broker, s, checked_to[s.number]) for s in broker.keys.shards)
        )

    async def trim() -> None:
        await asyncio.sleep(settings.beat_seconds)
        while await retention.trim(broker):
            pass

    async def trim_figures() -> None:
        await figures.trim(broker)
        await asyncio.sleep(figures.HOUR_MS / 1000)

    async with (
        background(keep_floors),
        background(check_stream),
        background(trim),
        background(trim_figures),
    ):
        yield
