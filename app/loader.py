"""Loading an agent from a Python file, a manifest, or from `module[:name]`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from reveil.config.agent import Agent
from reveil.config.errors import ConfigError

FILE_MODULE = "_reveil_agent_"
"""With a Python file's stem after it, the name of its module."""

_MANIFESTS = (".yaml", ".yml")


def load_agent(target: str, name: str | None = None) -> Agent:
    """The agent that a file or module defines. `name` chooses by `Agent.name` among several."""
    if target.lower().endswith(_MANIFESTS):
        return _load_manifest(Path(target), name)
    place, _, variable = (target, "", "") if Path(target).is_file() else target.partition(":")
    if not place:
        raise ConfigError("name the agent's Python file, its manifest or its module")
    module = _import_file(Path(place)) if _is_path(place) else _import_module(place)
    found = {key: value for key, value in vars(module).items() if isinstance(value, Agent)}
    if not found:
        raise ConfigError(f"{place} defines no agent; add `agent = Agent(…)` to it")
    agents = {a for key, a in found.items() if key == variable or (not variable and name is None)}
    agents = agents or {agent for agent in found.values() if not variable and agent.name == name}
    if len(agents) != 1:
        choices = ", ".join(f"{place}:{key} ({agent.name})" for key, agent in found.items())
        wanted = variable or name
        problem = f'has no agent "{wanted}"' if wanted else "defines several agents"
        raise ConfigError(f"{place} {problem}; choose from {choices}")
    return agents.pop()


def _load_manifest(path: Path, name: str | None) -> Agent:
    from reveil.manifests.files import load_manifest

    agent = load_manifest(path)
    if name not in (None, agent.name):
        raise ConfigError(f'{path} defines the agent "{agent.name}", not "{name}"')
    return agent


def _is_path(place: str) -> bool:
    return place.endswith(".py") or "/" in place or place.startswith(".")


def _import_file(path: Path) -> ModuleType:
    if path.is_dir():
        path /= "agent.py"
    name = FILE_MODULE + path.stem
    spec = importlib.util.spec_from_file_location(name, path) if path.is_file() else None
    if spec is None or spec.loader is None:
        raise ConfigError(f"there is no Python file {path}")
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and one of its own imports is not
        raise ConfigError(f'there is no file or module "{name}"') from None
