"""A definition with every way to the outside taken out, except its models."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import replace

from reveil.config.agent import BUILT_IN_TOOLS, Agent
from reveil.config.context import Context
from reveil.config.errors import ToolError
from reveil.config.models import Models
from reveil.config.output import Output
from reveil.config.seams import Model, Nats
from reveil.config.tools import Tier, Tool
from reveil.connectors.skills import Skills

# No parameter of a function can have this name.
_CONTEXT = "reveil context"


class Declared(Struct, frozen=True, kw_only=True):
    """A tool that only its server could describe, such as an MCP server's."""

    tier: Tier
    description: str = ""
    input_schema: dict[str, Any] = {}

    def tool(self, name: str) -> Tool:
        """The tool, with nothing behind it."""
        schema = {"type": "object"} | self.input_schema
        definition = {"name": name, "description": self.description, "input_schema": schema}
        return Tool(name, self.tier, _nothing_behind, definition, may_be_empty=True)


def tools_of(agent: Agent, declared: Mapping[str, Declared]) -> dict[str, Tool]:
    """The tools that need fixtures: the agent's own, `bash`, the API's, and the declared."""
    remote = {tool.name: _taking("query", "read", tool.name) for tool in agent.server_tools}
    if agent.sandbox:
        remote["bash"] = _taking("command", "write", "Run a bash command in /workspace.")
    return {name: each.tool(name) for name, each in {**remote, **declared}.items()} | agent.tools


def seal(
    agent: Agent, tools: Mapping[str, Tool], *, hooks: bool = False, lifespan: bool = False
) -> Agent:
    """A copy whose effects cannot leave: it speaks only on NATS, and reaches only its models.

    Args:
        tools: All that it may call, such as a `stand_in` for each of `tools_of(agent, …)`.
        hooks: Keep the developer's code that runs beside the tools, and so could reach outside:
            gates, policies, previews, rechecks, an approver's function and the checks of results.
        lifespan: Keep the lifespan, for `ctx.deps`.
    """
    sealed = copy(agent)
    sealed.tools = dict(tools)
    sealed.toolsets = [each for each in agent.toolsets if isinstance(each, Skills)]
    sealed.lifespan = agent.lifespan if lifespan else None
    sealed.channels = (Nats(),)
    sealed.webhooks = sealed.sources = sealed.server_tools = sealed.services = ()
    sealed.sandbox = sealed.alarm = None
    known = {*tools, *BUILT_IN_TOOLS, *(sub.name for sub in agent.subagents)}
    known |= {"read_skill"} if sealed.toolsets else set()

    def kept(names: Sequence[str]) -> list[str]:
        return [name for name in names if name in known]

    sealed.subagents = [replace(sub, tools=kept(sub.tools)) for sub in agent.subagents]
    sealed.plans = {
        name: replace(plan, tools=plan.tools and kept(plan.tools))
        for name, plan in agent.plans.items()
    }
    if not hooks:
        _unhook(sealed)
    return sealed


def stand_in(tool: Tool, answer: Callable[[Context, dict[str, Any]], Awaitable[Any]]) -> Tool:
    """A tool that looks the same to the model and to the permissions, and only calls `answer`."""

    async def function(**arguments: Any) -> Any:
        return await answer(arguments.pop(_CONTEXT), arguments)

    undo = tool.undo and (lambda: None)
    return dataclasses.replace(tool, function=function, context_parameter=_CONTEXT, undo=undo)


def with_models(agent: Agent, models: Mapping[str | Model, Model]) -> Agent:
    """A copy that has `models` for its own, and on a moved clock has no rate to keep."""
    other = copy(agent)
    other.model, other.model_rate = models[agent.model], None
    # With no fallback, or its work in an outage would be credited to the main model.
    other.models = Models(
        triage=models[agent.model_for("triage")],
        drafting=models[agent.model_for("drafting")],
        summary=models[agent.model_for("summary")],
        review=models[agent.model_for("review")],
    )
    other.subagents = [
        replace(sub, model=sub.model and models[sub.model]) for sub in agent.subagents
    ]
    if agent.dreaming and agent.dreaming.model:
        other.dreaming = replace(agent.dreaming, model=models[agent.dreaming.model])
    return other


def _unhook(agent: Agent) -> None:
    def unchecked(output: Output | None) -> Output | None:
        return output and dataclasses.replace(output, check=None)

    agent.tools = {
        name: dataclasses.replace(tool, preview=None, recheck=None)
        for name, tool in agent.tools.items()
    }
    agent.gates = [gate for gate in agent.gates if gate.function is None]
    agent.policies = []
    agent.approver = None if callable(agent.approver) else agent.approver
    agent.schedules = [replace(each, output=unchecked(each.output)) for each in agent.schedules]
    agent.subagents = [replace(each, output=unchecked(each.output)) for each in agent.subagents]


def _taking(argument: str, tier: Tier, description: str) -> Declared:
    schema = {"properties": {argument: {"type": "string"}}, "required": [argument]}
    return Declared(tier=tier, description=description, input_schema=schema)


def _nothing_behind(**_: Any) -> NoReturn:
    raise ToolError("This tool cannot run in a simulation.")
