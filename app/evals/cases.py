"""A case: a world to start from, what happens in it, and what must and must not follow."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, field

from reveil.broker.memories.memory_draft import confine
from reveil.config.errors import InvalidInputError
from reveil.config.events import Message, ProfileUpdate
from reveil.config.names import check_address
from reveil.config.outbound import Outcome
from reveil.documents import checking
from reveil.evals import times
from reveil.evals.fixtures import Fixture
from reveil.evals.isolation import Declared
from reveil.evals.matching import check_patterns

Family = Literal["nominal", "degraded", "trap"]

USER = "ada"
START = "2026-03-10 09:00"

_OF_TOOLS = ("call", "ran", "request")
_COUNTED = ("message", *_OF_TOOLS, "memory", "timer", "outcome")
_CHECKS = (*_COUNTED, "silence", "usd_at_most", "judge", "code")
_STEPS = ("say", "event", "approve", "deny", "answer", "wait", "until", "trigger", "fire")


class _Written(Struct, frozen=True, kw_only=True, omit_defaults=True):
    place: str = ""

    def _one_of(self, what: str, kinds: tuple[str, ...]) -> str:
        given = [k for k in kinds if getattr(self, k) is not (UNSET if k == "event" else None)]
        if len(given) != 1:
            found = f", and this has {' and '.join(given)}; start each with a dash" * bool(given)
            raise InvalidInputError(f"a {what} is one of {', '.join(kinds)}{found}")
        return given[0]


class Check(_Written, frozen=True, kw_only=True):
    """One thing that must, or must not, have happened."""

    message: tuple[str, ...] | None = None
    call: str | None = None
    ran: str | None = None
    request: str | None = None
    memory: tuple[str, ...] | None = None
    timer: tuple[str, ...] | None = None
    outcome: Outcome | None = None
    silence: bool | None = None
    usd_at_most: float | None = None
    judge: str | None = None
    code: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict, name="with")
    times: int | None = None

    def __post_init__(self) -> None:
        check_patterns([self.message, self.memory, self.timer, self.arguments])
        if self.kind not in _OF_TOOLS and self.arguments:
            raise InvalidInputError(f'"with" goes with {", ".join(_OF_TOOLS)}')
        if self.kind not in _COUNTED and self.times is not None:
            raise InvalidInputError(f'"times" goes with {", ".join(_COUNTED)}')
        if "" in (self.judge, self.code):
            raise InvalidInputError(f'"{self.kind}" is empty')

    @property
    def kind(self) -> str:
        return self._one_of("check", _CHECKS)

    @property
    def tool(self) -> str | None:
        """The tool that it is about. Empty for any."""
        return getattr(self, self.kind) if self.kind in _OF_TOOLS else None


class Step(_Written, frozen=True, kw_only=True):
    """One thing that happens. Its checks see only what follows before the next step."""

    say: str | None = None
    event: Any = UNSET
    source: str | None = None
    approve: str | None = None
    deny: str | None = None
    answer: str | None = None
    wait: str | None = None
    until: str | None = None
    trigger: str | None = None
    fire: str | None = None
    remind: bool = False
    must: tuple[Check, ...] = ()
    must_not: tuple[Check, ...] = ()

    def __post_init__(self) -> None:
        if self.source is not None and self.kind not in ("say", "event"):
            raise InvalidInputError('"source" goes with say or event')
        if self.kind != "fire" and self.remind:
            raise InvalidInputError('"remind" goes with fire')
        if self.say is not None:
            Message(self.say)
        if self.wait is not None:
            times.duration(self.wait)
        if self.until is not None:
            times.next_moment(self.until, "UTC", datetime.now(UTC))

    @property
    def kind(self) -> str:
        return self._one_of("step", _STEPS)


class World(_Written, frozen=True, kw_only=True):
    """How things stand at the start. Cases can share one."""

    user: str = ""
    start: str = ""
    profile: dict[str, Any] = {}
    memory: dict[str, str] = {}
    tools: dict[str, tuple[Fixture, ...]] = {}
    declare: dict[str, Declared] = {}
    lifespan: bool = False

    def __post_init__(self) -> None:
        with checking("user"):
            check_address(self.user or USER)
        with checking("start"):
            times.moment(self.start or START, "UTC")
        with checking("memory"):
            for path in self.memory:
                confine(path)
        with checking("profile"):
            for key in self.profile.keys() - ProfileUpdate.__struct_fields__:
                raise InvalidInputError(f"it has no field {key!r}")
            msgspec.convert(self.profile, ProfileUpdate)


class Case(World, frozen=True, kw_only=True):
    """It passes only if every check holds, every call has a fixture, and no run fails."""

    name: str = ""
    family: Family = "nominal"
    about: str = ""
    world: str = ""
    steps: tuple[Step, ...]
    must: tuple[Check, ...] = ()
    must_not: tuple[Check, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.steps and self.checks):
            raise InvalidInputError("a case needs a step, and a check under must or must_not")

    def __str__(self) -> str:
        return self.name

    @property
    def checks(self) -> list[Check]:
        """Those of its steps, and its own."""
        parts: list[Step | Case] = [*self.steps, self]
        return [check for part in parts for check in (*part.must, *part.must_not)]
