"""Waiting, with no worker: for the model to come back, or for the next day's money."""

import random
from itertools import islice

import structlog

from reveil.actors.agent.intake import schedules
from reveil.actors.agent.wake import Wake
from reveil.broker.servers.retries import backoff
from reveil.config.cron import next_period
from reveil.config.errors import PostponeError, RetryError
from reveil.config.journal import Failed, Postponed
from reveil.config.records import from_person

log = structlog.get_logger()

_TELL_AFTER_MS = 20_000
_NOTICES = {"fault": "outage"} | {why: why for why in ("outage", "tomorrow", "next_month")}
_MOST_BLAMED = 8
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
    run, now, waited = wake.run, wake.inbox.now(), _waited(wake)
    longest = min(max(600, waited / 10_000), 3600)
    own = now + round(backoff(run.waits + 1, first=0.5, most=longest) * 1000)
    # Spread, or all that one pause held back would call again in the same instant.
    until = max(own, not_before + round((not_before - now) * random.uniform(0, 0.1)))
    await _wait(wake, until, why)


async def wait_for_others(wake: Wake) -> None:
    """A cap is full of what calls under way have reserved, and most of that will come back."""
    seconds = backoff(wake.run.waits + 1, first=0.5, most=30)
    await _wait(wake, wake.inbox.now() + round(seconds * 1000), "outage")


async def wait_for_period(wake: Wake, period: str, zone: str) -> None:
    """Wait until the day or the month ends."""
    until = next_period(period, wake.inbox.now(), zone)
    await _wait(wake, until, "tomorrow" if period.count("-") == 2 else "next_month")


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


async def _wait(wake: Wake, until: int, why: str) -> None:
    wake.record(Postponed(wake.inbox.now(), until, why))
    tell_who_waits(wake)
    await schedules.alarm_if_late(wake, wake.run.items, until)


def _in_doubt(wake: Wake) -> int:
    """How long the run has waited after faults. Days without a key or money are none of its own."""
    waits = islice(wake.session.latest(Postponed), wake.run.waits)
    return sum(wait.until - wait.at for wait in waits if wait.why == "fault")


def _waited(wake: Wake) -> int:
    return wake.inbox.now() - wake.run.waiting_since if wake.run.waiting_since else 0
