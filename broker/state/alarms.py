"""Raising an alarm once, however many users and workers meet its cause."""

import structlog

from reveil.broker.broker import Broker
from reveil.broker.change import Change, at_most
from reveil.broker.queues import outbox
from reveil.config.alarm import Alarm
from reveil.config.names import Address, new_id
from reveil.config.outbound import OutboundMessage
from reveil.config.records import Profile

log = structlog.get_logger()

HOUR_MS = 3_600_000


async def sound(
    broker: Broker, alarm: Alarm | None, about: str, text: str, quiet_ms: int = HOUR_MS
) -> None:
    """Raise an alarm, unless the one about the same thing is still in its quiet time."""
    keys, now = broker.keys.of(Address(alarm.to if alarm else "")), await broker.now()
    change = Change([("HSET", keys.shard.alarms, about, now + quiet_ms)])
    change += at_most(keys.shard.alarms, about, now)
    if alarm:
        words = f"{broker.agent}: {text}"
        stored = await broker.redis.record(keys.state, "profile", Profile)
        message = OutboundMessage(
            id=new_id(now),
            user=alarm.to,
            run="",
            text=words,
            code="alarm",
            channel=alarm.channel,
            to=stored.addresses.get(alarm.channel) if stored else None,
        )
        change += outbox.send(keys, message, now)
        change += Change([("ZADD", keys.shard.alarmed, 0, alarm.to)])
    if await broker.transact(change):
        log.error("alarm.raised", about=about)


async def clear(broker: Broker, alarm: Alarm | None, about: str) -> None:
    """The cause is gone, so its next coming is news: after an hour, since it may come and go."""
    key = broker.keys.of(Address(alarm.to if alarm else "")).shard.alarms
    if quiet_until := await broker.redis.call("HGET", key, about):
        soon = await broker.now() + HOUR_MS
        await broker.redis.call("HSET", key, about, min(int(quiet_until), soon))
