"""OpenTelemetry: finding a tracer, and carrying a trace as a W3C `traceparent`."""

import asyncio
import os
import re
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from reveil.config.errors import ConfigError
from reveil.config.extras import require_extra

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

HEADER = "traceparent"

_FLUSH_SECONDS = 1.5
_W3C = TraceContextTextMapPropagator()
_IN_NATS_HEADERS = re.compile(rb"\ntraceparent:([^\r\n]*)", re.IGNORECASE)


@asynccontextmanager
async def find_tracer() -> AsyncIterator[Tracer | None]:
    """The application's own, or one that the OTEL_* variables ask for; None if tracing is off."""
    given = trace.get_tracer_provider()
    if not isinstance(given, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        yield given.get_tracer("reveil")
    elif _is_asked_for():
        # Not the global one: that can be set only once, and other libraries' spans may hold text.
        provider = _exporting()
        try:
            yield provider.get_tracer("reveil")
        finally:
            # In a daemon thread, or the retries of a collector that is down would hold up the exit.
            (flush := threading.Thread(target=provider.shutdown, daemon=True)).start()
            await asyncio.to_thread(flush.join, _FLUSH_SECONDS)
    else:
        yield None


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(f"OTEL_{n}", "").strip().lower() for n in names)), "")


def _is_asked_for() -> bool:
    if _variable("SDK_DISABLED") == "true" or _variable("TRACES_EXPORTER") == "none":
        return False
    endpoints = "EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"
    return bool(_variable("TRACES_EXPORTER", *endpoints))


def _exporting() -> "TracerProvider":
    exporter = _variable("TRACES_EXPORTER")
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if exporter not in ("", "otlp") or protocol not in ("", "http/protobuf"):
        raise ConfigError(
            "traces leave by OTLP over HTTP; set OTEL_TRACES_EXPORTER=otlp and "
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, or set OTEL_TRACES_EXPORTER=none"
        )
    for module in ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http"):
        require_extra("otel", module, "tracing, which is on until OTEL_TRACES_EXPORTER=none,")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "reveil"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


def context_of(traceparent: str) -> Context:
    """A context in which that span is the current one. Empty if the text is malformed."""
    return _W3C.extract({HEADER: traceparent})


def traceparent_of(span: Span) -> str:
    """What carries a span's identity; empty if it has none."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, trace.set_span_in_context(span))
    return carrier.get(HEADER, "")


def in_nats_headers(headers: bytes) -> str:
    """The `traceparent` of a stored message, if it has one that is well formed."""
    found = _IN_NATS_HEADERS.search(headers)
    context = context_of(found[1].decode("latin-1") if found else "")
    return traceparent_of(trace.get_current_span(context))


@contextmanager
def continuing(traceparent: str) -> Iterator[None]:
    """Work within a caller's trace, unless the application that hosts this already does."""
    span = trace.get_current_span()
    if not span.is_recording():
        span = trace.get_current_span(context_of(traceparent))
    with trace.use_span(span, record_exception=False, set_status_on_exception=False):
        yield


@contextmanager
def sending(tracer: Tracer, to: str, parent: str | None = None) -> Iterator[Span]:
    """The span of a publish or a delivery. `to` is a kind of place: a subject names its user."""
    attributes = {"messaging.operation.type": "send", "messaging.destination.name": to}
    context = None if parent is None else context_of(parent)
    span = tracer.start_span(f"send {to}", context, trace.SpanKind.PRODUCER, attributes)
    with trace.use_span(span, True, record_exception=False, set_status_on_exception=False):
        try:
            yield span
        except Exception as error:
            fail(span, type(error).__name__)
            raise


def fail(span: Span, kind: str) -> None:
    """Mark a failure by its kind alone: an exception's text may quote a message or a secret."""
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
