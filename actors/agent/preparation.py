"""From an agent's definition to what a worker runs: its models, tools and personas."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict, get_args

from reveil.actors.agent import builtin
from reveil.actors.agent.personas import Persona
from reveil.actors.agent.prompt.prefix import build_prefix
from reveil.actors.agent.thinking.interrupts import Interrupts
from reveil.actors.agent.thinking.pauses import Pauses
from reveil.actors.agent.versions import Versions
from reveil.actors.agent.wake import Shared
from reveil.broker.broker import Broker
from reveil.broker.memories import memory
from reveil.broker.state.definitions import Definitions
from reveil.config.agent import BUILT_IN_TOOLS, Agent
from reveil.config.checks import check_known, check_unique
from reveil.config.errors import ConfigError
from reveil.config.models import Purpose
from reveil.config.plans import Plan
from reveil.config.rollout import BASE
from reveil.config.seams import Model
from reveil.config.subagents import SubAgent
from reveil.config.tools import Tool
from reveil.connectors.claude import Claude
from reveil.connectors.mcp import MCP

if TYPE_CHECKING:
    from reveil.actors.agent.acting.egress import Egress


Revise = Callable[[Agent, str], Agent]
"""Takes the worker's own definition and a stored manifest, and gives that version's."""


@asynccontextmanager
async def prepared(agent: Agent, broker: Broker, revise: Revise | None) -> AsyncIterator[Shared]:
    """Open all that the agent needs, and put its schedules in force."""
    async with AsyncExitStack() as stack:
        parts = _Parts(stack, definitions := Definitions(broker))
        await parts.models_of(agent)  # a missing key is found before anything else is started
        deps = await stack.enter_async_context(agent.lifespan()) if agent.lifespan else None
        egress = await parts.open_tools(agent, broker)

        async def prepare(manifest: str, version: str) -> Shared:
            if revise is None:
                raise ConfigError("this worker takes no stored versions")
            other = revise(agent, manifest)
            return replace(base, agent=other, **await parts.cast(other, version))

        versions = Versions(broker, definitions, prepare)
        base = Shared(
            agent=agent,
            broker=broker,
            definitions=definitions,
            versions=versions,
            pauses=await stack.enter_async_context(Pauses(broker, agent.alarm).shared()),
            interrupts=await stack.enter_async_context(Interrupts(broker).shared()),
            deps=deps,
            egress=egress,
            **await parts.cast(agent, BASE),
        )
        async with versions.serving(base):
            await memory.declare_limits(broker, agent.limits)
            prefix = base.plans[agent.default_plan].version
            await definitions.note_deployed(prefix, [channel.name for channel in agent.channels])
            yield base


class _Roles(TypedDict):
    plans: dict[str, Persona]
    subagents: dict[str, Persona]
    models: dict[Purpose, Model]


class _Parts:
    """What is opened once, and shared by every version."""

    def __init__(self, stack: AsyncExitStack, definitions: Definitions) -> None:
        self._open = stack.enter_async_context
        self._definitions = definitions
        self._models: dict[str | Model, Model] = {}
        self._claude: Claude | None = None
        self._toolsets: dict[int, Sequence[Tool]] = {}
        self._bash: list[Tool] = []

    async def models_of(self, agent: Agent) -> dict[str | Model, Model]:
        wanted = [*map(agent.model_for, get_args(Purpose)), agent.models.fallback]
        for given in [*wanted, *(sub.model for sub in agent.helpers)]:
            if given is None or given in self._models:
                continue
            if isinstance(given, str):
                self._claude = self._claude or await self._open(Claude(given))
            elif isinstance(given, AbstractAsyncContextManager):
                await self._open(given)
            self._models[given] = self._named(given) if isinstance(given, str) else given
        return self._models

    async def open_tools(self, agent: Agent, broker: Broker) -> "Egress | None":
        egress = None
        if agent.services:
            from reveil.actors.agent.acting.egress import open_egress

            egress = await self._open(open_egress(broker))
        for toolset in agent.toolsets:
            if egress and isinstance(toolset, MCP) and toolset.is_among(agent.services):
                listing = egress.outside_runs(toolset.list_as)
                self._toolsets[id(toolset)] = await self._open(toolset.open(listing))
            else:
                self._toolsets[id(toolset)] = await self._open(toolset.open())
        if agent.sandbox:
            from reveil.actors.agent.acting.bash import (
                bash_tool,  # only now: it brings an HTTP server
            )

            self._bash = [await self._open(bash_tool(agent, agent.sandbox, broker))]
        return egress

    async def cast(self, agent: Agent, version: str) -> _Roles:
        """With a version, the personas' prefixes are stored."""
        models = await self.models_of(agent)
        found = [tool for toolset in agent.toolsets for tool in self._toolsets[id(toolset)]]
        cast = _Cast(agent, models, [*agent.tools.values(), *found, *self._bash])

        async def frozen(persona: Persona) -> Persona:
            prefix = build_prefix(agent, persona)
            name = await self._definitions.freeze(prefix, version) if version else ""
            return replace(persona, version=name)

        plans = agent.plans or {"": Plan()}
        return _Roles(
            plans={name: await frozen(cast.main(name, plan)) for name, plan in plans.items()},
            subagents={sub.name: await frozen(cast.helper(sub)) for sub in agent.helpers},
            models={purpose: models[agent.model_for(purpose)] for purpose in get_args(Purpose)},
        )

    def _named(self, name: str) -> Model:
        assert self._claude
        return self._claude.named(name)


class _Cast:
    """Makes the personas, and refuses one that names a tool that is not there."""

    def __init__(self, agent: Agent, models: dict[str | Model, Model], tools: list[Tool]) -> None:
        self._agent = agent
        self._models = models
        self._tools = {tool.name: tool for tool in tools}
        self._names = [tool.name for tool in tools] + [sub.name for sub in agent.subagents]
        self._names += [tool.name for tool in agent.server_tools]
        check_unique("tool", [*self._names, *BUILT_IN_TOOLS])

    def main(self, name: str, plan: Plan) -> Persona:
        agent = self._agent
        check_known(f'plan "{name}"', "tool", plan.tools, self._names)
        names = self._names if plan.tools is None else plan.tools
        persona = self._persona(
            [agent.model, agent.models.fallback], names, builtin.for_main(agent)
        )
        subagents = {sub.name: sub for sub in agent.subagents if sub.name in names}
        return replace(persona, budget=plan.budget or agent.budget, subagents=subagents)

    def helper(self, sub: SubAgent) -> Persona:
        agent, where = self._agent, f'sub-agent "{sub.name}"'
        others = {other.name for other in agent.subagents}
        check_known(where, "tool", sub.tools, {*self._names, *builtin.LENDABLE} - others)
        model = sub.model or agent.model_for("drafting")
        fallback = agent.models.fallback if model == agent.model else None
        persona = self._persona([model, fallback], sub.tools, builtin.for_subagent(sub))
        for tool in persona.tools.values():
            if tool.tier == "irreversible" or tool.background:
                raise ConfigError(f'{where} cannot wait for "{tool.name}"; leave it to the agent')
        return replace(persona, subagent=sub)

    def _persona(
        self, models: list[str | Model | None], names: Iterable[str], built_in: tuple[str, ...]
    ) -> Persona:
        return Persona(
            models=tuple(self._models[model] for model in models if model is not None),
            budget=self._agent.budget,
            tools={name: tool for name, tool in self._tools.items() if name in names},
            built_in=built_in,
            subagents={},
            server_tools=tuple(tool for tool in self._agent.server_tools if tool.name in names),
        )
