"""What is stored for a user between runs. Times are milliseconds since the epoch."""

from typing import Any, Literal

from msgspec import Struct, field

from reveil.config.events import Event, Message
from reveil.config.outbound import RunEnded

FORMAT = 1
"""The version of every stored shape. Each session and each agent's entry in Redis carries it."""


QUESTION = "ask_user"
"""The `tool` of a request that is a question, not a call."""


class Profile(Struct, frozen=True, omit_defaults=True):
    """What a user and the operator have set. A tool sees it with the agent's defaults filled in."""

    timezone: str = ""
    locale: str = ""
    schedules_off: tuple[str, ...] = ()
    instructions: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    plan: str = ""
    addresses: dict[str, str] = field(default_factory=dict)
    channel: str = ""
    quiet_hours: str | None = None


class Timer(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A follow-up, or with `cron` the next firing of a schedule. An array, to stay small."""

    due: int
    cron: str = ""
    zone: str = ""
    note: str = ""
    thread: str = ""
    remind: bool = False
    offset: int = 0
    """How long after each occurrence of a schedule that is spread this user's comes."""
    tainted: bool = False


class Request(Struct, frozen=True):
    """A deferred call or question. The model sees `id`, and only its approver gets `token`.

    With an approver who is not the user, each has a copy: the user's names the `approver`, and
    the approver's names its `owner`.
    """

    id: str
    token: str
    thread: str
    run: str
    tool: str
    input: dict[str, Any]
    text: str
    expires: int
    tainted: bool = False
    approver: str = ""
    owner: str = ""
    version: str = ""
    """Of the definition that asked."""
    trace: str = ""


class DeadLetter(Struct, frozen=True):
    """An event that could not be handled ("in") or a message that could not be sent ("out")."""

    id: str
    direction: Literal["in", "out"]
    user: str
    thread: str
    at: int
    cause: str
    body: bytes
    ref: str = ""
    """Where the body is in the object store, if it is too large for Redis."""
    channel: str = ""


Author = Literal["run", "dream", "operator", "user"]


class File(Struct, frozen=True, omit_defaults=True):
    """One version of a memory file. A user's revisions sort in the order of their writing."""

    revision: str
    size: int
    summary: str
    by: Author = "run"
    run: str = ""
    """The run or dream that wrote it, or the dream that it undid."""
    follows: str = ""
    """The revision that it replaced, if the file existed."""
    tainted: bool = False
    """It was written in a session that had read untrusted text."""
    deleted: bool = False
    ref: str = ""
    """Where the text is, once it has moved to the object store."""
    text: str | None = None
    """An earlier version's text, until then."""


class _Item(Struct, frozen=True, gc=False, omit_defaults=True, tag=str.lower):
    """Something that waits in an inbox for a run."""


class Arrived(_Item, frozen=True):
    """A message or an event."""

    event: Message | Event
    at: int
    alone: bool = False
    """It was in a run that killed its workers, so it gets a run of its own."""
    verdict: Literal["wake", "keep"] | None = None
    """What the gates said, once they have all seen it."""
    fetched: Any = None
    gates_passed: int = 0
    trace: str = ""
    """Its publisher's `traceparent`, if tracing is on."""


class Decided(_Item, frozen=True):
    """What became of a request. `input` is what runs if it was approved."""

    request: str
    tool: str
    input: dict[str, Any]
    verdict: Literal["approved", "denied", "answered", "expired"]
    text: str = ""
    event: str = ""
    edited: bool = False
    source: str | None = None
    reply_to: str | int | None = None
    by: str = ""
    """The approver, if it was not the user."""
    tainted: bool = False
    trace: str = ""
    """The `traceparent` of the run that asked, and then that of the answer's publisher."""


class Pointer(_Item, frozen=True):
    """A timer whose time has come. It is looked up when a run can take it, so a cancel wins."""

    key: str


class Fired(_Item, frozen=True):
    """One occurrence of a timer, as a run takes it."""

    key: str
    note: str
    due: int
    speaks: bool
    verdict: Literal["wake"] | None = None
    fetched: Any = None
    gates_passed: int = 0
    tainted: bool = False


class Task(_Item, frozen=True):
    """A job for the inbox that gets it: a sub-agent's task, or with `input` a tool's call.

    `call` is the parent's call that waits for it; a job in the background has none.
    """

    job: str
    name: str
    thread: str
    run: str
    nanos: int
    ms: int
    text: str = ""
    input: dict[str, Any] | None = None
    call: str = ""
    person_waits: bool = False
    tainted: bool = False
    asked: tuple[str, ...] = ()
    """The trusted words that led to it, for the judge."""
    by: str = ""
    """Who allowed the tool's call."""
    undoes: str = ""
    """The action to undo instead, whose result is in `text`."""
    version: str = ""
    """That of the run which gave it; by default the user's."""
    trace: str = ""


class Report(_Item, frozen=True):
    """How a job ended."""

    job: str
    name: str
    call: str
    text: str
    ended: RunEnded
    tainted: bool = False
    undoes: str = ""


class Later(_Item, frozen=True):
    """A message that the agent wrote for a later time. It is sent then, with no run."""

    text: str
    urgency: Literal["low", "normal", "urgent"]
    asked_for: bool
    tainted: bool = False
    under_review: str = ""


class Page(_Item, frozen=True):
    """Waiting items that were moved to the object store."""

    ref: str
    cancelled: bool = False


Stimulus = Arrived | Decided | Fired | Task | Report
"""What a run takes."""

Waiting = Stimulus | Pointer | Page
"""What an inbox keeps until then."""


def from_person(item: Stimulus | Waiting) -> bool:
    """Whether someone now waits for a reply."""
    if isinstance(item, Arrived):
        return isinstance(item.event, Message)
    return isinstance(item, Decided) and item.verdict != "expired" and not item.by


def is_kept(item: Waiting) -> bool:
    """Whether an item waits for something else to wake the agent."""
    return isinstance(item, Arrived) and item.verdict == "keep"


def is_tainted(item: Stimulus) -> bool:
    """Whether an item holds an outsider's words, or was written by a model that had read some."""
    if isinstance(item, Arrived):
        return isinstance(item.event, Event) or bool(item.event.attachments)
    return item.tainted or (isinstance(item, Fired) and item.fetched is not None)
