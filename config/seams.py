"""The parts that users and tests replace: the model, the default channel, the object store."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, runtime_checkable

from msgspec import Raw, Struct

from reveil.config.errors import GiveUpError, PostponeError, RetryError
from reveil.config.limits import Rate
from reveil.config.money import Usage


class Prompt(Struct, frozen=True, omit_defaults=True):
    """A Messages request, with its large parts already encoded."""

    model: str
    max_tokens: int
    system: Raw
    messages: Raw
    tools: Raw | None = None
    cache_control: dict[str, str] | None = None
    output_config: dict[str, Any] | None = None
    stream: bool = False


class Response(Struct, frozen=True):
    """A Messages response."""

    content: list[dict[str, Any]]
    stop_reason: str | None = None
    usage: Usage = Usage()


class CutOffError(RetryError):
    """A model call broke off after the provider may have begun work, so it may be billed."""


class AccountError(PostponeError):
    """The provider refuses the key or the spending. Only the operator can mend that."""


class TooLongError(GiveUpError):
    """The prompt does not fit. `window` is the model's limit in tokens, if it said so."""

    def __init__(self, cause: str, window: int = 0) -> None:
        super().__init__(cause)
        self.window = window


@runtime_checkable
class Model(Protocol):
    """Answers a Messages request."""

    @property
    def name(self) -> str:
        """The model's id, which chooses its price."""

    async def reply(self, prompt: Prompt) -> Response:
        """Raise `PostponeError`, `RetryError` or `GiveUpError` to say what a failure means."""


TextListener = Callable[[str], Awaitable[None]]


@runtime_checkable
class StreamingModel(Model, Protocol):
    """A model whose text a user's feed can show as it is written."""

    async def stream(self, prompt: Prompt, hear: TextListener) -> Response:
        """As `reply`, and give each piece of the reply's text to `hear`."""


class Nats(Struct, frozen=True, kw_only=True):
    """The default channel: JSON in a stream, on `reveil.<agent>.outbox.<user>`."""

    rate: Rate | None = None
    user_rate: Rate | None = None

    @property
    def name(self) -> str:
        """The channel's name, which is fixed."""
        return NATS


NATS = "nats"


class ObjectStore(Protocol):
    """Keeps what is too large or too cold for Redis. Each object belongs to one user."""

    async def put(self, user: str, data: bytes, *, keep: bool = False, label: str = "") -> str:
        """Store data and return its reference. Unless kept, it goes when retention ends.

        A kept object can have a `new_id` as its label, which is known before it is stored.
        """

    async def get(self, user: str, ref: str) -> bytes | None:
        """The user's object, or None if they have none by that reference."""

    async def delete(self, user: str, ref: str) -> None:
        """Remove the user's object, if it is there."""

    async def discard(self, user: str, label: str) -> None:
        """Remove the user's object with this label, or as much of it as was stored."""

    async def erase(self, user: str) -> None:
        """Remove every object of the user's, kept or not."""
