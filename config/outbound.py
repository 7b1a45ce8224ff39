"""Out: the JSON that leaves through the outbox."""

from typing import Any, Literal, get_args

from msgspec import Struct

Outcome = Literal[
    "message",
    "silence",
    "request",
    "report",
    "triaged",
    "cancelled",
    "step_limit",
    "time_limit",
    "run_budget",
    "day_budget",
    "month_budget",
    "cannot_tell",
    "check_failed",
    "refused",
    "too_long",
    "no_answer",
    "model_error",
    "crashed",
]

SUCCESSES = frozenset({"message", "silence", "request", "report", "triaged"})
FAILURES = frozenset(get_args(Outcome)) - SUCCESSES - {"cancelled"}


class _Outbound(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    id: str
    user: str
    thread: str = ""
    events: tuple[str, ...] = ()
    """The ids of the events that this follows from."""
    traceparent: str = ""
    """The run's span, if tracing is on."""


class _Addressed(_Outbound, frozen=True, kw_only=True):
    run: str
    text: str
    channel: str = "nats"
    to: str | None = None
    """The user's address on that channel, from their profile."""
    reply_to: str | int | None = None
    """As the message that this answers had it."""


class OutboundMessage(_Addressed, frozen=True, kw_only=True, tag="message"):
    """What the agent says. The runtime's own notices have a `code`."""

    code: str | None = None
    data: Any = None
    """The checked result of a task that has an output contract."""
    unprompted: bool = False
    """Nobody asked for it, so a rating of it counts."""


class OutboundRequest(_Addressed, frozen=True, kw_only=True, tag="request"):
    """A call or question that waits for an answer, which must carry the token in `request`."""

    request: str
    tool: str
    input: dict[str, Any]
    about: str = ""
    """The user whose agent asks, if it goes to an approver."""


class RunEnded(_Outbound, frozen=True, kw_only=True, tag="run"):
    """The announcement of an ended run. Its `id` is the run's."""

    run: str
    outcome: Outcome
    usd: float
    steps: int
    seconds: float
    input_tokens: int
    cached_tokens: int
    """How many of the input tokens were read from the cache."""
    output_tokens: int
    began: int
    """Milliseconds since the epoch."""
    model: str
    version: str
    session: str
    tools: tuple[str, ...] = ()
    cause: str = ""
    flagged: bool = False
    """The judge blocked a call: something that the model read may have been an injection."""
    verified: bool = False
    """Its result met an output contract."""
    parent: str = ""
    """The run that gave it its task. If that one waited for it, the money is in that `usd`."""


Outbound = OutboundMessage | OutboundRequest | RunEnded
