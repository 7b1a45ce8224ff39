"""Stripe's webhooks."""

from reveil.config.errors import InvalidInputError
from reveil.config.relay import Chooser, parse_json
from reveil.config.sources import HookRequest
from reveil.connectors.webhooks.signatures import Secret, check_time
from reveil.connectors.webhooks.signed import Delivery, SignedSource


class Stripe(SignedSource):
    """Events from Stripe. The payload is Stripe's event object.

    Args:
        secret: The endpoint's signing secret, or several during a rotation.
        user: From the payload to None, a user's id or several.
        thread: From the payload to a thread's name, or None for the main inbox.
        name: It is served at `/hooks/<name>`, and is the events' source.
    """

    def __init__(
        self, *, secret: Secret, user: Chooser, thread: Chooser | None = None, name: str = "stripe"
    ) -> None:
        super().__init__(name, secret, user, thread)

    def open(self, request: HookRequest) -> Delivery:
        header = request.headers.get("stripe-signature", "")
        fields = [field.strip().partition("=")[::2] for field in header.split(",")]
        stamp = dict(fields).get("t", "")
        signatures = [value for scheme, value in fields if scheme == "v1"]
        self._secrets.check(f"{stamp}.".encode() + request.body, signatures)
        check_time(stamp)
        match payload := parse_json(request.body):
            case {"id": str(id)} if id:
                return Delivery(id, payload)
        raise InvalidInputError("an event of Stripe's is a JSON object with an id")
