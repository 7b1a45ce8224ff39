"""Act: the open tool calls. Built-in and deferred ones go in turn, the others side by side."""

import asyncio
import time

from reveil.actors.agent import builtin, counting
from reveil.actors.agent.acting import contracts, jobs, permissions, results
from reveil.actors.agent.acting.deferral import defer_call
from reveil.actors.agent.acting.invocation import Invocation
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.observing import ToolWatch
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.state import users
from reveil.config.errors import InvalidInputError, ToolError
from reveil.config.journal import Started
from reveil.config.records import QUESTION

_CHANGE_COURSE = (
    "Refused: this very call has just failed. Change course: use other arguments or another tool, "
    "or say that it cannot be done."
)


async def act(wake: Wake) -> None:
    """Give each open call a result."""
    run, inbox = wake.run, wake.inbox
    is_last_turn = run.text and all(_waits(wake, call) for call in run.calls.values())
    if is_last_turn and run.speaks and not wake.contract:
        counting.reply(wake, run.text)  # the turn's last words should come before its request
    ready: list[Invocation] = []
    for call in [call for call in run.calls.values() if call.id not in run.delegated]:
        watch = ToolWatch(wake, call)
        try:
            outcome = await _prepare(wake, call)
        except (ToolError, InvalidInputError) as error:
            outcome = Result(str(error), error=True)
        if isinstance(outcome, Invocation):
            ready.append(outcome)
            continue
        if outcome:
            results.record(wake, call, outcome)
        watch.end()
    if not ready:
        contracts.outlast_requests(wake)
        return
    if changing := {each.call.id: each.by for each in ready if each.tool.tier != "read"}:
        wake.record(Started(changing))
    # A failover that forgot the mark would let another worker make the call again.
    await inbox.commit(replicated=bool(changing))
    await _run_side_by_side(wake, ready)
    wake.step_done()


def _waits(wake: Wake, call: Call) -> bool:
    tool = wake.persona.tools.get(call.name)
    return not call.approved and (tool.tier == "irreversible" if tool else call.name == QUESTION)


async def _prepare(wake: Wake, call: Call) -> Invocation | Result | None:
    """The call, if the developer's code must run for it; else its result, unless it has one."""
    tool = wake.persona.tools.get(call.name)
    if call.id in wake.run.started and not (tool and tool.idempotent):
        results.record_unknown(wake, call)
        return None
    if not call.approved and (call.name, call.input) in wake.run.failed_before:
        raise ToolError(_CHANGE_COURSE)
    if subagent := wake.persona.subagents.get(call.name):
        jobs.delegate(wake, call, subagent)
        return None
    if tool is None:
        await wake.inbox.commit()  # it reads what the calls before it have changed
        return await builtin.run(wake, call)
    arguments = tool.parse(call.input)
    match await permissions.decide(wake, call, tool, arguments):
        case permissions.Refused(by, reason):
            # A recheck may quote what it looked up.
            results.refuse(wake, call, by, reason, tainted=by == "recheck" and not tool.trusted)
            return None
        case permissions.Allowed(by) if tool.background and not wake.run.task:
            jobs.detach(wake, call, tool, by)
            return None
        case permissions.Allowed(by):
            if users.is_busy(wake.inbox, tool.name):
                raise ToolError(
                    f"An earlier call of {tool.name} is still running. Try again later."
                )
            return Invocation(wake, call, tool, arguments, by)
    return await defer_call(wake, call, tool, arguments)


async def _run_side_by_side(wake: Wake, ready: list[Invocation]) -> None:
    """Each result is made durable as it comes, so a crash repeats none that had finished."""
    mark = time.monotonic()
    left = wake.budget.seconds - wake.run.ms / 1000
    deadlines = {each: mark + min(left, each.tool.seconds) for each in ready}
    watches = {each: ToolWatch(wake, each.call) for each in ready}
    running = {watches[each].start(each.start): each for each in ready}
    try:
        while running:
            soonest = min(deadlines[each] for each in running.values())
            done, _ = await asyncio.wait(
                running, timeout=soonest - time.monotonic(), return_when=asyncio.FIRST_COMPLETED
            )
            for task in done or [task for task in running if deadlines[running[task]] <= soonest]:
                # Rounded up, so that a run whose deadline passed is seen to be out of time.
                ms, mark = int((time.monotonic() - mark) * 1000) + 2 * (not done), time.monotonic()
                await (each := running.pop(task)).finish(ms)
                watches[each].end()
            if running:
                wake.inbox.settle()
                await wake.inbox.commit()
    finally:
        for task in running:
            task.cancel()
