"""Pulling deliveries from the shared consumer, no more than a worker has room for."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import structlog
from nats import errors
from nats.aio.msg import Msg

from reveil.broker.broker import Broker
from reveil.broker.inboxes import rewinds
from reveil.broker.servers.nats import Nats, Position
from reveil.config.errors import UnavailableError

log = structlog.get_logger()

# Deliveries for one inbox share a wake, and so cost little: a flood is pulled in larger parts.
_WAKES_IN_PULL = 48
_MOST_IN_PULL = 256


class Delivery:
    """One event, as JetStream offers it. Acks are unconfirmed: a lost one means a redelivery.

    Attributes:
        number: The consumer's count of its deliveries, with this one.
        is_first: The consumer has not offered this event before.
    """

    __slots__ = ("_headers", "_nats", "_reply", "body", "is_first", "number", "position", "subject")

    def __init__(self, nats: Nats, message: Msg) -> None:
        self._nats = nats
        self._reply = message.reply
        self._headers = message.headers
        self.subject = message.subject
        self.body = message.data
        tokens = message.reply.split(".")
        at = 5 if len(tokens) == 9 else 7  # the longer form names a domain and an account
        self.position = Position(int(tokens[at]), int(tokens[at + 2]) // 1000)
        self.number = int(tokens[at + 1])
        self.is_first = tokens[at - 1] == "1"

    @property
    def headers(self) -> bytes:
        """As the stream stores them."""
        pairs = self._headers.items() if self._headers else ()
        return "".join([f"\r\n{name}: {value}" for name, value in pairs]).encode()

    async def ack(self) -> None:
        """It needs no further delivery."""
        await self._nats.tell(self._reply)

    async def keep(self) -> None:
        """Work on it goes on."""
        await self._nats.tell(self._reply, b"+WPI")

    async def give_back(self) -> None:
        """Another worker should have it at once."""
        await self._nats.tell(self._reply, b"-NAK")


class Puller:
    """Hands each delivery on as it arrives, so that none waits unseen while its time runs out.

    After any sign that the stream or the consumer is not what it was, it first checks for a rewind.
    """

    def __init__(self, broker: Broker, take: Callable[[Delivery], None]) -> None:
        self._broker = broker
        self._take = take
        self._inbox = broker.nats.client.new_inbox()
        self._pulls = 0
        self._wanted = 0
        self._subjects: list[str] = []
        self._over = asyncio.Event()
        self._number = 0
        self._checked_at_reconnects: int | None = None
        self._checking = asyncio.Lock()

    @asynccontextmanager
    async def subscribed(self) -> AsyncIterator[None]:
        """On leaving, deliveries already on their way are still handed on."""
        client = self._broker.nats.client
        subscription = await client.subscribe(f"{self._inbox}.*", cb=self._receive)
        try:
            yield
        finally:
            with suppress(errors.Error, TimeoutError):
                async with asyncio.timeout(1):
                    await subscription.drain()  # type: ignore[no-untyped-call]

    async def pull(self, room: int) -> int:
        """Ask for up to `room` deliveries, and count them once they came or a beat has passed."""
        await self._check_stream()
        names, beat = self._broker.subjects, self._broker.settings.beat_seconds
        self._pulls += 1
        last, self._subjects = self._subjects or [""], []
        size = _WAKES_IN_PULL * len(last) // len(set(last))
        self._wanted = wanted = min(room, size, _MOST_IN_PULL)
        self._over.clear()
        await self._broker.nats.tell(
            f"$JS.API.CONSUMER.MSG.NEXT.{names.inbox_stream}.{names.consumer}",
            b'{"batch":%d,"expires":%d}' % (wanted, beat * 1e9),
            f"{self._inbox}.{self._pulls}",
        )
        try:
            async with asyncio.timeout(beat * 1.25):
                await self._over.wait()
        except TimeoutError:
            if self._wanted == wanted:  # it did not even expire, so it may have had no consumer
                self._checked_at_reconnects = None
        return len(self._subjects)

    async def _receive(self, message: Msg) -> None:
        if message.reply:
            await self._hand_on(Delivery(self._broker.nats, message))
            self._subjects.append(message.subject)
            self._wanted -= 1
            if self._wanted <= 0:
                self._over.set()
        elif message.subject.endswith(f".{self._pulls}") and _is_expiry(message):
            self._over.set()

    async def _hand_on(self, delivery: Delivery) -> None:
        if delivery.number <= self._number:
            self._checked_at_reconnects = None
        self._number = delivery.number
        try:
            await self._check_stream()
        except UnavailableError as error:  # the delivery comes again
            log.error("server.refused", cause=str(error))
        else:
            self._take(delivery)

    async def _check_stream(self) -> None:
        stats = self._broker.nats.client.stats
        while self._checked_at_reconnects != stats["reconnects"]:
            async with self._checking:
                if self._checked_at_reconnects != (reconnects := stats["reconnects"]):
                    await rewinds.check(self._broker)
                    self._checked_at_reconnects = reconnects


def _is_expiry(status: Msg) -> bool:
    return (status.headers or {}).get("Status") == "408"
