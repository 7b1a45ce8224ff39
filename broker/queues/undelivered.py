"""A message that could not be sent: it is kept as a dead letter, and its agent is told."""

from msgspec.structs import replace

from reveil.broker.broker import Broker
from reveil.broker.change import Change, dump
from reveil.broker.inboxes import dead
from reveil.broker.queues import timers
from reveil.config.channel import Sendable
from reveil.config.events import Event
from reveil.config.names import JOB_THREAD, Address
from reveil.config.outbound import Outbound, RunEnded
from reveil.config.records import Arrived, DeadLetter

_NO_ADDRESS = "the user has no address on this channel; it is sent when they link"
_EXCERPT = 300


async def keep(broker: Broker, channel: str, message: Outbound, cause: str) -> Change:
    """The change that keeps a message, and tells the agent."""
    now, body = await broker.now(), dump(message).encode()
    user, thread = message.user, message.thread
    letter = DeadLetter(message.id, "out", user, thread, now, cause, body, channel=channel)
    change = await dead.bury(broker, letter)
    if isinstance(message, RunEnded) or message.channel != channel:
        return change
    if getattr(message, "code", None) == "alarm":  # no agent wrote it
        return change
    facts = {"not_delivered": message.text[:_EXCERPT], "channel": channel, "cause": cause}
    # It waits for the next run. If it began one, that run's message could fail and begin another.
    news = timers.Parcel(Arrived(Event(source="outbox", data=facts), now, verdict="keep"))
    inbox = "" if thread.startswith(JOB_THREAD) else thread
    return change + timers.post(broker.keys.of(Address(user)), inbox, message.id, news, now)


async def for_no_address(broker: Broker, message: Sendable) -> Change:
    """Keep a message until its user links. By then its old place may be someone else's."""
    unplaced = replace(message, to=None, reply_to=None)
    return await keep(broker, message.channel, unplaced, _NO_ADDRESS)


async def send_again(broker: Broker, user: str, channel: str) -> None:
    """Queue what was kept for want of an address, oldest first."""
    for letter in await dead.get_all(broker, user):
        waits = (letter.channel, letter.cause) == (channel, _NO_ADDRESS)
        if waits and (body := await dead.body_of(broker, letter)):
            await dead.retry(broker, letter, body)
