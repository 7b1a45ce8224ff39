"""Requests on NATS. nats-py's own cost three times the CPU, and a run makes several."""

import asyncio
from itertools import count

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg


class Replies:
    """One subscription for the replies to all of a connection's requests."""

    def __init__(self, client: Client, timeout: float) -> None:
        self._client = client
        self._timeout = timeout
        self._inbox = client.new_inbox()
        self._numbers = count()
        self._waiting: dict[str, asyncio.Future[bytes]] = {}

    async def subscribe(self) -> None:
        """Call it once, before the first request."""
        await self._client.subscribe(f"{self._inbox}.*", cb=self._receive)

    async def request(self, subject: str, body: bytes, headers: dict[str, str] | None) -> bytes:
        """The reply's body. It raises as nats-py's `request` does."""
        loop, reply = asyncio.get_running_loop(), f"{self._inbox}.{next(self._numbers)}"
        future: asyncio.Future[bytes] = loop.create_future()
        self._waiting[reply] = future
        timer = loop.call_later(self._timeout, _expire, future)
        try:
            await self._client.publish(subject, body, reply, headers)
            return await future
        finally:
            timer.cancel()
            del self._waiting[reply]

    async def _receive(self, message: Msg) -> None:
        if (future := self._waiting.get(message.subject)) is None or future.done():
            return
        if message.headers and message.headers.get("Status") == "503":
            future.set_exception(errors.NoRespondersError())
        else:
            future.set_result(message.data)


def _expire(future: "asyncio.Future[bytes]") -> None:
    if not future.done():
        future.set_exception(errors.TimeoutError())
