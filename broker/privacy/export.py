"""All that is held about a user, as one JSON document that is written a record at a time."""

import re
from base64 import b64encode
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec
from msgspec.structs import asdict

from reveil.broker.broker import Broker
from reveil.broker.inboxes import dead, shadows
from reveil.broker.keys import UserKeys
from reveil.broker.memories import memory
from reveil.broker.privacy import erasure, traces
from reveil.broker.queues import timers
from reveil.broker.secrets import credentials
from reveil.broker.servers.nats import Stored
from reveil.broker.state import links, requests, sources
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import views
from reveil.config.names import Address
from reveil.config.records import FORMAT

Records = AsyncIterator[object]

LEFT_OUT = ("inbox", "threads", "seen", "undone", "approvers")
"""The user's keys that hold only positions, fingerprints, and names that other records show."""

# Wherever it stands: in a request, an answer, a dead letter, or words that quote one.
_TOKEN = re.compile(r"(r[0-9a-f]{10})-[0-9a-f]{32}")
_REF = re.compile(r"[ak]-[0-9a-f]{1,8}(?:-[0-9]+)+|(?:kept|archive)-[0-9a-f]{21}")
_PAGE = 64


class Export:
    """Reads one user. It is no snapshot: a run may go on meanwhile."""

    def __init__(self, broker: Broker, user: str) -> None:
        self._broker = broker
        self._user = user
        self._keys = broker.keys.of(Address(user))
        self._named: set[str] = set()
        self._shown: set[str] = set()

    async def document(self) -> AsyncIterator[str]:
        """The pieces of the document. Each section is a list, with a record on each line."""
        broker = self._broker
        known = await views.user(broker, self._keys) is not None
        head = {"format": FORMAT, "agent": broker.agent, "user": self._user, "known": known}
        yield self._encode(head | {"at": await broker.now()}).removesuffix("}")
        for section, (read, _) in SECTIONS.items():
            yield f',\n"{section}":['
            before = "\n"
            async for record in read(self):
                yield before + self._encode(record)
                before = ",\n"
            yield "]"
        yield "}\n"

    def _encode(self, record: object) -> str:
        text = _TOKEN.sub(r"\1", msgspec.json.encode(record).decode())
        self._named.update(_REF.findall(text))
        return text

    async def _inboxes(self) -> list[UserKeys]:
        threads = await views.threads(self._broker, self._keys)
        return [self._broker.keys.of(Address(self._user, thread)) for thread in threads]

    async def _fields(self, key: str) -> Records:
        for field, value in sorted((await self._broker.redis.call("HGETALL", key)).items()):
            yield {"key": field.decode(), "value": _readable(value)}

    async def _sessions(self) -> Records:
        for keys in await self._inboxes():
            last = await self._broker.redis.call("HGET", keys.inbox, "previous")
            self._shown.add((last or b"").decode())
            async for opened, journal in views.sessions(self._broker, keys):
                self._shown.add(opened.previous)
                entries = [*map(_readable, journal.splitlines())]
                yield {"session": opened.session, "thread": keys.address.thread, "entries": entries}

    async def _waiting(self) -> Records:
        for keys in await self._inboxes():
            for item in (await views.inbox(self._broker, keys)).pending:
                yield {"thread": keys.address.thread, "item": item}

    async def _memory(self) -> Records:
        for path, files in (await memory.history(self._broker.redis, self._keys)).items():
            for file in files:
                text = (await memory.read_all(self._broker, self._keys, {path: file})).get(path)
                self._shown.add(file.ref)
                current = file is files[-1] and not file.deleted
                yield {"path": path, "current": current, **msgspec.to_builtins(file), "text": text}

    async def _timers(self) -> Records:
        for key, timer in (await timers.get_all(self._broker.redis, self._keys)).items():
            yield {"key": key, **asdict(timer)}

    async def _requests(self) -> Records:
        for request in await requests.get_all(self._broker.redis, self._keys):
            yield {name: value for name, value in asdict(request).items() if name != "token"}

    async def _events(self) -> Records:
        async for stored in traces.events(self._broker, self._user):
            thread = self._broker.subjects.address(stored.subject).thread
            yield {"thread": thread, **_dated(stored)}

    async def _stream(self, stream: str, *subjects: str) -> Records:
        for subject in subjects:
            async for stored in traces.read(self._broker, stream, subject):
                yield _dated(stored)

    def _messages(self) -> Records:
        names, user = self._broker.subjects, self._user
        return self._stream(names.outbox_stream, names.outbox(user), names.sent(user))

    def _runs(self) -> Records:
        names = self._broker.subjects
        return self._stream(names.outbox_stream, names.runs(self._user))

    def _actions(self) -> Records:
        names = self._broker.subjects
        return self._stream(names.audit_stream, names.audit(self._user))

    async def _unsent(self) -> Records:
        redis, keys = self._broker.redis, self._keys
        _, channels = await Definitions(self._broker).deployed()
        queues = {name: keys.shard.outbox(name, keys.user) for name in channels}
        for queue, key in (*queues.items(), ("digest", keys.digest)):
            start = 0
            while page := await redis.call("LRANGE", key, start, start + _PAGE - 1):
                start += len(page)
                for body in page:
                    yield {"queue": queue, "body": _readable(body)}

    async def _dead_letters(self) -> Records:
        for letter in await dead.get_all(self._broker, self._user):
            self._shown.add(letter.ref)
            body = await dead.body_of(self._broker, letter)
            yield asdict(letter) | {"body": _readable(body or b"")}

    async def _parcels(self) -> Records:
        for key, body in (await self._broker.redis.call("HGETALL", self._keys.parcels)).items():
            # A retried event is kept as base64, in which a token would pass unseen.
            is_event = key.decode().startswith(timers.RETRY)
            data = msgspec.json.decode(body, type=bytes) if is_event else body
            yield {"key": key.decode(), "value": _readable(data)}

    async def _links(self) -> Records:
        for link in (await links.of_user(self._broker, self._user)).values():
            yield link

    async def _credentials(self) -> Records:
        for service, record in (await credentials.of_user(self._broker, self._user)).items():
            yield {"service": service, "updated": record.updated}

    async def _mailboxes(self) -> Records:
        async for source, key in erasure.cursors(self._broker, self._user):
            value = await sources.load(self._broker, source, key)
            yield {"source": source, "key": key, "value": value}

    async def _rollout(self) -> Records:
        rollout = (await Definitions(self._broker).in_force()).rollout
        if rollout and rollout.stage.names(self._user):
            yield {"named_for": rollout.candidate}
        for version, shadow in (await shadows.existing(self._broker)).items():
            pieces = [piece async for piece in Export(shadow, self._user).document()]
            yield {"shadow": version, "export": _readable("".join(pieces).encode())}

    async def _objects(self) -> Records:
        """Those that the records so far have named, and those that these name in turn."""
        while unread := sorted(self._named - self._shown):
            self._shown.update(unread)
            for ref in unread:
                if (data := await self._broker.objects.get(self._user, ref)) is None:
                    continue
                try:
                    yield {"ref": ref, "text": data.decode()}
                except UnicodeDecodeError:
                    yield {"ref": ref, "base64": b64encode(data).decode()}


SECTIONS: dict[str, tuple[Callable[[Export], Records], tuple[str, ...]]] = {
    "state": (lambda export: export._fields(export._keys.state), ("state",)),
    "sessions": (Export._sessions, ("journal",)),
    "waiting": (Export._waiting, ("pending",)),
    "memory": (Export._memory, ("index", "files", "versions")),
    "events": (Export._events, ()),
    "messages": (Export._messages, ()),
    "unsent": (Export._unsent, ("digest",)),
    "runs": (Export._runs, ()),
    "actions": (Export._actions, ()),
    "timers": (Export._timers, ("timers",)),
    "requests": (Export._requests, ("requests",)),
    "in_transit": (Export._parcels, ("parcels",)),
    "dead_letters": (Export._dead_letters, ("dead",)),
    "links": (Export._links, ()),
    "credentials": (Export._credentials, ("credentials",)),
    "mailboxes": (Export._mailboxes, ()),
    "workspace": (lambda export: export._fields(export._keys.workspace), ("workspace",)),
    "objects": (Export._objects, ()),
    "rollout": (Export._rollout, ()),
}
"""Each section's reader, and which of the user's keys it shows."""


def _dated(stored: Stored) -> dict[str, Any]:
    return {"time": stored.time, "body": _readable(stored.data)}


def _readable(data: bytes) -> object:
    """JSON as JSON, and anything else as text."""
    text = data.decode(errors="replace")
    try:
        # Encoded here, so that one nested too deeply for that cannot break the whole document.
        return msgspec.Raw(msgspec.json.encode(msgspec.json.decode(text)))
    except (msgspec.DecodeError, RecursionError):
        return text
