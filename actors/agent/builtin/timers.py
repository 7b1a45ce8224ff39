"""Timers set by the model or by a tool."""

from datetime import datetime

from msgspec.structs import replace

from reveil.actors.agent.intake import schedules
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import timers
from reveil.broker.state import users
from reveil.config.cron import spoken
from reveil.config.errors import ToolError
from reveil.config.events import ProfileUpdate
from reveil.config.journal import Armed
from reveil.config.records import Timer


async def set_timer(
    wake: Wake,
    note: str,
    in_seconds: float | None = None,
    at: str | None = None,
    cron: str | None = None,
    remind: bool = False,
    key: str | None = None,
) -> str:
    """Wake yourself later. Give one of in_seconds, at and cron; times are the user's local time.

    Args:
        note: All that you will need to know then.
        at: Such as 2027-03-01T17:00.
        cron: Five fields, to repeat.
        remind: The user asked for this, so your final text then goes to them.
        key: Replaces the timer with this key.
    """
    when = read_time(at) if at else None
    context = wake.context()
    key = context.set_timer(note, in_seconds=in_seconds, at=when, cron=cron, remind=remind, key=key)
    await commit_timers(wake, context.timers)
    timer = context.timers[key]
    assert timer
    return f'Timer "{key}" fires {"next " * bool(cron)}on {spoken(timer.due, timer.zone)}.'


async def cancel_timer(wake: Wake, key: str) -> str:
    """Cancel a timer, or switch off a schedule."""
    if await timers.get(wake.broker.redis, wake.keys, timers.TIMER + key):
        await commit_timers(wake, {key: None})
        return "Cancelled."
    await _switch(wake, key, on=False)
    return "Switched off."


async def resume_schedule(wake: Wake, name: str) -> str:
    """Switch a schedule on again."""
    await _switch(wake, name, on=True)
    return "Switched on."


def read_time(at: str) -> datetime:
    """A time as the model writes it."""
    try:
        return datetime.fromisoformat(at)
    except ValueError:
        raise ToolError(f"at={at!r} is not a time such as 2027-03-01T17:00.") from None


async def commit_timers(
    wake: Wake, changes: dict[str, Timer | None], *, tainted: bool = False
) -> None:
    """Stage a call's timers, unless they would take the user past the limit."""
    stored = await timers.get_all(wake.broker.redis, wake.keys)
    before = {key.removeprefix(timers.TIMER) for key in stored if key.startswith(timers.TIMER)}
    after = {key for key in before | changes.keys() if changes.get(key, True)}
    if len(after) > max(len(before), limit := wake.agent.limits.timers):
        raise ToolError(f"A user can have at most {limit} timers. Cancel one first.")
    tainted = tainted or wake.session.tainted
    changes = {name: timer and replace(timer, tainted=tainted) for name, timer in changes.items()}
    if wake.session.run and wake.run.calls:  # a gate's are no step of a run
        wake.record(Armed(changes))
    for name, timer in changes.items():
        key = timers.TIMER + name
        change = timers.arm(wake.keys, key, timer) if timer else None
        wake.inbox.stage(change or timers.disarm(wake.keys, key, wake.thread))


async def _switch(wake: Wake, name: str, *, on: bool) -> None:
    if name not in await schedules.offered(wake):
        raise ToolError(f'There is no timer or schedule "{name}".')
    if wake.session.tainted and not wake.run.person_waits:  # or a mail could end the daily brief
        raise ToolError("Only the user can have a schedule switched now. Ask them first.")
    users.update_profile(wake.inbox, ProfileUpdate(schedules={name: on}))
