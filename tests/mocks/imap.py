"""As much of an IMAP server (RFC 3501) as reading one folder takes."""

import asyncio
import imaplib
import re
import shlex
import time
from base64 import b64decode
from dataclasses import dataclass, field
from datetime import datetime


@dataclass
class Stored:
    raw: bytes
    arrived: float = field(default_factory=time.time)
    seen: bool = False
    damaged: bool = False


class ImapServer:
    def __init__(self, tls=None, port=0):
        self.mails, self.validity, self.next_uid = {}, 1, 1
        self.logins = self.looks = self.downloads = 0
        self.hang_ups = 0  # how many of the next downloads break off
        self.is_unavailable = False
        self.port, self._tls = port, tls

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._serve, "127.0.0.1", self.port, ssl=self._tls
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()

    def deliver(self, raw, **fields):
        self.mails[self.next_uid] = Stored(raw, **fields)
        self.next_uid += 1

    def renumber(self):
        self.mails = dict(enumerate(self.mails.values(), 1))
        self.validity, self.next_uid = self.validity + 1, len(self.mails) + 1

    async def _serve(self, reader, writer):
        writer.write(b"* OK ready\r\n")
        try:
            while line := await reader.readline():
                tag, command, *words = shlex.split(line.decode())
                if command == "AUTHENTICATE":
                    writer.write(b"+ \r\n")
                    words = b64decode(await reader.readline()).decode().split("\0")[1:]
                lines, status = self._answer(command.upper(), words)
                writer.write(b"".join(b"* %s\r\n" % line for line in lines))
                writer.write(f"{tag} {status}\r\n".encode())
        except OSError:
            pass
        finally:
            writer.close()

    def _answer(self, command, words):
        match command, words:
            case "CAPABILITY", _:
                return [b"CAPABILITY IMAP4rev1"], "OK done"
            case "LOGIN", _ if self.is_unavailable:
                return [], "NO [UNAVAILABLE] try later"
            case "LOGIN" | "AUTHENTICATE", _:
                self.logins += 1
                return [], "OK in" if words == ["agent", "hunter2"] else "NO [AUTHENTICATIONFAILED]"
            case "STATUS", ["INBOX", *_]:
                numbers = self.validity, self.next_uid
                return [b"STATUS INBOX (UIDVALIDITY %d UIDNEXT %d)" % numbers], "OK done"
            case "EXAMINE" | "SELECT", ["INBOX"]:
                return [b"%d EXISTS" % len(self.mails)], "OK done"
            case "UID", ["SEARCH", *criteria]:
                return [
                    " ".join(["SEARCH", *map(str, self._search(*criteria))]).encode()
                ], "OK done"
            case "UID", ["FETCH", uid, item]:
                if int(uid) in self.mails and self.mails[int(uid)].damaged:
                    return [], "NO it could not be converted"
                return self._fetch(int(uid), item), "OK done"
            case "LOGOUT", _:
                self.looks += 1
                return [b"BYE"], "OK done"
        return [], "BAD unknown"

    def _search(self, key, value):
        if key == "UID" and value.isdecimal():
            return {int(value)} & self.mails.keys()
        if key == "UID":  # the range holds the last mail, even if it starts beyond it
            first = min(int(value.removesuffix(":*")), max(self.mails, default=0))
            return [uid for uid in self.mails if uid >= first]
        since = datetime.strptime(value, "%d-%b-%Y)").timestamp()
        return [uid for uid, mail in self.mails.items() if mail.arrived >= since]

    def _fetch(self, uid, item):
        if not (mail := self.mails.get(uid)):
            return []
        if item == "(INTERNALDATE)":
            date = imaplib.Time2Internaldate(mail.arrived).encode()
            return [b"1 FETCH (UID %d INTERNALDATE %s)" % (uid, date)]
        if self.hang_ups:
            self.hang_ups -= 1
            raise ConnectionResetError
        self.downloads += 1
        mail.seen |= ".PEEK" not in item
        raw = mail.raw[: int(re.search(r"<0\.(\d+)>", item)[1])]
        return [b"1 FETCH (UID %d BODY[]<0> {%d}\r\n%s)" % (uid, len(raw), raw)]
