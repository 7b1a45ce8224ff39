"""The `bash` tool."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from reveil.actors.agent.acting.results import Staged
from reveil.actors.agent.workspaces import Workspaces
from reveil.actors.tasks import background
from reveil.broker.broker import Broker
from reveil.broker.queues.due import DueQueue
from reveil.broker.storage import workspaces
from reveil.config.agent import Agent
from reveil.config.context import Context
from reveil.config.errors import ToolError
from reveil.config.sandbox import Sandbox
from reveil.config.tools import Tool
from reveil.connectors.sandbox.fitness import refuse_unfit

_LONGEST_COMMAND = 100_000  # the kernel takes no argument of over 128 KiB
_RESTORE_AND_SAVE_SECONDS = 120


@asynccontextmanager
async def bash_tool(agent: Agent, sandbox: Sandbox, broker: Broker) -> AsyncIterator[Tool]:
    """The tool, if this machine can isolate it. Old snapshots are swept while the block lasts."""
    await refuse_unfit()
    spaces, queue = Workspaces(sandbox, broker), DueQueue(broker, workspaces.QUEUE)
    calls: set[asyncio.Task[Any]] = set()

    async def bash(ctx: Context, command: str) -> Staged:
        if "\0" in command or len(command.encode()) > _LONGEST_COMMAND:
            raise ToolError(f"A command has at most {_LONGEST_COMMAND} bytes, and no NUL.")
        if call := asyncio.current_task():
            calls.add(call)
            call.add_done_callback(calls.discard)
        async with spaces.visit(ctx.user, ctx.http if ctx.proxy else None) as visit:
            ran = await visit.box.run(command, sandbox.seconds)
            change = await visit.save()
        return Staged("\n\n".join([*visit.notes, visit.report(ran) or "[no output]"]), change)

    seconds = 2 * spaces.wait_seconds + _RESTORE_AND_SAVE_SECONDS
    tool = Tool.of(bash, "write", seconds=seconds)
    async with queue.listening(), background(lambda: workspaces.sweep_due(broker, queue)):
        yield replace(tool, definition=tool.definition | {"description": _describe(agent, sandbox)})
        if calls:  # cut off by the stop, and still to end their sandboxes and leases
            await asyncio.wait(calls)


def _describe(agent: Agent, sandbox: Sandbox) -> str:
    lines = [
        f"Run a bash command in /workspace, which keeps this user's files ({sandbox.disk_mb} MB). "
        f"Each command starts afresh, and has {sandbox.seconds:g} seconds: processes, variables "
        "and /tmp do not outlast it."
    ]
    if origins := sorted({each.origin.replace("https:", "http:") for each in agent.services}):
        lines.append(
            f"The network reaches only {', '.join(origins)}. Write http://; a proxy adds TLS and "
            "credentials."
        )
    else:
        lines.append("There is no network.")
    if sandbox.repositories:
        lines.append(f"Git repositories: {', '.join(sandbox.repositories)}.")
    if sandbox.skills:
        lines.append("Skills are in skills/, each with a SKILL.md.")
    return " ".join(lines)
