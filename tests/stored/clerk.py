"""The agent whose data is stored here, and the script that stands in for its model."""

import asyncio
import json

from reveil import Agent, Context, Rule, Schedule, Service, Stored
from reveil.testing import call, last_text, result_text, say

# Both are made up, and open nothing but the credential in this folder.
PROXY_KEY = "00" * 32
SECRET = "made-up-test-secret"


def use(tool, **arguments):
    """A message at which the script calls a tool."""
    return f"!{tool} {json.dumps(arguments)}"


def script(request):
    """It obeys `use`, and echoes all else after the instructions' first word."""
    word = request["system"][0]["text"].split()[0]
    if (block := request["messages"][-1]["content"][-1])["type"] == "tool_result":
        return say(f"{word} {result_text(block)}")
    said = last_text(request).splitlines()[-1]
    if said.startswith("!"):
        name, arguments = said[1:].split(" ", 1)
        return call(name, **json.loads(arguments))
    return say(f"{word} {said}")


def clerk(calls, *, shop="http://127.0.0.1:1", stuck=False):
    """Its tools note their calls in `calls`. With `stuck`, two of them never return."""
    rules = {"allow": [Rule("GET", "/orders")], "networks": ["127.0.0.1"]}
    agent = Agent(
        name="clerk",
        model="claude-sonnet-5-6",
        instructions="Base: look after this person's orders.",
        schedules=[Schedule("0 8 * * *", "Write the brief.", name="brief", users=["bob"])],
        services=[Service("shop", shop, credential=Stored(), **rules)],
        auto_mode=False,
    )

    async def work(*what):
        calls.append(what)
        if stuck:
            await asyncio.Event().wait()

    @agent.tool(tier="irreversible")
    async def pay(euros: int) -> str:
        """Pay an invoice."""
        calls.append(("pay", euros))
        return f"Paid {euros}."

    @agent.tool(tier="read")
    async def track(parcel: int) -> str:
        """Track a parcel."""
        await work("track", parcel)
        return f"Parcel {parcel} is in Leeds."

    @agent.tool(tier="write")
    async def label(parcel: int) -> str:
        """Print a label."""
        await work("label", parcel)
        return "Printed."

    @agent.tool(tier="read")
    async def orders(ctx: Context) -> str:
        """List the user's orders."""
        return (await ctx.http.get(f"{shop}/orders")).text

    return agent
