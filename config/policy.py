"""What a policy sees of a call, and what it may say."""

from typing import Any

from msgspec import Struct

from reveil.config.tools import Tier


class ToolCall(Struct, frozen=True):
    """A call that is about to be made.

    Attributes:
        input: The arguments, as the tool would get them.
        tainted: The model has read untrusted text.
        built_in: The tool is Reveil's, such as `memory` or `send_message`.
    """

    name: str
    tier: Tier
    input: dict[str, Any]
    tainted: bool
    built_in: bool = False


class Deny(Struct, frozen=True):
    """A policy's verdict: the call is not made, and the model is told why."""

    reason: str


class Ask(Struct, frozen=True):
    """A policy's verdict: the call waits for approval, whatever its tier."""
