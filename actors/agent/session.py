"""The open session: its entries, the transcript that they make, and the open run."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw

from reveil.actors.agent.run import Run
from reveil.config.journal import (
    Compacted,
    Ended,
    Entry,
    Heard,
    Media,
    Noted,
    Opened,
    Replied,
    Returned,
    decode_journal,
)

E = TypeVar("E", bound=Entry)

_USER = b'{"role":"user","content":'
_ASSISTANT = b'{"role":"assistant","content":'
_ROLES: dict[type, bytes] = {
    Opened: _USER,
    Compacted: _USER,
    Heard: _USER,
    Noted: _USER,
    Returned: _USER,
    Replied: _ASSISTANT,
}


BYTES_PER_TOKEN = 2
"""Prose has three or four, so a size guessed from this is on the safe side of a budget."""


class Size(NamedTuple):
    """A prompt's tokens, as is likely and as a budget must assume, and its attachments' bytes."""

    likely: int
    at_most: int
    media_bytes: int


class Session:
    """Empty until its `Opened` entry."""

    def __init__(self, journal: bytes | bytearray = b"") -> None:
        self.entries: list[Entry] = []
        self.run: Run | None = None
        self._transcript = bytearray()
        self._role = b""
        self.media: list[Media] = []
        self.read_on(journal)

    def read_on(self, journal: bytes | bytearray) -> None:
        """Take in the stored entries that follow the end of its last run."""
        entries = decode_journal(bytes(journal))
        self.entries += entries
        self._transcribe(entries)
        first = len(entries)
        while first and type(entries[first - 1]) is not Ended:
            first -= 1
        for entry in entries[first:]:
            self._follow(entry)

    def apply(self, entry: Entry) -> None:
        """Take a new entry into account."""
        self.entries.append(entry)
        if type(entry) in _ROLES:
            self._transcribe([entry])
        self._follow(entry)

    @property
    def opened(self) -> Opened:
        """The first entry."""
        first = self.entries[0]
        assert isinstance(first, Opened)
        return first

    @property
    def tainted(self) -> bool:
        """Whether the model has read text that is not trusted, or was written under such text."""
        return any(getattr(entry, "tainted", False) for entry in self.entries)

    def latest(self, kind: type[E]) -> Iterator[E]:
        """The entries of a kind, newest first."""
        return (entry for entry in reversed(self.entries) if isinstance(entry, kind))

    def messages(self) -> Raw:
        """The transcript, as the `messages` of a request."""
        return Raw(b"".join((self._transcript, b"}]")))

    def size(self, prefix_bytes: int) -> Size:
        """The size of the next prompt: what the API last counted, and a guess for the rest."""
        counted, unmeasured = 0, prefix_bytes
        for entry in reversed(self.entries):
            if type(entry) not in _ROLES:
                continue
            if isinstance(entry, Replied) and entry.usage.prompt_tokens:
                kept = entry.usage.output_tokens if len(entry.content) > 2 else 0
                counted += entry.usage.prompt_tokens + kept
                unmeasured -= prefix_bytes
                break
            unmeasured += len(entry.content)  # type: ignore[union-attr]
            counted += sum(each.tokens for each in getattr(entry, "media", ()))
            if isinstance(entry, Compacted):
                break
        media_bytes = sum(each.size for each in self.media)
        return Size(counted + unmeasured // 4, counted + unmeasured // BYTES_PER_TOKEN, media_bytes)

    def _follow(self, entry: Entry) -> None:
        if isinstance(entry, Ended):
            self.run = None
            return
        if self.run is None and isinstance(entry, Heard):
            self.run = Run(entry)
        if self.run:
            self.run.apply(entry)

    def _transcribe(self, entries: list[Any]) -> None:
        """Neighbours of one role share a message: the results of a turn must be in the next one."""
        transcript, last = self._transcript, self._role
        for entry in entries:
            role = _ROLES.get(type(entry))
            if role is None or len(content := entry.content) <= 2:
                continue
            if type(entry) is Compacted:
                transcript.clear()
                last, self.media = b"", []
            self.media += getattr(entry, "media", ())
            if role is last:
                seam = len(transcript)
                transcript += content
                transcript[seam - 1 : seam + 1] = b","
            else:
                transcript += b"}," if last else b"["
                transcript += role
                transcript += content
                last = role
        self._role = last
