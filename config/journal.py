"""The journal: a session is these entries, one JSON line each, and is only appended to.

`content` is a list of Messages API blocks, kept as the bytes that were sent, because the API
refuses a thinking block once anything before it has changed. An entry is `tainted` if it shows the
model text that is not trusted.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from reveil.config.money import Usage
from reveil.config.outbound import Outcome
from reveil.config.records import Stimulus, Timer


class Media(Struct, frozen=True, array_like=True):
    """An image or a PDF that `content` has only a placeholder for, and what it adds to a prompt."""

    ref: str
    tokens: int
    size: int


class Line(Struct, frozen=True, array_like=True):
    """A message that the user or the agent sent, as later sessions recall it."""

    at: int
    who: Literal["user", "agent"]
    text: str
    tainted: bool = False


class Trait(Struct, frozen=True, array_like=True):
    """How the runtime treats a tool, which its definition for the model does not say."""

    tier: Literal["read", "write", "irreversible"]
    trusted: bool
    background: bool


class Prefix(Struct, frozen=True):
    """The `system` and `tools` of a session. Stored once, under its hash: the version."""

    model: str
    system: Raw
    tools: Raw
    traits: dict[str, Trait] = {}


class _Entry(Struct, frozen=True, gc=False, omit_defaults=True, tag_field="e", tag=str.lower):
    pass


class Opened(_Entry, frozen=True):
    """The first entry, with the briefing. `previous` is where the last session is stored."""

    format: int
    session: str
    version: str
    content: Raw
    previous: str = ""
    recent: tuple[Line, ...] = ()
    tainted: bool = False


class Heard(_Entry, frozen=True):
    """A run took these items. The first one for a run begins it."""

    run: str
    at: int
    items: tuple[Stimulus, ...]
    content: Raw
    memory: str = ""
    """The revision of the user's memory and profile that the session has now been shown."""
    media: tuple[Media, ...] = ()
    tainted: bool = False


class Noted(_Entry, frozen=True):
    """The runtime told the model something."""

    why: str
    content: Raw
    tainted: bool = False


class Asked(_Entry, frozen=True):
    """A model call begins, with its worst case reserved on the user's `day`."""

    nanos: int
    day: str
    max_tokens: int
    model: str
    effort: str = ""
    aside: bool = False
    """It is a summary or a review, whose prompt is not the transcript."""


class Replied(_Entry, frozen=True):
    """A model call ended. A reply that may not be used is kept with no content."""

    stop: str
    content: Raw
    usage: Usage
    nanos: int
    ms: int
    tainted: bool = False


class Consulted(_Entry, frozen=True):
    """A model call on the side ended. A summary stands for the entries before `upto`."""

    purpose: str
    text: str
    usage: Usage
    nanos: int
    ms: int
    upto: int = 0
    call: str = ""
    """The call that a review is of."""


class Compacted(_Entry, frozen=True):
    """The transcript begins again with this. `text` stands for the entries before `upto`."""

    text: str
    upto: int
    content: Raw
    media: tuple[Media, ...] = ()
    tainted: bool = False


class Failed(_Entry, frozen=True):
    """A model call gave no reply, and `nanos` of its reservation stays spent."""

    cause: str
    nanos: int
    ms: int = 0
    outcome: Outcome | None = None
    blamed: bool = False
    window: int = 0
    """The prompt was too long, and this many tokens should fit."""


class Postponed(_Entry, frozen=True):
    """The run waits, with no worker."""

    at: int
    until: int
    why: str


class Started(_Entry, frozen=True):
    """The mark before calls that change the world: without a result, their outcome is unknown."""

    calls: dict[str, str]
    """Who or what allowed each."""


class Delegated(_Entry, frozen=True):
    """A call waits for a job, which has this much of the run's money."""

    call: str
    job: str
    nanos: int


class Submitted(_Entry, frozen=True):
    """The result met its contract, or with `refusal` it did not."""

    result: Any = None
    text: str = ""
    refusal: str = ""


class Armed(_Entry, frozen=True):
    """The call whose result comes next set these timers, and cancelled those that are None."""

    timers: dict[str, Timer | None]


class Returned(_Entry, frozen=True):
    """A tool call's result."""

    call: str
    content: Raw
    ms: int = 0
    error: bool = False
    request: str = ""
    """The request that the call now waits on."""
    saw: dict[str, str] | None = None
    """The revision of each memory file that the model now knows."""
    media: tuple[Media, ...] = ()
    nanos: int = 0
    """What the job that it waited for cost."""
    tainted: bool = False


class Sent(_Entry, frozen=True):
    """A message, request or notice went into the outbox."""

    at: int
    text: str
    code: str = ""
    tainted: bool = False
    """It may hold untrusted text that this session has not read, as one held for later does."""


class Ended(_Entry, frozen=True):
    """The run's last entry."""

    run: str
    at: int
    outcome: Outcome


Entry = (
    Opened
    | Heard
    | Noted
    | Asked
    | Replied
    | Consulted
    | Compacted
    | Failed
    | Postponed
    | Started
    | Delegated
    | Submitted
    | Armed
    | Returned
    | Sent
    | Ended
)

_decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def decode_journal(journal: bytes) -> list[Entry]:
    """The entries of a stored session."""
    return _decoder.decode_lines(journal)
