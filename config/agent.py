"""The definition of an agent."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, cast, overload

from msgspec.structs import replace

from reveil.config.alarm import Alarm
from reveil.config.attention import Attention
from reveil.config.channel import Channel
from reveil.config.checks import check_definition
from reveil.config.cron import check_zone
from reveil.config.dreaming import DREAMING, Dreaming
from reveil.config.errors import ConfigError, InvalidInputError
from reveil.config.gates import Gate
from reveil.config.limits import Limits, Rate
from reveil.config.models import SMALL_MODEL, Models, Purpose, ServerTool
from reveil.config.money import PRICES, Budget, Price, TotalBudget, listed_price
from reveil.config.notices import Notices
from reveil.config.plans import Plan
from reveil.config.sandbox import Sandbox
from reveil.config.schedule import Declaration, Schedule
from reveil.config.seams import Model, Nats
from reveil.config.services import Service
from reveil.config.sources import Source, Webhook
from reveil.config.subagents import SubAgent
from reveil.config.tools import DEFAULT_SECONDS, Tier, Tool, Toolset

F = TypeVar("F", bound=Callable[..., Any])

BUILT_IN_TOOLS = frozenset(
    {
        "memory",
        "search_memory",
        "send_message",
        "ask_user",
        "withdraw_request",
        "set_timer",
        "cancel_timer",
        "resume_schedule",
        "read_more",
        "submit",
    }
)


@dataclass(kw_only=True, eq=False)
class Agent:
    """One definition, of which each user gets a durable instance.

    Args:
        name: Names its subjects and its keys.
        model: A Claude model's id, or an object that answers Messages requests.
        instructions: The system prompt, the same for every user.
        budget: Hard limits for a run and for a user's day.
        total_budget: Caps on all users together.
        plans: Budgets, tools and schedules for groups of users, by name.
        default_plan: The plan of users who have none; by default the first.
        models: Models for triage, drafting, summaries and reviews, and a fallback.
        model_rate: The provider's limit on calls of each model, kept by all workers together.
        toolsets: Tools that are found at start, such as an MCP server's or a folder of skills.
        services: What tools may call with `ctx.http`. The proxy adds the credentials.
        sandbox: Gives the model a `bash` tool, and each user a workspace.
        server_tools: Tools that the API runs itself.
        subagents: Helpers that the model can give tasks to.
        dreaming: A scheduled pass that tidies each user's memory.
        approver: Who approves calls, if not the user: a user's id, or a function of the context
            and the call that gives one.
        auto_mode: Once a session has read untrusted text, a small model judges each write.
        alarm: Where to send word of failed schedules and of a key that does not work.
        schedules: Tasks that recur for each user.
        timezone: The zone of users who have not set one.
        locale: The language of the runtime's notices, for users who have not set one.
        channels: Where messages go. The first is the default.
        webhooks: Sources that the gateway serves at `/hooks/<name>`.
        sources: Other ways in, such as a mailbox or a NATS subject of your own.
        attention: Limits on messages that nobody asked for.
        lifespan: Makes an async context manager, whose value tools get as `ctx.deps`.
        max_batch: The most events that one run takes.
        settle_seconds: How long to wait for a further message before a run begins.
        session_idle_seconds: How long a session stays open with nothing happening.
        context_tokens: The size of prompt at which a long run's history is summarised.
        silent_days: After so many days without a word from a user, their periodic checks slow
            down. With None they never do.
        request_seconds: How long a request waits for its answer.
        max_tokens: The output allowed to a model call at first, thinking included.
        effort: How hard the model thinks; by default the API's own setting.
        prices: Prices by model id, for models that Reveil does not know.
        limits: How much each user's agent may keep.
        offers: Modules whose public functions a stored version may use as tools.
        notices: Your own wording of the runtime's notices, by language and code.
    """

    name: str
    model: str | Model
    instructions: str
    budget: Budget = field(default_factory=Budget)
    total_budget: TotalBudget | None = None
    plans: Mapping[str, Plan] = field(default_factory=dict)
    default_plan: str = ""
    models: Models = field(default_factory=Models)
    model_rate: Rate | None = None
    toolsets: Sequence[Toolset] = ()
    services: Sequence[Service] = ()
    sandbox: Sandbox | None = None
    server_tools: Sequence[ServerTool] = ()
    subagents: Sequence[SubAgent] = ()
    dreaming: Dreaming | None = None
    approver: str | Callable[..., Any] | None = None
    auto_mode: bool = True
    alarm: Alarm | None = None
    schedules: Sequence[Schedule] = ()
    timezone: str = "UTC"
    locale: str = "en"
    channels: Sequence[Channel | Nats] = (Nats(),)
    webhooks: Sequence[Webhook] = ()
    sources: Sequence[Source] = ()
    attention: Attention = field(default_factory=Attention)
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    max_batch: int = 20
    settle_seconds: float = 0
    session_idle_seconds: float = 300
    context_tokens: int = 100_000
    silent_days: float | None = 3
    request_seconds: float = 86_400
    max_tokens: int = 8192
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    prices: dict[str, Price] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    offers: Sequence[str] = ()
    notices: Notices = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict, init=False, repr=False)
    policies: list[Callable[..., Any]] = field(default_factory=list, init=False, repr=False)
    gates: list[Gate] = field(default_factory=list, init=False, repr=False)
    manifest: tuple[Any, "Agent | None"] | None = field(default=None, init=False, repr=False)
    """The manifest that it was built from, and the agent which that extends."""

    def __post_init__(self) -> None:
        self.default_plan = self.default_plan or next(iter(self.plans), "")
        if isinstance(self.offers, str):
            raise ConfigError(f"pass offers=[{self.offers!r}], a list")
        if self.dreaming:
            self.schedules = (*self.schedules, self.dreaming.schedule)
            self.gates.append(Gate(DREAMING, None, DREAMING))
        try:
            self.timezone = check_zone(self.timezone)
            check_definition(self)
        except InvalidInputError as error:
            raise ConfigError(str(error)) from None

    def tool(
        self,
        function: None = None,
        /,
        *,
        tier: Tier | None = None,
        name: str | None = None,
        idempotent: bool = False,
        seconds: float = DEFAULT_SECONDS,
        background: bool = False,
        trusted: bool = False,
        undo: Callable[..., Any] | None = None,
        preview: Callable[..., Any] | None = None,
        recheck: Callable[..., Any] | None = None,
        request_seconds: float | None = None,
    ) -> Callable[[F], F]:
        """Offer a function to the model. A plain function runs in a thread.

        Args:
            tier: "read" changes nothing, "write" changes something, and "irreversible" always
                waits for the user's approval. There is no default.
            name: The name that the model sees; by default the function's.
            idempotent: A call that was cut off is safe to make again with the same
                `ctx.idempotency_key`.
            seconds: A call's time limit.
            background: A call outlasts its run, and its result wakes the agent.
            trusted: Its results never hold an outsider's words, so they do not taint a session.
            undo: Reverses a write. Like the next two, it gets those of the call's arguments that
                it names, and `ctx`; and `result`, the text of what the call returned.
            preview: Words the request, such as "€120 to Acme".
            recheck: Runs after approval, and stops the call by returning the reason or False.
            request_seconds: How long its requests wait; by default as the agent's do.
        """

        def add(function: F) -> F:
            tool = Tool.of(
                function,
                tier,
                name=name,
                idempotent=idempotent,
                seconds=seconds,
                background=background,
                trusted=trusted,
                undo=undo,
                preview=preview,
                recheck=recheck,
                request_seconds=request_seconds,
            )
            if tool.name in self.tools or tool.name in BUILT_IN_TOOLS:
                raise ConfigError(f'there is a tool "{tool.name}" already; pass another name=')
            self.tools[tool.name] = tool
            return function

        # A bare `@agent.tool` arrives here with the function, and must fail for its tier.
        return add if function is None else add(function)

    @overload
    def gate(self, function: F, /) -> F: ...
    @overload
    def gate(
        self, /, *, source: str | None = None, schedule: str | None = None
    ) -> Callable[[F], F]: ...
    def gate(
        self, function: Any = None, /, *, source: str | None = None, schedule: str | None = None
    ) -> Any:
        """Have a function decide whether an event or a periodic check deserves a wake.

        It is called with the context and the event, and returns `Drop()`, `Keep()` or
        `Wake(data)`; False and True will do for the first and the last. If it fails, the agent
        wakes. The user's own messages pass no gate.

        Args:
            source: Only for events from this source.
            schedule: Only for this schedule.
        """

        def add(function: F) -> F:
            self._add_gate(Gate(function.__name__, source, schedule, function))
            return function

        return add if function is None else add(function)

    def policy(self, function: F, /) -> F:
        """Have a function see each call of the agent's tools first, with the context.

        It returns `Deny(reason)`, `Ask()`, or None to leave the call to its tier. It cannot waive
        an approval. If it fails, the call is refused.
        """
        self.policies.append(function)
        return function

    def triage(self, instructions: str, *, source: str | None = None) -> None:
        """Have the triage model be a gate for events, after the gates declared before it."""
        self._add_gate(Gate(f"triage {source or ''}", source, None, None, instructions))

    def model_for(self, purpose: Purpose) -> str | Model:
        """The model that serves a purpose."""
        if purpose != "reasoning" and (own := getattr(self.models, purpose)):
            return cast("str | Model", own)
        is_claude = isinstance(self.model, str) and self.model in PRICES
        return SMALL_MODEL if is_claude and purpose in ("triage", "review") else self.model

    def all_sources(self) -> list[Source]:
        """Every way in that the gateway serves. A channel can be one too."""
        declared = (*self.webhooks, *self.sources, *self.channels)
        return list({id(each): each for each in declared if isinstance(each, Source)}.values())

    @property
    def helpers(self) -> list[SubAgent]:
        """Every sub-agent: those that the model can call, and the one that dreams."""
        return [*self.subagents, *([self.dreaming.subagent] if self.dreaming else [])]

    def declaration(self) -> Declaration:
        """The schedules as they are stored, without their code."""
        plans = {
            name: None if plan.schedules is None else tuple(plan.schedules)
            for name, plan in self.plans.items()
        }
        schedules = tuple(replace(schedule, output=None) for schedule in self.schedules)
        return Declaration(schedules, self.timezone, 0, plans | {"": plans.get(self.default_plan)})

    def _add_gate(self, gate: Gate) -> None:
        if gate.source and gate.schedule:
            raise ConfigError(f'gate "{gate.name}" takes a source or a schedule, not both')
        if gate.schedule and all(schedule.name != gate.schedule for schedule in self.schedules):
            raise ConfigError(f'gate "{gate.name}": there is no schedule "{gate.schedule}"')
        if any(other.name == gate.name for other in self.gates):
            raise ConfigError(f'there is a gate "{gate.name}" already; its name keys its state')
        self.gates.append(gate)

    def price(self, model: str) -> Price:
        """What a model costs. Without a price no budget could hold, so there is no default."""
        if price := self.prices.get(model) or listed_price(model):
            return price
        raise ConfigError(
            f'model "{model}" has no known price; use one of {", ".join(PRICES)}, or pass '
            f'prices={{"{model}": Price(input=…, output=…, cache_read=…)}}'
        )
