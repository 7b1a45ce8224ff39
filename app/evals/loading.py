"""Finding cases, and refusing one that does not fit the agent before any model is paid."""

import importlib.util
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from reveil.config.agent import BUILT_IN_TOOLS, Agent
from reveil.config.checks import check_known
from reveil.config.errors import InvalidInputError, ReveilError
from reveil.config.signatures import hint_of
from reveil.config.tools import Tool
from reveil.documents import read_documents
from reveil.evals.cases import Case, Check, World
from reveil.evals.fixtures import Fixture
from reveil.evals.isolation import tools_of


def load_cases(*paths: str | os.PathLike[str]) -> list[Case]:
    """The cases of files and folders. In a folder, names that start with _ or . are passed over."""
    cases: dict[str, Case] = {}
    for file in dict.fromkeys(file for path in paths for file in _files(Path(path))):
        if not (found := read_documents(file, Case)):
            raise InvalidInputError(f"{file}: it holds no case")
        for case in found:
            case = _in_its_world(replace(case, name=case.name or file.stem), file)
            if (other := cases.setdefault(case.name, case)) is not case:
                raise InvalidInputError(
                    f"{case.place}: {other.place} is named {case.name!r} too; give each a name"
                )
    return [*cases.values()]


def check_fit(case: Case, agent: Agent) -> None:
    """Refuse a name, an argument or a result that the agent's tools could never have."""
    tools = tools_of(agent, case.declare)
    for name, fixtures in case.tools.items():
        for fixture in fixtures:
            with _at(fixture.place):
                check_known("tools", "tool", [name], tools)
                _check_fixture(fixture, tools[name])
    callable_ = {*tools, *BUILT_IN_TOOLS, "read_skill", *(sub.name for sub in agent.subagents)}
    for step in case.steps:
        with _at(step.place):
            check_known(step.kind, "tool", filter(None, [step.approve, step.deny]), callable_)
            if step.trigger is not None:
                schedules = [each.name for each in agent.schedules]
                check_known("trigger", "schedule", [step.trigger], schedules)
    for check in case.checks:
        with _at(check.place):
            if check.tool:
                known = tools if check.ran else callable_
                check_known(check.kind, "tool", [check.tool], known)
            if check.tool in tools:
                _check_arguments(check.arguments, tools[check.tool])
            if check.code:
                function_of(check)


def function_of(check: Check) -> Callable[..., Any]:
    """The function that `code: checks.py:name` names, from the folder of the case."""
    file, _, name = str(check.code).rpartition(":")
    path = Path(check.place.rsplit(":", 2)[0]).parent / file
    spec = importlib.util.spec_from_file_location(path.stem, path) if path.is_file() else None
    if spec is None or spec.loader is None:
        raise InvalidInputError(f"there is no Python file {path}; write code: checks.py:function")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise InvalidInputError(f"{path} has no function {name!r}")
    return function


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
    )
    if not found:
        raise InvalidInputError(f"{path} holds no .yaml file with cases")
    return found


def _in_its_world(case: Case, file: Path) -> Case:
    if not case.world:
        return case
    with _at(case.place):
        worlds = read_documents(file.parent / case.world, World)
        if len(worlds) != 1:
            raise InvalidInputError(f"{case.world} must hold one world")
    [world] = worlds
    names = world.tools | case.tools
    return replace(
        case,
        user=case.user or world.user,
        start=case.start or world.start,
        profile=world.profile | case.profile,
        memory=world.memory | case.memory,
        tools={name: case.tools.get(name, ()) + world.tools.get(name, ()) for name in names},
        declare=world.declare | case.declare,
        lifespan=case.lifespan or world.lifespan,
    )


def _check_fixture(fixture: Fixture, tool: Tool) -> None:
    _check_arguments(fixture.when, tool)
    if tool.arguments is None:
        if fixture.real and not tool.context_parameter:
            raise InvalidInputError(f"{tool.name} runs elsewhere, so it cannot be real")
    elif fixture.result is not msgspec.UNSET:
        try:
            with suppress(NameError, TypeError, NotImplementedError):  # a type that msgspec lacks
                returns = hint_of(tool.function, inspect.signature(tool.function).return_annotation)
                msgspec.convert(fixture.result, returns, dec_hook=_unknown)
        except msgspec.ValidationError as error:
            raise InvalidInputError(f"{tool.name} cannot return this: {error}") from None


def _unknown(kind: type, _: object) -> Any:
    raise NotImplementedError(kind)


def _check_arguments(arguments: dict[str, Any], tool: Tool) -> None:
    if tool.arguments:
        known = tool.definition["input_schema"].get("properties", {})
        check_known(tool.name, "argument", arguments, known)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ReveilError as error:
        raise InvalidInputError(f"{place}: {error}") from None
