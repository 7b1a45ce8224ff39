"""Waiting, with no worker: for the model to come back, or for the next day's money."""

import random
from itertools import islice

import structlog

from reveil.actors.agent.intake import schedules
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import timers
from reveil.broker.servers.retries import backoff
from reveil.broker.watching import views
from reveil.config.cron import next_period
from reveil.config.errors import PostponeError, RetryError
from reveil.config.journal import Failed, Postponed
from reveil.config.names import Address
from reveil.config.records import from_person

log = structlog.get_logger()

PLAN_CHANGED = "plan"
"""The key of a pointer that ends an inbox's wait for money."""

_FOR_MONEY = ("tomorrow", "next_month")
_TELL_AFTER_MS = 20_000
_NOTICES = {"fault": "outage"} | {why: why for why in ("outage", *_FOR_MONEY)}
_MOST_BLAMED = 8
_HOUR_MS = 3_600_000
_MOST_DOUBT_MS = 86_400_000


async def postpone(wake: Wake, model: str, error: PostponeError | RetryError, spent: int) -> None:
    """Try a failed call again later. Only a fault that spares other runs counts against it."""
    run, now = wake.run, wake.inbox.now()
    last_try = next(wake.session.latest(Postponed)).at if run.waiting_since else now
    suspect = isinstance(error, RetryError)
    blamed = suspect and wake.shared.pauses.last_reply(model) > last_try
    if suspect and (run.blamed + blamed >= _MOST_BLAMED or _in_doubt(wake) > _MOST_DOUBT_MS):
        wake.record(Failed(str(error), spent, outcome="model_error"))
        return
    wake.record(Failed(str(error), spent, blamed=blamed))
    log.warning("model.unavailable", user=wake.user, model=model, cause=str(error))
    asked_for = error.seconds if isinstance(error, PostponeError) else None
    await wait_for_model(
        wake, now + round((asked_for or 0) * 1000), "fault" if suspect else "outage"
    )


async def wait_for_model(wake: Wake, not_before: int, why: str = "outage") -> None:
    """The waits grow to ten minutes, and in an outage of days to an hour."""
    now, waited = wake.inbox.now(), _waited(wake)
    longest = min(max(600, waited / 10_000), 3600)
    own = now + round(backoff(_tries(wake) + 1, first=0.5, most=longest) * 1000)
    # Spread, or all that one pause held back would call again in the same instant.
    until = max(own, not_before + round((not_before - now) * random.uniform(0, 0.1)))
    await _wait(wake, until, why)


async def wait_for_others(wake: Wake) -> None:
    """A cap is full of what calls under way have reserved, and most of that will come back."""
    seconds = backoff(_tries(wake) + 1, first=0.5, most=30)
    await _wait(wake, wake.inbox.now() + round(seconds * 1000), "outage")


async def wait_for_period(wake: Wake, period: str, zone: str) -> None:
    """Wait for the next day or month, with a look now and then: a deployment may raise the cap."""
    now, why = wake.inbox.now(), "tomorrow" if period.count("-") == 2 else "next_month"
    until = next_period(period, now, zone)
    look = now + min(max(_HOUR_MS, _waited(wake) // 2), 24 * _HOUR_MS)
    await _wait(wake, min(until, look), why, runs_at=until)


async def announce_plan(wake: Wake) -> None:
    """The user's plan has changed: tell each of their inboxes that waits, perhaps for money."""
    keys, redis, now = wake.keys, wake.broker.redis, wake.inbox.now()
    others = [name for name in await views.threads(wake.broker, keys) if name != wake.thread]
    wakes = [timers.member(Address(wake.user, name), timers.WAKE) for name in others]
    times = await redis.call("ZMSCORE", keys.shard.due(timers.QUEUE), *wakes) if wakes else []
    for thread, at in zip(others, times, strict=True):
        if at is not None:
            wake.inbox.stage(timers.ring_at(keys, thread, PLAN_CHANGED, now))
    end_wait_for_money(wake)


def end_wait_for_money(wake: Wake) -> None:
    """Have a run that waits for the next day or month try now."""
    wake.inbox.stage(timers.silence(wake.keys, wake.thread, PLAN_CHANGED))
    run, now = wake.session.run, wake.inbox.now()
    if run and run.postponed and run.postponed.why in _FOR_MONEY:
        wake.record(Postponed(now, now, run.postponed.why))


def tell_who_waits(wake: Wake) -> None:
    """Tell a person of a long wait, once: also one whose message the run has no room for."""
    run = wake.run
    if not (wait := run.postponed) or wait.until <= wake.inbox.now() or wait.why not in _NOTICES:
        return
    code = _NOTICES[wait.why]
    if code == "outage" and wait.until - run.waiting_since <= _TELL_AFTER_MS:
        return
    behind = any(map(from_person, wake.inbox.pending))
    if behind or run.person_waits or (run.task and run.task.person_waits):
        wake.notify(code)


async def _wait(wake: Wake, until: int, why: str, runs_at: int = 0) -> None:
    wake.record(Postponed(wake.inbox.now(), until, why))
    tell_who_waits(wake)
    await schedules.alarm_if_late(wake, wake.run.items, runs_at or until)


def _tries(wake: Wake) -> int:
    """The waits in a row, less those for money, after which a first 429 would cost an hour."""
    waits = islice(wake.session.latest(Postponed), wake.run.waits)
    return sum(wait.why not in _FOR_MONEY for wait in waits)


def _in_doubt(wake: Wake) -> int:
    """How long the run has waited after faults. Days without a key or money are none of its own."""
    waits = islice(wake.session.latest(Postponed), wake.run.waits)
    return sum(wait.until - wait.at for wait in waits if wait.why == "fault")


def _waited(wake: Wake) -> int:
    return wake.inbox.now() - wake.run.waiting_since if wake.run.waiting_since else 0
