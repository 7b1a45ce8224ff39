"""The agent that the worker runs. A word that begins with "!" chooses what its model does."""

import re
from typing import Any

from bench.interfaces.prose import prose
from reveil import Agent, Budget, Dreaming, Schedule
from reveil.testing import FunctionModel, call, last_text, say, tool_results


def script(request: dict[str, Any]) -> dict[str, Any]:
    if not request.get("tools"):  # a summary
        return say(prose(2_000))
    if not any(tool["name"] == "read_page" for tool in request["tools"]):  # a dream
        note = {"command": "create", "path": "/memories/dream.md", "file_text": prose(500)}
        return say("Tidied.") if tool_results(request) else call("memory", **note)
    match re.findall(r"!([a-z]+)(\d*)", last_text(request))[-1:]:
        case [("label", _)]:
            return call("add_label", name=prose(7))
        case [("pay", _)]:
            return call("pay", to=prose(7))
        case [("remind", _)]:
            return call("set_timer", note=prose(100), in_seconds=86_400)
        case [("read", left)] if int(left):
            return call("read_page", left=int(left))
    return say(prose(500))


agent = Agent(
    name="interfaces",
    model=FunctionModel(script),
    instructions="Be of help.",
    budget=Budget(steps=1_000, usd_per_run=1_000, usd_per_day=10_000),
    schedules=[Schedule("0 0 29 2 *", "Write a brief.", name="brief")],
    dreaming=Dreaming(cron="0 3 29 2 *"),
    auto_mode=False,
    session_idle_seconds=0,
    context_tokens=10_000,
)


async def remove_label(name: str) -> None:
    pass


@agent.tool(tier="write", undo=remove_label)
async def add_label(name: str) -> str:
    """Make a label."""
    return "Made."


@agent.tool(tier="irreversible")
async def pay(to: str) -> str:
    """Pay someone."""
    return "Paid."


@agent.tool(tier="read")
async def read_page(left: int) -> str:
    """Read the next page."""
    return f"{prose(4_000)} !read{left - 1}"
