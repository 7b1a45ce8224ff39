"""The agent that the workers run. The last word of a prompt chooses what its model does."""

import asyncio
import threading
from typing import Any
from zlib import crc32

from reveil import Agent, Budget, OutboundMessage, OutboundRequest
from reveil.channels import Channel, Nats
from reveil.testing import FunctionModel, call, last_text, say

_FLOOD_SECONDS = 0.05


async def script(request: dict[str, Any]) -> dict[str, Any]:
    match last_text(request).split()[-1]:
        case "probe":
            return call("look_up")
        case "hang":
            return call("hang")
        case "spend":
            return {**say("Spent."), "usage": {"output_tokens": 500_000}}  # the default $5 a day
        case "flood":
            await asyncio.sleep(_FLOOD_SECONDS)  # or the flood would be gone before the probes end
    return say("Done.")


class Dead(Channel):
    """It refuses the messages of half the users, and never answers for the others."""

    name = "dead"

    async def send(self, message: OutboundMessage | OutboundRequest) -> None:
        if crc32(message.user.encode()) % 2:
            await asyncio.Event().wait()
        raise ConnectionRefusedError


agent = Agent(
    name="fairness",
    model=FunctionModel(script),
    instructions="Look it up, then answer.",
    channels=[Nats(), Dead()],
    budget=Budget(seconds=3600),
)


@agent.tool(tier="read")
async def look_up() -> str:
    """Look up what is next."""
    return "Nothing is next."


@agent.tool(tier="read", seconds=3600)
def hang() -> None:
    """Never return."""
    threading.Event().wait()
