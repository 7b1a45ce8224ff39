"""When a provider tells one run to wait, every run on every worker does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from nats.aio.msg import Msg

from reveil.broker.broker import Broker
from reveil.broker.state import alarms
from reveil.config.alarm import Alarm

_YEAR_MS = 365 * 86_400_000


class Pauses:
    """Word spreads over NATS. A worker that misses it learns from its own next call."""

    def __init__(self, broker: Broker, alarm: Alarm | None) -> None:
        self._broker = broker
        self._alarm = alarm
        self._subject = broker.subjects.bell("model-pause")
        self._until: dict[str, int] = {}
        self._working: dict[str, int] = {}

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[Self]:
        """Hear of other workers' pauses."""

        def hear(message: Msg) -> None:
            until, model = message.data.decode().split(" ", 1)
            self._until[model] = max(self.until(model), int(until))
            self._working.pop(model, None)

        async with self._broker.nats.hearing(self._subject, hear):
            yield self

    def until(self, model: str) -> int:
        """When a model may be called again."""
        return self._until.get(model, 0)

    def last_reply(self, model: str) -> int:
        """When a model last answered a run of this worker; 0 if not since its last pause."""
        return self._working.get(model, 0)

    async def pause(self, model: str, until: int) -> None:
        """Have no one call a model before a time."""
        if until > self.until(model):
            self._until[model] = until
            await self._broker.nats.tell(self._subject, f"{until} {model}".encode())

    async def refused(self, model: str, cause: str) -> None:
        """The account is at fault: one alarm, until the model has worked again."""
        self._working.pop(model, None)
        text = f"all work on {model} waits, because {cause}"
        await alarms.sound(self._broker, self._alarm, f"model {model}", text, _YEAR_MS)

    async def replied(self, model: str, now: int) -> None:
        """A model has answered."""
        first = model not in self._working
        self._working[model] = now
        if first:
            await alarms.clear(self._broker, self._alarm, f"model {model}")
