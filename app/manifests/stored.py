"""A stored manifest, as a worker loads it. It may name only code that the deployment offers.

So whoever can apply a version can change what the agent is told, and cannot run a command, import
a module, read a variable or send a secret anywhere.
"""

import importlib
import inspect
import sys
from typing import Any, get_args

from msgspec.structs import astuple

from reveil.config.agent import Agent
from reveil.config.errors import ConfigError
from reveil.config.models import model_name
from reveil.config.seams import Model
from reveil.config.tools import Tier, Tool
from reveil.loader import FILE_MODULE
from reveil.manifests.building import DEPLOYED, Role, at, build
from reveil.manifests.files import split_path
from reveil.manifests.reading import from_stored
from reveil.manifests.shapes import Manifest, content

_DEPLOY = "change it in the workers' own definition, and deploy that"


def revise(base: Agent, stored: str) -> Agent:
    """The version that a stored manifest defines, for workers that were started with `base`."""
    manifest = from_stored(stored)
    agent = build(manifest, _Offers(base))
    if agent.name != base.name:
        raise ConfigError(f'{manifest.places["name"]}: these workers run the agent "{base.name}"')
    places = {
        entry.name or split_path(entry.use or "")[1]: entry.place for entry in manifest.tools or ()
    }
    for tool in agent.tools.values():
        with at(places.get(tool.name, manifest.place)):
            _check_no_looser(tool, base)
    return agent


def _check_no_looser(tool: Tool, base: Agent) -> None:
    """Or a version could call without approval, or in a shadow, what the deployment guards."""
    tiers = get_args(Tier)
    deployed = [each for each in base.tools.values() if each.function == tool.function]
    for own in [each for each in deployed if each.name == tool.name] or deployed:
        looser = {
            "a lower tier": tiers.index(tool.tier) < tiers.index(own.tier),
            "idempotent": tool.idempotent > own.idempotent,
            "trusted": tool.trusted > own.trusted,
            "another recheck, or none": bool(own.recheck) and tool.recheck != own.recheck,
        }
        if what := next((what for what in looser if looser[what]), None):
            raise ConfigError(f'a version cannot loosen the tool "{own.name}" ({what}); {_DEPLOY}')


class _Offers:
    def __init__(self, base: Agent) -> None:
        self._base = base
        self._manifest: Manifest | None = base.manifest[0] if base.manifest else None
        self._python = base.manifest[1] if base.manifest else base

    def parent(self, target: str) -> Agent:
        if self._python is None:
            raise ConfigError("the workers run a manifest with no Python agent to extend")
        return self._python

    def find(self, path: str, role: Role) -> Any:
        base, (module, name) = self._base, split_path(path)
        offered = module in base.offers
        if offered:
            importlib.import_module(module)
        for loaded in (sys.modules.get(module), sys.modules.get(FILE_MODULE + module)):
            if not loaded or (found := vars(loaded).get(name)) is None:
                continue
            # Not what the module has imported, such as `subprocess.run`.
            is_own = inspect.isfunction(found) or (role == "output" and inspect.isclass(found))
            is_own = is_own and found.__module__ == module and not name.startswith("_")
            if (offered and is_own) or any(found is each for each in self._in_use(role)):
                return found
        raise ConfigError(
            f"the workers do not offer {path} as {'an' if role[0] in 'ou' else 'a'} {role}; "
            "deploy a definition that has it, or that lists its module in `offers`"
        )

    def model(self, name: str) -> str | Model:
        """The deployment's own object, such as a Claude on Bedrock, if it has that name."""
        base = self._base
        models = (base.model, *astuple(base.models), *(sub.model for sub in base.helpers))
        return next((each for each in models if each and model_name(each) == name), name)

    def deployed(self, manifest: Manifest, parent: Agent | None) -> dict[str, Any]:
        base, own = self._base, self._manifest
        for key in DEPLOYED:
            value = content(getattr(manifest, key))
            if value is not None and value != content(own and getattr(own, key)):
                place = manifest.places[key]
                raise ConfigError(f'{place}: a stored version cannot change "{key}"; {_DEPLOY}')
        if any(tool not in base.server_tools for tool in manifest.server_tools or ()):
            place = manifest.places["server_tools"]
            raise ConfigError(f"{place}: the workers have no server tool like this; {_DEPLOY}")
        toolsets = [*(parent.toolsets if parent else ())]
        entries = [*map(content, _toolsets(own))]
        opened = base.toolsets[len(base.toolsets) - len(entries) :]
        for entry in _toolsets(manifest):
            if content(entry) not in entries:
                raise ConfigError(f"{entry.place}: the workers have no entry like this; {_DEPLOY}")
            toolsets.append(opened[entries.index(content(entry))])
        return {key: getattr(base, key) for key in DEPLOYED} | {"toolsets": toolsets}

    def _in_use(self, role: Role) -> list[Any]:
        base = self._base
        if role == "gate":
            return [gate.function for gate in base.gates]
        if role == "output":
            outputs = [each.output for each in base.schedules] + [s.output for s in base.subagents]
            return [*outputs, *(output.type for output in outputs if output)]
        return [
            getattr(tool, "function" if role == "tool" else role) for tool in base.tools.values()
        ]


def _toolsets(manifest: Manifest | None) -> list[Any]:
    """The entries that become toolsets, in the order of an agent's."""
    return [*(manifest.mcp or ()), *filter(None, [manifest.skills])] if manifest else []
