"""GitHub's webhooks."""

from hashlib import sha256
from urllib.parse import unquote_to_bytes

from reveil.config.errors import InvalidInputError
from reveil.config.relay import Chooser, parse_json
from reveil.config.sources import HookRequest
from reveil.connectors.webhooks.signatures import Secret
from reveil.connectors.webhooks.signed import Delivery, SignedSource

_FORM = b"payload="


class GitHub(SignedSource):
    """Events from GitHub. The payload gains `github_event`, such as "issues".

    Args:
        secret: The webhook's secret, or several during a rotation.
        user: From the payload to None, a user's id or several.
        thread: From the payload to a thread's name, or None for the main inbox.
        name: It is served at `/hooks/<name>`, and is the events' source.
    """

    def __init__(
        self, *, secret: Secret, user: Chooser, thread: Chooser | None = None, name: str = "github"
    ) -> None:
        super().__init__(name, secret, user, thread)

    def open(self, request: HookRequest) -> Delivery | None:
        body, headers = request.body, request.headers
        self._secrets.check(body, [headers.get("x-hub-signature-256", "").removeprefix("sha256=")])
        if (event := headers.get("x-github-event", "")) == "ping":
            return None
        if body.startswith(_FORM):
            body = unquote_to_bytes(body.removeprefix(_FORM).replace(b"+", b" "))
        if not isinstance(payload := parse_json(body), dict):
            raise InvalidInputError("a payload of GitHub's is a JSON object")
        # X-GitHub-Delivery is not signed: as the id, it would let a captured body in again.
        return Delivery(sha256(body).hexdigest()[:32], {"github_event": event[:64], **payload})
