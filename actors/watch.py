"""The watch for work that no one is there to do. The dispatcher keeps it, since it can tell."""

import asyncio

from reveil.broker.broker import Broker
from reveil.broker.queues import reviews, timers
from reveil.broker.state import alarms
from reveil.config.alarm import Alarm


class Watch:
    """Raises an alarm when timers, events or reviews have stood still for too long."""

    def __init__(self, broker: Broker, alarm: Alarm) -> None:
        self._broker = broker
        self._alarm = alarm
        self._last_moved: dict[str, tuple[object, int]] = {}

    async def look(self) -> None:
        """One round."""
        broker = self._broker
        await asyncio.sleep(broker.settings.beat_seconds)
        now, progress = await broker.now(), await broker.progress()
        earliest = await timers.earliest(broker)
        await self._note("timer", earliest if earliest and earliest < now else None, now)
        await self._note("agent", progress.delivered if progress.waiting else None, now)
        if (
            waited := now - (await reviews.oldest(broker) or now)
        ) > self._alarm.late_seconds * 1000:
            text = f"a user has waited {waited // 60_000} minutes; see `reveil get reviews`"
            await alarms.sound(broker, self._alarm, "reviews", text)

    async def _note(self, role: str, stuck_at: object, now: int) -> None:
        """Measured from when it was first seen, so that a restart after an outage is no alarm."""
        mark, since = self._last_moved.get(role, (None, now))
        if stuck_at is None or stuck_at != mark:
            self._last_moved[role] = stuck_at, now
        elif now - since > self._alarm.late_seconds * 1000:
            text = f"work has waited {(now - since) // 60_000} minutes; is the {role} role running?"
            await alarms.sound(self._broker, self._alarm, f"role {role}", text)
