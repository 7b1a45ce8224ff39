"""The steps of a run, as the peers take them. They run in the peers' environment."""

import os
import time
from functools import cache

from bench.wake.workload import TOOL_RESULT

SENDS_FILE = "sends"


def said(text: str) -> dict[str, str]:
    return {"role": "assistant", "text": text}


def note_send(id: str, user: str) -> None:
    os.write(_sends(), f"{id} {user} {time.time()}\n".encode())


async def model(text: str) -> dict[str, str]:
    return said(text)


async def tool() -> str:
    return TOOL_RESULT


async def send(id: str, user: str) -> None:
    note_send(id, user)


@cache
def _sends() -> int:
    return os.open(SENDS_FILE, os.O_WRONLY | os.O_APPEND)
