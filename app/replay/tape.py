"""Recorded results and verdicts, in place of all of the developer's code."""

import dataclasses
from base64 import b64decode
from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from reveil.broker.queues import timers
from reveil.config import gates
from reveil.config.agent import Agent
from reveil.config.context import Context
from reveil.config.errors import OutcomeUnknownError, ToolError
from reveil.config.events import Attachment, Event
from reveil.config.outbound import RunEnded
from reveil.config.policy import Ask, Deny, ToolCall
from reveil.config.records import Arrived, Fired
from reveil.config.tools import Tool
from reveil.evals.fixtures import Call
from reveil.evals.isolation import seal, stand_in
from reveil.operations.playback import as_json, result_of
from reveil.replay.past import Past
from reveil.replay.stories import Made
from reveil.replay.world import Note

# How the runtime's own results begin. The judge's and the loop's refusals are made anew.
NOT_A_TOOLS = (
    "Not run: the run ended",
    "Started job ",
    "Refused: this very",
    "Refused: It does not",
)
_REFUSED = "Refused: "
_CUT_OFF = "This call was interrupted, and its outcome is unknown"

T = TypeVar("T", bound=tuple[Any, ...])

_AT: Callable[[tuple[Any, ...]], int] = itemgetter(0)
_SAME_WAKE_MS = 120_000
_STALE_MS = 3_600_000
_MOST_IN_NOTE = 200


class Tape:
    """Answers a call with what the same call gave at the nearest time."""

    def __init__(self, past: Past, tools: Mapping[str, Tool], note: Note) -> None:
        self._past = past
        self._tools = tools
        self._note = note
        self._results: dict[str, list[Made]] = defaultdict(list)
        self._verdicts: dict[str, list[Made]] = defaultdict(list)
        self._used: set[tuple[int, str]] = set()
        for made in sorted((made for story in past.stories for made in story.made), key=_AT):
            call, text = self.canonical(made.call.name, made.call.input), result_of(made.returned)
            if text.startswith(NOT_A_TOOLS) and not made.returned.tainted:
                continue
            if not made.call.approved:
                self._verdicts[call].append(made)
            if not (made.returned.request or (_is_denial(made) and not made.call.approved)):
                self._results[call].append(made)
        self._screened: dict[bytes, list[tuple[int, Arrived | Fired | None]]] = defaultdict(list)
        for cue in past.cues:
            if isinstance(cue.what, Event):
                self._screened[msgspec.json.encode(cue.what)].append((cue.at, cue.taken))
        for at, item in (pair for story in past.stories for pair in story.heard()):
            if isinstance(item, Fired):
                name = item.key.removeprefix(timers.SCHEDULE)
                check = Event(source="schedule", data={"name": name})
                self._screened[msgspec.json.encode(check)].append((at, item))
            elif isinstance(item, Arrived) and item.event.source == "schedule":
                self._screened[msgspec.json.encode(item.event)].append((item.at, item))
        for screened in self._screened.values():
            screened.sort(key=_AT)
        self._triaged = _triaged(past)

    def seal(self, agent: Agent, *, hooks: bool) -> Agent:
        """The agent for this user alone, with nothing behind its tools but the tape."""
        # Idempotent, or a call that a fork finds marked as begun would count as cut off.
        tools = {
            name: dataclasses.replace(stand_in(tool, partial(self._answer, tool)), idempotent=True)
            for name, tool in self._tools.items()
        }
        sealed, user = seal(agent, tools, hooks=hooks, lifespan=hooks), self._past.keys.user
        sealed.approver = None  # their answers are on the tape, and their own agent must not wake
        sealed.schedules = [
            replace(each, users=each.users and [name for name in each.users if name == user])
            for each in sealed.schedules
        ]
        if hooks:
            return sealed
        sealed.gates = [
            replace(gate, function=gate.function and self._gate) for gate in agent.gates
        ]
        sealed.policies = [self._policy] if agent.policies else []
        if agent.policies or any(gate.function for gate in agent.gates):
            self._note("Gates and policies did not run: their recorded verdicts stand in.")
        return sealed

    def canonical(self, name: str, input: Any) -> str:
        """A call in words that are the same whether or not it names a default."""
        if tool := self._tools.get(name):
            with suppress(ToolError, TypeError, ValueError):
                input = Call.of(name, tool.parse(input)).input
        return f"{name} {as_json(input)}"

    def use(self, made: Iterable[Made]) -> None:
        """Count these results as given already."""
        self._used.update((each.at, each.call.id) for each in made)

    async def _answer(self, tool: Tool, context: Context, arguments: dict[str, Any]) -> Any:
        call, now = f"{tool.name} {as_json(Call.of(tool.name, arguments).input)}", _now(context)
        if not (found := self._results.get(call)):
            told = "that it failed" if tool.tier == "read" else "that it was done"
            self._note(f"No recorded result for {clipped(call)}; the model was told {told}.")
            if tool.tier == "read":
                raise ToolError(f"{tool.name} is not available.")
            return "Done."
        nearest = abs(_nearest(found, now).at - now)
        reach = nearest + _SAME_WAKE_MS
        close = found[
            bisect_left(found, now - reach, key=_AT) : bisect(found, now + reach, key=_AT)
        ]
        made = next((m for m in close if (m.at, m.call.id) not in self._used), close[-1])
        self.use([made])
        if nearest > _STALE_MS:
            self._note(f"The result of {clipped(call)} was recorded at another time of asking.")
        return await self._result(made, context, now)

    async def _result(self, made: Made, context: Context, now: int) -> Any:
        text = result_of(made.returned)
        if made.returned.error:
            raise (OutcomeUnknownError if text.startswith(_CUT_OFF) else ToolError)(text)
        for key, timer in made.timers.items():
            context.timers[key] = timer and replace(timer, due=max(timer.due, now))
        objects, user = self._past.broker.objects, self._past.keys.user
        stored = [await objects.get(user, media.ref) for media in made.returned.media]
        if None in stored:
            self._note(f"An attachment of a result of {made.call.name} is no longer kept.")
        files = [Attachment(b64decode(data)) for data in stored if data]
        return [text, *files] if files else text

    async def _gate(self, context: Context, event: Event) -> gates.Verdict:
        now, found = _now(context), self._screened.get(msgspec.json.encode(event))
        at, item = _nearest(found, now) if found else (0, None)
        if event.source == "schedule" and abs(at - now) > _SAME_WAKE_MS:
            return gates.Drop()
        if item:
            return (gates.Keep if item.verdict == "keep" else gates.Wake)(item.fetched)
        # If a model was asked about it, the code had let it through, and the model is asked again.
        return gates.Wake() if at in self._triaged else gates.Drop()

    async def _policy(self, context: Context, call: ToolCall) -> Ask | Deny | None:
        found = self._verdicts.get(f"{call.name} {as_json(Call.of(call.name, call.input).input)}")
        if not found:
            return None
        made = _nearest(found, _now(context))
        if _is_denial(made):
            return Deny(result_of(made.returned).removeprefix(_REFUSED))
        return Ask() if made.returned.request and call.name in self._tools else None


def clipped(text: str) -> str:
    """Text of a length for a note."""
    return text if len(text) <= _MOST_IN_NOTE else f"{text[:_MOST_IN_NOTE]}…"


def _triaged(past: Past) -> set[int]:
    """The times of the events that triage saw: for each of its calls, the last one before it."""
    events = [(cue.at, False) for cue in past.cues if isinstance(cue.what, Event)]
    ends = (each for each in past.outbound if isinstance(each, RunEnded))
    found, waiting = set(), list[int]()
    for at, is_call in sorted(
        [*events, *((e.began, True) for e in ends if e.outcome == "triaged")]
    ):
        if not is_call:
            waiting.append(at)
        elif waiting and at - waiting[-1] < _SAME_WAKE_MS:
            found.add(waiting.pop())
    return found


def _nearest(found: list[T], now: int) -> T:
    place = bisect(found, now, key=_AT)
    return min(found[max(0, place - 1) : place + 1], key=lambda each: abs(_AT(each) - now))


def _is_denial(made: Made) -> bool:
    return made.returned.error and result_of(made.returned).startswith(_REFUSED)


def _now(context: Context) -> int:
    return round(context.now.timestamp() * 1000)
