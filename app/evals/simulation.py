"""A definition on a moved clock, in a scratch namespace on local servers."""

import dataclasses
import math
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from reveil.actors.agent.wake import Shared
from reveil.actors.agent.worker import agent_role
from reveil.broker.broker import Broker, connect_servers
from reveil.client import Client
from reveil.config.agent import Agent
from reveil.config.errors import ReveilError
from reveil.config.events import Message, decode_event
from reveil.config.models import Purpose
from reveil.config.money import NANOS
from reveil.config.names import check_address
from reveil.config.outbound import OutboundMessage, OutboundRequest, RunEnded
from reveil.config.seams import Model, ObjectStore, Response
from reveil.config.settings import Settings
from reveil.evals.fixtures import Call
from reveil.evals.isolation import with_models
from reveil.evals.lockstep import Lockstep
from reveil.evals.models import OutageError, WatchedModel
from reveil.local import LocalServers
from reveil.operations.pages import moment

T = TypeVar("T")


class SpentError(ReveilError):
    """A simulation has cost what it may."""


class Seen(Struct, frozen=True):
    """What an agent did in a stretch of a simulation.

    Attributes:
        usd: What its model calls cost.
        messages: What it sent, the runtime's notices included.
        requests: The approvals and answers that it asked for.
        calls: Each call that a model made, of built-in tools too, whether or not it was allowed.
        ran: The calls that reached a tool.
        runs: The runs that ended.
    """

    usd: float = 0
    messages: Sequence[OutboundMessage] = ()
    requests: Sequence[OutboundRequest] = ()
    calls: Sequence[Call] = ()
    ran: Sequence[Call] = ()
    runs: Sequence[RunEnded] = ()

    def since(self, earlier: "Seen") -> "Seen":
        """What came after an earlier look."""
        pairs = zip(astuple(self)[1:], astuple(earlier)[1:], strict=True)
        return Seen(self.usd - earlier.usd, *(now[len(then) :] for now, then in pairs))


class Simulation:
    """Made by `simulate`.

    Attributes:
        client: For any change that is made through it, call `settle`.
        most_usd: Once the models have cost more, the next step raises `SpentError`.
        shared: What its worker has made of the definition.
    """

    shared: Shared

    def __init__(self, broker: Broker, agent: Agent) -> None:
        self.client = Client(broker)
        self.lockstep = Lockstep(broker)
        self.most_usd = math.inf
        self._agent = agent
        self._nanos = 0
        self._calls: list[Call] = []
        self._outage: OutageError | None = None

    async def publish(self, user: str, event: Mapping[str, Any]) -> None:
        """Give the agent an event, and let it do all that follows at once."""
        checked = decode_event(msgspec.json.encode(event))
        await self.lockstep.publish(check_address(user), checked)
        await self.settle(everywhere=False)
        if isinstance(checked, Message) and self._agent.settle_seconds:
            await self.advance(self.now + timedelta(seconds=self._agent.settle_seconds))

    async def settle(self, *, everywhere: bool = True) -> None:
        """Wait until the agent is idle."""
        await self.lockstep.settle(everywhere=everywhere)
        if self._outage:
            raise self._outage
        if self._nanos > self.most_usd * NANOS:
            raise SpentError(f"its model calls had cost over ${self.most_usd:g}")

    async def advance(self, to: datetime) -> None:
        """Let time pass, with each timer firing in its turn."""
        lockstep, target = self.lockstep, round(to.timestamp() * 1000)
        while (due := lockstep.due) is not None and due <= target:
            if due > lockstep.now:
                await lockstep.set_time(due)
            await lockstep.fire()
            await self.settle(everywhere=False)
        if target > lockstep.now:
            await lockstep.set_time(target)

    @property
    def now(self) -> datetime:
        """The agent's time."""
        return moment(self.lockstep.now)

    async def seen(self, ran: Sequence[Call] = ()) -> Seen:
        """All that has happened so far, with the calls that the tools know of."""
        sent = await self.lockstep.sent()

        def of(kind: type[T]) -> list[T]:
            return [each for each in sent if isinstance(each, kind)]

        said = of(OutboundMessage), of(OutboundRequest)
        return Seen(self._nanos / NANOS, *said, [*self._calls], [*ran], of(RunEnded))

    def hear(self, model: str, news: Response | OutageError) -> None:
        """Note how a model call went."""
        if isinstance(news, OutageError):
            self._outage = news
        else:
            self._nanos += self._agent.price(model).cost(news.usage)
            uses = (block for block in news.content if block.get("type") == "tool_use")
            self._calls += [Call(block["name"], block["input"]) for block in uses]


def models_of(agent: Agent) -> list[str | Model]:
    """The models that `simulate` needs opened."""
    declared = [*map(agent.model_for, get_args(Purpose)), *(sub.model for sub in agent.helpers)]
    return [model for model in dict.fromkeys(declared) if model]


@asynccontextmanager
async def simulate(
    sealed: Agent,
    servers: LocalServers,
    models: Mapping[str | Model, Model],
    *,
    start: datetime,
    objects: Callable[[ObjectStore], ObjectStore] = lambda own: own,
) -> AsyncIterator[Simulation]:
    """Run an agent that `seal` has cut off from all but its models.

    Args:
        models: The open model that answers for each of `models_of(sealed)`.
        start: The time at which it begins.
        objects: Makes its object store from the namespace's own.
    """
    assert servers.nats and servers.redis
    # Or REVEIL_OBJECT_STORE_URL and the like would point it at the deployment's own.
    defaults = {name: field.default for name, field in Settings.model_fields.items()}
    own = {"nats_url": servers.nats.url, "redis_url": servers.redis.url, "stop_seconds": 0}
    settings = Settings(**defaults | own | {"namespace": f"scratch-{os.urandom(4).hex()}"})
    async with connect_servers(settings, patience=10) as connected:
        broker = Broker.of(connected, sealed.name)
        # With no tracer, or its spans would reach the collector as those of real runs.
        broker = dataclasses.replace(broker, objects=objects(broker.objects), tracer=None)
        await broker.set_up()
        simulation = Simulation(broker, sealed)
        watched = {given: WatchedModel(model, simulation.hear) for given, model in models.items()}
        await simulation.lockstep.set_time(round(start.timestamp() * 1000))
        async with (
            simulation.lockstep.listening(),
            agent_role(with_models(sealed, watched), broker) as simulation.shared,
        ):
            yield simulation
