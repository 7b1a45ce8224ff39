"""A manifest that a process was started with. Like a Python file, it may run any code."""

import importlib
import shlex
import sys
from pathlib import Path
from typing import Any

from reveil.config.agent import Agent
from reveil.config.channel import Channel
from reveil.config.errors import ConfigError, ReveilError
from reveil.config.sandbox import Sandbox
from reveil.config.seams import Nats
from reveil.config.services import Service
from reveil.config.sources import Source, Webhook
from reveil.config.tools import Toolset
from reveil.connectors.mcp import MCP
from reveil.connectors.skills import Skills
from reveil.loader import load_agent
from reveil.manifests.building import Role, at, build
from reveil.manifests.reading import read_manifest
from reveil.manifests.secrets import expand
from reveil.manifests.shapes import Manifest, Part, ServerEntry, given

_PUBLIC = ("reveil", "reveil.channels", "reveil.webhooks", "reveil.sources")
_PARTS: dict[str, Any] = {
    "channels": Channel | Nats,
    "webhooks": Webhook,
    "sources": Source,
    "services": Service,
}


def load_manifest(path: Path) -> Agent:
    """The agent that a YAML file defines. Its modules are looked for beside it first."""
    manifest, folder = read_manifest(path), path.resolve().parent
    sys.path.insert(0, str(folder))
    return build(manifest, _Imports(folder))


def split_path(path: str) -> tuple[str, str]:
    """The module and the name in `module:name`, `module.name` or `folder/module.py:name`."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    module = module.strip().removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(word.isidentifier() for word in (*module.split("."), name.strip())):
        raise ConfigError(f"{path!r} is no import path; write module:name")
    return module, name.strip()


class _Imports:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def parent(self, target: str) -> Agent:
        is_file = target.partition(":")[0].endswith(".py")
        return load_agent(str(self._folder / target) if is_file else target)

    def find(self, path: str, role: Role | None = None) -> Any:
        module, name = split_path(path)
        try:
            found = getattr(importlib.import_module(module), name, None)
        except Exception as error:  # the module's own code may raise anything
            raise ConfigError(
                f'cannot import "{module}": {type(error).__name__}: {error}'
            ) from None
        if found is None:
            raise ConfigError(f'the module "{module}" has no "{name}"')
        if role not in (None, "output") and not callable(found):
            raise ConfigError(f"{path} is no function")
        return found

    def model(self, name: str) -> str:
        return name

    def deployed(self, manifest: Manifest, parent: Agent | None) -> dict[str, Any]:
        values: dict[str, Any] = {"toolsets": [*(parent.toolsets if parent else ())]}
        for key, value in given(manifest).items():
            with at(manifest.places.get(key, manifest.place)):
                if key in _PARTS:
                    values[key] = [self._placed(key, part) for part in value]
                elif key == "mcp":
                    values["toolsets"] += map(self._server, value)
                elif key == "skills":
                    folders = [self._folder / each for each in value.folders or ["skills"]]
                    values["toolsets"].append(Skills(*folders, trusted=value.trusted))
                elif key == "policies":
                    own = [self.find(path, "tool") for path in value]
                    values[key] = [*(parent.policies if parent else ()), *own]
                elif key == "lifespan" or (key == "approver" and ":" in value):
                    values[key] = self.find(value, "tool")
                elif key == "sandbox":
                    values[key] = self._sandbox(value)
        return values

    def _placed(self, key: str, part: Part) -> Any:
        with at(part.place):
            if not isinstance(made := self._part(part.use, part.arguments), _PARTS[key]):
                raise ConfigError(f"{part.use} is no {key.removesuffix('s')}")
            return made

    def _part(self, use: str, arguments: dict[str, Any] | None) -> Any:
        found = _public(use) if use.isidentifier() else self.find(use)
        if arguments is None and not isinstance(found, type):
            return found
        return _call(use, found, self._argument(arguments or {}))

    def _argument(self, value: Any) -> Any:
        match value:
            case {"use": str(use), **rest} if rest.keys() <= {"with"}:
                return self._part(use, value.get("with"))
            case dict():
                return {key: self._argument(each) for key, each in value.items()}
            case list():
                return [*map(self._argument, value)]
        return expand(value) if isinstance(value, str) else value

    def _sandbox(self, options: dict[str, Any]) -> Any:
        skills = options.get("skills") or []
        folders = [self._folder / str(s) for s in (skills if type(skills) is list else [skills])]
        return _call("sandbox", Sandbox, options | {"skills": folders})

    def _server(self, entry: ServerEntry) -> Toolset:
        options = given(entry)
        with at(entry.place):
            url, command = options.pop("url", ""), options.pop("command", ())
            try:
                words = shlex.split(command[0]) if len(command) == 1 else command
            except ValueError as error:
                raise ConfigError(f"command: {error}") from None
            for key in {"headers", "env"} & options.keys():
                options[key] = {name: expand(text) for name, text in options[key].items()}
            if entry.per_user:
                options["per_user"] = self.find(entry.per_user, "tool")
            return MCP(expand(url) or [*map(expand, words)], **options)


def _public(name: str) -> Any:
    for module in _PUBLIC:
        if found := getattr(importlib.import_module(module), name, None):
            return found
    raise ConfigError(f'Reveil has no "{name}"; for your own, write module:name')


def _call(name: str, function: Any, arguments: dict[str, Any]) -> Any:
    try:
        return function(**arguments)
    except ReveilError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise ConfigError(f"{name} does not take these arguments: {error}") from None
