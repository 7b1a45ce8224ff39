"""The FastStream subscriber that carries a subject of the developer's into the inboxes."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import structlog
from faststream import AckPolicy
from faststream.nats import JStream, NatsBroker, NatsMessage, PullSub
from nats.aio.msg import Msg

from reveil.broker.broker import Broker
from reveil.broker.servers.nats import JetStreamError, survive_any_subject
from reveil.broker.servers.nats_security import servers_and_security
from reveil.broker.servers.retries import backoff
from reveil.broker.watching import tracing
from reveil.config.errors import ConfigError
from reveil.config.sources import Inlet
from reveil.config.subject import Subject

log = structlog.get_logger()

_MOST_UNACKNOWLEDGED = 10_000
_LONGEST_PAUSE = 300


@asynccontextmanager
async def bridging(source: Subject, broker: Broker, inlet: Inlet) -> AsyncIterator[None]:
    """Follow a subject. All gateways share one consumer, or one queue group."""
    group = f"{broker.settings.namespace}__{broker.agent}__{source.name}"
    stream = await _stream_of(source, broker)
    if stream:
        await _ensure_consumer(source, broker, stream, group)
    elif not source.lossy:
        raise ConfigError(
            f'no stream holds "{source.subject}", so its messages would be lost at each restart; '
            "add it to a JetStream stream, or pass lossy=True"
        )

    async def receive(message: NatsMessage) -> None:
        with tracing.continuing(message.headers.get(tracing.HEADER, "") if broker.tracer else ""):
            await (_take_stored if stream else _take_passing)(source, inlet, message.raw_message)

    async with _connected(broker) as faststream:
        options: dict[str, Any] = {"queue": group}
        if stream:
            options = {
                "stream": JStream(stream, declare=False),
                "durable": group,
                "pull_sub": PullSub(batch_size=1, timeout=broker.settings.beat_seconds),
                "ack_policy": AckPolicy.MANUAL,
            }
        # No reply, or a request on the subject would get this one before its real answer.
        faststream.subscriber(source.subject, no_reply=True, decoder=_as_is, **options)(receive)
        await faststream.start()
        await faststream.connection.flush()
        yield


async def _take_stored(source: Subject, inlet: Inlet, message: Msg) -> None:
    place = message.metadata
    # With the time, since a stream that is made again uses its sequences again.
    id = f"{place.sequence.stream}@{place.timestamp.timestamp():.3f}"
    try:
        await source.take(inlet, message.subject, message.data, id)
    except Exception as error:
        log.warning(
            "subject.postponed",
            source=source.name,
            sequence=place.sequence.stream,
            cause=str(error),
        )
        await message.nak(backoff(place.num_delivered, first=0.5, most=_LONGEST_PAUSE))
    else:
        await message.ack()


async def _take_passing(source: Subject, inlet: Inlet, message: Msg) -> None:
    try:
        await source.take(inlet, message.subject, message.data, uuid.uuid4().hex)
    except Exception as error:
        log.error("subject.lost", source=source.name, cause=str(error))


async def _as_is(message: Any) -> bytes:
    """FastStream's own decoding would raise on a body that is not what its header says."""
    return bytes(message.body)


async def _stream_of(source: Subject, broker: Broker) -> str | None:
    subject, namespace = source.subject, broker.settings.namespace
    if subject.partition(".")[0] in (namespace, "*", ">"):
        raise ConfigError(
            f'the subject "{subject}" can match those under "{namespace}.", so the agent would '
            "wake itself; start it with a word of your own"
        )
    streams = (await broker.nats.api("STREAM.NAMES", {"subject": subject}))["streams"] or []
    if len(streams) > 1:
        raise ConfigError(
            f'the subject "{subject}" is in the streams {", ".join(streams)}; declare one for each'
        )
    if not streams:
        return None
    config = (await broker.nats.api(f"STREAM.INFO.{streams[0]}"))["config"]
    if config["retention"] == "workqueue":
        raise ConfigError(
            f'the stream "{streams[0]}" is a work queue, so reading "{subject}" would take '
            "messages from its workers; republish them on another subject"
        )
    if not any(_covers(held, subject) for held in config["subjects"]):
        raise ConfigError(
            f'the stream "{streams[0]}" holds only a part of "{subject}"; '
            f"declare each of its subjects that you want: {', '.join(config['subjects'])}"
        )
    return str(streams[0])


def _covers(wide: str, narrow: str) -> bool:
    """Whether all that one subject matches is matched by the other."""
    outer, inner = wide.split("."), narrow.split(".")
    for token, other in zip(outer, inner, strict=False):
        if token == ">":
            return True
        if other == ">" or token not in ("*", other):
            return False
    return len(outer) == len(inner)


async def _ensure_consumer(source: Subject, broker: Broker, stream: str, name: str) -> None:
    """Made here, since a subscriber would keep a consumer's old subject without a word."""
    config = {
        "durable_name": name,
        "filter_subject": source.subject,
        "deliver_policy": "new",  # the stream's past would wake every user in it
        "ack_policy": "explicit",
        "ack_wait": round(broker.settings.takeover_seconds * 1e9),
        "max_ack_pending": 1 if source.in_order else _MOST_UNACKNOWLEDGED,
    }
    try:
        await broker.nats.api(
            f"CONSUMER.DURABLE.CREATE.{stream}.{name}", {"stream_name": stream, "config": config}
        )
    except JetStreamError as error:
        raise ConfigError(
            f'cannot follow "{source.subject}" with the consumer "{name}" of the stream "{stream}" '
            f"({error}); if its subject has changed, give the source another name="
        ) from None


@asynccontextmanager
async def _connected(broker: Broker) -> AsyncIterator[NatsBroker]:
    """A connection of its own, so that a flood on the subject cannot stall the runtime's."""
    settings = broker.settings
    servers, security = servers_and_security(settings.nats_url or "", settings)

    async def report(error: Exception) -> None:
        log.warning("subject.error", cause=str(error) or type(error).__name__)

    faststream = NatsBroker(
        servers,
        security=security,
        name="reveil-subject",
        logger=None,
        error_cb=report,
        max_reconnect_attempts=-1,
        reconnect_time_wait=1,
        ping_interval=max(1, round(settings.beat_seconds)),
        graceful_timeout=settings.stop_seconds,
    )
    try:
        survive_any_subject(await faststream.connect())
        yield faststream
    finally:
        await faststream.stop()
