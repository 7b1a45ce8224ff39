"""The dispatcher role: sends each user's messages in order, within each channel's limits."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

import structlog

from reveil.actors.delivering import delivering
from reveil.actors.tasks import Tasks, background
from reveil.actors.watch import Watch
from reveil.broker.broker import Broker
from reveil.broker.queues import reviews, undelivered
from reveil.broker.queues.due import DueItem
from reveil.broker.queues.outbox import Outbox, Progress, decode
from reveil.broker.queues.permits import PATIENCE, Permits
from reveil.broker.servers.retries import backoff
from reveil.broker.state import alarms, links
from reveil.config.agent import Agent
from reveil.config.alarm import Alarm
from reveil.config.calling import cause_of
from reveil.config.channel import Channel, parts_of
from reveil.config.errors import GiveUpError, InvalidInputError, PostponeError, UnavailableError
from reveil.config.limits import Rate
from reveil.config.outbound import Outbound, RunEnded
from reveil.config.seams import NATS, AccountError, Nats

log = structlog.get_logger()

_SLOTS = 512
_SEND_SECONDS = 60
_MOST_TRIES = 12
_LONGEST_WAIT = 600


@asynccontextmanager
async def dispatcher_role(agent: Agent, broker: Broker) -> AsyncIterator[None]:
    """Send what is in the outbox. On leaving, sends under way finish."""
    # Ended runs are announced on NATS, whatever the agent's channels.
    channels = {NATS: Nats()} | {channel.name: channel for channel in agent.channels}
    async with AsyncExitStack() as stack:
        for channel in channels.values():
            if isinstance(channel, AbstractAsyncContextManager):
                await stack.enter_async_context(channel)
            await stack.enter_async_context(_Dispatcher(broker, channel, agent.alarm).working())
        if agent.alarm:
            await stack.enter_async_context(background(Watch(broker, agent.alarm).look))
        yield


class _Dispatcher:
    """Works on the queues of one channel."""

    def __init__(self, broker: Broker, channel: Channel | Nats, alarm: Alarm | None) -> None:
        self._broker = broker
        self._alarm = alarm
        self._channel = channel
        self._outbox = Outbox(broker, channel.name)
        rate = channel.rate
        self._permits = Permits(broker, channel.name, rate)
        turns = round(rate.count * PATIENCE / rate.seconds) if rate else _SLOTS
        self._tasks = Tasks(max(2, min(turns, _SLOTS)))
        self._leased: dict[str, tuple[DueItem, float]] = {}

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        async with background(self._keep_leases):
            try:
                async with self._outbox.queue.listening(), background(self._claim):
                    yield
            finally:
                await self._tasks.finish(self._broker.settings.stop_seconds)

    async def _claim(self) -> None:
        await self._outbox.queue.wait()
        for item in await self._outbox.queue.claim(await self._tasks.room()):
            if item.member not in self._leased:  # else its lease ran out while it is being sent
                self._leased[item.member] = item, time.monotonic()
                self._tasks.start(self._dispatch(item))

    async def _keep_leases(self) -> None:
        beat = self._broker.settings.beat_seconds
        await asyncio.sleep(beat)
        old = [item for item, since in self._leased.values() if time.monotonic() - since > beat]
        await asyncio.gather(*map(self._outbox.queue.renew, old))

    async def _dispatch(self, item: DueItem) -> None:
        try:
            if not item.head:
                progress = Progress(0)
            elif reviews.is_held(item.head[0]):
                progress = Progress(0, reviews.PARKED_SECONDS)
            elif isinstance(self._channel, Nats):
                progress = await self._publish_head(item)
            else:
                progress = await self._send_part(item, self._channel)
        finally:
            del self._leased[item.member]  # first, or a renewal could outlast the finish
        await self._outbox.finish(item, progress)

    async def _publish_head(self, item: DueItem) -> Progress:
        """Only NATS drops a repeated id, so only there is more sent before progress is stored."""
        paced = self._channel.rate or self._channel.user_rate
        head = reviews.cleared(item.head)
        for sent, body in enumerate(head):
            message = decode(body)
            try:
                if paced and self._is_own(message):
                    async with self._permits.hold(self._user_rate(message)) as wait:
                        if wait:
                            return Progress(sent, wait)
                        await self._publish(message, body)
                else:
                    await self._publish(message, body)
            except Exception as error:
                return Progress(sent) if sent else await self._failed(item, message, error)
        return Progress(len(head))

    async def _publish(self, message: Outbound, body: str) -> None:
        names, publish = self._broker.subjects, self._broker.nats.publish
        if self._is_own(message):
            with delivering(self._broker, NATS, message) as trace:
                await publish(
                    names.outbox(message.user), body.encode(), once=message.id, trace=trace
                )
        else:
            subject = (names.runs if isinstance(message, RunEnded) else names.sent)(message.user)
            await publish(subject, body.encode(), once=message.id)

    async def _send_part(self, item: DueItem, channel: Channel) -> Progress:
        """Send the next part of the first message."""
        message = decode(item.head[0])
        assert not isinstance(message, RunEnded)
        if channel.needs_address:
            if (addressed := await links.addressed(self._broker, message)) is None:
                kept = await undelivered.for_no_address(self._broker, message, self._alarm)
                return Progress(1, also=kept)
            message = addressed
        try:
            parts = parts_of(channel, message)
            sent = await self._outbox.parts_sent(item) if len(parts) > 1 else 0
            part = parts[min(sent, len(parts) - 1)]
            async with self._permits.hold(
                {**self._user_rate(part), **channel.place_rates(part)}
            ) as wait:
                if wait:
                    return Progress(0, wait)
                with delivering(self._broker, channel.name, part):
                    async with asyncio.timeout(_SEND_SECONDS):
                        await channel.send(part)
        except Exception as error:
            return await self._failed(item, message, error)
        return Progress(0, parts=sent + 1) if sent + 1 < len(parts) else Progress(1)

    def _is_own(self, message: Outbound) -> bool:
        """NATS also carries ended runs, and a copy of what other channels send."""
        return not isinstance(message, RunEnded) and message.channel == self._channel.name

    def _user_rate(self, message: Outbound) -> dict[str, Rate]:
        return {f"user {message.user}": rate} if (rate := self._channel.user_rate) else {}

    async def _failed(self, item: DueItem, message: Outbound, error: Exception) -> Progress:
        name, cause = self._channel.name, cause_of(error)[:500]
        tries, waits = await self._outbox.failures(item)
        if isinstance(error, PostponeError | UnavailableError):
            waits += 1
        else:
            tries += 1
        if isinstance(error, GiveUpError | InvalidInputError) or tries >= _MOST_TRIES:
            kept = await undelivered.keep(self._broker, name, message, cause, self._alarm)
            return Progress(1, also=kept)
        if isinstance(error, AccountError):
            await alarms.sound(self._broker, self._alarm, f"channel {name}", str(error))
        asked_for = error.seconds if isinstance(error, PostponeError) else None
        wait = asked_for or backoff(tries + waits, first=0.5, most=_LONGEST_WAIT)
        log.warning("send.failed", user=message.user, channel=name, error=cause, wait=wait)
        return Progress(0, wait, self._outbox.set_failures(item, tries, waits))
