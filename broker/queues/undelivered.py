"""A message that could not be sent: it is kept as a dead letter, and its agent is told."""

from collections.abc import Container

from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.inboxes import dead
from reveil.broker.keys import UserKeys
from reveil.broker.queues import timers
from reveil.broker.state import alarms, requests
from reveil.config.alarm import Alarm
from reveil.config.channel import Sendable
from reveil.config.events import Event
from reveil.config.names import JOB_THREAD, Address
from reveil.config.outbound import Outbound, OutboundRequest, RunEnded
from reveil.config.records import Arrived, DeadLetter

_NO_ADDRESS = "the user has no address on this channel; it is sent when they get one"
_EXCERPT = 300


async def keep(
    broker: Broker, channel: str, message: Outbound, cause: str, alarm: Alarm | None
) -> Change:
    """The change that keeps a message, and tells the agent."""
    now, body = await broker.now(), dump(message).encode()
    user, thread = message.user, message.thread
    letter = DeadLetter(message.id, "out", user, thread, now, cause, body, channel=channel)
    change, keys = await dead.bury(broker, letter), broker.keys.of(Address(user))
    if isinstance(message, RunEnded) or message.channel != channel:
        return change
    if getattr(message, "code", None) == "alarm":  # no agent wrote it
        return change
    if cause == _NO_ADDRESS:  # one may have come since it was looked for
        change += timers.ring_at(keys, "", timers.RESEND, now)
    if isinstance(message, OutboundRequest) and message.about:
        await _report_approver(broker, message, cause, alarm, now)
        return change
    facts = {"not_delivered": message.text[:_EXCERPT], "channel": channel, "cause": cause}
    return change + news(keys, thread, message.id, facts, now)


async def for_no_address(broker: Broker, message: Sendable, alarm: Alarm | None) -> Change:
    """Keep a message until its user has an address. By then its old place may be someone else's."""
    unplaced = replace(message, to=None, reply_to=None)
    return await keep(broker, message.channel, unplaced, _NO_ADDRESS, alarm)


async def on_address(broker: Broker, keys: UserKeys, now: int) -> Change:
    """Goes with a new address, so that what was kept is sent only once that is stored."""
    has_letters = await broker.redis.call("EXISTS", keys.dead)
    return timers.ring_at(keys, "", timers.RESEND, now) if has_letters else Change()


async def send_again(broker: Broker, user: str, channels: Container[str]) -> None:
    """Queue what was kept for want of an address on these channels, oldest first."""
    for letter in await dead.get_all(broker, user):
        waits = letter.channel in channels and letter.cause == _NO_ADDRESS
        if waits and (body := await dead.body_of(broker, letter)):
            await dead.retry(broker, letter, body)


async def _report_approver(
    broker: Broker, asked: OutboundRequest, cause: str, alarm: Alarm | None, now: int
) -> None:
    """The request stays open, since the operator can still mend the address or decide it."""
    keys, channel = broker.keys.of(Address(asked.about)), asked.channel
    if not (request := await requests.get(broker.redis, keys, asked.id)):
        return
    # Without the cause, which may quote the approver's address.
    facts = {"approver_not_reached": request.id, "tool": request.tool, "channel": channel}
    is_open = Change(guards=[("1", "HEXISTS", keys.requests, request.id)])
    await broker.transact(news(keys, request.thread, f"{request.id}-unsent", facts, now) + is_open)
    text = f"an approval is awaited of user {asked.user}, whom {channel} cannot reach: {cause}"
    await alarms.sound(broker, alarm, f"approvers on {channel}", text)


def news(keys: UserKeys, thread: str, name: str, facts: dict[str, str], now: int) -> Change:
    """Word for the agent's next run. If it began one, that run's message could fail in turn."""
    parcel = timers.Parcel(Arrived(Event(source="outbox", data=facts), now, verdict="keep"))
    return timers.post(keys, "" if thread.startswith(JOB_THREAD) else thread, name, parcel, now)
