"""The run as a Restate virtual object, keyed by user. It runs in the peers' environment."""

from typing import Any

import restate

from bench.wake.steps import model, send, tool
from bench.wake.workload import ANSWER, THOUGHT

agent = restate.VirtualObject("Agent")


@agent.handler()
async def wake(ctx: restate.ObjectContext, event: dict[str, Any]) -> None:
    await ctx.run_typed("think", model, text=THOUGHT)
    await ctx.run_typed("tool", tool)
    await ctx.run_typed("answer", model, text=ANSWER)
    await ctx.run_typed("send", send, id=event["id"], user=ctx.key())


app = restate.app([agent])
