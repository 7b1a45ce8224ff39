"""The two shapes of concurrent work that every role uses."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import structlog

from reveil.config.calling import is_failure
from reveil.config.errors import UnavailableError

log = structlog.get_logger()

_PAUSE_AFTER_FAULT = 0.5


@asynccontextmanager
async def background(round: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Repeat a round of work until the block ends. One that fails is logged, and more follow."""
    ending = False

    async def repeat() -> None:
        while not ending:  # a library's own time-out can swallow the cancellation
            try:
                await round()
            except BaseException as error:
                if not is_failure(error):
                    raise
                _report(error)
                await asyncio.sleep(_PAUSE_AFTER_FAULT)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        ending = True
        task.cancel()
        await asyncio.wait([task])


class Tasks:
    """Tasks in a number of slots. One that fails is logged; its lease or baton brings it back."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._running: set[asyncio.Task[None]] = set()
        self._freed = asyncio.Event()

    async def room(self) -> int:
        """The number of free slots, once there is one."""
        while len(self._running) >= self._slots:
            self._freed.clear()
            await self._freed.wait()
        return self._slots - len(self._running)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Fill a slot."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._done)

    async def finish(self, seconds: float) -> None:
        """Let the tasks end, and cancel those that are left after a time."""
        try:
            if self._running:
                await asyncio.wait(self._running, timeout=seconds)
        finally:
            while self._running:
                for task in self._running:
                    task.cancel()
                await asyncio.wait(self._running, timeout=0.1)

    def _done(self, task: "asyncio.Task[None]") -> None:
        self._running.discard(task)
        self._freed.set()
        try:
            task.result()
        except BaseException as error:
            if not (task.cancelled() and task.cancelling()):  # else it was asked to end
                _report(error)


def _report(error: BaseException) -> None:
    if isinstance(error, UnavailableError):
        log.error("server.refused", cause=str(error))
    else:
        log.error("task.failed", exc_info=error)
