"""What the tests of running agents share."""

import asyncio
import inspect
import json
import time

from reveil import Agent
from reveil.config.names import Address


def make_agent(**options):
    defaults = {"name": "helper", "model": "claude-sonnet-5-6", "instructions": "Be of help."}
    defaults["auto_mode"] = False  # its judge would take responses meant for the script's turns
    return Agent(**defaults | options)


def in_turn(*steps):
    """A script that gives these responses one after another. An exception is raised."""
    remaining = list(steps)

    async def script(request):
        step = remaining.pop(0)
        if callable(step):
            step = step(request)
        if inspect.isawaitable(step):
            step = await step
        if isinstance(step, Exception):
            raise step
        return step

    return script


async def until(condition, seconds=20):
    """Wait for a plain or async condition, and return its value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


async def write(bed, user, text, thread="", **fields):
    return await bed.client.publish(
        user, {"kind": "message", "text": text, **fields}, thread=thread
    )


async def happen(bed, data="news", source="mail", user="ada"):
    await bed.client.publish(user, {"kind": "event", "source": source, "data": data})
    await bed.settle()


async def publish_raw(bed, tail, body):
    """Publish as any NATS client could, with no checks."""
    broker = bed.client.broker
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()
    return await broker.nats.publish(f"{broker.subjects.root}.{tail}", payload)


async def claimed(bed):
    """Wait until every published event is announced to its inbox's holder."""
    broker = bed.client.broker

    async def is_claimed():
        batons = [await broker.redis.call("ZCARD", shard.held) for shard in broker.keys.shards]
        progress = await broker.progress()
        return not progress.waiting and progress.held == sum(batons)

    await until(is_claimed)


async def texts(bed, user="ada"):
    await bed.settle()
    return [message.text for message in await bed.messages(user)]


async def codes(bed, user="ada"):
    await bed.settle()
    return [message.code for message in await bed.messages(user)]


async def outcomes(bed, user="ada"):
    await bed.settle()
    return [run.outcome for run in await bed.runs(user)]


async def kept_objects(bed):
    broker = bed.client.broker
    return (await broker.nats.state(broker.subjects.kept_stream))["messages"]


def keys_of(bed, user="ada", thread=""):
    return bed.client.broker.keys.of(Address(user, thread))


def whole(request):
    """All text of a request's messages."""
    return json.dumps(request["messages"], ensure_ascii=False).replace('\\"', '"')


class Gate:
    """Holds a tool or a script until the test opens it."""

    def __init__(self):
        self.reached = asyncio.Event()
        self.open = asyncio.Event()

    async def hold(self, result=None):
        self.reached.set()
        await self.open.wait()
        return result
