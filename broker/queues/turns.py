"""Chores that one process is enough for. They stay safe if two do them: a turn only saves work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reveil.broker.broker import Broker
from reveil.broker.change import Change


@asynccontextmanager
async def turn(broker: Broker, chore: str) -> AsyncIterator[bool]:
    """Whether the chore is this process's. A turn ends with the block, or after one takeover."""
    key, lease = broker.keys.turn(chore), broker.settings.takeover_ms
    # As a script, since a full Redis would refuse a plain SET.
    mine = await broker.transact(Change([("SET", key, 1, "PX", lease)], [(0, "EXISTS", key)]))
    yield mine
    if mine:
        await broker.transact(Change([("DEL", key)]))
