"""One try at sending a message, as the metrics and the traces see it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from reveil.broker.broker import Broker
from reveil.broker.watching import tracing
from reveil.config.outbound import Outbound


@contextmanager
def delivering(broker: Broker, channel: str, message: Outbound) -> Iterator[str]:
    """Gives the `traceparent` under which the receiver can go on; empty if tracing is off."""
    began, result = time.monotonic(), "error"
    try:
        if broker.tracer:
            with tracing.sending(broker.tracer, channel, message.traceparent) as span:
                span.set_attribute("messaging.message.id", message.id)
                yield tracing.traceparent_of(span)
        else:
            yield ""
        result = "ok"
    finally:
        broker.meter.time(("send_seconds", channel, result), time.monotonic() - began)
