"""The loads. Each starts the workers, is in force while its block lasts, and gives its figures."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from bench.harness import BenchError
from bench.harness.deployment import TWO_WORKERS, start_workers
from bench.harness.stage import Stage
from bench.harness.trials import Figures

AGENT_FILE = Path(__file__).with_name("agent.py")


class LoadStage(Stage):
    """Servers with no worker yet, and a client."""

    async def start_workers(self) -> None:
        settings = self.client.broker.settings
        await start_workers(self.trial.processes, AGENT_FILE, TWO_WORKERS, settings)

    async def until_claimed(self, count: int) -> None:
        async def delivered() -> int:
            return (await self.client.broker.progress()).delivered

        await self.trial.processes.until("claims", delivered, count)

    async def require_open_runs(self, users: Iterable[str]) -> None:
        for user in users:
            if not (await self.client.users.get(user)).inboxes[0].run:
                raise BenchError(f"the load did not last: {user} has no open run")


@asynccontextmanager
async def idle(stage: LoadStage) -> AsyncIterator[Figures]:
    await stage.start_workers()
    yield {}


@asynccontextmanager
async def flood(stage: LoadStage) -> AsyncIterator[Figures]:
    """It is stored before the workers start, so the publisher's pace is not what is timed."""
    events = stage.trial.scaled(100_000)
    await stage.write(["flooder"] * events, "flood")
    began = time.monotonic()
    await stage.start_workers()
    await stage.until_claimed(events)
    yield {"seconds to start and claim the flood": time.monotonic() - began}
    broker = stage.client.broker
    async with stage.client.listen("flooder") as feed:
        try:
            await asyncio.wait_for(anext(feed), broker.settings.takeover_seconds)
        except TimeoutError:
            raise BenchError("the flood ended before the probes; use fewer --samples") from None


@asynccontextmanager
async def hung_tool(stage: LoadStage) -> AsyncIterator[Figures]:
    users = _users("hung", stage.trial.scaled(100))
    await stage.start_workers()
    await stage.write(users, "hang")
    await stage.until_claimed(len(users))
    yield {}
    await stage.require_open_runs(users)


@asynccontextmanager
async def dead_channel(stage: LoadStage) -> AsyncIterator[Figures]:
    users = _users("unreachable", stage.trial.scaled(1_000))
    await stage.start_workers()
    await stage.write(users, "hello", source="dead")
    await stage.until_out(len(users))
    yield {}
    for user in users:
        if not (await stage.client.outbox.page(user=user)).items:
            raise BenchError(f"the load did not last: {user} has nothing unsent")


@asynccontextmanager
async def over_cap(stage: LoadStage) -> AsyncIterator[Figures]:
    """Each user spends the day's money, writes again, and is told to wait for tomorrow."""
    users = _users("spender", stage.trial.scaled(10_000))
    await stage.start_workers()
    await stage.write(users, "spend")
    await stage.until_out(2 * len(users))
    await stage.write(users, "more")
    await stage.until_out(3 * len(users))
    yield {}
    await stage.require_open_runs(users)


def _users(name: str, count: int) -> list[str]:
    return [f"{name}{number}" for number in range(count)]
