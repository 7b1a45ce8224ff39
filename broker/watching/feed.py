"""Following what leaves for a user on the default channel, with no consumer.

The stream is the truth, and is read by sequence. A plain subscription only says when to look.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from reveil.broker.broker import Broker
from reveil.broker.queues.outbox import decode
from reveil.config.outbound import Outbound

# A subscriber can hear of a message just before the stream has stored it.
_FIRST_PAUSE = 0.002


@asynccontextmanager
async def follow(
    broker: Broker, user: str, *, after: int | None = None
) -> AsyncIterator[AsyncIterator[tuple[int, Outbound]]]:
    """Messages, requests and ended runs with their sequences, in order and with no gap.

    It starts after a sequence, or by default now. `user` may be ">", for everyone.
    """
    names, bell = broker.subjects, asyncio.Event()
    async with AsyncExitStack() as stack:
        for subject in (names.outbox(user), names.sent(user), names.runs(user)):
            await stack.enter_async_context(broker.nats.hearing(subject, lambda _: bell.set()))
        start = await broker.nats.last_sequence(names.outbox_stream) if after is None else after
        yield _read(broker, names.everything_out(user), start, bell)


async def _read(
    broker: Broker, subject: str, after: int, bell: asyncio.Event
) -> AsyncIterator[tuple[int, Outbound]]:
    stream, longest = broker.subjects.outbox_stream, broker.settings.takeover_seconds
    pause = _FIRST_PAUSE
    while True:
        bell.clear()
        # A quiet feed moves on with the stream, or each look would scan more of it.
        passed = await broker.nats.last_sequence(stream) if pause >= longest else 0
        async for stored in broker.nats.read_on(stream, subject, after):
            after = stored.seq
            yield after, decode(stored.data)
        after = max(after, passed)
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await bell.wait()
        pause = _FIRST_PAUSE if bell.is_set() else min(pause * 4, longest)
