"""Calling the developer's functions, which may be plain or async."""

import asyncio
import inspect
import math
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from reveil.config.errors import ReveilError

# Above the interpreter's switch interval, which a thread may wait before it runs at all.
_PATIENCE = 0.02


async def call_own(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain function runs in a thread, so that it cannot stop the event loop."""
    with contained():
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        # No limit on threads, or a few hung calls would hold up every other user's.
        limiter = anyio.CapacityLimiter(math.inf)
        call = partial(function, *args, **kwargs)
        value = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=limiter)
        return await value if inspect.isawaitable(value) else value


def is_failure(error: BaseException) -> bool:
    """False for what really ends the running task. Code can let out another task's cancellation."""
    if isinstance(error, asyncio.CancelledError):
        return not ((task := asyncio.current_task()) and task.cancelling())
    return not isinstance(error, KeyboardInterrupt | GeneratorExit)


@contextmanager
def contained() -> Iterator[None]:
    """Make any failure an `Exception`: a library's `sys.exit` would stop every user's work."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, Exception) or not is_failure(error):
            raise
        raise RuntimeError(repr(error)).with_traceback(error.__traceback__) from None


async def call_named(function: Callable[..., Any], ctx: object, offered: dict[str, Any]) -> Any:
    """Call a function with those of a tool's arguments that it names, and `ctx` likewise."""
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    given = {name: value for name, value in offered.items() if takes_all or name in parameters}
    return await call_own(function, **given, **({"ctx": ctx} if "ctx" in parameters else {}))


def cause_of(error: Exception) -> str:
    """What may be told of a failure. A library's own text may quote a URL with a token in it."""
    if isinstance(error, ReveilError):
        return str(error)
    raised = traceback.extract_tb(error.__traceback__, limit=-1)
    where = "".join(f" in {at.name} ({Path(at.filename).name}:{at.lineno})" for at in raised)
    return type(error).__name__ + where


class _Call(NamedTuple):
    run: Callable[[], Any]
    outcome: "asyncio.Future[tuple[Any, BaseException | None]]"


class Frequent:
    """A function of the developer's that is called very often, and is as a rule quick.

    The way to a thread and back costs far more than such a function, so calls that come together
    share it. If one of them blocks, each of those behind it gets a thread of its own.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._waiting: deque[_Call] = deque()
        self._trips: set[asyncio.Task[None]] = set()

    async def __call__(self, *args: Any) -> Any:
        with contained():
            return await (self._function(*args) if self._is_async else self._in_thread(args))

    async def _in_thread(self, args: tuple[Any, ...]) -> Any:
        if not self._waiting:
            self._trips.add(trip := asyncio.create_task(self._trip()))
            trip.add_done_callback(self._trips.discard)
        outcome = asyncio.get_running_loop().create_future()
        self._waiting.append(_Call(partial(copy_context().run, self._function, *args), outcome))
        value, error = await outcome
        if error is not None:
            raise error
        return await value if inspect.isawaitable(value) else value

    async def _trip(self) -> None:
        calls, self._waiting = self._waiting, deque()
        work = partial(_work_through, calls, asyncio.get_running_loop())
        first = asyncio.create_task(call_own(work))
        await asyncio.wait([first], timeout=_PATIENCE)
        await asyncio.gather(first, *(call_own(work) for _ in range(len(calls))))


def _work_through(calls: deque[_Call], loop: asyncio.AbstractEventLoop) -> None:
    with suppress(IndexError):  # none is left; several threads may be taking them
        while call := calls.popleft():
            try:
                value, error = call.run(), None
            except BaseException as raised:
                value, error = None, raised
            loop.call_soon_threadsafe(_settle, call, value, error)


def _settle(call: _Call, value: Any, error: BaseException | None) -> None:
    if not call.outcome.cancelled():
        call.outcome.set_result((value, error))
