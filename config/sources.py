"""The ways in besides NATS and the API: webhooks, and services that must be asked for their news.

The gateway serves them. A channel that is also one of these sets up both directions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct, field

from reveil.config.errors import ReveilError
from reveil.config.records import Request


class UnauthenticError(ReveilError):
    """A request is unsigned, altered or stale. It is answered with 401."""


class HookRequest(Struct, frozen=True):
    """A request to `/hooks/<name>`. The headers' names are in lower case."""

    method: str
    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes


class HookResponse(Struct, frozen=True):
    """What a source answers with, if not an empty 200."""

    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class Inlet(Protocol):
    """What the gateway lets one source do."""

    async def publish(self, user: str, event: Mapping[str, Any], *, thread: str = "") -> None:
        """Store an event of the contract's JSON. When this returns, it cannot be lost."""

    async def store(self, user: str, text: bytes) -> str:
        """Keep what is too large for an event. Returns a ref for `read_more` or an attachment."""

    async def request(self, user: str, token: str) -> Request | None:
        """The request that has this token, while it waits for its answer."""

    async def load(self, key: str) -> str | None:
        """A value that the source has saved, such as a cursor."""

    async def save(self, key: str, value: str) -> None:
        """Keep a small value, for every gateway process."""

    async def user_of(self, identity: str) -> str | None:
        """The user to whom an identity at this service is linked."""

    async def link(self, identity: str, code: str, address: str) -> str | None:
        """Use up a one-time code to link an identity, reached at `address`. Returns its user."""


class Source:
    """What webhooks and pollers have in common."""

    name: str


class Webhook(Source, ABC):
    """Served at `/hooks/<name>`."""

    methods: tuple[str, ...] = ("POST",)

    @abstractmethod
    async def receive(self, request: HookRequest, inlet: Inlet) -> HookResponse | None:
        """Check the raw bytes, and publish what they say.

        Raise `UnauthenticError` for 401, or `InvalidInputError` for 400. Any other failure is
        answered with 503, so that the service sends the request again.
        """


class Poller(Source, ABC):
    """Asks a service for news, in one gateway process at a time."""

    @abstractmethod
    async def poll(self, inlet: Inlet) -> float:
        """Fetch and publish once. Returns the seconds until the next time."""
