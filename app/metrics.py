"""/metrics, for Prometheus: what this process has counted, and the state of its agent."""

import asyncio
import hmac
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from reveil.broker.broker import Broker
from reveil.broker.watching import delays
from reveil.broker.watching.meter import BOUNDS
from reveil.config.errors import UnavailableError
from reveil.config.settings import Settings
from reveil.operations.agents import AgentOperations

# Prometheus gives a scrape ten seconds by default, and should hear of an outage.
_SECONDS = 4
# Not "namespace", which Kubernetes' discovery sets.
_WHOSE = ("reveil_namespace", "agent")

_TIMINGS = {
    "run_seconds": ("Ended runs, by their time in calls.", "version", "outcome"),
    "model_call_seconds": ("Model calls.", "model", "result"),
    "tool_call_seconds": ("Tool calls.", "tool", "result"),
    "send_seconds": ("Tries at sending a message.", "channel", "result"),
}
_TOTALS = {
    "tokens": ("Tokens; input leaves out those read from the cache.", "model", "kind"),
    "usd": ("What model calls cost.", "model"),
}


class Answer(NamedTuple):
    """An HTTP response."""

    status: int
    content_type: str
    body: bytes


class _Collected(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


async def scrape(broker: Broker | None, authorization: str) -> Answer:
    """The answer to GET /metrics. There is no broker while the process starts."""
    if broker is None:
        return _refusal(503, "the process is starting")
    if not _may_read(broker.settings, authorization):
        return _refusal(401, 'send the header "Authorization: Bearer <REVEIL_READ_TOKEN>"')
    try:
        async with asyncio.timeout(_SECONDS):
            state = await _state(broker)
    except (TimeoutError, UnavailableError):
        state = []
    up = _gauge(broker, "servers_up", "Whether NATS and Redis answered.", bool(state))
    process = ProcessCollector(registry=None).collect()
    body = generate_latest(_Collected([up, *state, *_counted(broker), *process]))
    return Answer(200, CONTENT_TYPE_PLAIN_0_0_4, body)


def _refusal(status: int, cause: str) -> Answer:
    return Answer(status, "application/json", msgspec.json.encode({"error": cause}))


def _may_read(settings: Settings, authorization: str) -> bool:
    """Spending and the number of users are the operator's business."""
    tokens = [token.encode() for token in (settings.token, settings.read_token) if token]
    if not tokens:
        return settings.http_host in ("127.0.0.1", "::1", "localhost")
    scheme, _, given = authorization.encode().partition(b" ")
    return scheme.lower() == b"bearer" and any(
        hmac.compare_digest(given.strip(), t) for t in tokens
    )


async def _state(broker: Broker) -> list[Metric]:
    now = await broker.now()  # first and alone, or each scrape of an outage would queue hundreds
    late, agent = await delays.measure(broker, now), await AgentOperations(broker).get()
    gauges: dict[str, tuple[str, float]] = {
        "events_waiting": ("Events that no worker has been given.", agent.lag),
        "events_held": ("Events that workers have in hand.", agent.working),
        "oldest_waiting_event_seconds": ("The age of the oldest waiting event.", late.waiting),
        "oldest_held_event_seconds": ("The age of the oldest event in hand.", late.held),
        "timer_overdue_seconds": ("How long the earliest timer has been due.", late.timer),
        "users": ("Users.", agent.users),
        "requests_waiting": ("Requests that wait for an answer.", agent.requests),
        "reviews_waiting": ("Messages that wait for a reviewer.", agent.reviews),
        "oldest_review_seconds": ("The age of the oldest of those.", late.review),
        "dead_letters": ("Dead letters.", agent.dead_letters),
        "suspended": ("Whether the agent is suspended.", agent.suspended),
        "spend_today_usd": ("What the runs that ended on this UTC day cost.", agent.usd_today),
        "spend_month_usd": ("What those of this UTC month cost.", agent.usd_this_month),
    }
    alarms = GaugeMetricFamily("reveil_alarm", "Recent alarms.", labels=[*_WHOSE, "about"])
    for about in late.alarms:
        alarms.add_metric([*_whose(broker), about], 1)
    return [*(_gauge(broker, name, *gauge) for name, gauge in gauges.items()), alarms]


def _gauge(broker: Broker, name: str, meaning: str, value: float) -> Metric:
    family = GaugeMetricFamily(f"reveil_{name}", meaning, labels=_WHOSE)
    family.add_metric(_whose(broker), value)
    return family


def _counted(broker: Broker) -> Iterator[Metric]:
    for name, (meaning, *labels) in _TIMINGS.items():
        histogram = HistogramMetricFamily(f"reveil_{name}", meaning, labels=[*_WHOSE, *labels])
        for (which, *values), (*counts, seconds) in broker.meter.timings.items():
            if which == name:
                buckets = [*zip(map(floatToGoString, BOUNDS), accumulate(counts), strict=True)]
                histogram.add_metric([*_whose(broker), *values], buckets, seconds)
        yield histogram
    for name, (meaning, *labels) in _TOTALS.items():
        counter = CounterMetricFamily(f"reveil_{name}", meaning, labels=[*_WHOSE, *labels])
        for (which, *values), total in broker.meter.totals.items():
            if which == name:
                counter.add_metric([*_whose(broker), *values], total)
        yield counter


def _whose(broker: Broker) -> list[str]:
    return [broker.settings.namespace, broker.agent]
