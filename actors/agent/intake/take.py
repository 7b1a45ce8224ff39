"""Take: from the stream into the inbox, in order and once."""

from reveil.actors.agent import attention, counting
from reveil.actors.agent.acting import jobs
from reveil.actors.agent.end import cancel
from reveil.actors.agent.intake import backlog, decisions
from reveil.actors.agent.thinking import outages
from reveil.actors.agent.wake import Wake
from reveil.broker.inboxes import dead
from reveil.broker.queues import timers, undelivered
from reveil.broker.servers.nats import Position
from reveil.broker.state import users
from reveil.broker.watching import tracing
from reveil.config.errors import InvalidInputError
from reveil.config.events import (
    Answer,
    Cancel,
    Due,
    Event,
    Inbound,
    Message,
    Posted,
    ProfileUpdate,
    Rating,
    decode_event,
)
from reveil.config.records import Arrived, Decided, Fired, Later, Pointer, Report, Task
from reveil.config.seams import NATS

# A flood is taken a part at a time, so that the run's own steps go on.
_MOST_AT_ONCE = 100
_MOST_IN_PROFILE = 100


async def take(wake: Wake) -> None:
    """Take announced events: drop repeats, apply what needs no model, and queue the rest."""
    reader = wake.reader
    if not reader.behind:
        return
    if wake.inbox.has_settled_work:  # it must not wait on NATS to become durable
        await wake.inbox.commit()
    queued_bytes = 0
    for _ in range(_MOST_AT_ONCE):
        if queued_bytes > backlog.MOST_BYTES or not (found := await reader.next()):
            break
        position, body = found
        await _take_one(wake, position, body)
        reader.passed(position)
        queued_bytes += len(body)
    await backlog.spill(wake, queued_bytes)
    if reader.behind:
        await wake.inbox.commit()


async def bury_event(wake: Wake, position: Position, body: bytes, cause: str) -> None:
    """Keep an event of the stream as a dead letter."""
    await dead.bury_in(wake.inbox, f"{position.sequence}-{position.micros}", cause, body)


async def _take_one(wake: Wake, position: Position, body: bytes) -> None:
    try:
        event = decode_event(body)
        if isinstance(event, ProfileUpdate):
            _check_profile(wake, event)
    except InvalidInputError as error:
        await bury_event(wake, position, body, str(error))
        return
    at = position.micros // 1000 + wake.inbox.clock_offset
    if isinstance(event, Due) and event.key.startswith(timers.RETRY):
        await _take_retried(wake, event.key, at)
        return
    fingerprint = event.fingerprint()
    if fingerprint and await wake.reader.is_repeat(fingerprint):
        return
    await _apply(
        wake, event, at, tracing.in_nats_headers(wake.reader.headers) if wake.spans else ""
    )
    if fingerprint:
        wake.reader.remember(fingerprint, at)


def _check_profile(wake: Wake, update: ProfileUpdate) -> None:
    if update.plan and update.plan not in wake.agent.plans:
        raise InvalidInputError(f"the profile names the plan {update.plan!r}, which is unknown")
    new = users.updated(users.profile(wake.inbox), update)
    if max(len(new.addresses), len(new.schedules_off)) > _MOST_IN_PROFILE:
        raise InvalidInputError(
            f"a profile holds at most {_MOST_IN_PROFILE} addresses and schedules switched off"
        )


async def _take_retried(wake: Wake, key: str, at: int) -> None:
    """A retried dead letter is no repeat, though its id may have been seen."""
    await wake.inbox.commit()  # an earlier pointer of this very batch may have collected it
    event, removal = await dead.collect(wake.broker.redis, wake.keys, key)
    if event:
        await _apply(wake, event, at)
        if (fingerprint := event.fingerprint()) and not await wake.reader.is_repeat(fingerprint):
            wake.reader.remember(fingerprint, at)
    wake.inbox.stage(removal)


async def _apply(wake: Wake, event: Inbound, at: int, trace: str = "") -> None:
    """Each case commits only before it stages, so an event's effects and its cursor stay as one."""
    inbox = wake.inbox
    match event:
        case Message():
            inbox.pending += (Arrived(event, min(at, inbox.now()), trace=trace),)
            _note_presence(wake, event)
        case Event():
            inbox.pending += (Arrived(event, min(at, inbox.now()), trace=trace),)
        case Due(key=key) if key.startswith(timers.EXPIRY):
            await decisions.expire(wake, key)
        case Due(key=key) if key.startswith(timers.PARCEL):
            await _collect(wake, key)
        case Due(key=timers.DIGEST):
            await attention.send_digest(wake)
        case Due(key=timers.RESEND):
            await inbox.commit()  # the address may have come in this very batch
            await undelivered.send_again(wake.broker, wake.user, wake.profile.addresses)
            inbox.stage(timers.silence(wake.keys, "", timers.RESEND))
        case Due(key=outages.PLAN_CHANGED):
            outages.end_wait_for_money(wake)
        case Due(key=key) if key != timers.WAKE:
            inbox.stage(timers.silence(wake.keys, wake.thread, key))
            if Pointer(key) not in inbox.pending:
                inbox.pending += (Pointer(key),)
        case Answer():
            await decisions.answer(wake, event, at, trace)
        case ProfileUpdate():
            if event.plan is not None:
                await outages.announce_plan(wake)
            users.update_profile(inbox, event)
            if event.addresses:
                inbox.stage(await undelivered.on_address(wake.broker, wake.keys, inbox.now()))
        case Posted():
            await decisions.receive(wake, event)
        case Rating():
            attention.on_rating(wake, event)
        case Cancel():
            await cancel(wake)


def _note_presence(wake: Wake, message: Message) -> None:
    attention.on_reply(wake)
    if len(names := [channel.name for channel in wake.agent.channels]) > 1:
        users.set_last_channel(wake.inbox, message.source if message.source in names else NATS)


async def _collect(wake: Wake, key: str) -> None:
    """Receive what was posted to this inbox."""
    await wake.inbox.commit()
    parcel, removal = await timers.collect(wake.broker.redis, wake.keys, key)
    match parcel:
        case timers.Parcel(item=None):
            await cancel(wake)
        case timers.Parcel(item=Report() as report):
            await jobs.receive(wake, report)
        case timers.Parcel(item=Later() as later):
            with wake.written_earlier(later.under_review):
                if later.asked_for:
                    counting.reply(wake, later.text, tainted=later.tainted)
                else:
                    attention.offer(wake, later.text, later.urgency, tainted=later.tainted)
        case timers.Parcel(item=Arrived() | Decided() | Fired() | Task() as item):
            wake.inbox.pending += (item,)
    wake.inbox.stage(removal + timers.silence(wake.keys, wake.thread, key))
