"""A crash at every step boundary of one long exchange, in turn: each effect happens once."""

import asyncio
from collections import Counter
from itertools import chain

import pytest
from support import keys_of, make_agent, write

from reveil.broker.servers import scripts
from reveil.broker.servers.redis import Redis
from reveil.config.errors import FencedOutError
from reveil.testing import Testbed, call, say


class Saboteur:
    """Strikes at the nth claim or commit of each namespace that is given an n.

    A worker that is fenced out drops all that it knows and neither acks nor naks, so to the servers
    it is a dead one. "twice" is what the connection does when a reply is lost.
    """

    def __init__(self, monkeypatch, how):
        self.targets, self.calls, self.struck = {}, Counter(), set()
        run = Redis.run

        async def sabotaged(namespace, send):
            self.calls[namespace] += 1
            if self.calls[namespace] != self.targets.get(namespace):
                return await send()
            self.struck.add(namespace)
            if how != "before":
                await send()
            if how == "twice":
                return await send()
            raise FencedOutError

        def intercept(redis, script, key, *args, **options):
            def send():
                return run(redis, script, key, *args, **options)

            if script in (scripts.CLAIM, scripts.COMMIT):
                return asyncio.ensure_future(sabotaged(key.partition(":")[0], send))
            return send()

        monkeypatch.setattr(Redis, "run", intercept)


STEPS = [
    lambda: call("memory", command="create", path="/memories/notes.md", file_text="one\n"),
    lambda: call(
        "memory", command="insert", path="/memories/notes.md", insert_line=1, insert_text="two\n"
    ),
    lambda: call("set_timer", note="ring now", in_seconds=60, remind=True),
    lambda: call("look"),
    lambda: call("save"),
    lambda: call("send_message", text="working"),
    lambda: call("pay"),
    lambda: say("paid"),
    lambda: say("rang"),
]


def script(request):
    return STEPS[sum(message["role"] == "assistant" for message in request["messages"])]()


async def exchange(servers, saboteur, target):
    """Returns the number of boundaries, and the tools whose outcome was unknown."""
    agent, ran = make_agent(), Counter()
    for name, tier in (("look", "read"), ("save", "write"), ("pay", "irreversible")):
        agent.tool(tier=tier, name=name)(counting(ran, name))

    async with Testbed(servers, takeover_seconds=1) as bed:
        namespace = bed.settings.namespace
        saboteur.targets[namespace] = target
        await bed.start(agent)
        await write(bed, "ada", "do it all")
        await bed.settle(60)
        [request] = await bed.requests()
        assert not ran["pay"]
        answer = {"kind": "answer", "request": request.request, "approved": True}
        await bed.client.publish("ada", answer)
        await bed.advance(minutes=10)

        messages, runs = await bed.messages(), await bed.runs()
        unknown = [n for n in ("save", "pay") if any(m.code and n in m.text for m in messages)]
        assert [m.text for m in messages if not m.code] == ["working", "paid", "rang"], target
        assert [m.code for m in messages if m.code] == ["outcome_unknown"] * len(unknown)
        assert [run.outcome for run in runs] == ["request", "message", "message"]
        assert sum(run.steps for run in runs) == len(STEPS)
        assert ran["look"] in (1, 2)
        for name in ("save", "pay"):
            assert ran[name] == 1 or (name in unknown and not ran[name])
        redis, keys = bed.client.broker.redis, keys_of(bed)
        assert await redis.call("HVALS", keys.files) == [b"one\ntwo\n"]
        assert not await redis.call("EXISTS", keys.timers, keys.requests, keys.shard.held)
        assert not await bed.dead_letters("ada")
        return saboteur.calls[namespace], unknown


def counting(ran, name):
    async def tool() -> str:
        ran[name] += 1
        return "done"

    return tool


@pytest.mark.parametrize("how", ["before", "after", "twice"])
async def test_each_effect_happens_once_whichever_commit_is_struck(
    reveil_servers, model, monkeypatch, how
):
    model.script = script
    saboteur, few = Saboteur(monkeypatch, how), asyncio.Semaphore(8)
    boundaries, _ = await exchange(reveil_servers, saboteur, None)

    async def strike(target):
        async with few:
            return (await exchange(reveil_servers, saboteur, target))[1]

    unknown = await asyncio.gather(*map(strike, range(1, boundaries + 1)))
    assert len(saboteur.struck) == boundaries > 2 * len(STEPS)
    # Only a crash between a call's mark and its result leaves a doubt.
    assert [*chain(*unknown)] == ([] if how == "twice" else ["save", "pay"])
