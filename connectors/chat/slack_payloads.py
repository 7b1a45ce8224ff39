"""The parts of Slack's events and interactions that are read, and whose words they hold."""

import re
from typing import Any

from msgspec import Struct

from reveil.connectors.chat.files import File

_OWN_SUBTYPES = (None, "file_share", "thread_broadcast")
_QUOTE = re.compile(r"^(?:&gt;|>){3}(?s:(.*))|^(?:&gt;|>)(.*)\n?", re.M)
_LINK = re.compile(r"<((?:https?|mailto):[^|>]*)(?:\|([^>]*))?>")


class Upload(Struct, frozen=True):
    """A file. In a channel shared with another workspace, only its id is given."""

    id: str
    name: str | None = None
    mimetype: str = ""
    size: int = 0
    url_private: str = ""


class Shared(Struct, frozen=True):
    """A message that was forwarded, or a link's preview."""

    text: str = ""
    files: tuple[Upload, ...] = ()


class Event(Struct, frozen=True):
    """A message, or a mention of the app."""

    type: str
    channel: str
    ts: str
    user: str = ""
    text: str = ""
    subtype: str | None = None
    channel_type: str = ""
    thread_ts: str = ""
    bot_id: str | None = None
    edited: Any = None
    attachments: tuple[Shared, ...] = ()
    files: tuple[Upload, ...] = ()

    @property
    def private(self) -> bool:
        """Whether it is a direct message."""
        return self.channel_type == "im"

    @property
    def is_for_agent(self) -> bool:
        """What a person says to the others in a channel is not for their agent to answer there."""
        by_person = self.user and self.subtype in _OWN_SUBTYPES and not self.bot_id
        return bool(by_person and not self.edited and (self.private or self.type == "app_mention"))

    @property
    def place(self) -> str:
        """The channel and the thread. In a channel, a reply starts one."""
        return f"{self.channel}:{self.thread_ts or ('' if self.private else self.ts)}"

    @property
    def uploads(self) -> list[File]:
        """Its own files, and those of the messages that it forwards."""
        found = [*self.files, *(each for shared in self.attachments for each in shared.files)]
        return [File(f.url_private or f.id, f.name or "file", f.mimetype, f.size) for f in found]

    def words(self) -> tuple[str, list[str]]:
        """The sender's own words, and those of others that came with them."""
        quoted = [rest or line for rest, line in _QUOTE.findall(self.text)]
        quoted += [shared.text for shared in self.attachments]
        return _plain(_QUOTE.sub("", self.text)), [*filter(None, map(_plain, quoted))]


class Envelope(Struct, frozen=True):
    """A request of the Events API."""

    type: str
    challenge: str = ""
    event: dict[str, Any] = {}


class Named(Struct, frozen=True):
    """A user or a channel."""

    id: str


class Action(Struct, frozen=True):
    """A press of a button, or with `value` words typed into a field."""

    action_id: str
    action_ts: str
    type: str
    value: str | None = None


class Posted(Struct, frozen=True):
    """The message that holds the buttons."""

    ts: str
    thread_ts: str = ""
    text: str = ""
    blocks: tuple[dict[str, Any], ...] = ()


class Interaction(Struct, frozen=True):
    """A use of a message's buttons."""

    user: Named
    channel: Named
    message: Posted
    actions: tuple[Action, ...]


def escape(text: str) -> str:
    """Text in which Slack finds no mention and no link."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _plain(text: str) -> str:
    def link(found: re.Match[str]) -> str:
        url, label = found.groups()
        return url if not label else label if url.endswith(label) else f"{label} ({url})"

    text = _LINK.sub(link, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
