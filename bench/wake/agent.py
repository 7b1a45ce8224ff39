"""The agent that the workers run. Given a Messages server, it calls that through the SDK."""

import os

from bench.wake.model import NoOp, script
from bench.wake.workload import TOOL_RESULT
from reveil import Agent
from reveil.testing import FunctionModel

_MODELS = {"none": NoOp(), "function": FunctionModel(script), "sdk": "claude-sonnet-5-6"}
_KIND = "sdk" if "ANTHROPIC_BASE_URL" in os.environ else os.environ.get("WAKE_MODEL", "none")

agent = Agent(
    name="wake",
    model=_MODELS[_KIND],
    instructions="Look it up, then answer.",
    max_batch=1,
)


@agent.tool(tier="read")
async def look_up() -> str:
    """Look up what is next."""
    return TOOL_RESULT
