"""A user's timers as time passes: firing them, and keeping them in step with the declaration."""

from msgspec.structs import replace

from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change
from reveil.broker.queues import timers
from reveil.broker.state import alarms, users
from reveil.config.alarm import LATE_SECONDS
from reveil.config.cron import follow, next_occurrence, spoken
from reveil.config.records import Fired, Stimulus, Timer, from_person
from reveil.config.schedule import Schedule

_DAY_MS = 86_400_000
_ALARM_QUIET_MS = 20 * 3_600_000


async def offered(wake: Wake) -> dict[str, Schedule]:
    """The declared schedules that are meant for the user, by name."""
    declaration = await wake.shared.definitions.declaration(wake.inbox.declared)
    return declaration.offered(wake.user, users.profile(wake.inbox).plan)


async def fire(wake: Wake, key: str) -> tuple[Fired | None, Change]:
    """The occurrence that a pointer stands for, if it still does, and the change that ends it."""
    if wake.inbox.has_staged(wake.keys.timers):  # such as a cancel, which the read must see
        await wake.inbox.commit()
    keys, now = wake.keys, wake.inbox.now()
    timer = await timers.get(wake.broker.redis, keys, key)
    # Even with no timer: the pointer's silencing may be staged, and must not hit a new one.
    guard = timers.still(keys, key, timer)
    if timer is None or timer.thread != wake.thread:
        return None, guard
    if timer.due > now:  # it was set again, and taking the old pointer silenced the new time
        return None, guard + timers.arm(keys, key, timer)
    is_declared = key.startswith(timers.SCHEDULE)
    schedule = (await offered(wake)).get(key.removeprefix(timers.SCHEDULE)) if is_declared else None
    if timer.cron:
        # From now, not from its due time: all that were missed in an outage make one firing.
        due = next_occurrence(timer.cron, timer.zone, now + _lull(wake, schedule), timer.offset)
        change = guard + timers.arm(keys, key, replace(timer, due=due))
    else:
        change = guard + timers.disarm(keys, key, timer.thread)
    if not is_declared:
        return Fired(key, timer.note, timer.due, timer.remind, tainted=timer.tainted), change
    return Fired(key, schedule.task, timer.due, not schedule.quiet) if schedule else None, change


async def on_heard(wake: Wake, items: list[Stimulus]) -> None:
    """A run takes these items: a schedule may be late, or a silent user back."""
    if not wake.agent.schedules:
        return
    inbox = wake.inbox
    await alarm_if_late(wake, items, inbox.now())
    if any(map(from_person, items)):
        if _silence(wake):
            users.set_declared(inbox, 0)  # so that their checks return to their full rate
        users.set_heard_from(inbox, inbox.now())


async def alarm_if_late(wake: Wake, items: list[Stimulus], runs_at: int) -> None:
    """Raise an alarm for a task that runs well after its time. A check can simply wait."""
    alarm = wake.agent.alarm
    for fired in declared(items):
        if (
            fired.speaks
            and runs_at - fired.due > (alarm.late_seconds if alarm else LATE_SECONDS) * 1000
        ):
            await sound(wake, fired, f"due {spoken(fired.due, 'UTC')}, has not run on time")


async def sound(wake: Wake, fired: Fired, what: str) -> None:
    """Raise an alarm about a schedule: one in a day, whatever the number of users."""
    name = fired.key.removeprefix(timers.SCHEDULE)
    text = f'schedule "{name}" of user {wake.user}, {what}'
    await alarms.sound(wake.broker, wake.agent.alarm, f"schedule {name}", text, _ALARM_QUIET_MS)


def declared(items: list[Stimulus]) -> list[Fired]:
    """The occurrences of declared schedules among some items."""
    return [i for i in items if isinstance(i, Fired) and i.key.startswith(timers.SCHEDULE)]


def _silence(wake: Wake) -> int:
    """How long the user has been silent, if that is long enough to count."""
    days, heard = wake.agent.silent_days, users.heard_from(wake.inbox)
    silence = wake.inbox.now() - heard
    return silence if heard and days is not None and silence > days * _DAY_MS else 0


def _lull(wake: Wake, schedule: Schedule | None) -> int:
    """The least time until a check's next firing. Named users may be machines, and never write."""
    if schedule is None or not schedule.quiet or schedule.users is not None:
        return 0
    return min(_silence(wake) // 30, _DAY_MS - 3_600_000)


async def follow_declaration(wake: Wake) -> None:
    """Arm, move and remove the user's timers after a change of schedules or of their profile."""
    inbox = wake.inbox
    had, revision = users.declared(inbox), inbox.declared
    if had == revision:
        return
    declaration = await wake.shared.definitions.declaration(revision)
    profile = users.profile(inbox)
    zone = profile.timezone or declaration.of(wake.user).timezone
    wanted = {
        timers.SCHEDULE + name: schedule
        for name, schedule in declaration.offered(wake.user, profile.plan).items()
        if name not in profile.schedules_off
    }
    stored = await timers.get_all(wake.broker.redis, wake.keys) if inbox.fields else {}
    now = inbox.now()
    # A user who is woken late for a new schedule still gets its first occurrence.
    since = min(now, declaration.changed) if had else now
    change = Change()
    for key in stored | wanted:
        old = stored.get(key)
        new = _wanted(wake, key, old, wanted.get(key), zone, since)
        if new != old:
            change += timers.still(wake.keys, key, old)
            change += timers.arm(wake.keys, key, new) if new else timers.disarm(wake.keys, key, "")
    users.set_declared(inbox, revision)
    if wanted and not users.heard_from(inbox):
        users.set_heard_from(inbox, now)
    if change.writes:
        inbox.stage(change)
        await inbox.commit()


def _wanted(
    wake: Wake, key: str, old: Timer | None, schedule: Schedule | None, zone: str, since: int
) -> Timer | None:
    now = wake.inbox.now()
    if key.startswith(timers.SCHEDULE):
        if schedule is None:
            return None
        cron, offset = schedule.cron, schedule.offset(wake.user)
        if old is None or (old.cron, old.offset) != (cron, offset):
            return Timer(next_occurrence(cron, zone, since, offset), cron, zone, offset=offset)
        if schedule.quiet and old.zone == zone and not _lull(wake, schedule):
            return replace(old, due=min(old.due, next_occurrence(cron, zone, now, offset)))
    if old and old.cron and old.zone != zone:
        return replace(
            old, due=follow(old.cron, old.due, old.zone, zone, now, old.offset), zone=zone
        )
    return old
