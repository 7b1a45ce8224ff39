"""Running a shadow: a version that works on copies of real events, and whose effects stay in."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any, cast

import structlog

from reveil.actors.agent.wake import Shared
from reveil.actors.agent.worker import agent_role
from reveil.actors.dispatcher import dispatcher_role
from reveil.actors.tasks import background
from reveil.actors.timer.role import timer_role
from reveil.broker.inboxes import shadows
from reveil.broker.state.definitions import BELL
from reveil.config.agent import Agent
from reveil.config.context import Context
from reveil.config.errors import ConfigError
from reveil.config.money import TotalBudget
from reveil.config.rollout import Rollout
from reveil.config.seams import Model, Prompt, Response

log = structlog.get_logger()

_FEED_SECONDS = 0.25


@asynccontextmanager
async def shadowing(live: Shared) -> AsyncIterator[None]:
    """Beside an agent worker, run the shadow whenever the rollout has one."""
    keeper, broker = _Keeper(live), live.broker
    async with (
        broker.nats.hearing(broker.subjects.bell(BELL), lambda _: keeper.news.set()),
        background(keeper.round),
    ):
        yield


class _Keeper:
    def __init__(self, live: Shared) -> None:
        self.news = asyncio.Event()
        self._live = live
        self._broker = live.broker

    async def round(self) -> None:
        rollout = await self._look()
        try:
            if rollout.stage.shadow:
                return await self._run(rollout)
        except ConfigError as error:
            log.error("shadow.failed", version=rollout.candidate, cause=str(error))
        return await self._wait(self._broker.settings.takeover_seconds)

    async def _run(self, rollout: Rollout) -> None:
        """Until the shadow ends, or another version or cap takes its place."""
        version, this = rollout.candidate, _identity(rollout)
        agent = _sealed(await self._live.versions.get(version), rollout.stage.usd_per_day)
        broker = shadows.broker_of(self._broker, version)
        await broker.set_up()
        with structlog.contextvars.bound_contextvars(shadow=version):
            async with (
                dispatcher_role(agent, broker),
                timer_role(agent, broker),
                agent_role(agent, broker) as shared,
            ):
                shared.egress = self._live.egress and self._live.egress.unseen()
                log.info("shadow.started")
                while _identity(rollout) == this:
                    await self._feed(rollout)
                    rollout = await self._look()

    async def _feed(self, rollout: Rollout) -> None:
        """Until the bell, or for as long as one that was lost may go unnoticed."""
        until = time.monotonic() + self._broker.settings.takeover_seconds
        while not self.news.is_set() and time.monotonic() < until:
            if not await shadows.feed(self._broker, rollout.candidate, rollout.stage):
                await self._wait(_FEED_SECONDS)

    async def _look(self) -> Rollout:
        self.news.clear()
        if rollout := (await self._live.definitions.in_force()).rollout:
            await shadows.tidy(self._broker, rollout.candidate if rollout.stage.shadow else "")
        return rollout or Rollout()

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.news.wait()


def _identity(rollout: Rollout) -> tuple[str, bool, float]:
    return rollout.candidate, rollout.stage.shadow, rollout.stage.usd_per_day


def _sealed(version: Shared, usd_per_day: float) -> Agent:
    """Reads are made, or it would have nothing to go on. Other calls are only said to be done."""
    from reveil.evals.isolation import seal, stand_in, with_models
    from reveil.evals.simulation import models_of

    async def pretend(ctx: Context, arguments: dict[str, Any]) -> str:
        return "Done."

    personas = (*version.plans.values(), *version.subagents.values())
    tools = {
        name: tool if tool.tier == "read" else stand_in(tool, pretend)
        for persona in personas
        for name, tool in persona.tools.items()
    }
    own = version.agent
    models = {m: cast(Model, m) if isinstance(m, str) else _Lent(m) for m in models_of(own)}
    agent = with_models(seal(own, tools, hooks=True), models)
    agent.toolsets = ()  # their tools are among those above, and open already
    agent.lifespan = lambda: nullcontext(version.deps)
    agent.total_budget = TotalBudget(usd_per_day=usd_per_day)
    return agent


class _Lent:
    """A model that the live agent has open, and that the shadow's end must not close."""

    def __init__(self, model: Model) -> None:
        self.name = model.name
        self._model = model

    async def reply(self, prompt: Prompt) -> Response:
        return await self._model.reply(prompt)
