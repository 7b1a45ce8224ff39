"""In: the JSON that is published to an inbox."""

from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from reveil.config.attention import quiet_span
from reveil.config.cron import check_zone
from reveil.config.errors import InvalidInputError
from reveil.config.limits import MAX_EVENT_BYTES, MAX_EVENT_DEPTH, MAX_PROFILE_BYTES
from reveil.config.names import MAX_ID_BYTES

Short = Annotated[str, Meta(max_length=MAX_ID_BYTES)]


class _Inbound(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    id: Short | int | float | None = None
    source: Short | None = None

    def fingerprint(self) -> str:
        """What a repeat of this event is known by; empty if it has no id."""
        if self.id is None or self.id == "":
            return ""
        return blake2b(f"{self.source or ''}\0{self.id}".encode(), digest_size=8).hexdigest()


class Attachment(Struct, frozen=True, omit_defaults=True):
    """An image or a PDF. `data` is base64 in JSON; the client stores a large one and sets `ref`."""

    data: bytes = b""
    name: Short = ""
    ref: Annotated[str, Meta(max_length=2000)] = ""


class Message(_Inbound, frozen=True, tag="message"):
    """The user's own words."""

    text: str = ""
    reply_to: Short | int | None = None
    attachments: Annotated[tuple[Attachment, ...], Meta(max_length=20)] = ()

    def __post_init__(self) -> None:
        if not (self.text.strip() or self.attachments):
            raise InvalidInputError("a message needs text that is not blank")


class Event(_Inbound, frozen=True, tag="event"):
    """Something that happened. Its data is not trusted."""

    data: Any = None


class Answer(_Inbound, frozen=True, tag="answer"):
    """The answer to a request. `input` replaces the arguments that were shown."""

    request: Short
    approved: bool | None = None
    text: str | None = None
    input: dict[str, Any] | None = None
    reply_to: Short | int | None = None


class Rating(_Inbound, frozen=True, tag="rating"):
    """Whether the user found an unprompted message useful. It calls no model."""

    message: Short
    useful: bool


class ProfileUpdate(_Inbound, frozen=True, tag="profile"):
    """Changes the fields that it has. `schedules` switches declared ones on or off by name.

    `instructions`, `data`, `plan` and `addresses` are the operator's to set. `addresses` is by
    channel, and an empty one removes it.
    """

    timezone: str | None = None
    locale: Annotated[str, Meta(max_length=35)] | None = None
    schedules: Annotated[dict[Short, bool], Meta(max_length=100)] | None = None
    instructions: Annotated[str, Meta(max_length=MAX_PROFILE_BYTES)] | None = None
    data: dict[str, Any] | None = None
    plan: Short | None = None
    addresses: Annotated[dict[Short, Short], Meta(max_length=20)] | None = None
    channel: Short | None = None
    quiet_hours: Short | None = None

    def __post_init__(self) -> None:
        if self.timezone is not None:
            force_setattr(self, "timezone", check_zone(self.timezone))
        quiet_span(self.quiet_hours or "")
        if self.data and len(msgspec.json.encode(self.data)) > MAX_PROFILE_BYTES:
            raise InvalidInputError(f"a profile's data has at most {MAX_PROFILE_BYTES} bytes")


class Cancel(_Inbound, frozen=True, tag="cancel"):
    """Ends the open run, drops earlier waiting messages and voids that run's requests."""


class Due(_Inbound, frozen=True, tag="due"):
    """The timer actor's pointer to a record. It does nothing unless that record is due."""

    key: Short


class Posted(_Inbound, frozen=True, tag="posted"):
    """The runtime's word of a request, between the inboxes of a user and of their approver."""

    sender: Short
    news: dict[str, Any]


Inbound = Message | Event | Answer | Rating | ProfileUpdate | Cancel | Due | Posted

_decoder: msgspec.json.Decoder[Inbound] = msgspec.json.Decoder(Inbound)
_KINDS = '; "kind" is message, event, answer, profile, rating or cancel'


def decode_event(body: bytes) -> Inbound:
    """Read an event, or say what is wrong with it."""
    if len(body) > MAX_EVENT_BYTES:
        raise InvalidInputError(f"the event has {len(body)} bytes; the limit is {MAX_EVENT_BYTES}")
    try:
        if body.count(b"[") + body.count(b"{") > MAX_EVENT_DEPTH:
            _check_depth(msgspec.json.decode(body))
        event = _decoder.decode(body)
    except RecursionError:
        raise InvalidInputError(f"the event nests deeper than {MAX_EVENT_DEPTH} levels") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        kinds = _KINDS if str(error).endswith(("`kind`", "`$.kind`")) else ""
        raise InvalidInputError(f"the event is malformed: {str(error)[:300]}{kinds}") from None
    if isinstance(event.id, int) and abs(event.id) >= 10**MAX_ID_BYTES:
        raise InvalidInputError(f"an event's id has at most {MAX_ID_BYTES} digits")
    return event


def _check_depth(value: object) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_EVENT_DEPTH + 1):
        groups = (each.values() if type(each) is dict else each for each in level)
        if not (level := [child for group in groups for child in group if type(child) in _NESTED]):
            return
    raise RecursionError


_NESTED = (dict, list)
