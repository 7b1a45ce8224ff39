"""One person's mail, in a Maildir."""

import hashlib
import mailbox
from collections.abc import Iterator
from datetime import datetime, tzinfo
from email import message_from_bytes, policy
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import format_datetime
from pathlib import Path

import msgspec

from reveil import ToolError

MAX_RESULTS = 20
MAX_BODY = 20_000
PREVIEW = 160


class Envelope(msgspec.Struct, frozen=True):
    id: str
    folder: str
    sender: str
    to: str
    subject: str
    date: datetime


class Summary(Envelope, frozen=True):
    preview: str


class Mail(Envelope, frozen=True):
    body: str

    def summary(self) -> Summary:
        preview = " ".join(self.body.split())[:PREVIEW]
        return Summary(self.id, self.folder, self.sender, self.to, self.subject, self.date, preview)


class Mailbox:
    """The inbox and the Sent folder of the Maildir at `path`, with dates shown in `zone`."""

    def __init__(self, path: Path, zone: tzinfo | None) -> None:
        inbox = mailbox.Maildir(path)
        self._folders = {"Inbox": inbox, "Sent": inbox.add_folder("Sent")}
        self._sent = path / ".Sent"
        self._zone = zone

    def search(self, query: str) -> list[Summary]:
        """The newest mails that hold every word of `query`."""
        words = query.casefold().split()
        found = []
        for folder, id in self._ids():
            mail = self._load(folder, id)
            text = f"{mail.sender} {mail.to} {mail.subject} {mail.body}".casefold()
            if all(word in text for word in words):
                found.append(mail.summary())
        return sorted(found, key=lambda summary: summary.date, reverse=True)[:MAX_RESULTS]

    def read(self, id: str) -> Mail:
        for folder, candidate in self._ids():
            if candidate == id:
                return self._load(folder, id)
        raise ToolError(f"There is no mail with the id {id!r}. Take the id from search_mail.")

    def send(
        self, *, sender: str, to: str, subject: str, body: str, now: datetime, key: str
    ) -> str:
        """File a mail in Sent, once for each `key`, and return its id."""
        id = f"sent-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        message = EmailMessage()
        message["From"] = sender
        message["To"] = [_address(recipient.strip()) for recipient in _header(to).split(",")]
        message["Subject"] = _header(subject)
        message["Date"] = format_datetime(now)
        message["Message-ID"] = f"<{id}@example.com>"
        message.set_content(body)
        if id not in self._folders["Sent"]:
            # Not Maildir.add, whose random file name would file a repeated call twice.
            draft = self._sent / "tmp" / id
            draft.write_bytes(message.as_bytes())
            draft.replace(self._sent / "new" / id)
        return id

    def _ids(self) -> Iterator[tuple[str, str]]:
        for name, folder in self._folders.items():
            for id in folder.iterkeys():
                yield name, id

    def _load(self, folder: str, id: str) -> Mail:
        maildir = self._folders[folder]
        message = message_from_bytes(maildir.get_bytes(id), policy=policy.default)
        date = getattr(message["Date"], "datetime", None) or datetime.fromtimestamp(
            maildir.get_message(id).get_date(), self._zone
        )
        return Mail(
            id=id,
            folder=folder,
            sender=str(message.get("From", "")),
            to=str(message.get("To", "")),
            subject=str(message.get("Subject", "")),
            date=date.astimezone(self._zone),
            body=_body(message),
        )


def _body(message: EmailMessage) -> str:
    part = message.get_body(preferencelist=("plain", "html"))
    try:
        text: str = part.get_content() if part else ""
    except LookupError:  # one mail in an unknown charset must not break every search
        return "[The text is in an unknown character set.]"
    return text if len(text) <= MAX_BODY else f"{text[:MAX_BODY]}\n[The rest is cut off.]"


def _header(text: str) -> str:
    # A line break, plain or inside an encoded word, would start a header of its own, such as Bcc.
    decoded = str(policy.default.header_factory("Subject", text))
    if any("".join(form.splitlines()) != form for form in (text, decoded)):
        raise ToolError("A subject or an address must be a single line.")
    return text


def _address(text: str) -> Address:
    try:
        return Address(addr_spec=text)
    except (ValueError, IndexError, MessageError):
        raise ToolError(f"{text!r} is not a plain address, such as bob@example.com.") from None
