"""What the tests of replay and fork share: an agent whose script obeys its messages."""

import json
import re
from datetime import UTC, datetime

from support import make_agent

from reveil import Context
from reveil.testing import call, last_text, say

START = datetime(2027, 3, 1, 9, tzinfo=UTC)


def order(name, /, **input):
    """A message on which the script makes this call."""
    return f"do {name} {json.dumps(input)}"


def obey(request):
    """Makes the call that it is told to, and then repeats the last line that it has read."""
    line = last_text(request).splitlines()[-1]
    if line.startswith("do "):
        _, name, input = line.split(" ", 2)
        return call(name, **json.loads(input))
    if "Timer " in line:
        line = line.rpartition(": ")[2]
    elif "</runtime> " in line:
        line = line.rpartition("</runtime> ")[2]
    line = re.sub(r"Request r\w{10}", "The request", line)
    loud = "Shout" in request["system"][0]["text"]
    return say(line.upper() if loud else line)


def shop(reached, **options):
    """Each of its tools notes in `reached` that it has run."""
    agent = make_agent(**options)

    @agent.tool(tier="read")
    async def stock(item: str, store: str = "north") -> str:
        reached.append("stock")
        return f"{len(reached)} {item} left"

    @agent.tool(tier="write")
    async def reserve(ctx: Context, item: str) -> str:
        reached.append("reserve")
        ctx.set_timer("collect it", in_seconds=7200, key="collect", remind=True)
        return f"{item} reserved"

    @agent.tool(tier="irreversible")
    async def pay(euros: int) -> str:
        reached.append("pay")
        return f"paid {euros}"

    return agent


def texts_of(compared, side):
    sides = filter(None, (getattr(episode, side) for episode in compared.episodes))
    return [act.text for each in sides for act in each.acts if act.kind == "message"]


def assert_same(compared):
    assert compared.episodes
    differing = [episode for episode in compared.episodes if not episode.same]
    assert not differing, differing


async def everything(broker):
    """Each key of the namespace with its value, and the state of each of its streams."""
    namespace, found = broker.settings.namespace, {}
    async for keys in broker.redis.scan(f"{namespace}:*"):
        for key in keys:
            found[key] = await broker.redis.call("DUMP", key)
    for stream in (await broker.nats.api("STREAM.LIST", {"subject": f"{namespace}.>"}))["streams"]:
        found[stream["config"]["name"]] = stream["state"]
    return found
