"""Exporting and erasing all that is held about a person."""

from collections.abc import AsyncIterator

from reveil.broker.broker import Broker
from reveil.broker.privacy import erasure
from reveil.broker.privacy.erasure import Erased
from reveil.broker.privacy.export import Export
from reveil.config.names import check_address


class Privacy:
    """`client.privacy`. It takes unknown users too, since events can wait for a first worker."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def export(self, user: str) -> AsyncIterator[str]:
        """The pieces of one JSON document, without any credential's secret or request's token."""
        return Export(self._broker, check_address(user).user).document()

    async def erase(self, user: str) -> Erased:
        """Remove all of it for good, even during a run. If this is cut off, call it again."""
        return await erasure.erase(self._broker, check_address(user).user)
