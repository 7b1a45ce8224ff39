"""The NATS connection, and the JetStream calls made on it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

import msgspec
import structlog
from faststream.nats import NatsBroker
from msgspec import Struct
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from reveil.broker.servers.nats_security import servers_and_security
from reveil.broker.servers.replies import Replies
from reveil.broker.servers.retries import FirstContact, Outage
from reveil.config.calling import is_failure
from reveil.config.errors import InvalidInputError, UnavailableError
from reveil.config.settings import Settings

log = structlog.get_logger()

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NO_MESSAGE = 10037
# No leader, not the leader, and a stream or a consumer whose servers are away; from 2.11 also
# a repeat whose first copy is not stored yet, and a stream whose queue is full.
_PASSING = (10008, 10009, 10118, 10119, 10158, 10167)


class Position(NamedTuple):
    """Where an event is in the stream. The time tells a sequence that was used twice."""

    sequence: int
    micros: int

    @classmethod
    def parse(cls, text: str) -> Self:
        sequence, _, micros = text.partition(":")
        return cls(int(sequence), int(micros))

    def __str__(self) -> str:
        return f"{self.sequence}:{self.micros}"

    def covers(self, other: "Position") -> bool:
        """Whether the other is at or before this one."""
        return other.sequence <= self.sequence and other.micros <= self.micros


class Stored(Struct, frozen=True):
    """A message read from a stream."""

    subject: str
    seq: int
    time: str
    data: bytes = b""
    hdrs: bytes = b""

    @property
    def position(self) -> Position:
        return Position(self.seq, (datetime.fromisoformat(self.time) - _EPOCH) // _MICROSECOND)


class _Fault(Struct, frozen=True):
    code: int
    err_code: int = 0
    description: str = ""


class _Reply(Struct, frozen=True):
    error: _Fault | None = None
    message: Stored | None = None
    seq: int = 0


_decode_reply = msgspec.json.Decoder(_Reply).decode


class JetStreamError(UnavailableError):
    """JetStream refused a call."""

    def __init__(self, fault: _Fault) -> None:
        super().__init__(f"NATS refused a call: {fault.description}")
        self.not_found = fault.code == 404
        self.code = fault.err_code


def checked(answer: bytes) -> _Reply:
    """JetStream's answer, unless it is a refusal."""
    reply = _decode_reply(answer)
    if reply.error:
        raise JetStreamError(reply.error)
    return reply


class Nats:
    """JetStream calls that outlast a lost connection or a change of leader."""

    def __init__(self, client: Client, replies: Replies, patience: float | None) -> None:
        self.client = client
        self._replies = replies
        self._patience = patience

    @property
    def server(self) -> dict[str, Any]:
        """What the connected server says of itself."""
        return self.client._server_info or {}

    async def publish(
        self, subject: str, body: bytes, *, once: str | None = None, trace: str = ""
    ) -> int:
        """Store a message, and return its sequence. A repeat of `once` is dropped for a while."""
        if len(body) > self.client.max_payload - 512:
            raise InvalidInputError(
                f"the message has {len(body)} bytes; NATS takes {self.client.max_payload}"
            )
        headers = {"Nats-Msg-Id": once} if once else {}
        if trace:
            headers["traceparent"] = trace
        reply, _ = await self._request(subject, body, headers or None)
        return reply.seq

    async def read(self, stream: str, sequence: int, subject: str | None = None) -> Stored | None:
        """The message at a sequence, or the first on a subject from there on.

        The stream's leader answers, since a replica that lags would hide a stored event.
        """
        query = {"seq": sequence, "next_by_subj": subject} if subject else {"seq": sequence}
        return await self._get(stream, query)

    async def read_last(self, stream: str, subject: str) -> Stored | None:
        """The latest message on a subject, which JetStream finds with no search."""
        return await self._get(stream, {"last_by_subj": subject})

    async def _get(self, stream: str, query: object) -> Stored | None:
        try:
            reply, _ = await self._request(
                f"$JS.API.STREAM.MSG.GET.{stream}", msgspec.json.encode(query)
            )
        except JetStreamError as error:
            if error.code == _NO_MESSAGE:
                return None
            raise
        return reply.message

    async def read_on(self, stream: str, subject: str, after: int = 0) -> AsyncIterator[Stored]:
        """The messages on a subject that follow a sequence, until there is no more."""
        while stored := await self.read(stream, after + 1, subject):
            after = stored.seq
            yield stored

    async def delete(self, stream: str, sequence: int, *, overwrite: bool = False) -> None:
        """Remove one message. Never purge: on NATS 2.9 that makes a consumer skip unread ones."""
        request = {"seq": sequence, "no_erase": not overwrite}
        try:
            await self.api(f"STREAM.MSG.DELETE.{stream}", request)
        except JetStreamError:
            # One that is gone already is no fault, but a stream that refuses would fill unseen.
            if await self.read(stream, sequence):
                raise

    async def api(self, call: str, body: object = None) -> dict[str, Any]:
        """Any call of the JetStream API, such as "STREAM.INFO.<name>"."""
        payload = b"" if body is None else msgspec.json.encode(body)
        _, raw = await self._request(f"$JS.API.{call}", payload)
        return msgspec.json.decode(raw, type=dict[str, Any])

    async def state(self, stream: str) -> dict[str, Any]:
        """A stream's `first_seq`, `last_seq`, `messages` and so on."""
        return dict((await self.api(f"STREAM.INFO.{stream}"))["state"])

    async def last_sequence(self, stream: str) -> int:
        """The sequence of a stream's latest message."""
        return int((await self.state(stream))["last_seq"])

    @asynccontextmanager
    async def hearing(
        self, subject: str, hear: Callable[[Msg], None], queue: str = ""
    ) -> AsyncIterator[None]:
        """A plain subscription, which misses what is published while the connection is down."""

        async def receive(message: Msg) -> None:
            hear(message)

        subscription = await self.client.subscribe(subject, queue, receive)
        try:
            yield
        finally:
            with suppress(errors.Error):
                await subscription.unsubscribe()

    async def tell(self, subject: str, body: bytes = b"", reply: str = "") -> None:
        """Publish with no confirmation: for what a redelivery or a poll makes up for."""
        with suppress(errors.OutboundBufferLimitError, errors.ConnectionClosedError):
            await self.client.publish(subject, body, reply)

    async def _request(
        self, subject: str, body: bytes, headers: dict[str, str] | None = None
    ) -> tuple[_Reply, bytes]:
        outage = None
        while True:
            try:
                answer = await self._replies.request(subject, body, headers)
                return checked(answer), answer
            except errors.ConnectionClosedError as error:
                raise UnavailableError("the connection to NATS is closed") from error
            except (errors.Error, JetStreamError) as error:
                if isinstance(error, JetStreamError) and error.code not in _PASSING:
                    raise
                outage = outage or Outage("NATS JetStream", self._patience)
                await outage.wait(error)


@asynccontextmanager
async def connect_nats(url: str, settings: Settings, patience: float | None) -> AsyncIterator[Nats]:
    """Connect, or say in one line why that failed. Once connected, it reconnects for ever."""
    contact = FirstContact("NATS", settings, patience)
    while isinstance(client := await _connect(url, settings), Exception):
        refused = isinstance(client, errors.SecureConnWantedError) or "uthoriz" in str(client)
        await contact.failed(client, for_good=refused)
    client.options.update(max_reconnect_attempts=-1, reconnect_time_wait=0.2)
    survive_any_subject(client)
    try:
        replies = Replies(client, settings.takeover_seconds / 2)
        await replies.subscribe()
        yield Nats(client, replies, patience)
    finally:
        with suppress(errors.Error, OSError):
            if client.is_connected:
                await client.flush(1)
        try:
            await client.close()
        except asyncio.CancelledError as error:
            # Amid a reconnection, nats-py cancels a wait for the socket and then awaits it itself.
            if not is_failure(error):
                raise


async def _connect(url: str, settings: Settings) -> Client | Exception:
    """One try at each server. On failure, the last cause: nats-py raises only "no servers"."""
    servers, security = servers_and_security(url, settings)
    failures: list[Exception] = []

    async def report(error: Exception) -> None:
        failures[:] = [error]
        log.debug("nats.error", cause=str(error) or type(error).__name__)

    broker = NatsBroker(
        servers,
        security=security,
        name="reveil",
        logger=None,
        error_cb=report,
        max_reconnect_attempts=1,
        reconnect_time_wait=0,
        ping_interval=max(1, round(settings.beat_seconds)),
        max_outstanding_pings=3,
    )
    try:
        async with asyncio.timeout(10):
            return await broker.connect()
    except (errors.Error, OSError) as error:
        return failures[-1] if failures else error


def survive_any_subject(client: Client) -> None:
    """A subject that is not UTF-8 would end nats-py's read loop, on each worker in turn."""
    build = client._build_message

    def build_safely(sid: int, subject: bytes, *rest: Any) -> Any:
        return build(sid, subject.decode(errors="replace").encode(), *rest)

    client._build_message = build_safely  # type: ignore[method-assign,assignment]
