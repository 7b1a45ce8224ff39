"""Output contracts: a checked result, a few repairs, or a named failure."""

import asyncio
from typing import Any

import msgspec

from reveil.actors.agent.prompt import framing
from reveil.actors.agent.wake import Wake
from reveil.config.calling import call_own
from reveil.config.errors import ToolError
from reveil.config.journal import Noted, Submitted
from reveil.config.output import Output

_SECONDS = 120


async def submit(wake: Wake, result: Any = None, cannot_tell: str | None = None) -> str:
    """Hand in the result, when a task gives a schema for it. This ends the task.

    Args:
        cannot_tell: Instead of a result: why the facts do not allow one. Never guess.
    """
    if not (contract := wake.contract) or wake.run.submitted:
        raise ToolError("No result is awaited.")
    if cannot_tell:
        wake.fail("cannot_tell", cannot_tell[:500])
        return "Noted."
    try:
        value = msgspec.convert(result, contract.type)
        async with asyncio.timeout(min(_SECONDS, wake.budget.seconds)):
            text = await _checked(wake, contract, value)
    except Exception as error:
        refusal = (str(error) or type(error).__name__).encode(errors="replace").decode()
        _refuse(wake, contract, refusal)
        raise ToolError(f"The result was refused: {refusal}") from None
    plain = msgspec.to_builtins(value)
    wake.record(Submitted(plain, text or msgspec.json.format(msgspec.json.encode(plain)).decode()))
    return "Accepted."


async def _checked(wake: Wake, contract: Output, value: Any) -> str:
    """The result in words. Only a plain yes passes: a list of faults is true to Python too."""
    verdict = await call_own(contract.check, wake.context(), value) if contract.check else None
    if verdict not in (None, True, ""):
        raise ValueError(verdict or "The check failed.")
    text = await call_own(contract.render, value) if contract.render else ""
    if not isinstance(text, str):  # the journal could never be read again
        raise TypeError(f"render gave a {type(text).__name__}, not text")
    return text


def missing(wake: Wake, contract: Output) -> None:
    """The model ended its turn without handing in a result."""
    _remind(wake, "The task is not done until you call submit.")
    _refuse(wake, contract, "no result was submitted")


def outlast_requests(wake: Wake) -> None:
    """A request does not end a run with a contract: the run that its answer starts has none."""
    if wake.run.finished and not wake.run.submitted and wake.contract:
        _remind(
            wake, "This task cannot wait for an answer. Call submit, with cannot_tell if need be."
        )


def _remind(wake: Wake, words: str) -> None:
    wake.record(Noted("unsubmitted", framing.encode([framing.note(words)])))


def _refuse(wake: Wake, contract: Output, refusal: str) -> None:
    wake.record(Submitted(refusal=refusal[:500]))
    if wake.run.refusals > contract.repairs:
        wake.fail("check_failed", refusal[:500])
