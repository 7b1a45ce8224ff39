"""What a worker and the proxy say to each other: the token, and the refusal.

Each worker signs tokens with a key that never leaves its memory, so nothing that is stored or
backed up can make one.
"""

import os
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct

from reveil.config.base64url import from_text, to_text
from reveil.config.errors import InvalidInputError, OutcomeUnknownError, ToolError
from reveil.config.tools import Tier

REFUSAL_HEADER = "Reveil-Refusal"
"""Holds a code on the proxy's own replies, whose body says why."""
UNANSWERED = "unanswered"
"""The code for a request that may have reached the service."""


class ProxyError(ToolError):
    """The proxy refused a request, or could not make it. `code` names the cause."""

    def __init__(self, code: str, why: str) -> None:
        super().__init__(why)
        self.code = code


class UnansweredError(ProxyError, OutcomeUnknownError):
    """A request that changes something may have reached the service, and has no answer."""


class Contact(NamedTuple):
    """How to ask the user alone to connect a service. With no channel, they are not asked."""

    channel: str = "nats"
    to: str | None = None
    locale: str = "en"


class Pass(Struct, frozen=True, array_like=True):
    """What a token says. `expires` is in seconds since the epoch; a gate has no run or tool."""

    user: str
    run: str
    tool: str
    tier: Tier
    expires: float
    contact: Contact = Contact()
    id: str = ""
    """Only in a token that has left the worker: the name under which it is revoked."""


class Minter:
    """Makes tokens, which the proxy honours while `public_key` is published under `id`."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self._key = Ed25519PrivateKey.generate()
        self.public_key = to_text(self._key.public_key().public_bytes_raw())

    def mint(self, claims: Pass) -> str:
        """A token, which can stand in a URL as it is."""
        signed = f"{self.id}.{to_text(msgspec.json.encode(claims))}"
        return f"{signed}.{to_text(self._key.sign(signed.encode()))}"


def minter_of(token: str) -> str:
    """The id of the key by which a token claims to be signed."""
    return token.partition(".")[0]


def read_token(token: str, public_key: str) -> Pass:
    """What a token says, if that key signed it."""
    signed, _, signature = token.rpartition(".")
    try:
        key = Ed25519PublicKey.from_public_bytes(from_text(public_key))
        key.verify(from_text(signature), signed.encode())
        return msgspec.json.decode(from_text(signed.partition(".")[2]), type=Pass)
    except (InvalidSignature, ValueError):
        raise InvalidInputError("the token is not one that a worker made") from None
