"""A mailbox as a source, over IMAP."""

import imaplib
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import msgspec
import structlog
from msgspec import Struct, field

from reveil.config.calling import call_own
from reveil.config.errors import ConfigError, PostponeError, RetryError
from reveil.config.relay import ChoiceError, Chooser, Relay
from reveil.config.settings import DAY
from reveil.config.sources import Inlet, Poller
from reveil.connectors.mail.reading import read_mail
from reveil.connectors.mail.server import Tls, check_server, verifying

if TYPE_CHECKING:
    from imap_tools import BaseMailBox

log = structlog.get_logger()

_BATCH = 20
_MOST_BYTES = 5_000_000
_MOST_OWED = 1_000
_POLLS_BETWEEN_TRIES = 10
_CLOCK_SLACK = 300
_TIMEOUT = 30
_PAUSE_AFTER_REFUSAL = 300


class _Cursor(Struct):
    """How far the folder has been read.

    Attributes:
        validity: The UIDVALIDITY under which the UIDs hold.
        uid: The highest that was seen.
        began: When reading began. Mail from before then is never taken.
        complete: The last time at which no mail was outstanding.
        owed: Mail up to `uid` that is not published yet, and when to try each.
    """

    validity: int
    uid: int
    began: float
    complete: float
    owed: dict[int, float] = field(default_factory=dict)


class Mailbox(Poller):
    """Each mail that arrives in a folder, as an untrusted event. Nothing is marked as read.

    Args:
        host: The IMAP server.
        username: The account.
        password: Its password.
        user: From the mail to None, a user's id or several. Anyone can forge `mail["from"]`.
        thread: From the mail to a thread's name, or None for the main inbox.
        folder: The folder to follow, from the first start on.
        automatic: Also take mail marked Auto-Submitted, unless it is a reply or a bounce.
        seconds: The time between two looks.
        port: By default 993, or 143 without implicit TLS.
        tls: "implicit", "starttls" or "none".
        tls_context: For a private certificate authority.
        name: The events' source.
    """

    def __init__(
        self,
        *,
        host: str | None,
        username: str | None,
        password: str | None,
        user: Chooser,
        thread: Chooser | None = None,
        folder: str = "INBOX",
        automatic: bool = False,
        seconds: float = 30,
        port: int | None = None,
        tls: Tls = "implicit",
        tls_context: ssl.SSLContext | None = None,
        name: str = "mailbox",
    ) -> None:
        self.name = name
        self._relay = Relay(name, user, thread)
        self._host = check_server(f'the mailbox "{name}"', "imap_tools", host, tls)
        if not (username and password):
            raise ConfigError(f'the mailbox "{name}" has no username or no password; pass both')
        if not seconds > 0:
            raise ConfigError(f'the mailbox "{name}": seconds={seconds} must be above 0')
        self._port = port or (993 if tls == "implicit" else 143)
        self._tls, self._context = tls, verifying(tls_context)
        self._username, self._password, self._folder = username, password, folder
        self._automatic, self._seconds = automatic, seconds
        # Another account's UIDs would skip or replay this one's mail.
        self._key = f"cursor {username} {folder}"

    async def poll(self, inlet: Inlet) -> float:
        saved = await inlet.load(self._key)
        cursor = msgspec.json.decode(saved, type=_Cursor) if saved else None
        cursor, mails = await call_own(self._fetch, cursor)
        for uid, raw in mails.items():
            # Unless it is published it is kept for later: one odd mail must not hold up the rest.
            cursor.owed[uid] = time.time() + _POLLS_BETWEEN_TRIES * self._seconds
            if raw is None:
                log.warning("mail.withheld", source=self.name, uid=uid)
                continue
            with suppress(ChoiceError):
                await self._publish(inlet, raw)
                del cursor.owed[uid]
        await inlet.save(self._key, msgspec.json.encode(cursor).decode())
        return 0 if len(mails) == _BATCH else self._seconds

    async def _publish(self, inlet: Inlet, raw: bytes) -> None:
        if raw and (mail := await call_own(read_mail, raw, self.name, automatic=self._automatic)):
            # Not the UID, which changes with UIDVALIDITY, nor the Message-ID, which a sender picks.
            id = sha256(raw).hexdigest()[:32]
            await self._relay.publish(inlet, await self._relay.choose(mail), id, mail)

    def _fetch(self, cursor: _Cursor | None) -> tuple[_Cursor, dict[int, bytes | None]]:
        """The next mails, which the new cursor owes. It blocks."""
        now = time.time()
        with self._connected() as box:
            status = box.folder.status(self._folder, ["UIDVALIDITY", "UIDNEXT"])
            validity, last = status["UIDVALIDITY"], status["UIDNEXT"] - 1
            box.folder.set(self._folder, readonly=True)
            if cursor is None:
                cursor = _Cursor(validity, last, int(now), now)
            elif cursor.validity != validity:
                missed = _arrived_since(box, max(cursor.began, cursor.complete - _CLOCK_SLACK))
                owed = dict.fromkeys(missed, 0.0)
                cursor = _Cursor(validity, last, cursor.began, cursor.complete, owed)
            # "n:*" always holds the last mail, even one below n.
            new = [uid for uid in _search(box, f"UID {cursor.uid + 1}:*") if uid > cursor.uid]
            for uid in new[: _BATCH if len(cursor.owed) < _MOST_OWED else 0]:
                cursor.uid, cursor.owed[uid] = uid, 0
            if not cursor.owed:
                cursor.complete = now
            due = sorted((at, uid) for uid, at in cursor.owed.items() if at <= now)
            return cursor, {uid: _download(box, uid) for _, uid in due[:_BATCH]}

    @contextmanager
    def _connected(self) -> Iterator["BaseMailBox"]:
        """A connection for each look, so that none can go stale between them."""
        from imap_tools import MailBox, MailBoxStartTls, MailBoxUnencrypted

        box: BaseMailBox
        if self._tls == "none":
            box = MailBoxUnencrypted(self._host, self._port, _TIMEOUT)
        else:
            secure = MailBox if self._tls == "implicit" else MailBoxStartTls
            box = secure(self._host, self._port, _TIMEOUT, ssl_context=self._context)
        try:
            self._log_in(box)
            yield box
            box.client.logout()
        finally:
            with suppress(OSError):
                box.client.shutdown()

    def _log_in(self, box: "BaseMailBox") -> None:
        from imap_tools import MailboxLoginError

        log_in = box.login if (self._username + self._password).isascii() else box.login_utf8
        try:
            log_in(self._username, self._password, None)
        except (MailboxLoginError, imaplib.IMAP4.error) as error:  # the second is `login_utf8`'s
            if isinstance(error, imaplib.IMAP4.abort) or "[UNAVAILABLE]" in str(error):
                raise PostponeError(f"{self._host} cannot check a login now") from None
            cause = f"{self._host} refused the login; check the mailbox's username and password"
            # Servers lock an account that is tried again and again.
            raise PostponeError(cause, seconds=_PAUSE_AFTER_REFUSAL) from None


def _search(box: "BaseMailBox", criteria: str) -> list[int]:
    return sorted(map(int, box.uids(criteria, charset=None)))


def _arrived_since(box: "BaseMailBox", since: float) -> Iterator[int]:
    from imap_tools import AND

    # SINCE knows only days, in the server's own zone.
    for uid in _search(box, str(AND(date_gte=date.fromtimestamp(since - 2 * DAY)))):
        times = (imaplib.Internaldate2tuple(line) for line in _item(box, uid, "INTERNALDATE"))
        if any(arrived and time.mktime(arrived) >= since for arrived in times):
            yield uid


def _download(box: "BaseMailBox", uid: int) -> bytes | None:
    """Empty if the mail has been deleted, and None if the server has it and does not give it."""
    try:
        lines = _item(box, uid, f"BODY.PEEK[]<0.{_MOST_BYTES}>")
    except RetryError:  # some servers answer so for a deleted one too
        return None if _search(box, f"UID {uid}") else b""
    return next((line[1] for line in lines if isinstance(line, tuple)), b"")


def _item(box: "BaseMailBox", uid: int, item: str) -> list[Any]:
    status, lines = box.client.uid("FETCH", str(uid), f"({item})")
    if status != "OK":
        raise RetryError(f"the IMAP server did not give mail {uid}: {lines}")
    return [line for line in lines if line]
