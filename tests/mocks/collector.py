"""An OTLP receiver on loopback."""

from typing import NamedTuple

import pytest
from aiohttp import web
from mocks.service import Mock
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support import until


class Span(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    links: list
    attributes: dict
    failed: bool
    service: str


def _plain(attributes):
    def value(of):
        found = getattr(of, of.WhichOneof("value"))
        return [value(each) for each in found.values] if hasattr(found, "values") else found

    return {each.key: value(each.value) for each in attributes}


class Collector(Mock):
    """While it is open, what connects or starts sends its spans here."""

    def __init__(self, monkeypatch):
        super().__init__()
        self._monkeypatch = monkeypatch
        self.routes["/v1/traces"] = lambda _: web.Response(content_type="application/x-protobuf")

    async def __aenter__(self):
        await super().__aenter__()
        self._monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", self.url)
        self._monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        return self

    @property
    def raw(self):
        return b"".join(seen.body for seen in self.seen).decode("latin-1")

    def spans(self, name=""):
        """Those whose names start so, in the order in which they began."""
        found = [
            (span, _plain(sender.resource.attributes)["service.name"])
            for seen in self.seen
            for sender in ExportTraceServiceRequest.FromString(seen.body).resource_spans
            for scope in sender.scope_spans
            for span in scope.spans
            if span.name.startswith(name)
        ]
        return [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                [link.span_id.hex() for link in span.links],
                _plain(span.attributes),
                span.status.code == span.status.STATUS_CODE_ERROR,
                service,
            )
            for span, service in sorted(found, key=lambda each: each[0].start_time_unix_nano)
        ]

    async def got(self, name, count=1):
        await until(lambda: len(self.spans(name)) >= count)
        return self.spans(name)


@pytest.fixture
async def collector(monkeypatch):
    """Name it before `bed`, so that it is still there for the last spans."""
    async with Collector(monkeypatch) as receiver:
        yield receiver
