"""Screen: the gates decide, before any run, which waiting items deserve a wake."""

import asyncio
from typing import Any

import msgspec
import structlog
from msgspec.structs import replace

from reveil.actors.agent import dreaming
from reveil.actors.agent.builtin.timers import commit_timers
from reveil.actors.agent.intake import schedules, triage
from reveil.actors.agent.prompt import framing
from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change, dump
from reveil.broker.queues import timers
from reveil.broker.state import users
from reveil.config import gates
from reveil.config.calling import call_own
from reveil.config.events import Event
from reveil.config.gates import Gate, Verdict
from reveil.config.records import Arrived, Fired, Page, Pointer, Waiting, from_person, is_kept

log = structlog.get_logger()

_SECONDS = 30
# Kept events are never dropped, so this many wake the agent by themselves.
_MOST_KEPT = 50
_MOST_FETCHED = 40_000
_ABRIDGED = "abridged"


def gates_for(wake: Wake, item: Waiting) -> list[Gate]:
    """The gates that an item has still to pass."""
    agent = wake.agent
    if isinstance(item, Arrived) and isinstance(item.event, Event) and not item.verdict:
        return [gate for gate in agent.gates if gate.covers_event(item.event.source)]
    if isinstance(item, Pointer) or (isinstance(item, Fired) and not item.verdict):
        for schedule in agent.schedules:
            if timers.SCHEDULE + schedule.name == item.key:
                return [g for g in agent.gates if g.covers_schedule(schedule.name, schedule.quiet)]
    return []


async def screen(wake: Wake) -> bool:
    """Put the first unscreened item that the next run could take to its gates. True if one was."""
    room = wake.agent.max_batch
    for place, item in enumerate(wake.inbox.pending):
        if own := gates_for(wake, item):
            await _screen(wake, place, own)
            return True
        room -= not is_kept(item)
        if not room or from_person(item) or isinstance(item, Page):  # a person waits for no gate
            break
    return False


async def _screen(wake: Wake, place: int, own: list[Gate]) -> None:
    inbox = wake.inbox
    await inbox.commit()
    item: Waiting | None = inbox.pending[place]
    if isinstance(item, Pointer):
        item, change = await schedules.fire(wake, item.key)
        _put(wake, place, item, change)
        return
    if dreaming.is_occurrence(item, wake):
        _put(wake, place, await dreaming.screen(wake, item), Change())
        return
    assert isinstance(item, Arrived | Fired)
    event = item.event if isinstance(item, Arrived) else _as_event(item)
    assert isinstance(event, Event)
    gate, *later = own[item.gates_passed :] or own[-1:]
    fields = dict(inbox.fields)
    if gate.function:
        verdict = await _bounded(wake, await _call(wake, gate, event))
    elif isinstance(item.fetched, dict) and _ABRIDGED in item.fetched:
        verdict = gates.Wake()  # what matters may be in the part that the model would not see
    else:
        verdict = await triage.judge(wake, gate, event, item.fetched)
    _put(wake, place, _screened(wake, item, event, verdict, is_last=not later), Change())
    inbox.set_strikes(0)
    # Left to share a later commit, the verdict would be undone by any event that came meanwhile.
    if gate.function and inbox.fields != fields:  # its state, which another thread may refuse
        await inbox.commit()
    else:
        inbox.settle()


def _put(wake: Wake, place: int, item: Waiting | None, change: Change) -> None:
    pending = wake.inbox.pending
    wake.inbox.pending = (*pending[:place], *([item] if item else []), *pending[place + 1 :])
    wake.inbox.stage(change)


def _screened(
    wake: Wake, item: Arrived | Fired, event: Event, verdict: Verdict, *, is_last: bool
) -> Waiting | None:
    if isinstance(verdict, gates.Drop):
        return None
    fetched = item.fetched if verdict.data is None else verdict.data
    if isinstance(verdict, gates.Keep) and sum(map(is_kept, wake.inbox.pending)) < _MOST_KEPT:
        at = item.at if isinstance(item, Arrived) else item.due
        return Arrived(event, at, verdict="keep", fetched=fetched)
    passed = item.gates_passed + 1
    return replace(item, verdict="wake" if is_last else None, fetched=fetched, gates_passed=passed)


async def _call(wake: Wake, gate: Gate, event: Event) -> Verdict:
    """A gate that fails wakes the agent and keeps its old state, so that nothing is missed."""
    assert gate.function
    context = wake.context()
    context.state.update(users.gate_state(wake.inbox, gate.name))
    try:
        async with asyncio.timeout(_SECONDS):
            verdict = _as_verdict(await call_own(gate.function, context, event))
        if len(state := dump(context.state)) > gates.MAX_STATE_BYTES:
            raise ValueError(f"a gate's state has at most {gates.MAX_STATE_BYTES} bytes")
        if context.timers:
            await commit_timers(wake, context.timers, tainted=True)
    except Exception as error:
        log.warning("gate.failed", user=wake.user, gate=gate.name, error=type(error).__name__)
        return gates.Wake()
    users.set_gate_state(wake.inbox, gate.name, state)
    return verdict


async def _bounded(wake: Wake, verdict: Verdict) -> Verdict:
    """What was fetched waits in Redis and then stays in the journal, so much of it goes aside."""
    if isinstance(verdict, gates.Drop) or len(text := framing.data(verdict.data)) <= _MOST_FETCHED:
        return verdict
    return replace(verdict, data={_ABRIDGED: await framing.bounded(wake, text)})


def _as_verdict(given: Any) -> Verdict:
    if isinstance(given, bool):
        return gates.Wake() if given else gates.Drop()
    if isinstance(given, gates.Keep | gates.Wake):
        return replace(
            given, data=msgspec.json.decode(msgspec.json.encode(given.data, enc_hook=str))
        )
    if isinstance(given, gates.Drop):
        return given
    raise TypeError("a gate returns Drop(), Keep() or Wake()")


def _as_event(fired: Fired) -> Event:
    return Event(source="schedule", data={"name": fired.key.removeprefix(timers.SCHEDULE)})
