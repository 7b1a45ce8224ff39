"""Giving the developer's code its way to the proxy."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from reveil.actors.agent.routing import route
from reveil.actors.tasks import background
from reveil.broker.broker import Broker
from reveil.broker.secrets import minters
from reveil.broker.state import users
from reveil.config.errors import ConfigError
from reveil.config.passes import Contact, Pass
from reveil.config.tools import DEFAULT_SECONDS, Tier, Tool
from reveil.connectors.proxy import Access, ProxyClient

if TYPE_CHECKING:
    from reveil.actors.agent.wake import Wake

_CLOCK_SKEW = 10


class Egress:
    """A worker's way to the proxy."""

    def __init__(self, client: ProxyClient, *, asks: bool = True) -> None:
        self._client = client
        self._asks = asks

    def unseen(self) -> "Egress":
        """The same way, on which no user is asked to connect a service."""
        return Egress(self._client, asks=False)

    def access(self, wake: "Wake", tool: Tool | None) -> Access:
        """With a tool's tier and time. Any other code, such as a gate, may only read."""
        way = route(wake.agent, wake.profile, users.last_channel(wake.inbox), None)
        claims = Pass(
            user=wake.user,
            run=wake.session.run.id if wake.session.run else "",
            tool=tool.name if tool else "",
            tier=tool.tier if tool else "read",
            expires=_in(tool.seconds if tool else DEFAULT_SECONDS),
            contact=Contact(way.channel if self._asks else "", way.to, wake.profile.locale),
        )
        return Access(self._client, claims)

    def outside_runs(self, user: str, tier: Tier = "read", seconds: float = 120) -> Access:
        """For work that is no call of a run, such as listing a server's tools."""
        return Access(self._client, Pass(user, "", "", tier, _in(seconds)))


@asynccontextmanager
async def open_egress(broker: Broker, url: str | None = None) -> AsyncIterator[Egress]:
    """Have the proxy, by default that at REVEIL_PROXY_URL, honour this process's tokens."""
    if not (url := url or broker.settings.proxy_url):
        raise ConfigError(
            "the agent has services, so it needs the proxy; set REVEIL_PROXY_URL to that of "
            "`reveil run FILE --role proxy`, or run that role in this process"
        )
    client = ProxyClient(url)

    async def keep_published() -> None:
        await asyncio.sleep(broker.settings.takeover_seconds)  # a failover may forget the key
        await minters.publish(broker, client.minter)

    await minters.publish(broker, client.minter)
    async with client.opened(), background(keep_published):
        yield Egress(client)


def _in(seconds: float) -> float:
    return time.time() + seconds + _CLOCK_SKEW
