"""The signals that ask a command to end. Dying of one would leave its servers running."""

import asyncio
import signal
from collections.abc import Awaitable, Callable


def on_signals(handler: Callable[[], object]) -> None:
    """Call this, on the running loop, at each such signal."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, handler)


async def until_stopped(work: Awaitable[int]) -> int:
    """The work's exit code. A signal cancels it, so that it can still clean up."""
    task = asyncio.ensure_future(work)
    on_signals(task.cancel)
    await asyncio.wait([task])
    return 128 + signal.SIGINT if task.cancelled() else task.result()
