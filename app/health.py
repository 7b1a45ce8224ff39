"""Whether a process is alive and ready, and its metrics. Any HTTP server can serve them."""

import asyncio
from collections.abc import Awaitable
from typing import Literal

from msgspec import Struct

from reveil.broker.broker import Broker, Servers
from reveil.broker.keys import clock_keys
from reveil.broker.servers import scripts
from reveil.config.errors import UnavailableError

# Kubernetes gives a probe one second by default.
_SECONDS = 0.8


class Verdict(Struct, frozen=True):
    """The body of a probe's answer. It names no address and no cause, since anyone may ask."""

    ok: bool
    checks: dict[str, str]

    @property
    def status(self) -> int:
        return 200 if self.ok else 503


class Health:
    """The state of one process. `serve` moves it along."""

    def __init__(self) -> None:
        self.phase: Literal["starting", "serving", "stopping"] = "starting"
        self.servers: Servers | None = None
        self.broker: Broker | None = None

    async def live(self) -> Verdict:
        """For /healthz. It fails only when a restart would help, so not during an outage."""
        # nats-py never opens a connection again once the server has ended it with an error.
        if self.phase == "serving" and self.servers and self.servers.nats.client.is_closed:
            return Verdict(False, {"process": self.phase, "nats": "closed"})
        return Verdict(True, {"process": self.phase})

    async def ready(self) -> Verdict:
        """For /readyz: the roles run, JetStream answers, and every shard would take a write."""
        if self.phase != "serving" or not (servers := self.servers):
            return Verdict(False, {"process": self.phase})
        clocks = clock_keys(servers.settings.namespace)
        nats, redis = await asyncio.gather(
            _probe(servers.nats.api("INFO")),
            _probe(asyncio.gather(*(servers.redis.run(scripts.NOW, key) for key in clocks))),
        )
        checks = {"process": self.phase, "nats": nats, "redis": redis}
        return Verdict(nats == redis == "ok" and self.phase == "serving", checks)

    async def metrics(self, authorization: str) -> tuple[int, str, bytes]:
        """For /metrics: the status, the content type and the body."""
        from reveil.metrics import scrape  # a process that nobody scrapes saves its time and memory

        return await scrape(self.broker, authorization)


async def _probe(call: Awaitable[object]) -> str:
    try:
        async with asyncio.timeout(_SECONDS):
            await call
    except (TimeoutError, UnavailableError):
        return "unavailable"
    return "ok"
