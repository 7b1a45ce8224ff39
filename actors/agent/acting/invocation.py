"""One call of the developer's own code."""

import asyncio
import inspect
import traceback
from hashlib import blake2b
from types import GeneratorType
from typing import Any

import msgspec
import structlog

from reveil.actors.agent.acting import results
from reveil.actors.agent.acting.results import Result, Staged
from reveil.actors.agent.builtin.timers import commit_timers
from reveil.actors.agent.prompt import framing, media
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.broker.change import Change
from reveil.broker.secrets import minters
from reveil.broker.state import users
from reveil.config.calling import call_own
from reveil.config.errors import InvalidInputError, OutcomeUnknownError, ToolError
from reveil.config.events import Attachment
from reveil.config.tools import Tool

log = structlog.get_logger()


class Invocation:
    """Starts a tool, and records how it ended, or that it did not."""

    def __init__(
        self, wake: Wake, call: Call, tool: Tool, arguments: dict[str, Any], by: str
    ) -> None:
        if (task := wake.run.task) and task.undoes:
            tool = tool.undoing(task.text)
        self.call = call
        self.by = by
        self.tool = tool
        self._wake = wake
        self._arguments = arguments
        self._timers: dict[str, Any] = {}
        self._attachments: list[Attachment] = []
        self._in_doubt = False
        self._change: Change | None = None
        self._access: Any = None
        if tool.context_parameter:
            # With the step, since a model may use one id in two of its turns.
            identity = f"{wake.user} {wake.run.id} {wake.run.steps} {call.id}".encode()
            context = wake.context(blake2b(identity, digest_size=16).hexdigest(), tool)
            arguments[tool.context_parameter] = context
            self._timers, self._access = context.timers, context.proxy

    def start(self) -> "asyncio.Task[Result]":
        """Begin the call."""
        self._task = asyncio.create_task(self._invoke())
        if self._access:  # also when the worker is fenced out, and so never finishes it
            self._task.add_done_callback(lambda _: self._access.end())
        return self._task

    async def finish(self, ms: int) -> None:
        """Record the call's result; if it has none yet, that its time is up."""
        wake, call = self._wake, self.call
        if self._access and (handed_out := self._access.end()):
            await minters.revoke(wake.broker, handed_out)
        if not self._task.done():
            self._abandon()
        if self._task.done() and not self._task.cancelled() and not self._in_doubt:
            await self._record(self._task.result(), ms)
        elif self.tool.tier == "read":
            results.record(wake, call, Result("The call ran out of time.", error=True), ms)
        else:
            results.record_unknown(wake, call, ms)

    async def _invoke(self) -> Result:
        try:
            value = await call_own(self.tool.function, **self._arguments)
            if isinstance(value, Staged):
                self._change, value = value.change, value.text
            text, self._attachments = _split(value)
            if text or self._attachments:
                return Result(text or "Attached.")
            if self.tool.may_be_empty:
                return Result("Nothing was found." if self.tool.tier == "read" else "Done.")
            return Result("The tool gave nothing back, so take it as failed.", error=True)
        except (ToolError, InvalidInputError) as error:
            self._in_doubt = isinstance(error, OutcomeUnknownError) and self.tool.tier != "read"
            return Result(_valid(str(error)) or "The call failed.", error=True)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind, where = type(error).__name__, f"{frame.filename}:{frame.lineno}"
            log.warning(
                "tool.failed", user=self._wake.user, tool=self.tool.name, error=kind, at=where
            )
            # Even from a trusted tool: an exception often quotes the input that caused it.
            return Result(_valid(f"{kind}: {error}"), error=True, tainted=True)

    async def _record(self, result: Result, ms: int) -> None:
        """If a staged change is refused, so is its result, and the call's outcome is unknown."""
        inbox, result = self._wake.inbox, await self._complete(result)
        if self._change:
            inbox.settle()  # the results of the calls beside it stand either way
            inbox.stage(self._change)
        results.record(self._wake, self.call, result, ms)
        if self._change:
            await inbox.commit(replicated=True)  # what it replaces is deleted next

    async def _complete(self, result: Result) -> Result:
        text = await framing.bounded(self._wake, result.text)
        if self._timers and not result.error:
            try:
                await commit_timers(self._wake, self._timers, tainted=not self.tool.trusted)
            except ToolError as error:
                text += f"\n\nThe call's timers were not set. {error}"
        shown = [await media.attach(self._wake, each) for each in self._attachments]
        attached = tuple(block for blocks, _ in shown for block in blocks)
        stored = tuple(each for _, stored in shown for each in stored)
        tainted = result.tainted or not self.tool.trusted
        return Result(text, result.error, attached=attached, media=stored, tainted=tainted)

    def _abandon(self) -> None:
        """A thread cannot be stopped, so no second copy may start until it has ended."""
        if inspect.iscoroutinefunction(self.tool.function):
            self._task.cancel()
        wake = self._wake
        wake.inbox.stage(users.mark_busy(wake.inbox, self.tool.name, True))
        watch = asyncio.create_task(self._watch())
        wake.shared.stragglers.add(watch)
        watch.add_done_callback(wake.shared.stragglers.discard)

    async def _watch(self) -> None:
        inbox, broker = self._wake.inbox, self._wake.broker
        not_erased = Change(guards=[("1", "EXISTS", inbox.keys.inbox)])
        try:
            busy = True
            while busy:
                # The first pause also lets the mark be committed before it is cleared.
                await asyncio.sleep(min(broker.settings.beat_seconds, 0.25))
                busy = not self._task.done()
                await broker.transact(users.mark_busy(inbox, self.tool.name, busy) + not_erased)
        finally:
            self._task.cancel()


def _split(value: object) -> tuple[str, list[Attachment]]:
    """A tool's value as text, and the attachments that it is or that its list holds."""
    parts = value if isinstance(value, list | tuple) else [value]
    if attachments := [part for part in parts if isinstance(part, Attachment)]:
        rest = (_split(part)[0] for part in parts if not isinstance(part, Attachment))
        return "\n".join(rest).strip(), attachments
    if value is None or isinstance(value, str):
        return _valid(value) if value and value.strip() else "", []
    return msgspec.json.encode(value, enc_hook=_plain).decode(), []


def _plain(value: Any) -> Any:
    """What msgspec cannot write: a pydantic model, a lazy sequence, or else the value's text."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return list(value) if isinstance(value, GeneratorType | map | filter | zip) else str(value)


def _valid(text: str) -> str:
    """Text that can be stored: a lone surrogate, as from a file name, is not UTF-8."""
    return text.encode(errors="replace").decode()
