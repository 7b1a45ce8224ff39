"""Runs, model calls and tool calls, as this process's metrics and the traces see them."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from opentelemetry import trace
from opentelemetry.trace import Span

from reveil.actors.agent import spans
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.watching import tracing
from reveil.config.journal import Returned
from reveil.config.money import NANOS
from reveil.config.outbound import RunEnded
from reveil.config.seams import Response

T = TypeVar("T")


def run_ended(wake: Wake, ended: RunEnded) -> None:
    """Note a run whose end is certain."""
    wake.broker.meter.time(("run_seconds", ended.version, ended.outcome), ended.seconds)


def model_called(
    wake: Wake, span: Span | None, model: str, outcome: Response | Exception, nanos: int, ms: int
) -> None:
    """Note how a call went."""
    meter, result = wake.broker.meter, "error"
    if isinstance(outcome, Response):
        totals, usage, result = meter.totals, outcome.usage, "ok"
        cached = usage.cache_read_input_tokens or 0
        totals["tokens", model, "input"] += usage.prompt_tokens - cached
        totals["tokens", model, "cached"] += cached
        totals["tokens", model, "output"] += usage.output_tokens
    meter.totals["usd", model] += nanos / NANOS
    meter.time(("model_call_seconds", model, result), ms / 1000)
    if span:
        spans.end_model_call(span, outcome, nanos)


class ToolWatch:
    """One tool call, from now until `end`."""

    __slots__ = ("_began", "_call", "_span", "_wake")

    def __init__(self, wake: Wake, call: Call) -> None:
        self._wake = wake
        self._call = call
        self._began = time.monotonic()
        self._span: Span | None = None

    def start(self, begin: Callable[[], "asyncio.Task[T]"]) -> "asyncio.Task[T]":
        """Begin the developer's code, whose own spans are then children of the call's."""
        wake, call = self._wake, self._call
        if not wake.spans:
            return begin()
        self._span = wake.spans.tool_call(wake.run, call.name, call.id)
        with trace.use_span(self._span):
            return begin()

    def end(self) -> None:
        """The call has its result in the journal, or has gone to a job."""
        wake, call, seconds = self._wake, self._call, time.monotonic() - self._began
        if call.id in wake.run.calls:
            result = "delegated"
        else:
            returned = next(wake.session.latest(Returned))
            result = "error" if returned.error else "deferred" if returned.request else "ok"
        persona = wake.persona
        # The model can make up a name, from anything that it has read.
        known = call.name in persona.tools or call.name in (*persona.built_in, *persona.subagents)
        name = call.name if known else "unknown"
        wake.broker.meter.time(("tool_call_seconds", name, result), seconds)
        if wake.spans:
            span = self._span or wake.spans.tool_call(wake.run, name, call.id, seconds)
            span.set_attribute("reveil.result", result)
            if result == "error":
                tracing.fail(span, "tool_error")
            span.end()
