"""What the tests of recovery share: a model that keeps a record, and servers to damage."""

import asyncio
import shutil
from collections import defaultdict
from contextlib import asynccontextmanager

from support import Gate, make_agent, until

from reveil.broker.inboxes import inbox_stream
from reveil.local import LocalServers
from reveil.testing import FunctionModel, Testbed, last_text, say


class Listener:
    """An agent that notes each "<user>:<word>" that reaches it. "<user>:hang" waits at the gate."""

    def __init__(self, **options):
        self.heard = defaultdict(list)
        self.gate = Gate()
        self.agent = make_agent(model=FunctionModel(self._reply), **options)

    async def _reply(self, request):
        words = []
        for line in last_text(request).splitlines():
            user, _, word = line.partition(":")
            if user.isalnum() and word.isalnum():
                self.heard[user].append(word)
                words.append(word)
        return await self.gate.hold(say("ok")) if "hang" in words else say("ok")


async def tell(bed, user, *words, thread=""):
    """Publish with no id, so that only the cursor stands between an event and its repeat."""
    broker = bed.client.broker
    subject = f"{broker.subjects.root}.{f'thread.{thread}' if thread else 'inbox'}.{user}"
    for word in words:
        body = f'{{"kind": "message", "text": "{user}:{word}"}}'.encode()
        sequence = await broker.nats.publish(subject, body)
    return sequence


async def stream_call(bed, call, body=None):
    broker = bed.client.broker
    return await broker.nats.api(f"{call}.{broker.subjects.inbox_stream}", body)


async def floors_reach_the_end(bed):
    broker = bed.client.broker

    async def reached():
        floors = [await broker.redis.call("HGET", s.state, "floor") for s in broker.keys.shards]
        return min(int(floor or 0) for floor in floors) >= (await inbox_stream.span(broker)).last

    await bed.settle()
    await until(reached)


async def stopped_after(bed, user, *words):
    """A listener that has heard these words, and whose roles then stopped with all settled."""
    ear = Listener()
    await bed.start(ear.agent)
    await tell(bed, user, *words)
    await floors_reach_the_end(bed)
    await bed.stop()
    return ear


@asynccontextmanager
async def own_bed(folder, **settings):
    """A testbed on servers that no other test uses."""
    with LocalServers(folder, durable=False) as servers:
        async with Testbed(servers, **{"takeover_seconds": 1} | settings) as bed:
            yield bed, servers


async def back_up(server):
    """Copy a server's data. Returns the call that puts the copy back."""
    data, copy = server.folder / server.name, server.folder / f"{server.name}-copy"

    def while_stopped(source, target):
        server.stop()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        server.start()

    await asyncio.to_thread(while_stopped, data, copy)
    return lambda: asyncio.to_thread(while_stopped, copy, data)
