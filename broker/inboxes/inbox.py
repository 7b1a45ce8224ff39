"""An inbox in its holder's hands: its state, and the changes that wait for the next commit."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from reveil.broker.broker import Broker
from reveil.broker.change import Change, Command, Ring, dump, unchanged
from reveil.broker.inboxes.deliveries import Delivery
from reveil.broker.keys import UserKeys
from reveil.broker.privacy.tombstones import ErasedError
from reveil.broker.servers import scripts
from reveil.broker.servers.nats import Position
from reveil.broker.storage import litter
from reveil.config.errors import ConflictError, FencedOutError
from reveil.config.journal import Entry
from reveil.config.records import Waiting

_decode_reply = msgspec.msgpack.Decoder(tuple[int, int, str]).decode
_decode_state = msgspec.msgpack.Decoder(tuple[str, int, str, int, list[str]]).decode
_decode_claim = msgspec.msgpack.Decoder(tuple[str, bool, bool, int]).decode
_decode_pending = msgspec.json.Decoder(tuple[Waiting, ...]).decode
_encode = msgspec.json.Encoder().encode


async def claim(
    broker: Broker,
    keys: UserKeys,
    burst: Sequence[Delivery],
    token: str,
    fingerprint: str,
    *,
    is_own: bool = False,
    journal: bytes = b"",
) -> "Inbox | None":
    """The inbox, if the last delivery is its baton. None if it needs no holder, or has one.

    `is_own` says that the runtime published the event. An erased user's raises `ErasedError`.
    `journal` is one that the caller has from earlier, and that Redis need not send again.
    """
    shard, inbox = keys.shard, Inbox(broker, keys, burst)
    reply = await broker.redis.run(
        scripts.CLAIM,
        keys.inbox,
        inbox._script_keys,
        str(burst[-1].position),
        token,
        keys.member,
        *keys.address,
        fingerprint,
        shard.held,
        shard.users,
        keys.threads,
        keys.seen,
        shard.threads,
        shard.erased,
        is_own,
        not broker.redis.is_cluster and broker.keys.claimed,  # they are in another slot
        [delivery.position.sequence for delivery in burst],
        len(journal),
        journal[journal.rfind(b"\n", 0, -1) + 1 :].decode(),
    )
    if reply == -1:
        raise ErasedError
    if not reply:
        return None
    inbox._fence, inbox.was_dropped, repeated, inbox.known_bytes = _decode_claim(reply[4])
    inbox._load(reply, journal[: inbox.known_bytes])
    inbox.known_repeats[fingerprint] = repeated
    return inbox


class Inbox:
    """Changes are staged, and `commit` applies them in one fenced call.

    When a commit raises `ConflictError`, what was staged since `settle` is dropped, and the
    attributes are as Redis has them.

    Attributes:
        delivered: The events that came with the claim, by sequence.
        cursor: The last event taken.
        pending: What was taken and not yet given to a run.
        journal: The open session.
        high: The latest event announced.
        floor: No unread event of this inbox is at or below this sequence.
        previous: The last closed session's place in the object store.
        fields: The user's hash.
        strikes: Takeovers in a row with no progress.
        was_dropped: The last holder neither released the inbox nor handed it over.
        known_bytes: How much of the journal the claim was given, and found still there.
        known_repeats: Whether these fingerprints were seen before, as of the claim.
        declared: The revision of the agent's schedules.
        rewound: Sequences of this time or before may have been used again.
        suspended: The user or the agent is suspended.
        clock_offset: How far a test has moved the clock.
    """

    cursor: Position
    pending: tuple[Waiting, ...]
    journal: bytearray
    high: Position
    floor: int
    previous: str
    fields: dict[str, str]
    strikes: int
    known_repeats: dict[str, bool]
    declared: int
    rewound: int
    suspended: bool
    clock_offset: int

    _settled: list[Command]
    _writes: list[Command]
    _guards: list[Command]
    _rings: list[Ring]
    _then_call: list[Callable[[], object]]
    _objects: list[litter.Upload]
    _expected: str
    _stored_cursor: Position
    _stored_pending: tuple[Waiting, ...]
    _journal_length: int

    def __init__(self, broker: Broker, keys: UserKeys, burst: Sequence[Delivery] = ()) -> None:
        self.delivered = {delivery.position.sequence: delivery for delivery in burst}
        self.broker = broker
        self.keys = keys
        self.was_dropped = False
        self.known_bytes = 0
        shard = keys.shard
        self._key = keys.inbox
        self._script_keys = (shard.clock, shard.state, keys.state, keys.pending, keys.journal)
        self._fence = ""
        self._step = 0
        self._news = ""
        self._clear()

    def now(self) -> int:
        """The namespace's time. Only the passing of time is read from this machine's clock."""
        return self._then + int((time.monotonic() - self._heard_at) * 1000)

    def stage(self, change: Change) -> None:
        """Add a change to the next commit."""
        self._writes += change.writes
        self._guards += change.guards
        self._rings += change.rings

    def swap_field(self, field: str, value: str) -> None:
        """Set a field of the user's hash, unless another thread has changed it meanwhile."""
        key, old = self.keys.state, self.fields.get(field, "")
        # Guards are checked before any write of their commit, so a second one would always fail.
        if all(guard[2:] != (key, field) for guard in self._guards):
            self.stage(unchanged(key, field, old))
        if value != old:
            self.fields[field] = value
            self._writes.append(("HSET", key, field, value))

    async def keep(self, data: bytes) -> str:
        """Store a kept object for what is staged. It is deleted again if that is dropped."""
        self._objects.append(upload := await litter.upload(self.broker, self.keys, data))
        self.stage(upload.adoption)
        return upload.ref

    def append(self, entry: Entry) -> None:
        """Add an entry to the journal."""
        self.journal += _encode(entry)
        self.journal += b"\n"

    def replace_session(self, ref: str) -> None:
        """Let go of the open session, which is now in the object store."""
        self._writes += [("DEL", self.keys.journal), ("HSET", self._key, "previous", ref)]
        self.journal, self._journal_length, self.previous = bytearray(), 0, ref

    def set_strikes(self, strikes: int) -> None:
        """Count takeovers that brought no progress."""
        if strikes != self.strikes:
            self.strikes = strikes
            self._writes.append(("HSET", self._key, "strikes", strikes))

    def settle(self) -> None:
        """What is staged records work already done: no conflict may drop it."""
        assert not self._guards, "a guarded change cannot be settled"
        self._stage_attributes()
        self._settled += self._writes
        self._writes, self._objects = [], []

    @property
    def has_settled_work(self) -> bool:
        """Whether work already done is still to be stored."""
        return bool(self._settled)

    def has_staged(self, key: str) -> bool:
        """Whether a write to this key is still to be stored."""
        return any(write[1] == key for write in (*self._settled, *self._writes))

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Call back once what is staged is stored, and not if it is dropped."""
        self._then_call.append(callback)

    def unless_news(self) -> None:
        """Make the next commit conflict if an event, a declaration or a suspension has come."""
        self._expected = self._news

    async def commit(self, *, replicated: bool = False) -> None:
        """Apply what is staged, if anything is. With `replicated`, wait for the replicas too."""
        self._stage_attributes()
        if not (self._writes or self._settled or self._expected):
            return
        self._step += 1
        staged = self._settled, self._guards, self._expected, self._writes
        rings, callbacks, objects = self._rings, self._then_call, self._objects
        self._clear()
        arguments = self._script_keys, self._fence, self._step, *staged
        redis = self.broker.redis
        reply = await redis.run(scripts.COMMIT, self._key, *arguments, replicated=replicated)
        if not reply:
            raise FencedOutError
        if conflict := isinstance(reply, list):
            self._load(reply)
        else:
            self._hear(reply)
        if rings:
            await self.broker.bells.ring(rings, self._then)
        if conflict:
            await self._delete(objects)
            raise ConflictError
        for callback in callbacks:
            callback()

    async def release(self) -> None:
        """Give up the baton. Every announced event must have been taken."""
        self._stage_attributes()
        self._writes += [
            ("HDEL", self._key, "baton", "high", "floor", "fence", "step", "strikes"),
            ("ZREM", self.keys.shard.held, self.keys.member),
        ]
        self.unless_news()
        await self.commit()

    async def hand_over(self) -> None:
        """Stop, so that the next holder counts no strike. It makes unsettled decisions again."""
        self._stage_attributes()
        settled, objects = self._settled, self._objects
        self._clear()
        self._settled = [*settled, ("HDEL", self._key, "fence")]
        await self.commit()
        await self._delete(objects)

    async def _delete(self, objects: list[litter.Upload]) -> None:
        for upload in objects:
            await litter.drop(self.broker, self.keys, upload)

    def _clear(self) -> None:
        self._settled = []
        self._writes = []
        self._guards = []
        self._rings = []
        self._then_call = []
        self._objects = []
        self._expected = ""

    def _stage_attributes(self) -> None:
        if self.cursor is not self._stored_cursor:
            self._writes.append(("HSET", self._key, "cursor", str(self.cursor)))
            self._stored_cursor = self.cursor
        if self.pending is not self._stored_pending:
            key = self.keys.pending
            self._writes.append(("SET", key, dump(self.pending)) if self.pending else ("DEL", key))
            self._stored_pending = self.pending
        if len(self.journal) > self._journal_length:
            added = self.journal[self._journal_length :].decode()
            self._writes.append(("APPEND", self.keys.journal, added))
            self._journal_length = len(self.journal)

    def _hear(self, reply: bytes) -> None:
        self._then, self.clock_offset, news = _decode_reply(reply)
        self._heard_at = time.monotonic()
        if news != self._news:
            self._news = news
            high, declared, rewound, suspended = news.split()
            self.high = Position.parse(high)
            self.declared = int(declared)
            self.rewound = int(rewound)
            self.suspended = suspended != "0"

    def _load(self, reply: list[Any], known: bytes = b"") -> None:
        self._hear(reply[0])
        cursor, self.floor, self.previous, self.strikes, fields = _decode_state(reply[1])
        self.fields = dict(zip(fields[::2], fields[1::2], strict=True))
        self.cursor = Position.parse(cursor)
        self.pending = _decode_pending(reply[2]) if reply[2] else ()
        self.journal = bytearray().join((known, reply[3]))
        self.known_repeats = {}
        self._stored_cursor = self.cursor
        self._stored_pending = self.pending
        self._journal_length = len(self.journal)
