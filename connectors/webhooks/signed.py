"""What the webhooks that sign their payloads have in common."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from reveil.config.relay import ChoiceError, Chooser, Relay
from reveil.config.sources import HookRequest, HookResponse, Inlet, Webhook
from reveil.connectors.webhooks.signatures import Secret, Secrets


class Delivery(NamedTuple):
    """An authentic payload, and the id that each repeat of it has."""

    id: str
    payload: Any


class SignedSource(Webhook):
    """A webhook whose each request is one event. A service only says how to open it."""

    def __init__(
        self,
        name: str,
        secret: Secret,
        user: Chooser,
        thread: Chooser | None,
        key_of: Callable[[str], bytes] = str.encode,
    ) -> None:
        self.name = name
        self._relay = Relay(name, user, thread)
        self._secrets = Secrets(f'the webhook "{name}"', secret, key_of)

    @abstractmethod
    def open(self, request: HookRequest) -> Delivery | None:
        """Check the signature, and only then read the body. None if it is no event."""

    async def receive(self, request: HookRequest, inlet: Inlet) -> HookResponse | None:
        if (delivery := self.open(request)) is None:
            return None
        try:
            inboxes = await self._relay.choose(delivery.payload)
        except ChoiceError as error:
            return unrouted(error)
        await self._relay.publish(inlet, inboxes, *delivery)
        return None


def unrouted(error: ChoiceError) -> HookResponse:
    """The fault is on this side, and the service should send again once it is mended."""
    return HookResponse(str(error).encode(), status=500)
