"""Bells: word of an item that is due before a queue's next poll. A lost one costs only time."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from nats.aio.msg import Msg

from reveil.broker.change import Ring
from reveil.broker.servers.nats import Nats
from reveil.broker.subjects import Subjects

Listener = Callable[[int, float], None]
"""Takes a shard's number, and the seconds until something is due there."""


class Bells:
    """Rings this process's own listener if it has one, else one of the others."""

    def __init__(self, nats: Nats, names: Subjects, poll_seconds: float) -> None:
        self._nats = nats
        self._names = names
        self._poll_seconds = poll_seconds
        self._listeners: dict[str, Listener] = {}

    async def ring(self, rings: Iterable[Ring], now: int) -> None:
        """Announce items that were just stored."""
        for ring in rings:
            seconds = max(0, ring.at - now) / 1000
            if seconds > self._poll_seconds:
                continue
            if listener := self._listeners.get(ring.queue):
                listener(ring.shard, seconds)
            else:
                await self._nats.tell(
                    self._names.bell(ring.queue), b"%d %f" % (ring.shard, seconds)
                )

    @asynccontextmanager
    async def listen(self, queue: str, listener: Listener) -> AsyncIterator[None]:
        """Hear a queue's bell."""

        def hear(message: Msg) -> None:
            shard, seconds = message.data.split()
            listener(int(shard), float(seconds))

        async with self._nats.hearing(self._names.bell(queue), hear, queue="bell"):
            self._listeners[queue] = listener
            try:
                yield
            finally:
                del self._listeners[queue]
