"""Whether a built-in call may be made. Policies see each, and the judge those about reminders."""

from dataclasses import replace
from typing import Any

from reveil.actors.agent.acting import permissions, results
from reveil.actors.agent.acting.deferral import defer_call
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import timers
from reveil.config.policy import Ask
from reveil.config.records import QUESTION
from reveil.config.tools import Tool


async def permit(wake: Wake, call: Call, tool: Tool, arguments: dict[str, Any]) -> bool:
    """If not, the call has been given its result: a refusal, or the request that it waits on."""
    reminder = await _reminder_at_stake(wake, tool, arguments)
    if reminder is None and not wake.agent.policies:
        return True
    shown = call
    if reminder:  # its key alone tells neither the judge nor the user what would be lost
        shown = call._replace(input=call.input | {"ends the reminder": reminder})
        words = f"{wake.word('approve', tool.name)}\n{reminder}"
        tool = replace(tool, preview=lambda: words)
    match await permissions.decide(wake, shown, tool, arguments, judged=reminder is not None):
        case permissions.Refused(by, reason):
            results.refuse(wake, call, by, reason, tainted=False)
        case Ask() if tool.name != QUESTION:  # a question is a request already
            results.record(wake, call, await defer_call(wake, call, tool, arguments))
        case _:
            return True
    return False


async def _reminder_at_stake(wake: Wake, tool: Tool, arguments: dict[str, Any]) -> str | None:
    """With only outside text to go by: the note of a reminder that would end, or "" for a new one.

    No version brings a reminder back, and a new one speaks past the allowance and quiet hours.
    """
    is_about_timers = tool.name in ("set_timer", "cancel_timer")
    if not (is_about_timers and wake.session.tainted) or wake.run.person_waits:
        return None
    key = arguments.get("key")
    old = await timers.get(wake.broker.redis, wake.keys, timers.TIMER + key) if key else None
    if old and old.remind:
        return old.note
    return "" if arguments.get("remind") else None
