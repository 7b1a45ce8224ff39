"""Storing an event that comes from outside the runtime."""

import uuid
from collections.abc import Mapping
from typing import Any

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.watching import tracing
from reveil.config.errors import InvalidInputError
from reveil.config.events import Due, Posted, decode_event
from reveil.config.names import JOB_THREAD, Address, check_address


def open_address(user: str, thread: str = "") -> Address:
    """An inbox that the gateway may write to, which a job's is not."""
    address = check_address(user, thread)
    if thread and thread.startswith(JOB_THREAD):
        raise InvalidInputError(f'threads that start with "{JOB_THREAD}" are the runtime\'s own')
    return address


async def publish(broker: Broker, address: Address, event: Mapping[str, Any]) -> str:
    """Check an event, store it, and return its id.

    An event with no id is given one, so that a publish that is retried is taken once.
    """
    id = event.get("id")
    id = uuid.uuid4().hex if id in (None, "") else id
    try:
        body = msgspec.json.encode({**event, "id": id})
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"the event cannot be written as JSON: {error}") from None
    if isinstance(decode_event(body), Due | Posted):
        raise InvalidInputError('events of the kinds "due" and "posted" are the runtime\'s own')
    subject = broker.subjects.inbox(address)
    if broker.tracer:
        with tracing.sending(broker.tracer, "inbox") as span:
            await broker.nats.publish(subject, body, trace=tracing.traceparent_of(span))
    else:
        await broker.nats.publish(subject, body)
    return str(id)
