"""A definition on a moved clock, with tools that answer from fixtures. It knows of no cases."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import astuple

from reveil.broker import clock
from reveil.broker.queues import outbox, timers
from reveil.config.agent import Agent
from reveil.config.models import Purpose
from reveil.config.money import NANOS
from reveil.config.outbound import OutboundMessage, OutboundRequest, RunEnded
from reveil.config.seams import NATS, Model, Response
from reveil.config.settings import Settings
from reveil.evals.fixtures import Answers, Call, Fixture
from reveil.evals.isolation import Declared, seal, tools_of, with_models
from reveil.evals.models import OutageError, WatchedModel
from reveil.local import LocalServers
from reveil.operations.pages import moment
from reveil.testing.testbed import Testbed

_QUEUES = (timers.QUEUE, outbox.queue_name(NATS))
_TESTBEDS_OWN = ("nats_url", "redis_url", "namespace", "token", "stop_seconds")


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
    """Made by `simulate`. `bed` gives the clock and the client."""

    def __init__(self, bed: Testbed, answers: Answers, agent: Agent) -> None:
        self.bed = bed
        self.answers = answers
        self._agent = agent
        self._quiet = clock.Quiet(0, None)
        self._nanos = 0
        self._calls: list[Call] = []
        self._outage: OutageError | None = None

    async def publish(self, user: str, event: Mapping[str, Any]) -> None:
        """Give the agent an event, and let it do all that follows at once."""
        await self.bed.client.publish(user, event)
        await self.settle()
        if event["kind"] == "message" and self._agent.settle_seconds:
            await self.advance(self.now + timedelta(seconds=self._agent.settle_seconds))

    async def settle(self) -> None:
        """Wait until the agent is idle. Call it after any change that is made through `bed`."""
        self._quiet = await clock.until_quiet(self.bed.client.broker, _QUEUES)
        if self._outage:
            raise self._outage

    async def advance(self, to: datetime) -> None:
        """Let time pass, with each timer firing in its turn.

        Unlike a testbed, it has no other writer, so its last look at what is due still stands.
        """
        broker, target = self.bed.client.broker, round(to.timestamp() * 1000)
        while (due := self._quiet.due) is not None and due <= target:
            await clock.set_time(broker, due, only_forward=True)
            await self.settle()
        await clock.set_time(broker, target, only_forward=True)
        self._quiet = clock.Quiet(max(target, self._quiet.now), due)

    @property
    def now(self) -> datetime:
        """The agent's time at the end of the last step."""
        return moment(self._quiet.now)

    async def seen(self) -> Seen:
        """All that has happened so far."""
        bed = self.bed
        sent = await bed.messages(), await bed.requests()
        return Seen(
            self._nanos / NANOS, *sent, [*self._calls], [*self.answers.ran], await bed.runs()
        )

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
    agent: Agent,
    servers: LocalServers,
    models: Mapping[str | Model, Model],
    *,
    start: datetime,
    fixtures: Mapping[str, Sequence[Fixture]],
    declared: Mapping[str, Declared],
    lifespan: bool = False,
) -> AsyncIterator[Simulation]:
    """Run an agent in a namespace of its own, cut off from all but its models.

    Args:
        models: The open model that answers for each of `models_of(agent)`.
        start: The time at which it begins.
        fixtures: The answers of each tool. A call with none fails.
        declared: The tools of toolsets, which are not opened.
        lifespan: Run the agent's lifespan, for `ctx.deps`.
    """
    # Or REVEIL_OBJECT_STORE_URL and the like would point it at the deployment's own.
    defaults = {k: f.default for k, f in Settings.model_fields.items() if k not in _TESTBEDS_OWN}
    async with Testbed(servers, **defaults) as bed:
        simulation = Simulation(bed, answers := Answers(fixtures), agent)
        tools = {name: answers.stand_in(each) for name, each in tools_of(agent, declared).items()}
        watched = {given: WatchedModel(model, simulation.hear) for given, model in models.items()}
        await bed.set_time(start)
        await bed.start(with_models(seal(agent, tools, hooks=True, lifespan=lifespan), watched))
        await simulation.settle()
        yield simulation
