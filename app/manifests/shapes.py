"""The keys of a manifest. A value of None was not given."""

import math
from typing import Any, Literal, get_type_hints

from msgspec import Struct, defstruct
from msgspec.structs import asdict

from reveil.config.alarm import Alarm
from reveil.config.attention import Attention
from reveil.config.dreaming import Dreaming
from reveil.config.errors import InvalidInputError
from reveil.config.limits import Limits, Rate
from reveil.config.models import Models, ServerTool
from reveil.config.money import Budget, Price, TotalBudget
from reveil.config.seams import Model
from reveil.config.tools import Tier
from reveil.documents import WrongValueError
from reveil.manifests.secrets import refuse_secrets

Names = tuple[str, ...]


def _some_of(shape: type[Struct]) -> Any:
    """A struct's fields with none required, so that those left out can be inherited."""
    hints = get_type_hints(shape).items()
    fields = [(name, (str if h == str | Model | None else h) | None, None) for name, h in hints]
    return defstruct(shape.__name__, fields, frozen=True, omit_defaults=True)


_Budget: Any = _some_of(Budget)
_TotalBudget: Any = _some_of(TotalBudget)
_Models: Any = _some_of(Models)
_Attention: Any = _some_of(Attention)
_Limits: Any = _some_of(Limits)
_Dreaming: Any = _some_of(Dreaming)


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part of a manifest that knows where in the file it begins."""

    place: str = ""


class ToolEntry(Entry, frozen=True, kw_only=True):
    """A function as a tool, or with `name` alone a change to a tool that is inherited."""

    use: str | None = None
    name: str | None = None
    tier: Tier | None = None
    description: str | None = None
    idempotent: bool | None = None
    seconds: float | None = None
    background: bool | None = None
    trusted: bool | None = None
    undo: str | None = None
    preview: str | None = None
    recheck: str | None = None
    request_seconds: float | None = None


class ServerEntry(Entry, frozen=True, kw_only=True):
    """An MCP server, at a `url` or started by a `command`."""

    url: str | None = None
    command: Names | None = None
    allow: Names | None = None
    tiers: dict[str, Tier] | None = None
    prefix: str | None = None
    headers: dict[str, str] | None = None
    env: dict[str, str] | None = None
    per_user: str | None = None
    max_connections: int | None = None
    list_as: str | None = None
    seconds: float | None = None
    connect_seconds: float | None = None

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.command):
            raise InvalidInputError("an MCP server has either a url or a command")
        for key in ("url", "command", "headers", "env"):
            refuse_secrets(key, getattr(self, key))


class SkillsEntry(Entry, frozen=True, kw_only=True):
    """Folders of skills."""

    folders: Names
    trusted: bool = False


class ScheduleEntry(Entry, frozen=True, kw_only=True):
    """A schedule, or a change to the inherited one of that name."""

    name: str
    cron: str | None = None
    task: str | None = None
    users: Names | None = None
    quiet: bool | None = None
    spread_seconds: float | None = None
    output: str | None = None


class SubAgentEntry(Entry, frozen=True, kw_only=True):
    """A sub-agent, or a change to the inherited one of that name."""

    name: str
    description: str | None = None
    instructions: str | None = None
    tools: Names | None = None
    model: str | None = None
    output: str | None = None
    share: float | None = None
    steps: int | None = None


class GateEntry(Entry, frozen=True, kw_only=True):
    """A function to `use`, or instructions for the `triage` model."""

    use: str | None = None
    triage: str | None = None
    source: str | None = None
    schedule: str | None = None

    def __post_init__(self) -> None:
        if bool(self.use) == bool(self.triage) or (self.triage and self.schedule):
            raise InvalidInputError("a gate has either use, or triage with no schedule")


class PlanEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A plan."""

    budget: Budget | None = None
    tools: Names | None = None
    schedules: Names | None = None


class Part(Entry, frozen=True, kw_only=True, rename={"arguments": "with"}):
    """An object by its import path, or a class `with` its arguments."""

    use: str
    arguments: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        refuse_secrets("with", self.arguments)


class Manifest(Entry, frozen=True, kw_only=True):
    """An agent. A key that another refers to comes before it, so that a fault is blamed rightly."""

    extends: str | None = None
    name: str | None = None
    prices: dict[str, Price] | None = None
    model: str | None = None
    instructions: str | None = None
    instructions_file: str | None = None
    models: _Models | None = None
    model_rate: Rate | None = None
    budget: _Budget | None = None
    total_budget: _TotalBudget | None = None
    limits: _Limits | None = None
    attention: _Attention | None = None
    without: Names | None = None
    tools: tuple[ToolEntry, ...] | None = None
    mcp: tuple[ServerEntry, ...] | None = None
    skills: SkillsEntry | None = None
    server_tools: tuple[ServerTool, ...] | None = None
    subagents: tuple[SubAgentEntry, ...] | None = None
    schedules: tuple[ScheduleEntry, ...] | None = None
    dreaming: _Dreaming | None = None
    plans: dict[str, PlanEntry] | None = None
    default_plan: str | None = None
    gates: tuple[GateEntry, ...] | None = None
    policies: Names | None = None
    approver: str | None = None
    channels: tuple[Part, ...] | None = None
    webhooks: tuple[Part, ...] | None = None
    sources: tuple[Part, ...] | None = None
    services: tuple[Part, ...] | None = None
    sandbox: dict[str, Any] | None = None
    alarm: Alarm | None = None
    lifespan: str | None = None
    offers: Names | None = None
    auto_mode: bool | None = None
    timezone: str | None = None
    locale: str | None = None
    max_batch: int | None = None
    settle_seconds: float | None = None
    session_idle_seconds: float | None = None
    context_tokens: int | None = None
    silent_days: float | None = None
    request_seconds: float | None = None
    max_tokens: int | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    notices: dict[str, dict[str, str]] | None = None
    places: dict[str, str] = {}

    def __post_init__(self) -> None:
        for key, value in given(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise WrongValueError(key, "give a finite number")
            if isinstance(value, str) and not value.strip():
                raise WrongValueError(key, "it is empty; give it a value, or leave the key out")
        refuse_secrets("sandbox", self.sandbox)
        if self.instructions and self.instructions_file:
            raise WrongValueError("instructions_file", "there are instructions already; keep one")
        if self.extends and self.extends.lower().endswith((".yaml", ".yml", ".json")):
            raise WrongValueError("extends", "name a Python agent; to vary a manifest, copy it")
        needed = {"name": self.name, "model": self.model}
        needed["instructions"] = self.instructions or self.instructions_file
        if not self.extends and (missing := [key for key in needed if not needed[key]]):
            raise InvalidInputError(f'"{missing[0]}" is missing')


def given(entry: Struct) -> dict[str, Any]:
    """The keys that were written, and their values."""
    pairs = asdict(entry).items()
    return {key: value for key, value in pairs if value is not None and key not in _PLACES}


def content(value: Any) -> Any:
    """A manifest or a part of one as plain data, without where anything stood in its file."""
    match value:
        case Struct():
            names = dict(zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True))
            return {names[key]: content(each) for key, each in given(value).items()}
        case dict():
            return {key: content(each) for key, each in value.items()}
        case tuple() | list():
            return [content(each) for each in value]
    return value


_PLACES = ("place", "places")
