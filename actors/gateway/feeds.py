"""The open feeds of one process: what is stored for a user, and what their runs are doing."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct
from nats.aio.msg import Msg

from reveil.actors.gateway.asgi import RefusedError
from reveil.broker.broker import Broker
from reveil.broker.queues import outbox
from reveil.broker.state import presence
from reveil.broker.watching.tail import Tail
from reveil.config.errors import UnavailableError
from reveil.config.live import Live
from reveil.config.outbound import Outbound

# For a reader who falls further behind, the oldest pieces go. The message still comes whole.
_MOST_LIVE = 256

_decode_live = msgspec.json.Decoder(Live).decode


class Gap(Struct, frozen=True, tag_field="kind", tag="gap"):
    """The stream no longer reaches back to where the reader was, so something may be missing."""


class Entry(NamedTuple):
    """What a feed gives. `after` is where to go on from; an entry with no item is a keep-alive."""

    after: int | None
    item: Outbound | Live | Gap | None = None


class Feed:
    """One reader. It holds a place in the stream, and no stored messages."""

    def __init__(self, broker: Broker, user: str, tail: Tail) -> None:
        self.mark = presence.Mark(broker, user)
        self._broker = broker
        self._subject = broker.subjects.everything_out(user)
        self._tail = tail
        self._bell = asyncio.Event()
        self._live: deque[bytes] = deque(maxlen=_MOST_LIVE)
        self._news = 0
        self._after = 0
        self._gap = self._ended = False

    async def start(self, after: int | None) -> None:
        """Take a place: after a sequence, or by default at the stream's end."""
        stream = self._broker.subjects.outbox_stream
        state = await self._broker.nats.state(stream)
        first, last = state["first_seq"], state["last_seq"]
        self._gap = bool(after and not first - 1 <= after <= last)
        self._after = last if after is None else 0 if self._gap else after
        self._news = self._after + 1

    def stored(self, sequence: int) -> None:
        self._news = self._news or sequence
        self._bell.set()

    def heard(self, message: Msg) -> None:
        self._live.append(message.data)
        self._bell.set()

    def end(self) -> None:
        self._ended = True
        self._bell.set()

    async def entries(self) -> AsyncIterator[Entry]:
        """Goes on until the feed is ended."""
        quiet, marked = 2 * self._broker.settings.takeover_seconds, time.monotonic()
        yield Entry(self._after, Gap() if self._gap else None)
        while not self._ended:
            self._bell.clear()
            while self._live:
                with suppress(msgspec.DecodeError):  # from a newer worker
                    yield Entry(None, _decode_live(self._live.popleft()))
            if self._news:
                async for entry in self._catch_up():
                    yield entry
            try:
                async with asyncio.timeout(quiet):
                    await self._bell.wait()
            except TimeoutError:
                # The reader's place moves on with the stream, or retention would pass it.
                if not self._news:
                    self._after = max(self._after, self._tail.position)
                yield Entry(self._after)
            if time.monotonic() - marked > presence.LIFE_SECONDS / 2:
                marked = time.monotonic()
                await self.mark.set()

    async def _catch_up(self) -> AsyncIterator[Entry]:
        nats, stream = self._broker.nats, self._broker.subjects.outbox_stream
        # Nothing of the user's lies between the last read and the first news since.
        self._after, self._news = max(self._after, self._news - 1), 0
        async for stored in nats.read_on(stream, self._subject, self._after):
            self._after = stored.seq
            yield Entry(stored.seq, outbox.decode(stored.data))


class Feeds:
    """Opens feeds. The stream is followed from the first one on."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._open: dict[str, list[Feed]] = {}
        self._tail: Tail | None = None
        self._wanted = asyncio.Event()

    @asynccontextmanager
    async def open(self, user: str, after: int | None) -> AsyncIterator[Feed]:
        """Nothing is missed from the moment the block is entered."""
        broker, most = self._broker, self._broker.settings.user_feeds
        feed = Feed(broker, user, await self._running_tail())
        if len(theirs := self._open.setdefault(user, [])) >= most:
            cause = f"a user has at most {most} open feeds; close one"
            raise RefusedError(429, cause, {"retry-after": "5"})
        theirs.append(feed)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._close, user, feed)
            live = broker.nats.hearing(broker.subjects.live(user), feed.heard)
            await stack.enter_async_context(live)
            await asyncio.gather(feed.start(after), feed.mark.set())
            yield feed

    async def _close(self, user: str, feed: Feed) -> None:
        self._open[user].remove(feed)
        if not self._open[user]:
            del self._open[user]
        with suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(self._broker.settings.beat_seconds):
                await feed.mark.clear()

    async def _running_tail(self) -> Tail:
        if self._tail is None:
            last = await self._last_sequence()
            self._tail = self._tail or Tail(self._broker, last, self._stored)
            self._wanted.set()
        return self._tail

    async def follow(self) -> None:
        """Tell the feeds of their news. Repeat this in the background."""
        await self._wanted.wait()
        tail = await self._running_tail()
        if (last := await self._last_sequence()) < tail.position:
            # The stream has gone back. Readers come again, and are told of the gap.
            tail.position = last
            self.end_all()
        await tail.follow()

    def _stored(self, user: str, sequence: int) -> None:
        for feed in self._open.get(user, ()):
            feed.stored(sequence)

    def end_all(self) -> None:
        """Their readers come again, to this gateway or another."""
        for feeds in self._open.values():
            for feed in feeds:
                feed.end()

    async def _last_sequence(self) -> int:
        return await self._broker.nats.last_sequence(self._broker.subjects.outbox_stream)
