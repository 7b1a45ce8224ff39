"""What the gateway lets one source do."""

from collections.abc import Mapping
from typing import Any

from reveil.broker.broker import Broker
from reveil.broker.inboxes import intake
from reveil.broker.state import links, requests, sources
from reveil.broker.state.sources import Lease
from reveil.config.names import check_address
from reveil.config.records import Request


class SourceInlet:
    """The `Inlet` of a source. A poller's has its lease."""

    def __init__(self, broker: Broker, source: str, lease: Lease | None = None) -> None:
        self._broker = broker
        self._source = source
        self._lease = lease

    async def publish(self, user: str, event: Mapping[str, Any], *, thread: str = "") -> None:
        await intake.publish(self._broker, intake.open_address(user, thread), event)

    async def store(self, user: str, text: bytes) -> str:
        return await self._broker.objects.put(check_address(user).user, text)

    async def request(self, user: str, token: str) -> Request | None:
        broker = self._broker
        found = await requests.by_token(broker.redis, broker.keys.of(check_address(user)), token)
        return found if found and found.expires >= await broker.now() else None

    async def load(self, key: str) -> str | None:
        return await sources.load(self._broker, self._source, key)

    async def save(self, key: str, value: str) -> None:
        await sources.save(self._broker, self._source, key, value, self._lease)

    async def user_of(self, identity: str) -> str | None:
        return await links.user_of(self._broker, self._source, identity)

    async def link(self, identity: str, code: str, address: str) -> str | None:
        return await links.link(self._broker, self._source, identity, code, address)
