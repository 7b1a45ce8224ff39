"""Reading an inbox's events from the stream, in order, and knowing repeats."""

import asyncio
import time
from contextlib import suppress

import structlog

from reveil.broker.change import Change
from reveil.broker.inboxes.inbox import Inbox
from reveil.broker.servers.nats import Position, Stored
from reveil.config.errors import InvalidInputError
from reveil.config.events import decode_event

log = structlog.get_logger()

_READ_AHEAD = 32


class Reader:
    """Reads on from the cursor. Make a new one when the inbox's state is loaded again."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._read_to = 0
        self._rewound = inbox.rewound
        self._missing: Position | None = None
        self._ahead: dict[int, Stored | None] = {}
        self._streak = 0
        self.headers = b""
        """Those of the event that `next` gave last."""

    @property
    def behind(self) -> bool:
        """Whether an announced event is still unread."""
        inbox = self._inbox
        return not inbox.cursor.covers(inbox.high) and inbox.high != self._missing

    async def next(self) -> tuple[Position, bytes] | None:
        """The first unread event that is announced, even if its delivery is with a dead worker."""
        inbox, began = self._inbox, time.monotonic()
        while self.behind:
            start = self._start()
            # Usually all before the delivery is claimed, so it is the next and needs no read.
            if (own := inbox.delivered.pop(start, None)) and own.position.micros > inbox.rewound:
                self._read_to = start
                if not inbox.cursor.covers(own.position):
                    self.headers = own.headers
                    return own.position, own.body
                continue
            stored = await self._first_from(start)
            if stored is None:
                await self._not_found(began)
                continue
            position = stored.position
            if position.sequence > inbox.high.sequence:
                # It is not announced yet, so what was announced is gone from the stream.
                self._give_up()
                continue
            self._read_to = position.sequence
            if not inbox.cursor.covers(position):
                self.headers = stored.hdrs
                return position, stored.data
        return None

    def passed(self, position: Position) -> None:
        """Move the cursor over an event."""
        cursor = self._inbox.cursor
        self._inbox.cursor = Position(position.sequence, max(cursor.micros, position.micros))

    async def is_repeat(self, fingerprint: str) -> bool:
        """Whether the user has had an event with this fingerprint."""
        inbox = self._inbox
        if (known := inbox.known_repeats.get(fingerprint)) is not None:
            return known
        return await inbox.broker.redis.call("ZSCORE", inbox.keys.seen, fingerprint) is not None

    def remember(self, fingerprint: str, at: int) -> None:
        """Note a fingerprint. The guard stops two threads from each taking the same event."""
        inbox = self._inbox
        seen = inbox.keys.seen
        window = round(inbox.broker.settings.dedup_seconds * 1000)
        inbox.known_repeats[fingerprint] = True
        writes = (
            ("ZADD", seen, at, fingerprint),
            # By the time in the stream, so that a backlog cannot outlast the window.
            ("ZREMRANGEBYSCORE", seen, 0, at - window),
            ("PEXPIRE", seen, window),
        )
        inbox.stage(Change(writes, guards=[("", "ZSCORE", seen, fingerprint)]))

    async def _first_from(self, start: int) -> Stored | None:
        """Events that follow one another closely are read many at once, to save round trips."""
        if start not in self._ahead and self._streak > 2:
            await self._read_ahead(start)
        stored = self._ahead.pop(start, None) or await self._read(start)
        self._streak = self._streak + 1 if stored and stored.seq - start < 4 else 0
        return stored

    async def _read_ahead(self, start: int) -> None:
        inbox = self._inbox
        starts = range(start, min(start + _READ_AHEAD, inbox.high.sequence + 1))
        found = await asyncio.gather(*map(self._read, starts))
        self._ahead = dict(zip(starts, found, strict=True))
        fingerprints = set()
        for stored in filter(None, found):
            with suppress(InvalidInputError):
                fingerprints.add(decode_event(stored.data).fingerprint())
        if unknown := [each for each in fingerprints if each and each not in inbox.known_repeats]:
            times = await inbox.broker.redis.call("ZMSCORE", inbox.keys.seen, *unknown)
            for fingerprint, at in zip(unknown, times, strict=True):
                inbox.known_repeats[fingerprint] = at is not None

    async def _read(self, start: int) -> Stored | None:
        broker = self._inbox.broker
        subject = broker.subjects.inbox(self._inbox.keys.address)
        return await broker.nats.read(broker.subjects.inbox_stream, start, subject)

    def _start(self) -> int:
        inbox = self._inbox
        if inbox.rewound != self._rewound:
            self._rewound, self._read_to, inbox.floor = inbox.rewound, 0, 0
            self._ahead.clear()
        if inbox.cursor.micros <= inbox.rewound:
            return max(self._read_to, inbox.floor) + 1
        if inbox.cursor.sequence >= inbox.high.sequence:  # behind in time alone: a rewind
            return self._read_to + 1
        return max(self._read_to, inbox.floor, inbox.cursor.sequence) + 1

    async def _not_found(self, began: float) -> None:
        """An event was deleted unread, or a deposed leader that does not have it yet answered."""
        broker = self._inbox.broker
        last = await broker.nats.last_sequence(broker.subjects.inbox_stream)
        if await self._read(self._start()):
            return
        if (
            last >= self._inbox.high.sequence
            or self._inbox.high.micros <= self._inbox.rewound
            or time.monotonic() - began > broker.settings.takeover_seconds
        ):
            self._give_up()
        else:
            await asyncio.sleep(broker.settings.beat_seconds / 4)

    def _give_up(self) -> None:
        self._missing = self._inbox.high
        log.error("inbox.event_missing", user=self._inbox.keys.user, at=self._missing.sequence)
