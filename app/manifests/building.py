"""From a manifest to an `Agent`. Each fault is reported at its place in the file."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import asdict

from reveil.config.agent import BUILT_IN_TOOLS, Agent
from reveil.config.attention import Attention
from reveil.config.checks import check_known
from reveil.config.dreaming import DREAMING, Dreaming
from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.limits import Limits
from reveil.config.models import SMALL_MODEL, Models
from reveil.config.money import Budget, TotalBudget
from reveil.config.output import Output
from reveil.config.plans import Plan
from reveil.config.schedule import Schedule
from reveil.config.seams import Model
from reveil.config.subagents import SubAgent
from reveil.config.tools import Tool
from reveil.manifests.shapes import Manifest, ToolEntry, given

Role = Literal["tool", "undo", "preview", "recheck", "gate", "output"]

DEPLOYED = (
    *("channels", "webhooks", "sources", "services", "sandbox", "alarm", "lifespan", "offers"),
    *("policies", "approver", "total_budget", "model_rate", "limits"),
)
"""The keys that belong to the deployment, and that a stored version cannot change."""

_STRUCTS: dict[str, type[Struct]] = {
    "budget": Budget,
    "total_budget": TotalBudget,
    "models": Models,
    "attention": Attention,
    "limits": Limits,
    "dreaming": Dreaming,
}
_LISTS: dict[str, type[Struct]] = {"schedules": Schedule, "subagents": SubAgent}
_NOT_ARGUMENTS = ("extends", "without", "tools", "gates", "policies", "mcp", "skills")


class Code(Protocol):
    """Where a manifest's code comes from."""

    def parent(self, target: str) -> Agent:
        """The agent that it extends."""

    def find(self, path: str, role: Role) -> Any:
        """What an import path names."""

    def model(self, name: str) -> str | Model:
        """The model of a name."""

    def deployed(self, manifest: Manifest, parent: Agent | None) -> dict[str, Any]:
        """Its `toolsets`, and the values of the `DEPLOYED` keys that are no plain data."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Report a refusal at this place."""
    try:
        yield
    except PlacedError:
        raise
    except (ConfigError, InvalidInputError) as error:
        raise PlacedError(f"{place}: {error}") from None


class PlacedError(ConfigError):
    """A fault in a manifest, whose text begins with its place."""


def build(manifest: Manifest, code: Code) -> Agent:
    """The agent that a manifest defines."""
    places, parent = manifest.places, None
    if manifest.extends:
        with at(places["extends"]):
            parent = code.parent(manifest.extends)
    kept = _inherited(manifest, parent)
    own = {}
    for key, value in given(manifest).items():
        if key not in _NOT_ARGUMENTS:
            with at(places.get(key, manifest.place)):
                own[key] = _value(key, value, kept.get(key), code)
    own |= code.deployed(manifest, parent)
    tools, gates, policies = (kept.pop(key, ()) for key in ("tools", "gates", "policies"))
    policies = [*own.pop("policies", policies)]
    agent = _agent(kept, own, manifest)
    agent.gates += gates
    agent.policies = policies
    agent.tools = _tools(manifest.tools or (), {tool.name: tool for tool in tools}, code)
    for entry in manifest.gates or ():
        with at(entry.place):
            if entry.use:
                gate = agent.gate(source=entry.source, schedule=entry.schedule)
                gate(code.find(entry.use, "gate"))
            else:
                agent.triage(entry.triage or "", source=entry.source)
    _check_tool_names(agent, manifest)
    agent.manifest = manifest, parent
    return agent


def _inherited(manifest: Manifest, parent: Agent | None) -> dict[str, Any]:
    """The parent's fields, less what the manifest does without."""
    kept: dict[str, Any] = {}
    lists, dropped = ("tools", "gates", *_LISTS), manifest.without or ()
    if parent:
        kept = {f.name: getattr(parent, f.name) for f in dataclasses.fields(parent) if f.init}
        kept |= {"tools": [*parent.tools.values()], "gates": parent.gates}
        kept["policies"] = parent.policies
    names = {each.name for key in lists for each in kept.get(key, ())}
    with at(manifest.places.get("without", "")):
        check_known("without", "inherited tool, schedule, sub-agent or gate", dropped, names)
    if parent and DREAMING in dropped:
        kept["dreaming"] = None
    # The agent adds the schedule and the gate of its dreams again.
    dropped = (*dropped, DREAMING) if parent and parent.dreaming else dropped
    for key in lists if parent else ():
        kept[key] = [each for each in kept[key] if each.name not in dropped]
    return kept


def _value(key: str, value: Any, inherited: Any, code: Code) -> Any:
    if key in _STRUCTS:
        return _changed(_STRUCTS[key], inherited, value, code)
    if key in _LISTS:
        known, seen = {each.name: each for each in inherited or ()}, set[str]()
        for entry in value:
            with at(entry.place):
                _check_once(entry.name, seen)
                known[entry.name] = _changed(_LISTS[key], known.get(entry.name), entry, code)
        return [*known.values()]
    match key:
        case "model":
            return code.model(value)
        case "plans":
            return {**(inherited or {}), **{name: Plan(**given(p)) for name, p in value.items()}}
        case "prices" | "notices":
            return {**(inherited or {}), **value}
        case "silent_days":
            return value or None
    return value


def _changed(shape: type[Struct], old: Struct | None, entry: Struct, code: Code) -> Struct:
    values = given(entry)
    for key in values:
        if key == "model" or shape is Models:
            values[key] = code.model(values[key])
        elif key == "output" and not isinstance(found := code.find(values[key], "output"), Output):
            values[key] = Output(found)
        elif key == "output":
            values[key] = found
    values = (asdict(old) if old else {}) | values
    for key in ("cron", "task", "description", "instructions"):
        if shape in _LISTS.values() and key in shape.__struct_fields__ and key not in values:
            raise ConfigError(f'"{key}" is missing')
    return shape(**values)


def _agent(kept: Mapping[str, Any], own: Mapping[str, Any], manifest: Manifest) -> Agent:
    """If the whole is refused, the keys are added one by one to find the first that is."""
    try:
        return Agent(**{**kept, **own})
    except ConfigError as error:
        so_far = {"name": "agent", "model": SMALL_MODEL, "instructions": "", **kept}
        for key in sorted(own, key=[*manifest.__struct_fields__, "toolsets"].index):
            so_far[key] = own[key]
            try:
                Agent(**so_far)
            except ConfigError as earlier:
                if str(earlier) == str(error):
                    raise PlacedError(
                        f"{manifest.places.get(key, manifest.place)}: {error}"
                    ) from None
        raise


def _tools(entries: Sequence[ToolEntry], tools: dict[str, Tool], code: Code) -> dict[str, Tool]:
    seen: set[str] = set()
    for entry in entries:
        with at(entry.place):
            tool = _tool(entry, tools, code)
            _check_once(tool.name, seen)
            if tool.name in BUILT_IN_TOOLS:
                raise ConfigError(f'"{tool.name}" is a built-in tool; give this one another name')
            tools[tool.name] = tool
    return tools


def _tool(entry: ToolEntry, inherited: Mapping[str, Tool], code: Code) -> Tool:
    options = given(entry)
    use, name, description = (options.pop(key, None) for key in ("use", "name", "description"))
    hooks: tuple[Role, ...] = ("undo", "preview", "recheck")
    options |= {hook: code.find(options[hook], hook) for hook in hooks if hook in options}
    if use:
        if "tier" not in options:
            raise ConfigError('"tier" is missing; write read, write or irreversible')
        tool = Tool.of(code.find(use, "tool"), options.pop("tier"), name=name, **options)
    elif name in inherited:
        tool = dataclasses.replace(inherited[name], **options)
    else:
        others = f", or name one of {', '.join(inherited)}" if inherited else ""
        raise ConfigError(f'"use" is missing; write `use: module:function`{others}')
    if description:
        return dataclasses.replace(tool, definition=tool.definition | {"description": description})
    return tool


def _check_tool_names(agent: Agent, manifest: Manifest) -> None:
    """A worker checks these too, without their place. Only it knows a toolset's names."""
    if agent.toolsets or agent.sandbox:
        return
    known = {*agent.tools, *(sub.name for sub in agent.subagents)}
    known |= {tool.name for tool in agent.server_tools}
    with at(manifest.places.get("plans", manifest.place)):
        for name, plan in agent.plans.items():
            check_known(f'plan "{name}"', "tool", plan.tools, known)
    with at(manifest.places.get("subagents", manifest.place)):
        for sub in agent.subagents:
            check_known(f'sub-agent "{sub.name}"', "tool", sub.tools, known | BUILT_IN_TOOLS)


def _check_once(name: str, seen: set[str]) -> None:
    if name in seen:
        raise ConfigError(f'"{name}" is in this list already; give each its own name')
    seen.add(name)
