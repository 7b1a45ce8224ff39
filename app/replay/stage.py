"""A definition on scratch servers, with a tape for its tools and the live object store to read."""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import msgspec

from reveil.config.agent import BUILT_IN_TOOLS, Agent
from reveil.config.errors import InvalidInputError
from reveil.config.journal import Prefix, Trait
from reveil.config.seams import Model
from reveil.config.tools import Tool, Toolset
from reveil.connectors.mcp import MCP
from reveil.connectors.skills import Skills
from reveil.evals.isolation import Declared, tools_of
from reveil.evals.models import PatientModel
from reveil.evals.simulation import Simulation, models_of, simulate
from reveil.local.scratch import throwaway_servers
from reveil.operations.pages import moment
from reveil.replay.past import Overlay, Past
from reveil.replay.world import Note

MOST_USD = 10.0

_PATIENCE = 60
_UNKNOWN = Trait("read", False, False)


@asynccontextmanager
async def staged(sealed: Agent, past: Past, at: int, most_usd: float) -> AsyncIterator[Simulation]:
    """Run a sealed agent from a time on. On leaving, all that it stored is removed."""
    if not most_usd > 0:
        raise InvalidInputError(f"the most to spend is {most_usd}; give dollars above 0")
    async with AsyncExitStack() as stack:
        models: dict[str | Model, Model] = {
            given: await PatientModel.open(given, _PATIENCE, stack) for given in models_of(sealed)
        }
        servers = stack.enter_context(throwaway_servers())
        objects = partial(Overlay, past.broker.objects)
        async with simulate(sealed, servers, models, start=moment(at), objects=objects) as played:
            played.most_usd = most_usd
            yield played


def tools_for(agent: Agent, past: Past, note: Note) -> dict[str, Tool]:
    """The agent's tools. A toolset is never opened, so its tools are as they were last recorded."""
    own = tools_of(agent, {})
    if not (toolsets := [each for each in agent.toolsets if not isinstance(each, Skills)]):
        return own
    prefixes = past.prefixes.values()
    found = {n: t for p in prefixes for n, t in recorded_tools(p).items() if n in p.traits}
    others = [tool for name, tool in found.items() if name not in (*own, "read_skill")]
    added = {t.name: t for each in toolsets for other in others if (t := _offered(each, other))}
    note(f"Toolsets were not opened; these recorded tools stand in: {', '.join(added) or 'none'}.")
    return own | added


def _offered(toolset: Toolset, tool: Tool) -> Tool | None:
    if not isinstance(toolset, MCP):
        return tool
    name = tool.name.removeprefix(toolset.prefix)
    if tool.name.startswith(toolset.prefix) and (toolset.allow is None or name in toolset.allow):
        return dataclasses.replace(tool, tier=toolset.tiers.get(name, tool.tier))
    return None


def recorded_tools(prefix: Prefix) -> dict[str, Tool]:
    """All but the built-in tools of a session, with nothing behind them."""
    tools = {}
    for definition in msgspec.json.decode(prefix.tools):
        if (name := definition["name"]) not in BUILT_IN_TOOLS:
            trait = prefix.traits.get(name, _UNKNOWN)
            declared = Declared(
                tier=trait.tier,
                description=definition.get("description", ""),
                input_schema=definition.get("input_schema", {}),
            )
            tools[name] = dataclasses.replace(
                declared.tool(name), trusted=trait.trusted, background=trait.background
            )
    return tools
