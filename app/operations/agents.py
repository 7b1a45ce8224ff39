"""The agent as a whole."""

import asyncio
import re

import msgspec
from msgspec import Struct

from reveil.broker.broker import Broker, Progress
from reveil.broker.inboxes import shadows, suspension
from reveil.broker.queues import reviews
from reveil.broker.servers.nats import JetStreamError
from reveil.broker.state import attention, ledger
from reveil.broker.state.definitions import Definitions
from reveil.broker.watching import delays, views
from reveil.config.cron import local
from reveil.config.errors import InvalidInputError
from reveil.config.money import NANOS
from reveil.config.schedule import Schedule


class AgentInfo(Struct, frozen=True):
    """An agent, as its newest worker defines it.

    Attributes:
        lag: Events that no worker has been given yet.
        lag_seconds: The age of the oldest of those.
        working: Events that workers have in hand.
        parked: Inboxes whose work waits for a resume.
        reviews: Messages that wait for a reviewer.
        useful_share: Of unprompted messages, those that were answered or rated useful.
    """

    id: str
    suspended: bool
    model: str
    version: str
    users: int
    usd_today: float
    usd_this_month: float
    useful_share: float | None
    lag: int
    lag_seconds: float
    working: int
    parked: int
    requests: int
    reviews: int
    dead_letters: int
    timezone: str
    tools: tuple[str, ...]
    channels: tuple[str, ...]
    schedules: tuple[Schedule, ...]


class _Tool(Struct):
    name: str


class AgentOperations:
    """`client.agent`."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def get(self) -> AgentInfo:
        """The agent's definition and its totals."""
        broker, definitions = self._broker, Definitions(self._broker)
        (version, channels), declaration, totals, progress, suspended = await asyncio.gather(
            definitions.deployed(),
            definitions.in_force(),
            views.totals(broker),
            self._progress(),
            suspension.is_agent_suspended(broker),
        )
        now = await broker.now()
        age = await delays.age_after(broker, progress.delivered, now) if progress.waiting else 0
        today = str(local(now, "UTC").date())
        spend = await self.spend(today[:7])
        prefix = await definitions.prefix(version)
        tools = msgspec.json.decode(prefix.tools, type=list[_Tool]) if prefix else []
        return AgentInfo(
            id=broker.agent,
            suspended=suspended,
            model=prefix.model if prefix else "",
            version=version,
            users=totals.users,
            useful_share=await attention.useful_share(broker),
            usd_today=spend.get(today, 0),
            usd_this_month=round(sum(spend.values()), 9),
            lag=progress.waiting,
            lag_seconds=age,
            working=progress.held,
            parked=totals.parked,
            requests=totals.requests,
            reviews=await reviews.count(broker),
            dead_letters=totals.dead,
            timezone=declaration.timezone,
            tools=tuple(tool.name for tool in tools),
            channels=tuple(channels),
            schedules=declaration.schedules,
        )

    async def spend(self, month: str | None = None) -> dict[str, float]:
        """What ended runs cost on each UTC day of this month, or of one such as "2027-03"."""
        month = month or f"{local(await self._broker.now(), 'UTC'):%Y-%m}"
        if not re.fullmatch(r"\d{4}-\d\d", month):
            raise InvalidInputError(f'{month!r} is not a month such as "2027-03"')
        days = await ledger.agent_spend(self._broker, month)
        return {day: nanos / NANOS for day, nanos in days.items()}

    async def suspend(self) -> AgentInfo:
        """Stop every run after the step that it is in. Events wait."""
        for broker in await shadows.with_live(self._broker):
            await suspension.suspend_agent(broker)
        return await self.get()

    async def resume(self) -> AgentInfo:
        """Carry on. Users who were suspended on their own stay so."""
        for broker in await shadows.with_live(self._broker):
            await suspension.resume_agent(broker)
        return await self.get()

    async def _progress(self) -> Progress:
        broker = self._broker
        try:
            return await broker.progress()
        except JetStreamError as error:
            if not error.not_found:
                raise
        # No worker has started yet, so every event waits.
        return Progress(0, 0, 0, await broker.nats.last_sequence(broker.subjects.inbox_stream))
