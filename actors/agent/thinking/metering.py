"""One paid model call: reserved before, paced, made in its time, and settled after."""

import asyncio
import time
from typing import NamedTuple

from msgspec.structs import replace

from reveil.actors.agent import observing
from reveil.actors.agent.thinking.budget import Allowance
from reveil.actors.agent.wake import Wake
from reveil.broker.queues import pace
from reveil.broker.state import alarms, ledger
from reveil.config.cron import local, next_period
from reveil.config.errors import PostponeError, RetryError
from reveil.config.money import caps
from reveil.config.names import new_id
from reveil.config.seams import AccountError, CutOffError, Prompt, Response

# No model writes faster, so a call that broke off after a time cannot have cost more than this.
_TOKENS_PER_SECOND = 500
# A nearer turn is waited for in the worker, and a further one with no worker.
_PATIENCE = 10
_FALLBACK_SECONDS = 30


class OutOfTimeError(Exception):
    """The call outlasted what was left of its run's time."""


class CancelledCallError(Exception):
    """The call was broken off, since a cancel waits in its inbox."""


class TotalCapError(Exception):
    """The agent as a whole has spent its day's or month's money."""

    def __init__(self, period: str) -> None:
        self.period = period


class ReservedError(Exception):
    """Calls under way hold what is left of that money."""


class NoTurnError(Exception):
    """The model's declared rate is used up for some seconds."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Attempt(NamedTuple):
    """How a call went, and what it cost."""

    outcome: Response | Exception
    nanos: int = 0
    ms: int = 0


def is_possible(wake: Wake, allowance: Allowance) -> bool:
    """Whether a call on the side can be made now, and in full."""
    paused = wake.shared.pauses.until(allowance.model.name) > wake.inbox.now()
    return not (paused or allowance.limit)


async def call(
    wake: Wake, allowance: Allowance, prompt: Prompt, seconds: float, cause: str | None = None
) -> Attempt:
    """Commit what is staged, and make the call. The caller records it, and then settles.

    A call that is no part of the open run has the trace that it follows from as its `cause`.
    """
    inbox = wake.inbox
    prompt = replace(prompt, model=allowance.model.name, max_tokens=allowance.max_tokens)
    ledger.reserve(inbox, allowance.day, allowance.nanos, allowance.caps, _ends_by(wake, seconds))
    await inbox.commit()
    span = wake.spans.model_call(wake.session.run, prompt, cause) if wake.spans else None
    if wake.agent.total_budget:
        attempt = await _within_total(wake, allowance, prompt, seconds)
    else:
        attempt = await _paced(wake, allowance, prompt, seconds)
    # Reveil's own limits hold a call back before it is made, which is no fault of the model's.
    if not isinstance(attempt.outcome, TotalCapError | ReservedError | NoTurnError):
        observing.model_called(wake, span, prompt.model, *attempt)
    ledger.release(inbox, allowance.day, allowance.nanos, attempt.nanos)
    return attempt


def _ends_by(wake: Wake, seconds: float) -> int:
    return wake.inbox.now() + round((seconds + _PATIENCE) * 1000)


async def _within_total(
    wake: Wake, allowance: Allowance, prompt: Prompt, seconds: float
) -> Attempt:
    assert wake.agent.total_budget
    broker, now = wake.broker, wake.inbox.now()
    periods = caps(wake.agent.total_budget, local(now, "UTC").date().isoformat())
    id = new_id(now)
    if not await ledger.hold(broker, id, allowance.nanos, periods, _ends_by(wake, seconds)):
        if not (full := await ledger.spent_period(broker, allowance.nanos, periods, now)):
            return Attempt(ReservedError())
        text = f"the total budget for {full} is spent, and work waits until that ends"
        quiet = next_period(full, now, "UTC") - now
        await alarms.sound(broker, wake.agent.alarm, "total budget", text, quiet)
        return Attempt(TotalCapError(full))
    attempt = await _paced(wake, allowance, prompt, seconds)
    await ledger.settle(broker, id, allowance.nanos, attempt.nanos, list(periods))
    return attempt


async def _paced(wake: Wake, allowance: Allowance, prompt: Prompt, seconds: float) -> Attempt:
    if rate := wake.agent.model_rate:
        keys = wake.broker.keys
        key = keys.model_pace(prompt.model)
        if (wait := await pace.turn(wake.broker, key, keys.clock, rate, _PATIENCE)) > _PATIENCE:
            return Attempt(NoTurnError(wait - _PATIENCE))
        await asyncio.sleep(wait)
    under_way = wake.shared.interrupts.calls
    began, deadline = time.monotonic(), asyncio.timeout(seconds)
    try:
        async with deadline:
            under_way[wake.keys.member] = deadline
            try:
                response = await allowance.model.reply(prompt)
            finally:
                under_way.pop(wake.keys.member, None)
    except Exception as error:
        took, spent = time.monotonic() - began, 0
        if deadline.expired() or isinstance(error, CutOffError):
            written = min(allowance.max_tokens, round(took * _TOKENS_PER_SECOND))
            spent = allowance.price.worst_case(allowance.prompt_tokens, written)
        await _spread_word(wake, prompt.model, error)
        stopped = OutOfTimeError() if deadline.when() else CancelledCallError()
        return Attempt(stopped if deadline.expired() else error, spent, round(took * 1000))
    ms = round((time.monotonic() - began) * 1000)
    await wake.shared.pauses.replied(prompt.model, wake.inbox.now())
    return Attempt(response, allowance.cost(response.usage), ms)


async def _spread_word(wake: Wake, model: str, error: Exception) -> None:
    pauses = wake.shared.pauses
    if isinstance(error, AccountError):
        await pauses.refused(model, str(error))
    seconds = error.seconds if isinstance(error, PostponeError) else None
    models = wake.persona.models
    if (
        len(models) > 1
        and model == models[0].name
        and isinstance(error, PostponeError | RetryError)
    ):
        seconds = seconds or _FALLBACK_SECONDS
    if seconds:
        await pauses.pause(model, wake.inbox.now() + round(seconds * 1000))
