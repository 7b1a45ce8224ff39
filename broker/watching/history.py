"""Run history: the announcements in the outbox stream, which can only be read forwards."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from reveil.broker.batches import batches
from reveil.broker.broker import Broker
from reveil.broker.queues.outbox import decode
from reveil.broker.servers.nats import Stored
from reveil.config.outbound import OutboundMessage, OutboundRequest, RunEnded

SEARCHED = 100_000
"""How many messages are read for a run whose user is not known."""

_BATCH = 128
# Read as well before a run's start, since the clocks of NATS and Redis can differ.
_SEARCHED_BEFORE = 5_000


async def newest(
    broker: Broker, user: str | None, before: int | None = None
) -> AsyncIterator[tuple[int, RunEnded]]:
    """Ended runs with their sequences, newest first: one user's, or everyone's."""
    first, last = await _bounds(broker)
    end = min(before or last + 1, last + 1)
    if user is None:
        found = _announcements(broker, range(end - 1, first - 1, -1))
    else:
        found = _backwards(broker, broker.subjects.runs(user), first, end)
    async for stored in found:
        if isinstance(run := decode(stored.data), RunEnded):
            yield stored.seq, run


async def said(
    broker: Broker, user: str, before: int | None = None
) -> AsyncIterator[tuple[int, OutboundMessage | OutboundRequest]]:
    """What was sent to a user on any channel, with its sequences, newest first."""
    first, last = await _bounds(broker)
    end = min(before or last + 1, last + 1)
    # For a wildcard NATS 2.9 would read everyone's messages, with its publishers held up.
    subjects = broker.subjects.outbox(user), broker.subjects.sent(user)
    readers = [_backwards(broker, subject, first, end) for subject in subjects]
    heads = {reader: head for reader in readers if (head := await anext(reader, None))}
    while heads:
        stored = heads.pop(reader := max(heads, key=lambda each: heads[each].seq))
        if not isinstance(item := decode(stored.data), RunEnded):
            yield stored.seq, item
        if head := await anext(reader, None):
            heads[reader] = head


async def find(broker: Broker, id: str, began: int, user: str | None) -> RunEnded | None:
    """A run's announcement, looked for from the time at which the run began."""
    first, last = await _bounds(broker)
    offset = await broker.clock_offset()
    start = await _sequence_at(broker, (began - offset) * 1000, first, last + 1)
    earliest = max(first, start - _SEARCHED_BEFORE)
    if user is None:
        searches = [
            _announcements(broker, range(start, min(last + 1, start + SEARCHED))),
            _announcements(broker, range(start - 1, earliest - 1, -1)),
        ]
    else:
        subject = broker.subjects.runs(user)
        forwards = broker.nats.read_on(broker.subjects.outbox_stream, subject, start - 1)
        searches = [forwards, _backwards(broker, subject, first, start)]
    for search in searches:
        async for stored in search:
            if isinstance(run := decode(stored.data), RunEnded) and run.id == id:
                return run
    return None


async def _bounds(broker: Broker) -> tuple[int, int]:
    state = await broker.nats.state(broker.subjects.outbox_stream)
    return max(1, state["first_seq"]), state["last_seq"]


async def _announcements(broker: Broker, sequences: Iterable[int]) -> AsyncIterator[Stored]:
    stream, runs = broker.subjects.outbox_stream, broker.subjects.runs("")
    for batch in batches(sequences, _BATCH):
        for stored in await asyncio.gather(*(broker.nats.read(stream, seq) for seq in batch)):
            if stored and stored.subject.startswith(runs):
                yield stored


async def _backwards(broker: Broker, subject: str, first: int, end: int) -> AsyncIterator[Stored]:
    """Windows grow from the end, so that a recent message costs no scan of the old ones."""
    latest = await broker.nats.read_last(broker.subjects.outbox_stream, subject)
    if latest is None:
        return
    if first <= latest.seq < end:
        yield latest
        end = latest.seq
    oldest = await broker.nats.read(broker.subjects.outbox_stream, first, subject)
    first, width = oldest.seq if oldest else end, _BATCH
    while end > first:
        start = max(first, end - width)
        async for stored in _halving(broker, subject, start, end):
            yield stored
        end, width = start, width * 4


async def _halving(broker: Broker, subject: str, start: int, end: int) -> AsyncIterator[Stored]:
    """A window's later half goes first, so that a burst in it is not read whole for a few."""
    stream = broker.subjects.outbox_stream
    oldest = await broker.nats.read(stream, start, subject) if start < end else None
    if oldest is None or oldest.seq >= end:
        return
    middle = (oldest.seq + 1 + end) // 2
    for half in ((middle, end), (oldest.seq + 1, middle)):
        async for stored in _halving(broker, subject, *half):
            yield stored
    yield oldest


async def _sequence_at(broker: Broker, micros: int, low: int, high: int) -> int:
    """The first sequence that was stored at or after a time."""
    stream, anything = broker.subjects.outbox_stream, broker.subjects.everything_out(">")
    while low < high:
        middle = (low + high) // 2
        stored = await broker.nats.read(stream, middle)
        stored = stored or await broker.nats.read(stream, middle, anything)
        if stored and stored.position.micros < micros:
            low = stored.seq + 1
        else:
            high = middle
    return low
