"""Expiry of a bucket's objects. JetStream does its own, but a bucket keeps all by default."""

import asyncio

from reveil.broker.broker import Broker
from reveil.broker.servers import scripts
from reveil.broker.storage.bucket import BucketObjects
from reveil.config.settings import DAY


async def expire_objects(broker: Broker, objects: BucketObjects) -> None:
    """One round: sweep the bucket if no process has lately, and wait for the next turn."""
    retention, keys = broker.settings.retention_seconds, broker.keys
    window = round(min(DAY, retention / 4) * 1000)
    # No channel's name starts with an underscore.
    wait = await broker.redis.run(scripts.PACE, keys.pace("_expiry"), keys.clock, 1, window, 0)
    if not wait:
        # Redis's time, without a test's offset: one process with a fast clock would sweep early.
        seconds, _ = await broker.redis.call("TIME")
        await objects.expire(round((seconds - retention) * 1000))
    await asyncio.sleep((wait or window) / 1000)
