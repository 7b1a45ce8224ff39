"""Running a command's work with a client."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from reveil.client import Client, connect
from reveil.logs import configure_logs

T = TypeVar("T")


def run_with_client(agent: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    """Connect, do the work, and log nothing below an error."""

    async def connected() -> T:
        async with connect(agent) as client:
            return await work(client)

    configure_logs("error")
    return asyncio.run(connected())
