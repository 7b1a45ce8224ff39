"""The model that does nothing. As a program, it serves the Messages API on the port given."""

import asyncio
import sys
from typing import Any

import msgspec
import uvloop

from bench.wake.workload import ANSWER, THOUGHT, TOOL_RESULT
from reveil.config.seams import Prompt, Response
from reveil.testing import MessagesServer, reply, say, tool_results, tool_use

_USAGE = {"input_tokens": 100, "cache_read_input_tokens": 2_000, "output_tokens": 60}


def _response(has_result: bool) -> dict[str, Any]:
    return (say(ANSWER) if has_result else reply(THOUGHT, tool_use("look_up"))) | {"usage": _USAGE}


async def script(request: dict[str, Any]) -> dict[str, Any]:
    """Call the tool, then answer."""
    return _response(bool(tool_results(request)))


class NoOp:
    """The same without decoding the prompt, which the peers' stand-ins do not have to read."""

    name = "claude-sonnet-5-6"

    async def reply(self, prompt: Prompt) -> Response:
        has_result = TOOL_RESULT.encode() in bytes(memoryview(prompt.messages)[-400:])
        return msgspec.convert(_response(has_result), Response)


async def _serve(port: int) -> None:
    async with MessagesServer(script, port=port, thinking=False, record=False):
        print("listening", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
