"""The built-in tools. Each only stages its effects, so they commit with its result."""

from typing import Any

from reveil.actors.agent.acting import contracts
from reveil.actors.agent.acting.results import Result
from reveil.actors.agent.builtin import memory, messages, permits, requests, search, stored, timers
from reveil.actors.agent.run import Call
from reveil.actors.agent.wake import Wake
from reveil.config.agent import Agent
from reveil.config.errors import ToolError
from reveil.config.subagents import SubAgent
from reveil.config.tools import Tool

_READS = (search.search_memory, stored.read_more)
_TOOLS = {
    function.__name__: Tool.of(
        function, "read" if function in _READS else "write", context_type=Wake
    )
    for function in (
        search.search_memory,
        messages.send_message,
        requests.ask_user,
        requests.withdraw_request,
        timers.set_timer,
        timers.cancel_timer,
        timers.resume_schedule,
        stored.read_more,
        contracts.submit,
    )
}

DEFINITIONS: dict[str, dict[str, Any]] = {"memory": memory.DEFINITION} | {
    name: tool.definition for name, tool in _TOOLS.items()
}
LENDABLE = ("memory", "search_memory")
"""Those that a sub-agent can be given."""


def for_main(agent: Agent) -> tuple[str, ...]:
    """The built-in tools that an agent has a use for. Each costs tokens at every wake."""
    needed = {
        "resume_schedule": len(agent.schedules) > bool(agent.dreaming),
        "submit": any(schedule.output for schedule in agent.schedules),
    }
    return tuple(name for name in DEFINITIONS if needed.get(name, True))


def for_subagent(subagent: SubAgent) -> tuple[str, ...]:
    """The built-in tools of a sub-agent."""
    lent = (name for name in LENDABLE if name in subagent.tools)
    return (*lent, "read_more", *(["submit"] if subagent.output else []))


async def run(wake: Wake, call: Call) -> Result | None:
    """Call a built-in tool. None if it was not permitted, which gave the call its result."""
    if call.name not in wake.persona.built_in:
        raise ToolError(f"There is no tool named {call.name}.")
    if call.name == "send_message" and wake.run.speaks and wake.contract:
        raise ToolError("Nothing unchecked may reach the user in this task. Call submit.")
    tool = _TOOLS.get(call.name) or memory.tool_for(call)
    arguments = tool.parse(call.input)
    # Handing in a result is checked by its contract, and cannot wait for an approval.
    if call.name != "submit" and not await permits.permit(wake, call, tool, arguments):
        return None
    if tool.function is memory.run:
        return await memory.run(wake, call)
    result: Result | str = await tool.function(wake, **arguments)
    return result if isinstance(result, Result) else Result(result)
