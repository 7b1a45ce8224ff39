"""The agent worker: pulls deliveries, claims inboxes, and keeps their batons alive."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from reveil.actors.agent import fairness
from reveil.actors.agent.loop import drain
from reveil.actors.agent.preparation import Revise, prepared
from reveil.actors.agent.quarantine import Quarantine
from reveil.actors.agent.recent import Recent
from reveil.actors.agent.versions import UnloadableError
from reveil.actors.agent.wake import Shared, Wake
from reveil.actors.agent.watchdog import watchdog
from reveil.actors.tasks import Tasks, background
from reveil.broker.broker import Broker
from reveil.broker.inboxes import dead, floors
from reveil.broker.inboxes.deliveries import Delivery, Puller
from reveil.broker.inboxes.inbox import claim
from reveil.broker.privacy import traces
from reveil.broker.privacy.tombstones import ErasedError
from reveil.broker.servers.nats import Position
from reveil.broker.state.versions import ENROL_SECONDS
from reveil.config.agent import Agent
from reveil.config.errors import FencedOutError, InvalidInputError, UnavailableError
from reveil.config.events import Cancel, Due, Posted, decode_event
from reveil.config.records import DeadLetter

log = structlog.get_logger()

_WAIT_FOR_CLAIMS = 0.005
_CLAIM_SECONDS = 0.1


@asynccontextmanager
async def agent_role(
    agent: Agent, broker: Broker, revise: Revise | None = None
) -> AsyncIterator[Shared]:
    """Work on inboxes. On leaving, steps under way finish and their batons are handed on."""
    async with prepared(agent, broker, revise) as shared:
        # So that the shards know their Redis server before the first claim, with no timer role too.
        await floors.raise_floors(broker, compare=False)
        with watchdog(broker.settings.beat_seconds):
            async with _Worker(shared).working():
                yield shared


class _Worker:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._versions = shared, shared.versions
        self._broker = shared.broker
        self._token = os.urandom(6).hex()
        self._puller = Puller(shared.broker, self._receive)
        self._quarantine = Quarantine()
        self._recent = Recent()
        self._tasks = Tasks(shared.broker.settings.slots)
        self._held: dict[Position, tuple[Delivery, float]] = {}
        self._unclaimed: dict[str, list[Delivery]] = {}
        self._claimed = asyncio.Event()
        self._stopping = False

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        async with background(self._keep_batons), background(self._keep_versions):
            try:
                async with self._puller.subscribed(), background(self._pull):
                    yield
            finally:
                # Only now, or a baton that is given back could come to this worker again.
                self._stopping = True
                await self._tasks.finish(self._broker.settings.stop_seconds)
                for straggler in self._shared.stragglers:
                    straggler.cancel()
                await asyncio.gather(*self._shared.stragglers, return_exceptions=True)

    async def _pull(self) -> None:
        await self._tasks.room()
        # Deliveries that share a task count too, or a full Redis would let them pile up here.
        if (room := self._broker.settings.slots - len(self._held)) > 0:
            self._claimed.clear()
            if await self._puller.pull(room):
                # So wakes begin no faster than steps are stored. More would only queue for the
                # CPU here, where no other worker can take them.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_CLAIM_SECONDS):
                        await self._claimed.wait()
        else:
            await asyncio.sleep(_WAIT_FOR_CLAIMS)

    async def _keep_batons(self) -> None:
        beat = self._broker.settings.beat_seconds
        await asyncio.sleep(beat)
        self._recent.trim()
        now = time.monotonic()
        for delivery, since in list(self._held.values()):
            if now - since > beat:
                await delivery.keep()

    async def _keep_versions(self) -> None:
        await self._versions.keep()
        await asyncio.sleep(ENROL_SECONDS)

    def _receive(self, delivery: Delivery) -> None:
        # A late heartbeat brings a baton back. Claiming it would fence out this worker's own run.
        if delivery.position in self._held:
            return
        self._held[delivery.position] = delivery, time.monotonic()
        if not delivery.is_first:  # it may be a baton, which only its own claim takes over
            self._tasks.start(self._handle([delivery]))
        elif burst := self._unclaimed.get(delivery.subject):
            burst.append(delivery)
        else:
            self._unclaimed[delivery.subject] = burst = [delivery]
            self._tasks.start(self._handle(burst))

    async def _handle(self, burst: list[Delivery]) -> None:
        """An inbox's deliveries that came together share a claim: the last announces them all."""
        subject = burst[0].subject
        if self._unclaimed.get(subject) is burst:
            del self._unclaimed[subject]
        try:
            while not await self._try(burst):
                await asyncio.sleep(self._broker.settings.beat_seconds)
        except FencedOutError:  # an ack or a nak now would drop the new holder's baton
            log.info("inbox.fenced_out", subject=subject)
            await traces.mop_up(self._broker, self._broker.subjects.address(subject).user)
        except ErasedError:
            while len(burst) > 1:  # the last one's refusal says nothing of the others
                self._tasks.start(self._handle([burst.pop(0)]))
            await traces.refuse(self._broker, burst[0])
        finally:
            for delivery in burst:
                del self._held[delivery.position]

    async def _try(self, burst: list[Delivery]) -> bool:
        """False if a server refused, as a full one does: the event waits, and is not blamed."""
        inbox, last = None, burst[-1]
        try:
            if self._stopping:
                for delivery in burst:
                    await delivery.give_back()
                return True
            wake = await self._claim(burst)
            inbox = wake.inbox if wake else None
            self._claimed.set()
            while len(burst) > 1:
                await self._held.pop(burst.pop(0).position)[0].ack()
            if wake is None or await self._hold(wake):
                await last.ack()
            elif self._stopping:
                await wake.inbox.hand_over()
                await last.give_back()
            else:
                inbox = None  # from here on it cannot be handed over
                await fairness.step_aside(wake.inbox)
                await last.ack()
        except UnavailableError as error:
            log.error("inbox.refused", subject=last.subject, cause=str(error))
            if inbox:
                await inbox.hand_over()
            return False
        except UnloadableError as error:
            # With no ack, the delivery comes again after a takeover's time, to any worker.
            log.error("version.unloadable", subject=last.subject, cause=str(error))
            assert inbox
            await inbox.hand_over()
        return True

    async def _claim(self, burst: list[Delivery]) -> Wake | None:
        broker, last = self._broker, burst[-1]
        try:
            address = broker.subjects.address(last.subject)
        except InvalidInputError as error:
            for delivery in burst:
                id, now = "{}-{}".format(*delivery.position), await broker.now()
                letter = DeadLetter(id, "in", dead.NOBODY, "", now, str(error), delivery.body)
                await broker.transact(await dead.bury(broker, letter))
            return None
        try:
            event = decode_event(last.body)
        except InvalidInputError:
            event = None  # it becomes a dead letter when it is taken, in its inbox's order
        keys, fingerprint = broker.keys.of(address), event.fingerprint() if event else ""
        is_own, left = isinstance(event, Due | Posted), self._recent.take(keys.member)
        journal, session = (left.journal, left.session) if left else (b"", None)
        if inbox := await claim(
            broker, keys, burst, self._token, fingerprint, is_own=is_own, journal=journal
        ):
            return Wake(self._shared, inbox, session)
        if isinstance(event, Cancel):
            await self._shared.interrupts.announce(keys.member)
        return None

    async def _hold(self, wake: Wake) -> bool:
        """True if the baton was released; False if this worker stops, or others are due a turn."""
        turn = fairness.Turn(wake.inbox)
        await self._versions.follow(wake)  # the first take already needs the version's plans
        suspect = wake.inbox.was_dropped or wake.inbox.strikes
        if suspect and await self._quarantine.try_out(wake, self._is_stopping):
            return True
        if released := await drain(wake, lambda: self._stopping or turn.is_over(wake)):
            self._recent.keep(wake)
        return released

    def _is_stopping(self) -> bool:
        return self._stopping
