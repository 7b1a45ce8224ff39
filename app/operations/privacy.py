"""Exporting and erasing all that is held about a person."""

from collections.abc import AsyncIterator

from msgspec.structs import astuple

from reveil.broker.broker import Broker
from reveil.broker.inboxes import shadows
from reveil.broker.privacy import erasure
from reveil.broker.privacy.erasure import Erased
from reveil.broker.privacy.export import Export
from reveil.broker.state.definitions import Definitions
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
        broker, user = self._broker, check_address(user).user
        counts = [astuple(await erasure.erase(broker, user))]
        # Only now, or an event that is still in the live stream could be copied again.
        for shadow in (await shadows.existing(broker)).values():
            counts.append(astuple(await erasure.erase(shadow, user)))
        definitions = Definitions(broker)
        if (rollout := (await definitions.in_force()).rollout) and rollout.stage.names(user):
            await definitions.declare({}, lambda stored: stored and stored.without(user))
        return Erased(*map(sum, zip(*counts, strict=True)))
