"""What the steps of a run work on: the worker's shared parts, and one held inbox."""

import asyncio
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from reveil.actors.agent.personas import Persona
from reveil.actors.agent.routing import Origin, route
from reveil.actors.agent.run import Run
from reveil.actors.agent.session import Session
from reveil.actors.agent.spans import Spans
from reveil.actors.agent.thinking.interrupts import Interrupts
from reveil.actors.agent.thinking.pauses import Pauses
from reveil.broker.broker import Broker
from reveil.broker.inboxes.inbox import Inbox
from reveil.broker.inboxes.reader import Reader
from reveil.broker.queues import outbox, reviews, timers
from reveil.broker.state import users
from reveil.broker.state.definitions import Definitions
from reveil.config.agent import Agent
from reveil.config.context import Context
from reveil.config.cron import local
from reveil.config.events import Answer
from reveil.config.journal import Entry, Failed, Sent
from reveil.config.models import Purpose
from reveil.config.money import NANOS, Budget
from reveil.config.names import new_id
from reveil.config.notices import word
from reveil.config.outbound import OutboundMessage, OutboundRequest, Outcome
from reveil.config.output import Output
from reveil.config.records import Fired, Pointer, Profile, Request, Task, Waiting
from reveil.config.seams import Model
from reveil.config.tools import Tool

if TYPE_CHECKING:
    from reveil.actors.agent.acting.egress import Egress
    from reveil.actors.agent.versions import Versions


@dataclass(slots=True)
class Shared:
    """What the wakes of one worker and one version have in common.

    Attributes:
        plans: The agent's persona on each plan; "" if it has none.
        subagents: The persona of each sub-agent.
        models: The model for each purpose.
        egress: The way to the proxy, if the agent has services.
        stragglers: Watches over tool calls that outlived their runs.
    """

    agent: Agent
    broker: Broker
    definitions: Definitions
    plans: dict[str, Persona]
    subagents: dict[str, Persona]
    models: dict[Purpose, Model]
    pauses: Pauses
    interrupts: Interrupts
    deps: Any
    versions: "Versions"
    egress: "Egress | None" = None
    stragglers: set[asyncio.Task[None]] = field(default_factory=set)


class Wake:
    """One worker's time with one inbox, from claim to release."""

    def __init__(self, shared: Shared, inbox: Inbox, known: Session | None = None) -> None:
        self.shared = shared
        self.agent = shared.agent
        self.broker = shared.broker
        self.inbox = inbox
        self.keys = inbox.keys
        self.user, self.thread = inbox.keys.address
        self.reviewed = False
        self._written_under = ""
        self.spans = Spans(tracer, inbox) if (tracer := self.broker.tracer) else None
        self._profile: tuple[str | None, Profile] | None
        self.reload(known if inbox.known_bytes else None)

    def adopt(self, shared: Shared, *, reviewed: bool) -> None:
        """Go on under a version. With `reviewed`, what it says waits for a reviewer."""
        self.reviewed = reviewed
        if shared is not self.shared:
            self.shared, self.agent, self._profile = shared, shared.agent, None

    @property
    def under_review(self) -> str:
        """The prefix of the version whose words these are, if they must wait for a reviewer."""
        return self._written_under or (self.persona.version if self.reviewed else "")

    @contextmanager
    def written_earlier(self, under_review: str) -> Iterator[None]:
        """For words that were put off. They need their review even after a rollback."""
        self._written_under = under_review
        try:
            yield
        finally:
            self._written_under = ""

    def reload(self, known: Session | None = None) -> None:
        """Start from what the inbox holds, as after a takeover."""
        self.session = known or Session()
        self.session.read_on(self.inbox.journal[self.inbox.known_bytes if known else 0 :])
        self.reader = Reader(self.inbox)
        self._profile = None

    @property
    def run(self) -> Run:
        """The open run."""
        assert self.session.run, "no run is open"
        return self.session.run

    @property
    def trace(self) -> str:
        """The open run's `traceparent`; empty if tracing is off."""
        return self.spans.traceparent(self.run) if self.spans else ""

    @property
    def profile(self) -> Profile:
        """The user's profile, with the agent's defaults filled in."""
        stored = self.inbox.fields.get("profile")
        if self._profile is None or self._profile[0] != stored:
            own, agent = users.profile(self.inbox), self.agent
            self._profile = (
                stored,
                replace(
                    own,
                    timezone=own.timezone or agent.timezone,
                    locale=own.locale or agent.locale,
                    plan=own.plan if own.plan in agent.plans else agent.default_plan,
                ),
            )
        return self._profile[1]

    @property
    def persona(self) -> Persona:
        """What the open run may use, or else the user's next."""
        return self.persona_of(self.session.run.task if self.session.run else None)

    def persona_of(self, item: Waiting | None) -> Persona:
        """What a run that takes an item may use."""
        main = self.shared.plans[self.profile.plan]
        if not isinstance(item, Task) or item.input is not None:
            return main
        # If a deployment has removed the sub-agent, its task ends with no tools at all.
        return self.shared.subagents.get(item.name) or dataclasses.replace(
            main, tools={}, built_in=(), subagents={}, server_tools=()
        )

    @property
    def budget(self) -> Budget:
        """The limits of the user's plan; for a job, with the share that it was given."""
        budget = self.shared.plans[self.profile.plan].budget
        if not (self.session.run and (task := self.session.run.task)):
            return budget
        steps = (sub.steps if (sub := self.persona.subagent) else None) or budget.steps
        return replace(budget, steps=steps, seconds=task.ms / 1000, usd_per_run=task.nanos / NANOS)

    @property
    def window(self) -> int:
        """The most tokens that the open run's prompts should have."""
        return self.run.window or self.agent.context_tokens

    @property
    def contract(self) -> Output | None:
        """What the open run must produce."""
        return self.contract_of(self.run.items[-1])

    def contract_of(self, item: Waiting) -> Output | None:
        """What a run that takes an item must produce."""
        if isinstance(item, Fired | Pointer):
            named = (s for s in self.agent.schedules if timers.SCHEDULE + s.name == item.key)
            return next((schedule.output for schedule in named), None)
        subagent = self.persona_of(item).subagent if isinstance(item, Task) else None
        return subagent.output if subagent else None

    def context(self, idempotency_key: str = "", tool: Tool | None = None) -> Context:
        """What the developer's code is given. Without a tool, it may only read services."""
        profile = self.profile
        now = local(self.inbox.now(), profile.timezone)
        deps, limits = self.shared.deps, self.agent.limits
        proxy = self.shared.egress.access(self, tool) if self.shared.egress else None
        return Context(
            self.user, self.thread, profile, now, idempotency_key, deps, limits, proxy=proxy
        )

    def record(self, entry: Entry) -> None:
        """Journal an entry with the next commit."""
        self.inbox.append(entry)
        self.session.apply(entry)

    def fail(self, outcome: Outcome, cause: str = "") -> None:
        """Have the run end. A model call that a crash cut off keeps its reservation."""
        self.record(Failed(cause, self.run.asked.nanos if self.run.asked else 0, outcome=outcome))

    def step_done(self) -> None:
        """What is staged is paid for. A cancel or a correction goes before the next step."""
        self.inbox.set_strikes(0)
        self.inbox.settle()
        self.inbox.unless_news()

    def word(self, code: str, tool: str = "") -> str:
        """One of the runtime's own texts, in the user's language."""
        return word(code, self.profile.locale, self.agent.notices, tool)

    def say(
        self,
        text: str,
        code: str | None = None,
        data: Any = None,
        *,
        tainted: bool = False,
        unprompted: bool = False,
    ) -> str | None:
        """Send a message, unless the open run has sent that text already. Returns its id."""
        if (run := self.session.run) and any(sent.text == text for sent in run.sent):
            return None
        message = OutboundMessage(
            **self._envelope(), text=text, code=code, data=data, unprompted=unprompted
        )
        return self._send(message, tainted)

    def notify(self, code: str, tool: str = "") -> None:
        """Send a notice from the run."""
        self.say(self.word(code, tool), code)

    def ask(self, request: Request) -> None:
        """Send a request: the run's own, or one that another user's agent needs approved."""
        fields: dict[str, Any] = {
            "request": request.token,
            "tool": request.tool,
            "input": request.input,
        }
        if not request.owner:
            self._send(
                OutboundRequest(**self._envelope(), text=request.text, **fields), request.tainted
            )
            return
        envelope: dict[str, Any] = self._addressed(request.id, None) | {
            "run": request.run,
            "about": request.owner,
        }
        shown = OutboundRequest(**envelope, text=f"{request.owner}: {request.text}", **fields)
        self.inbox.stage(outbox.send(self.keys, shown, self.inbox.now()))

    def acknowledge(self, answer: Answer, code: str) -> None:
        """Send a notice about an answer that starts no run."""
        events = () if answer.id is None else (str(answer.id),)
        envelope = self._addressed(new_id(self.inbox.now()), Origin(answer.source, answer.reply_to))
        message = OutboundMessage(
            **envelope, events=events, run="", text=self.word(code), code=code
        )
        self.inbox.stage(outbox.send(self.keys, message, self.inbox.now()))

    def _envelope(self) -> dict[str, Any]:
        if (run := self.session.run) is None:
            return self._addressed(new_id(self.inbox.now()), None) | {"run": ""}
        envelope = self._addressed(f"{run.id}-{len(run.sent) + 1}", run.origin)
        return envelope | {"events": run.event_ids, "run": run.id, "traceparent": self.trace}

    def _addressed(self, id: str, origin: Origin | None) -> dict[str, Any]:
        way = route(self.agent, self.profile, users.last_channel(self.inbox), origin)
        return {"id": id, "user": self.user, "thread": self.thread, **way._asdict()}

    def _send(self, message: OutboundMessage | OutboundRequest, tainted: bool) -> str:
        now = self.inbox.now()
        if (prefix := self.under_review) and getattr(message, "code", None) in (None, "digest"):
            self.inbox.stage(reviews.hold(self.keys, message, now, prefix))
        else:
            self.inbox.stage(outbox.send(self.keys, message, now))
        if self.session.entries:
            self.record(Sent(now, message.text, getattr(message, "code", None) or "", tainted))
        return message.id
