"""The inbox stream as a whole, whoever its events are for."""

from typing import NamedTuple

from reveil.broker.broker import Broker
from reveil.broker.servers.nats import Position


class Span(NamedTuple):
    """The first and last sequence. In an empty stream, the first is the one still to come."""

    first: int
    last: int


async def span(broker: Broker) -> Span:
    """The sequences that the stream holds now."""
    state = await broker.nats.state(broker.subjects.inbox_stream)
    return Span(
        state["first_seq"] if state["messages"] else state["last_seq"] + 1, state["last_seq"]
    )


async def position_at(broker: Broker, sequence: int) -> Position | None:
    """The position of the event with this sequence, if there is one."""
    stored = await broker.nats.read(broker.subjects.inbox_stream, sequence)
    return stored.position if stored else None


async def last_until(broker: Broker, micros: int, within: Span) -> Position | None:
    """The last event of a span that was stored at this time or before."""
    (low, high), found = within, None
    while low <= high:
        middle = (low + high + 1) // 2
        stored = await broker.nats.read(broker.subjects.inbox_stream, middle, ">")
        if stored and stored.seq <= high and stored.position.micros <= micros:
            low, found = stored.seq + 1, stored.position
        else:
            high = middle - 1
    return found
