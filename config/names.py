"""What may be a name or an id. They become NATS subjects and Redis keys as they stand."""

import os
import re
from typing import NamedTuple
from uuid import UUID

from reveil.config.errors import InvalidInputError

MAX_ID_BYTES = 256
MAX_NAME_LENGTH = 64
JOB_THREAD = "~job-"
"""The start of the names of the threads in which jobs run."""

# No doubled separator, so that "__" can join names without ambiguity.
_NAME = re.compile(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")
# A wildcard would read other users' events. U+FFFD stands for bytes that were not UTF-8.
_NOT_IN_SUBJECT = re.compile(r"[\s*>\ufffd]|(^|\.)(\.|$)")


UserId = str | int | UUID


class Address(NamedTuple):
    """An inbox: a user's main one, or one of their threads."""

    user: str
    thread: str = ""


def check_name(what: str, name: str) -> str:
    """Return a name that the developer chose, or refuse it."""
    if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"{what} name {name!r} is not valid; use up to {MAX_NAME_LENGTH} letters and digits, "
            "joined by single hyphens or underscores"
        )
    return name


def check_address(user: str, thread: str = "") -> Address:
    """Return the address of an inbox, or refuse ids that cannot be a subject."""
    _check_tokens("user id", user)
    if thread:
        _check_tokens("thread name", thread)
        if "." in thread:
            raise InvalidInputError(f"thread name {thread!r} has a dot; leave it out")
    return Address(user, thread)


def as_id(value: object) -> str:
    """An id as the text that stands for it."""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InvalidInputError(
            f"an id is a string, a whole number or a UUID, not {type(value).__name__}"
        )
    return str(value)


def new_id(now: int) -> str:
    """A unique id that sorts by the time given, in milliseconds."""
    return f"{now:011x}{os.urandom(5).hex()}"


def time_of(id: str) -> int:
    """The time that a `new_id` was given; 0 for the empty text."""
    return int(id[:11] or "0", 16)


def _check_tokens(what: str, text: str) -> None:
    if not isinstance(text, str):
        raise InvalidInputError(f"a {what} is a string, not {type(text).__name__}; use str()")
    if not text.isprintable() or _NOT_IN_SUBJECT.search(text):
        raise InvalidInputError(
            f"{what} {text[:80]!r} cannot be part of a NATS subject; it must be UTF-8 with no "
            'spaces, control characters, "*" or ">", and no empty part between dots'
        )
    if len(text.encode()) > MAX_ID_BYTES:
        raise InvalidInputError(f"{what} {text[:40]!r}… is longer than {MAX_ID_BYTES} bytes")
