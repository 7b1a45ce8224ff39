"""The client, and the agent's own work on a user's past."""

import asyncio
from functools import partial

from bench.harness import BenchError
from bench.harness.growth import GROWS
from bench.interfaces.prose import prose
from bench.interfaces.world import USER, World
from reveil import RunEnded
from reveil.config.dreaming import DREAM_THREAD, DREAMING

_LISTS = ("users", "runs", "timers", "requests", "dead_letters")
_OWN_LISTS = ("runs", "timers", "requests", "dead_letters", "actions", "messages", "memory")


async def measure(world: World) -> None:
    client, size = world.stage.client, world.size

    async def export() -> None:
        async for _ in client.privacy.export(USER):
            pass

    async def history() -> None:
        async with client.listen(USER, history=True) as feed:
            for _ in range(150 * size):
                await anext(feed)

    # A page of five is full at both sizes, so its job is the same.
    calls = {
        **{f"{kind}.page": partial(getattr(client, kind).page, limit=5) for kind in _LISTS},
        **{
            f"{kind}.page of a user": partial(getattr(client, kind).page, user=USER, limit=5)
            for kind in _OWN_LISTS
        },
        "agent.get": client.agent.get,
        "figures.get": client.figures.get,
        "users.get": lambda: client.users.get(USER),
        "runs.get": lambda: client.runs.get(world.run),
        "runs.day" + GROWS: lambda: client.runs.day(USER),
        "prompts.get": lambda: client.prompts.get(world.run, 2, user=USER),
        "memory.get": lambda: client.memory.get("/memories/0.md", user=USER),
        "memory.append": lambda: client.memory.append("/memories/0.md", prose(70), user=USER),
        "memory.search" + GROWS: lambda: client.memory.search(prose(21), user=USER),
        "listen, from the start" + GROWS: history,
        "privacy.export" + GROWS: export,
        "send": lambda: client.send(USER, prose(200)),
        "send, a long text" + GROWS: lambda: client.send("writer", prose(2_000 * size)),
        "publish": lambda: client.publish("writer", {"kind": "profile", "locale": "en"}),
    }
    for label, work in calls.items():
        await world.time(f"client: {label}", work)
    await world.time("agent: a dream" + GROWS, partial(_dream, world), repeats=1)
    await world.time("agent: a run that compacts" + GROWS, partial(_compact, world), repeats=3)


async def _dream(world: World) -> None:
    client = world.stage.client
    async with client.listen(USER) as feed, asyncio.timeout(60):
        await client.timers.trigger(DREAMING, user=USER)
        async for item in feed:
            if isinstance(item, RunEnded) and item.thread == DREAM_THREAD:
                break
    await client.memory.get("/memories/dream.md", user=USER)


async def _compact(world: World) -> None:
    """Each page has 4 kB, and the window holds about eight."""
    client = world.stage.client
    run = (await client.send("reader", f"!read{20 * world.size}")).run
    if not run or run.outcome != "message" or run.steps <= 20 * world.size:
        raise BenchError(f"the long run went wrong: {run}")
