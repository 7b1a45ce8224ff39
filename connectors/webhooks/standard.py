"""Standard Webhooks, which many services send and the signed channel does too."""

import time
from base64 import b64decode, b64encode

from reveil.config.errors import InvalidInputError
from reveil.config.relay import Chooser, parse_json
from reveil.config.sources import HookRequest
from reveil.connectors.webhooks.signatures import Secret, Secrets, check_time
from reveil.connectors.webhooks.signed import Delivery, SignedSource


class Standard(SignedSource):
    """Events from any service that follows Standard Webhooks, with symmetric signatures.

    Args:
        secret: "whsec_" and base64, or several during a rotation.
        user: From the payload to None, a user's id or several.
        thread: From the payload to a thread's name, or None for the main inbox.
        name: It is served at `/hooks/<name>`, and is the events' source.
    """

    def __init__(
        self,
        *,
        secret: Secret,
        user: Chooser,
        thread: Chooser | None = None,
        name: str = "standard",
    ) -> None:
        super().__init__(name, secret, user, thread, standard_key)

    def open(self, request: HookRequest) -> Delivery:
        id, stamp, offered = (
            request.headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature")
        )
        self._secrets.check(_signed(id, stamp, request.body), offered.split(), _signature)
        check_time(stamp)
        if not id:
            raise InvalidInputError("the header webhook-id is empty")
        return Delivery(id, parse_json(request.body))


def standard_key(secret: str) -> bytes:
    """The key that a secret stands for."""
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError('it is "whsec_" and base64, as `openssl rand -base64 32` prints')
    return key


def standard_headers(secrets: Secrets, id: str, body: bytes) -> dict[str, str]:
    """The headers of a request that is sent now."""
    stamp = str(int(time.time()))
    signatures = " ".join(secrets.sign(_signed(id, stamp, body), _signature))
    return {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": signatures}


def _signed(id: str, stamp: str, body: bytes) -> bytes:
    return f"{id}.{stamp}.".encode() + body


def _signature(digest: bytes) -> str:
    return f"v1,{b64encode(digest).decode()}"
