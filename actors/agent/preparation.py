"""From an agent's definition to what a worker runs: its models, tools and personas."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import get_args

from reveil.actors.agent import builtin
from reveil.actors.agent.personas import Persona
from reveil.actors.agent.prompt.prefix import build_prefix
from reveil.actors.agent.thinking.interrupts import Interrupts
from reveil.actors.agent.thinking.pauses import Pauses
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


@asynccontextmanager
async def prepared(agent: Agent, broker: Broker) -> AsyncIterator[Shared]:
    """Open all that the agent needs, and put its schedules in force."""
    async with AsyncExitStack() as stack:
        models = await _open_models(agent, stack)
        deps = await stack.enter_async_context(agent.lifespan()) if agent.lifespan else None
        egress = None
        if agent.services:
            from reveil.actors.agent.acting.egress import open_egress

            egress = await stack.enter_async_context(open_egress(broker))
        tools = list(agent.tools.values())
        for toolset in agent.toolsets:
            if egress and isinstance(toolset, MCP) and toolset.is_among(agent.services):
                listing = egress.outside_runs(toolset.list_as)
                tools += await stack.enter_async_context(toolset.open(listing))
            else:
                tools += await stack.enter_async_context(toolset.open())
        if agent.sandbox:
            from reveil.actors.agent.acting.bash import (
                bash_tool,  # only now: it brings an HTTP server
            )

            tools.append(await stack.enter_async_context(bash_tool(agent, agent.sandbox, broker)))
        definitions, cast = Definitions(broker), _Cast(agent, models, tools)

        async def frozen(persona: Persona) -> Persona:
            return replace(persona, version=await definitions.freeze(build_prefix(agent, persona)))

        plans = {
            name: await frozen(cast.main(name, plan))
            for name, plan in (agent.plans or {"": Plan()}).items()
        }
        subagents = {sub.name: await frozen(cast.helper(sub)) for sub in agent.helpers}
        await memory.declare_limits(broker, agent.limits)
        await definitions.declare({BASE: agent.declaration()})
        version = plans[agent.default_plan].version
        await definitions.note_deployed(version, [channel.name for channel in agent.channels])
        purposes = {purpose: models[agent.model_for(purpose)] for purpose in get_args(Purpose)}
        pauses = await stack.enter_async_context(Pauses(broker, agent.alarm).shared())
        interrupts = await stack.enter_async_context(Interrupts(broker).shared())
        yield Shared(
            agent, broker, definitions, plans, subagents, purposes, pauses, interrupts, deps, egress
        )


async def _open_models(agent: Agent, stack: AsyncExitStack) -> dict[str | Model, Model]:
    wanted = [*map(agent.model_for, get_args(Purpose)), agent.models.fallback]
    opened: dict[str | Model, Model] = {}
    default: Claude | None = None
    for given in dict.fromkeys([*wanted, *(sub.model for sub in agent.helpers)]):
        if isinstance(given, str):
            default = default or await stack.enter_async_context(Claude(given))
            opened[given] = default.named(given)
        elif given is not None:
            if isinstance(given, AbstractAsyncContextManager):
                await stack.enter_async_context(given)
            opened[given] = given
    return opened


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
