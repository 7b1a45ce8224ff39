"""End: every run ends in a named outcome, and a person who wrote hears of it."""

from functools import partial

import msgspec
import structlog
from msgspec.structs import replace

from reveil.actors.agent import counting, dreaming, observing
from reveil.actors.agent.acting import deferral, jobs, results
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.intake import backlog, schedules
from reveil.actors.agent.prompt import framing
from reveil.actors.agent.run import Run
from reveil.actors.agent.wake import Wake
from reveil.broker.inboxes import dead
from reveil.broker.queues import outbox
from reveil.broker.state import requests
from reveil.config.dreaming import DREAM_THREAD
from reveil.config.events import Event
from reveil.config.journal import Ended, Noted
from reveil.config.money import NANOS
from reveil.config.names import new_id
from reveil.config.outbound import Outcome, RunEnded
from reveil.config.records import Arrived, Stimulus, Waiting
from reveil.config.seams import NATS

log = structlog.get_logger()


async def end(wake: Wake, outcome: Outcome | None, cause: str = "") -> None:
    """End the run: as the model left it, or in the failure given."""
    run, said = wake.run, None
    if outcome is None:
        if run.speaks and run.submitted:
            said = wake.say(run.submitted.text, data=run.submitted.result)
        elif run.speaks and run.text:
            said = wake.say(run.text)
        outcome = _natural_outcome(run)
    else:
        await _fail(wake, outcome, cause)
    _announce(wake, outcome, cause, replied=bool(said))


def _natural_outcome(run: Run) -> Outcome:
    if run.task:
        return "report"
    return "request" if run.requests else "message" if run.has_spoken else "silence"


async def _fail(wake: Wake, outcome: Outcome, cause: str) -> None:
    run, why = wake.run, f"{outcome}: {cause}".strip(": ")
    _close_calls(wake, outcome)
    # With no reply at all, nothing was done about the events, so they must not vanish.
    if not run.task and (outcome in ("model_error", "crashed") or not run.steps):
        for place, item in enumerate(run.items):
            await bury_item(wake, item, why, place)
    if run.speaks:
        wake.notify(outcome)
    for fired in schedules.declared(run.items):
        await schedules.sound(wake, fired, f"run {run.id}, ended in {why}")


async def cancel(wake: Wake) -> None:
    """End the open run, drop waiting messages, and void the requests of the latest run."""
    inbox, session = wake.inbox, wake.session
    await inbox.commit()
    waiting = await requests.get_all(wake.broker.redis, wake.keys)
    latest = session.run.id if session.run else next((e.run for e in session.latest(Ended)), "")
    voided = [request for request in waiting if request.run == latest and not request.owner]
    for request in voided:
        deferral.void(wake, request)
    inbox.pending = backlog.without_messages(inbox.pending)
    if not (session.run or voided):
        return
    if session.run:
        _close_calls(wake, "cancelled")
        _announce(wake, "cancelled", "")
    words = "".join(f" Request {request.id} is void." for request in voided)
    note = framing.note(f"The user cancelled this. Do not carry on with it.{words}")
    wake.record(Noted("cancelled", framing.encode([note])))


async def abandon(wake: Wake, cause: str) -> None:
    """End a run that kills its workers. Its events each get one of their own, to find the cause."""
    run = wake.run
    arrived = [replace(item, alone=True) for item in run.items if isinstance(item, Arrived)]
    # A new run would not know what this one has already done.
    if len(run.items) > 1 and len(arrived) == len(run.items) and not run.changed_the_world:
        _close_calls(wake, "crashed")
        _announce(wake, "crashed", cause)
        wake.inbox.pending = (*arrived, *wake.inbox.pending)
    else:
        await end(wake, "crashed", cause)


async def bury_item(wake: Wake, item: Stimulus | Waiting, cause: str, place: int = 0) -> None:
    """Keep an item as a dead letter, in the form of an event that can be published again."""
    event = item.event if isinstance(item, Arrived) else Event(source="reveil", data=item)
    id = new_id(wake.inbox.now() + place)  # so that one run's letters are retried in their order
    await dead.bury_in(wake.inbox, id, cause, msgspec.json.encode(event))


def _close_calls(wake: Wake, outcome: Outcome) -> None:
    """The API refuses a transcript in which a call has no result."""
    run = wake.run
    for call in list(run.calls.values()):
        if delegated := run.delegated.get(call.id):
            jobs.stop(wake, delegated.job)
        if call.id in run.started:
            results.record_unknown(wake, call)
        else:
            results.record(wake, call, Result(f"Not run: the run ended ({outcome}).", error=True))


def _announce(wake: Wake, outcome: Outcome, cause: str, *, replied: bool = False) -> None:
    run, inbox, opened = wake.run, wake.inbox, wake.session.opened
    now, usd = inbox.now(), run.nanos / NANOS
    ended = RunEnded(
        id=run.id,
        user=wake.user,
        thread=wake.thread,
        events=run.event_ids,
        run=run.id,
        outcome=outcome,
        usd=usd,
        steps=run.steps,
        seconds=run.ms / 1000,
        input_tokens=run.input_tokens,
        cached_tokens=run.cached_tokens,
        output_tokens=run.output_tokens,
        began=run.began,
        model=run.model or wake.persona.models[0].name,
        version=counting.version(wake),
        session=opened.session,
        tools=tuple(run.tools),
        cause=cause,
        flagged=run.flagged,
        verified=run.submitted is not None,
        parent=run.task.run if run.task else "",
        traceparent=wake.trace,
    )
    if wake.spans:
        wake.spans.run_ended(run, ended)
    inbox.after_commit(partial(observing.run_ended, wake, ended))
    if run.task and wake.thread == DREAM_THREAD:
        dreaming.finish(wake, run.task, ended)
    elif run.task:
        jobs.report(wake, run.task, ended)
    else:
        inbox.stage(outbox.add(wake.keys, NATS, ended, now))
    counting.run_ended(wake, ended, run.nanos - run.lent, run.ms, replied=replied)
    wake.record(Ended(run.id, now, outcome))
    fields = {"cause": cause} if cause else {}
    inbox.after_commit(
        partial(
            log.info, "run.ended", user=wake.user, run=run.id, outcome=outcome, usd=usd, **fields
        )
    )
