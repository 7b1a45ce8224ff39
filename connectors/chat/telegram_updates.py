"""The parts of Telegram's updates that are read, and whose words they hold."""

from typing import Any

from msgspec import Struct, field

from reveil.connectors.chat.files import File

_QUOTES = ("blockquote", "expandable_blockquote")


class User(Struct, frozen=True):
    """A person or a bot."""

    id: int
    is_bot: bool = False


class Room(Struct, frozen=True):
    """A private chat, a group or a channel."""

    id: int
    type: str


class Entity(Struct, frozen=True):
    """A marked stretch of a text, in UTF-16 code units."""

    type: str
    offset: int
    length: int


class Key(Struct, frozen=True):
    """A button."""

    callback_data: str = ""


class Keyboard(Struct, frozen=True):
    """The buttons under a message."""

    inline_keyboard: tuple[tuple[Key, ...], ...] = ()


class Quote(Struct, frozen=True):
    """The part of another message that a reply shows."""

    text: str


class Upload(Struct, frozen=True):
    """A file, or one size of a photo."""

    file_id: str
    file_name: str = ""
    mime_type: str = ""
    file_size: int = 0


class Message(Struct, frozen=True):
    """A message in any chat."""

    message_id: int
    chat: Room
    sender: User | None = field(default=None, name="from")
    sender_chat: Any = None
    message_thread_id: int = 0
    is_topic_message: bool = False
    text: str = ""
    entities: tuple[Entity, ...] = ()
    caption: str = ""
    caption_entities: tuple[Entity, ...] = ()
    forward_origin: Any = None
    via_bot: Any = None
    quote: Quote | None = None
    reply_to_message: "Message | None" = None
    reply_markup: Keyboard = Keyboard()
    photo: tuple[Upload, ...] = ()
    document: Upload | None = None
    voice: Upload | None = None
    audio: Upload | None = None
    video: Upload | None = None
    video_note: Upload | None = None

    @property
    def uploads(self) -> list[File]:
        """Its file, if it has one. Of a photo's sizes, the last is the largest."""
        kinds = [
            (self.photo[-1] if self.photo else None, "photo", "image/"),
            (self.document, "file", ""),
            (self.voice or self.audio, "recording", "audio/"),
            (self.video or self.video_note, "video", "video/"),
        ]
        return [
            File(file.file_id, file.file_name or name, kind or file.mime_type, file.file_size)
            for file, name, kind in kinds
            if file
        ]

    @property
    def place(self) -> str:
        """The chat, the topic, and in a group the message, so that a reply shows whose it is."""
        topic = self.message_thread_id if self.is_topic_message else ""
        return f"{self.chat.id}:{topic}:{'' if self.chat.type == 'private' else self.message_id}"

    @property
    def button_data(self) -> str:
        """The data of its first button."""
        keys = (key for row in self.reply_markup.inline_keyboard for key in row)
        return next(keys, Key()).callback_data

    def is_from(self, id: int) -> bool:
        """Whether this user or bot wrote it, and did not pass it on."""
        return bool(self.sender and self.sender.id == id and not self.forward_origin)

    def words(self, bot: int) -> tuple[str, list[str]]:
        """The sender's own words, and those of others that came with them."""
        text = self.text or self.caption
        if self.forward_origin or self.via_bot:
            return "", [text] if text else []
        quoted = []
        if self.quote:
            quoted.append(self.quote.text)
        elif (earlier := self.reply_to_message) and not earlier.is_from(bot):
            quoted.append(earlier.text or earlier.caption)
        wide, own, at = text.encode("utf-16-le"), b"", 0
        for entity in sorted(self.entities + self.caption_entities, key=lambda e: e.offset):
            if entity.type in _QUOTES:
                start, end = entity.offset * 2, (entity.offset + entity.length) * 2
                quoted.append(wide[start:end].decode("utf-16-le", "replace"))
                own, at = own + wide[at:start], max(at, end)
        return (own + wide[at:]).decode("utf-16-le", "replace").strip(), [*filter(None, quoted)]


class Press(Struct, frozen=True):
    """A press of a button."""

    id: str
    sender: User = field(name="from")
    message: Message | None = None
    data: str = ""


class Update(Struct, frozen=True):
    """One piece of news. Edits and all other kinds are passed over."""

    update_id: int
    message: Message | None = None
    callback_query: Press | None = None
