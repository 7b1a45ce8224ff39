"""A model call as a step of a run: journalled, and with every way of failing recorded."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

from reveil.actors.agent.prompt import framing
from reveil.actors.agent.session import BYTES_PER_TOKEN
from reveil.actors.agent.thinking import metering, outages
from reveil.actors.agent.thinking.budget import Allowance, allow
from reveil.actors.agent.wake import Wake
from reveil.broker.state import ledger
from reveil.config.errors import GiveUpError, PostponeError, RetryError
from reveil.config.journal import Asked, Failed
from reveil.config.models import ServerTool
from reveil.config.seams import Model, Prompt, Response, TooLongError


class Answered(NamedTuple):
    """A call that gave a response, which the caller must record before `done`."""

    response: Response
    nanos: int
    ms: int
    allowance: Allowance


async def ask(
    wake: Wake,
    models: Sequence[Model],
    prompt: Prompt,
    prompt_tokens: int,
    server_tools: tuple[ServerTool, ...] = (),
) -> Answered | None:
    """Call the first model that is not paused. None if the run must wait, or has failed."""
    pauses, now = wake.shared.pauses, wake.inbox.now()
    model = next((each for each in models if pauses.until(each.name) <= now), None)
    if model is None:
        await outages.wait_for_model(wake, min(pauses.until(each.name) for each in models))
        return None
    allowance = allow(wake, model, prompt_tokens, prompt.max_tokens, server_tools)
    if not allowance.max_tokens:
        await _out_of_money(wake, allowance)
        return None
    wake.record(asked(allowance, prompt))
    seconds = wake.budget.seconds - wake.run.ms / 1000
    outcome, nanos, ms = await metering.call(wake, allowance, prompt, seconds)
    if isinstance(outcome, Response):
        return Answered(outcome, nanos, ms, allowance)
    await _failed(wake, outcome, nanos, ms, allowance, has_other=model is not models[-1])
    wake.step_done()
    return None


def asked(allowance: Allowance, prompt: Prompt) -> Asked:
    """The entry that begins a call, with what the transcript does not say of its prompt."""
    effort, aside = (prompt.output_config or {}).get("effort", ""), prompt.tools is None
    reserved = allowance.nanos, allowance.day, allowance.max_tokens
    return Asked(*reserved, allowance.model.name, effort, aside)


def side_prompt(system: str, words: str, max_tokens: int, choices: Sequence[str] = ()) -> Prompt:
    """A prompt of one message. With `choices`, the reply is JSON, with one as its "verdict"."""
    config = None
    if choices:
        fields = {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": [*choices]}}
        schema = {"type": "object", "properties": fields, "required": [*fields]}
        config = {"format": {"type": "json_schema", "schema": schema | _CLOSED}}
    messages = Raw(msgspec.json.encode([{"role": "user", "content": [framing.text(words)]}]))
    return Prompt(
        "", max_tokens, framing.encode([framing.text(system)]), messages, output_config=config
    )


def guess_tokens(prompt: Prompt) -> int:
    """A high guess at the size of a prompt that the API has never counted."""
    return (len(prompt.system) + len(prompt.messages)) // BYTES_PER_TOKEN + _OVERHEAD_TOKENS


def verdict_of(outcome: Response | Exception, choices: Sequence[str]) -> str | None:
    """The verdict of a reply to a prompt with choices, if it gave one of them."""
    try:
        reply = msgspec.json.decode(text_of(outcome)) if isinstance(outcome, Response) else None
    except msgspec.DecodeError:
        return None
    verdict = reply.get("verdict") if isinstance(reply, dict) else None
    return verdict if verdict in choices else None


def text_of(response: Response) -> str:
    """A response's text."""
    return "".join(block.get("text", "") for block in response.content).strip()


_CLOSED = {"additionalProperties": False}
_OVERHEAD_TOKENS = 300


async def _failed(
    wake: Wake, error: Exception, nanos: int, ms: int, allowance: Allowance, *, has_other: bool
) -> None:
    match error:
        case metering.OutOfTimeError():
            wake.record(Failed("", nanos, ms, "time_limit"))
        case metering.CancelledCallError():
            wake.record(Failed("cancelled", nanos, ms))
        case metering.TotalCapError(period=period):
            wake.record(Failed("the total budget is spent", nanos))
            await outages.wait_for_period(wake, period, "UTC")
        case metering.ReservedError():
            wake.record(Failed("the total budget is reserved", nanos))
            await outages.wait_for_others(wake)
        case metering.NoTurnError(seconds=seconds):
            wake.record(Failed("the model's rate is used up", nanos))
            await outages.wait_for_model(wake, wake.inbox.now() + round(seconds * 1000))
        case TooLongError():
            window = error.window or min(allowance.prompt_tokens, wake.window) // 2
            wake.record(Failed(str(error), nanos, window=min(window, wake.window * 3 // 4)))
        case PostponeError() | RetryError() if has_other:
            wake.record(Failed(str(error), nanos))
        case PostponeError() | RetryError():
            await outages.postpone(wake, allowance.model.name, error, nanos)
        case _:
            cause = str(error) if isinstance(error, GiveUpError) else repr(error)
            wake.record(Failed(cause[:500], nanos, ms, "model_error"))


async def _out_of_money(wake: Wake, allowance: Allowance) -> None:
    """A run that a cap stops before its first reply waits, unless another run waits for it."""
    assert allowance.limit
    task = wake.run.task
    if allowance.waits_for and ledger.others_hold_some(wake.inbox):
        await outages.wait_for_others(wake)
    elif allowance.waits_for and not wake.run.steps and not (task and task.call):
        await outages.wait_for_period(wake, allowance.waits_for, wake.profile.timezone)
    else:
        wake.fail(allowance.limit)
