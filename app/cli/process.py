"""The life of a process that runs roles."""

import asyncio
import atexit
import gc
import os
import resource
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import structlog
import uvloop

from reveil.cli.signals import on_signals
from reveil.config.agent import Agent
from reveil.config.settings import Settings
from reveil.loader import load_agent
from reveil.logs import configure_logs
from reveil.runtime import serve

log = structlog.get_logger()

T = TypeVar("T")
WhenReady = Callable[[Agent, Settings], Awaitable[None]]


def prepare(file: str, agent: str | None) -> tuple[Agent, Settings]:
    """Read the settings and the agent, before anything is started."""
    settings = Settings()
    configure_logs(settings.log_level)
    return load_agent(file, agent or settings.agent), settings


def serve_until_stopped(
    agent: Agent, roles: Iterable[str], settings: Settings, when_ready: WhenReady | None = None
) -> None:
    """Serve until a signal. Steps under way then finish, unless a second signal comes."""
    _run(_serve(agent, roles, settings, when_ready))
    _leave_hung_threads(0)


def work_and_exit(work: Callable[[], Awaitable[bool]]) -> NoReturn:
    """Exit with 0 if the work succeeds, and with 1 if it does not or a signal cancels it."""

    async def until_signalled() -> bool:
        task = asyncio.ensure_future(work())
        on_signals(task.cancel)
        return await task

    status = 0 if _run(until_signalled()) else 1
    _leave_hung_threads(status)
    sys.exit(status)


def _run(work: Coroutine[Any, Any, T]) -> T | None:
    # Each run that waits on the model holds a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 20), hard))
    with suppress(asyncio.CancelledError):
        return uvloop.run(work, loop_factory=_Loop)
    return None


class _Loop(uvloop.Loop):
    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Do not wait: a tool may hang in `asyncio.to_thread`."""


async def _serve(
    agent: Agent, roles: Iterable[str], settings: Settings, when_ready: WhenReady | None
) -> None:
    stop, serving = asyncio.Event(), False
    task = asyncio.current_task()
    assert task

    def on_signal() -> None:
        if stop.is_set() or not serving:
            task.cancel()
        stop.set()

    on_signals(on_signal)
    async with serve(agent, roles, settings):
        serving = True
        # What start-up made lives for ever, and runs make few cycles: collect rarely.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        if when_ready:
            await when_ready(agent, settings)
        await stop.wait()
        log.info("reveil.stopping")


def _leave_hung_threads(status: int) -> None:
    """A tool's thread that never returns would keep the process from exiting."""

    # Not the main thread's end, which comes only after the executors' threads have ended.
    exiting = threading.Event()
    threading._register_atexit(exiting.set)  # type: ignore[attr-defined]

    def leave() -> None:
        exiting.wait()
        threading.Event().wait(1)
        atexit._run_exitfuncs()
        sys.stderr.flush()
        os._exit(status)

    threading.Thread(target=leave, daemon=True).start()
