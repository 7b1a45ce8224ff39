"""Jobs: sub-agents and background tools. Each is a run in a thread of its own, so it is as durable
as any other, and its caller holds no worker while it waits."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reveil.actors.agent.acting import results
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.prompt import framing
from reveil.actors.agent.prompt.trusted import asked
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import outbox, timers
from reveil.config.errors import ToolError
from reveil.config.events import Event
from reveil.config.journal import Delegated, Returned
from reveil.config.money import nanos
from reveil.config.names import JOB_THREAD, new_id
from reveil.config.outbound import SUCCESSES, RunEnded
from reveil.config.records import Arrived, Report, Task
from reveil.config.rollout import version_of
from reveil.config.seams import NATS
from reveil.config.subagents import SubAgent
from reveil.config.tools import Tool, json_schema


class _Assignment(Struct, frozen=True, forbid_unknown_fields=True):
    task: str
    background: bool = False


def definition(subagent: SubAgent) -> dict[str, Any]:
    """A sub-agent, as a tool."""
    how = "It sees only the task. In the background, its result wakes you later."
    return {
        "name": subagent.name,
        "description": f"{subagent.description.strip()} {how}",
        "input_schema": json_schema(_Assignment),
    }


def delegate(wake: Wake, call: Call, subagent: SubAgent) -> None:
    """Give a sub-agent its task, and its share of the run's money."""
    try:
        given = msgspec.convert(call.input, _Assignment)
    except msgspec.ValidationError as error:
        raise ToolError(f"Invalid arguments for {call.name}: {error}") from None
    if not (words := framing.defused(given.task)).strip():
        raise ToolError("The task is blank.")
    run, budget = wake.run, wake.budget
    money, ms = nanos(budget.usd_per_run), round(budget.seconds * 1000)
    if given.background:
        task = _task(wake, call, round(money * subagent.share), ms)
        _start_in_background(wake, call, replace(task, text=words))
        return
    task = _task(wake, call, max(1, int((money - run.nanos) * subagent.share)), ms - run.ms)
    _post(wake, replace(task, text=words, call=call.id, person_waits=run.person_waits))
    wake.record(Delegated(call.id, task.job, task.nanos))


def detach(wake: Wake, call: Call, tool: Tool, by: str) -> None:
    """Have a tool's call made in the background."""
    task = _task(wake, call, 1, round(tool.seconds * 1000) + 1000)
    _start_in_background(wake, call, replace(task, input=call.input, by=by))


def stop(wake: Wake, job: str) -> None:
    """Cancel a job that its caller no longer waits for."""
    now = wake.inbox.now()
    wake.inbox.stage(
        timers.post(wake.keys, JOB_THREAD + job, f"stop-{job}", timers.Parcel(None), now)
    )


def report(wake: Wake, task: Task, ended: RunEnded) -> None:
    """Send a job's result to the inbox that it came from."""
    run = wake.run
    if task.input is not None:
        text = msgspec.json.decode(next(wake.session.latest(Returned)).content)[0]["text"]
        text = text.removeprefix("<runtime>").replace("</runtime>", "", 1)
    elif ended.outcome in SUCCESSES:
        text = framing.data(run.submitted.result) if run.submitted else run.text
    else:
        text = f"It ended in {ended.outcome}. {ended.cause}".strip()
    parcel = timers.Parcel(
        Report(task.job, task.name, task.call, text, ended, wake.session.tainted, task.undoes)
    )
    wake.inbox.stage(
        timers.post(wake.keys, task.thread, f"end-{task.job}", parcel, wake.inbox.now())
    )


async def receive(wake: Wake, report: Report) -> None:
    """Give a report to the call that waits for it, or queue it to wake the agent."""
    run, ended = wake.session.run, report.ended
    waiting = run.delegated.get(report.call) if run else None
    if run and waiting and waiting.job == report.job:
        text = await framing.bounded(wake, report.text)
        result = Result(
            text,
            error=ended.outcome not in SUCCESSES,
            nanos=nanos(ended.usd),
            tainted=report.tainted,
        )
        results.record(wake, run.calls[report.call], result, round(ended.seconds * 1000))
        ended = replace(ended, usd=0)  # it is in the caller's now, and must not be billed twice
    elif report.undoes:  # the agent should know, and need not wake for it
        news = Event(
            source="operator", data={"undid a call of": report.name, "result": report.text}
        )
        wake.inbox.pending += (Arrived(news, wake.inbox.now(), verdict="keep"),)
    elif not report.call:
        wake.inbox.pending += (report,)
    wake.inbox.stage(outbox.add(wake.keys, NATS, ended, wake.inbox.now()))


def _task(wake: Wake, call: Call, money: int, ms: int) -> Task:
    job, words, tainted = new_id(wake.inbox.now())[-10:], tuple(asked(wake)), wake.session.tainted
    task = Task(job, call.name, wake.thread, wake.run.id, money, ms, asked=words, tainted=tainted)
    return replace(task, version=version_of(wake.session.opened.version), trace=wake.trace)


def _start_in_background(wake: Wake, call: Call, task: Task) -> None:
    _post(wake, task)
    results.journal(wake, call, Result(f"Started job {task.job}. Its result will wake you."))


def _post(wake: Wake, task: Task) -> None:
    now = wake.inbox.now()
    wake.inbox.stage(
        timers.post(wake.keys, JOB_THREAD + task.job, task.job, timers.Parcel(task), now)
    )
