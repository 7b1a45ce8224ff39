"""The promises, checked from outside: what was published against what came out, and the ledger."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from reveil.broker.queues.outbox import decode
from reveil.chaos.ledger import Line
from reveil.chaos.plan import CHANNEL
from reveil.config.outbound import Outbound, OutboundMessage, OutboundRequest, RunEnded
from reveil.config.seams import NATS

Breach = Literal[
    "lost",
    "repeated",
    "out of order",
    "overlapping runs",
    "repeated calls",
    "unapproved calls",
    "wrong timers",
    "repeated model calls",
    "failed runs",
    "dead letters",
    "crashes",
    "growing memory",
]

_Inbox = tuple[str, str]
_OWED_FOR = {"send": "message", "timer": "firing", "write": "call", "pay": "request"}
_WORDS = {
    "run": "event {} was never taken",
    "prompt": "the model never saw message {}",
    "message": "the message that job {} sends never came",
    "firing": "timer {} neither fired nor was cancelled",
    "call": "the call of job {} never ran, and the user was not told",
    "request": "the request of job {} never came",
    "reply": "the reply of run {} never came",
}


class Checker:
    """It knows only what a client could see, and the ledger of the model, tools and channel.

    Args:
        graceful: No fault of the drill cuts a step off, so no model call may be made twice.

    Attributes:
        breaches: Each broken promise, with what was seen.
        counts: What happened, and what the promises allow: resends and calls that were cut off.
        owed: The ids of what has still to happen, by kind.
        on_request: Told of each request, once.
    """

    def __init__(self, *, graceful: bool = False) -> None:
        self.breaches: list[tuple[Breach, str]] = []
        self.counts: Counter[str] = Counter()
        self.owed: dict[str, set[str]] = {kind: set() for kind in _WORDS}
        self.on_request: Callable[[OutboundRequest], None] = lambda request: None
        self._graceful = graceful
        self._places: dict[str, tuple[_Inbox, int]] = {}
        self._taken_to: dict[_Inbox, int] = {}
        self._open_runs: dict[_Inbox, str] = {}
        self._sent_to: dict[tuple[_Inbox, str], tuple[str, int, int]] = {}
        self._numbers: dict[str, int] = {}
        self._delivered: dict[str, int] = {}
        self._steps: set[int] = set()
        self._early_replies: set[str] = set()
        self._told_unknown: set[str] = set()
        self._runs_of_calls: dict[str, str] = {}
        self._allowed: set[str] = set()
        self._called: set[str] = set()
        self._timers: dict[str, str] = {}

    def fail(self, breach: Breach, seen: str) -> None:
        self.breaches.append((breach, seen))

    def expect_message(self, inbox: _Inbox, order: str, job: str) -> None:
        """A message is about to be published, after every earlier one of its inbox."""
        self._numbers[job] = number = len(self._numbers)
        self._places[job] = inbox, number
        self.owed["run"].add(job)
        self.owed["prompt"].add(job)
        if kind := _OWED_FOR.get(order):
            self.owed[kind].add(job)
        if order == "write":
            self._allowed.add(job)

    def expect_answer(self, id: str, *, approves: str | None = None) -> None:
        """An answer is about to be published. Its id is "<job>-<something>"."""
        self.owed["run"].add(id)
        if approves:
            self._allowed.add(approves)
            self.owed["call"].add(approves)

    def read(self, line: Line) -> None:
        """Take a line of the ledger."""
        match line.what:
            case "asked":
                self._asked(*line.rest.split())
            case "called":
                self._call(line.rest)
            case "cancelled":
                self._timer(line.rest, "cancelled")
            case "sent":
                self.delivered(CHANNEL, decode(line.rest))
            case "tangled":
                self.fail("overlapping runs", line.rest)
            case "refused" | "skewed":
                self.counts[line.what] += 1

    def delivered(self, channel: str, item: Outbound) -> None:
        """Take what came out on a channel. What comes again with its id counts once."""
        content = hash(item.events if isinstance(item, RunEnded) else item.text)
        if (first := self._delivered.get(item.id)) is not None:
            self.counts["resent"] += 1
            if first != content:
                self.fail("overlapping runs", f"{item.id} left twice, with different contents")
            return
        self._delivered[item.id] = content
        if isinstance(item, RunEnded):
            self._ended(item)
        elif item.run:
            self._check_order(channel, item)
            self._said(item)
        elif isinstance(item, OutboundMessage) and item.code == "already_decided":
            self._taken(item.events[0], (item.user, item.thread))

    def is_settled(self) -> bool:
        """Whether nothing is owed."""
        for job, run in list(self._runs_of_calls.items()):
            if job not in self.owed["call"] or run in self._told_unknown:
                self.owed["call"].discard(job)
                del self._runs_of_calls[job]
        return not any(self.owed.values())

    def give_up(self) -> None:
        """Count all that is still owed as lost."""
        self.is_settled()
        for kind, ids in self.owed.items():
            for id in sorted(ids):
                where = f" (inbox {self._places[id][0]})" if id in self._places else ""
                self.fail("lost", _WORDS[kind].format(id) + where)

    def _asked(self, step: str, *jobs: str) -> None:
        self.counts["model calls"] += 1
        self.owed["prompt"].difference_update(jobs)
        if (number := int(step, 16)) in self._steps:
            self.counts["asked again"] += 1
            if self._graceful:
                self.fail("repeated model calls", f"step {step} was asked for twice")
        self._steps.add(number)

    def _call(self, job: str) -> None:
        self.counts["calls"] += 1
        if job in self._called:
            self.fail("repeated calls", f"the call of job {job} ran twice")
        elif job not in self._allowed:
            self.fail("unapproved calls", f"the call of job {job} ran with no approval")
        self._called.add(job)
        self._allowed.discard(job)
        self.owed["call"].discard(job)

    def _timer(self, job: str, fate: Literal["fired", "cancelled"]) -> None:
        # A prompt that is sent again shows the same cancel again.
        if (earlier := self._timers.get(job)) is None:
            self.counts[fate] += 1
        elif "fired" in (earlier, fate):
            self.fail("wrong timers", f"timer {job}: {earlier}, and also {fate}")
        self._timers[job] = fate
        self.owed["firing"].discard(job)

    def _ended(self, run: RunEnded) -> None:
        inbox = run.user, run.thread
        self.counts["runs"] += 1
        if (other := self._open_runs.pop(inbox, run.id)) != run.id:
            self.fail("overlapping runs", f"run {run.id} of {inbox} ended within run {other}")
        if run.outcome not in ("message", "request"):
            self.fail("failed runs", f"run {run.id} of {inbox}: {run.outcome} {run.cause}")
        if run.id in self._early_replies:
            self._early_replies.remove(run.id)
        elif run.outcome == "message":
            self.owed["reply"].add(run.id)
        for id in run.events:
            self._taken(id, inbox)
            if (job := id.partition("-")[0]) in self.owed["call"]:
                self._runs_of_calls[job] = run.id

    def _taken(self, id: str, inbox: _Inbox) -> None:
        if id not in self.owed["run"]:
            self.fail("repeated", f"event {id} of {inbox} was taken twice")
            return
        self.owed["run"].remove(id)
        self.counts["taken"] += 1
        if id in self._places:
            own, number = self._places.pop(id)
            if own != inbox:
                self.fail("lost", f"event {id} of {own} was taken by {inbox}")
            elif number < self._taken_to.get(inbox, 0):
                self.fail("out of order", f"event {id} of {inbox} was taken after a later one")
            else:
                self._taken_to[inbox] = number

    def _check_order(self, channel: str, message: OutboundMessage | OutboundRequest) -> None:
        """Within a run messages are numbered, and runs are in the order of their events."""
        inbox, run = (message.user, message.thread), message.run
        last_run, last_part, last_event = self._sent_to.get((inbox, channel), ("", 0, 0))
        part = int(message.id.rpartition("-")[2])
        event = max((self._numbers.get(id, 0) for id in message.events), default=0) or last_event
        after_its_end = channel == NATS and run in self._delivered
        if after_its_end or event < last_event or (run == last_run and part < last_part):
            self.fail("out of order", f"message {message.id} to {inbox} left after a later one")
        elif channel == NATS and (other := self._open_runs.setdefault(inbox, run)) != run:
            self.fail("overlapping runs", f"run {run} of {inbox} spoke within run {other}")
        self._sent_to[inbox, channel] = run, part, event

    def _said(self, message: OutboundMessage | OutboundRequest) -> None:
        self.counts["messages"] += 1
        if isinstance(message, OutboundRequest):
            if self._settle("request", message.input["job"]):
                self.on_request(message)
            return
        match message.text.split():
            case _ if message.code == "outcome_unknown":
                self.counts["unknown"] += 1
                self._told_unknown.add(message.run)
            case ["ring", job, _]:
                self._timer(job, "fired")
            case ["send", job, _]:
                self._settle("message", job)
            case [_] if message.run in self._delivered:
                self.owed["reply"].discard(message.run)
            case [_]:
                self._early_replies.add(message.run)

    def _settle(self, kind: str, job: str) -> bool:
        if owed := job in self.owed[kind]:
            self.owed[kind].remove(job)
        else:
            self.fail("repeated", f"the {kind} of job {job} left twice, under two ids")
        return owed
