"""A wake's spans, by OpenTelemetry's GenAI conventions. None holds any text, or the user's id.

A run has a span for each unbroken stretch of work on it, all in one trace.
"""

import time
from functools import partial

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, Tracer
from opentelemetry.util.types import AttributeValue

from reveil.actors.agent.run import Run
from reveil.broker.change import Change
from reveil.broker.inboxes.inbox import Inbox
from reveil.broker.watching import tracing
from reveil.config.money import NANOS
from reveil.config.outbound import FAILURES, RunEnded
from reveil.config.records import Report
from reveil.config.seams import Prompt, Response


class Spans:
    """Made only when tracing is on."""

    def __init__(self, tracer: Tracer, inbox: Inbox) -> None:
        self._tracer = tracer
        self._inbox = inbox
        self._field = f"trace:{inbox.keys.address.thread}"
        self._open: dict[str, tuple[Span, str, Run]] = {}

    def traceparent(self, run: Run) -> str:
        """What makes a message, a request or a job a child of the run."""
        return tracing.traceparent_of(self._of(run))

    def model_call(self, run: Run | None, prompt: Prompt, cause: str | None) -> Span:
        """Begin a call of the run's, or with `cause` one that follows from that span."""
        attributes: dict[str, AttributeValue] = {
            "gen_ai.provider.name": _provider(prompt.model),
            "gen_ai.request.model": prompt.model,
            "gen_ai.request.max_tokens": prompt.max_tokens,
        }
        parent = self.traceparent(run) if run and cause is None else cause or ""
        return self._start("chat", prompt.model, parent, attributes, SpanKind.CLIENT)

    def tool_call(self, run: Run, tool: str, id: str, seconds_ago: float = 0) -> Span:
        """Begin a call."""
        attributes: dict[str, AttributeValue] = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": id,
        }
        parent = self.traceparent(run)
        return self._start("execute_tool", tool, parent, attributes, seconds_ago=seconds_ago)

    def run_ended(self, run: Run, ended: RunEnded) -> None:
        """The span stays open until the commit, since news can still undo the end."""
        span, inbox = self._of(run), self._inbox
        span.set_attributes(
            {
                "gen_ai.provider.name": _provider(ended.model),
                "gen_ai.request.model": ended.model,
                "gen_ai.agent.version": ended.version,
                "gen_ai.conversation.id": ended.session,
                "gen_ai.usage.input_tokens": ended.input_tokens,
                "gen_ai.usage.cache_read.input_tokens": ended.cached_tokens,
                "gen_ai.usage.output_tokens": ended.output_tokens,
                "reveil.outcome": ended.outcome,
                "reveil.usd": ended.usd,
            }
        )
        if ended.outcome in FAILURES:
            tracing.fail(span, ended.outcome)
        if inbox.fields.pop(self._field, None):
            inbox.stage(Change([("HDEL", inbox.keys.state, self._field)]))
        inbox.after_commit(partial(self._close, run.id))

    def close(self) -> None:
        """The worker lets go of the inbox."""
        for id in list(self._open):
            self._close(id)

    def _of(self, run: Run) -> Span:
        inbox = self._inbox
        whose, _, stored = inbox.fields.get(self._field, "").partition(" ")
        if run.id in self._open:
            span, parent, _ = self._open[run.id]
        else:
            parent = stored if whose == run.id else next(iter(_causes(run)), "")
            name = run.task.name if run.task else inbox.broker.agent
            attributes: dict[str, AttributeValue] = {
                "gen_ai.agent.name": name,
                "reveil.run": run.id,
                "reveil.namespace": inbox.broker.settings.namespace,
            }
            span = self._start("invoke_agent", name, parent, attributes)
        self._open[run.id] = span, parent, run
        if whose != run.id:  # so that the next worker finds the trace
            inbox.fields[self._field] = value = f"{run.id} {parent or tracing.traceparent_of(span)}"
            inbox.stage(Change([("HSET", inbox.keys.state, self._field, value)]))
        return span

    def _close(self, id: str) -> None:
        if id in self._open:
            span, parent, run = self._open.pop(id)
            for cause in _causes(run):
                if cause != parent:
                    span.add_link(
                        trace.get_current_span(tracing.context_of(cause)).get_span_context()
                    )
            span.end()

    def _start(
        self,
        operation: str,
        name: str,
        parent: str,
        attributes: dict[str, AttributeValue],
        kind: SpanKind = SpanKind.INTERNAL,
        seconds_ago: float = 0,
    ) -> Span:
        return self._tracer.start_span(
            f"{operation} {name}",
            tracing.context_of(parent),
            kind,
            {"gen_ai.operation.name": operation, **attributes},
            start_time=time.time_ns() - round(seconds_ago * 1e9),
        )


def end_model_call(span: Span, outcome: Response | Exception, nanos: int) -> None:
    """End a span that `model_call` began."""
    span.set_attribute("reveil.usd", nanos / NANOS)
    if isinstance(outcome, Response):
        usage = outcome.usage
        span.set_attributes(
            {
                "gen_ai.response.finish_reasons": [outcome.stop_reason or "end_turn"],
                "gen_ai.usage.input_tokens": usage.prompt_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read_input_tokens or 0,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_creation_input_tokens or 0,
                "gen_ai.usage.output_tokens": usage.output_tokens,
            }
        )
    else:
        tracing.fail(span, type(outcome).__name__)
    span.end()


def _causes(run: Run) -> list[str]:
    """The spans that the run's items came from, in order."""
    traces = (
        i.ended.traceparent if isinstance(i, Report) else getattr(i, "trace", "") for i in run.items
    )
    return list(dict.fromkeys(" ".join(traces).split()))


def _provider(model: str) -> str:
    if model.startswith("vertex/"):
        return "gcp.vertex_ai"
    return "aws.bedrock" if "anthropic." in model or model.startswith("arn:") else "anthropic"
