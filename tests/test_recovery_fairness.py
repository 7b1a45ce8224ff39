"""One user's backlog costs the others no more than it must."""

import asyncio
import random

from damage import Listener, stream_call, tell
from support import claimed, keys_of, until, write

from reveil.broker.servers import scripts
from reveil.broker.servers.redis import Redis
from reveil.testing import Testbed


class Slow(Listener):
    """Each run takes a while, until the gate is open."""

    async def _reply(self, request):
        await asyncio.sleep(0 if self.gate.open.is_set() else 0.2)
        return await super()._reply(request)


async def test_flood_shares_its_claims(bed, monkeypatch):
    ear, words, claims, run = Listener(max_batch=50), [f"w{n}" for n in range(1000)], [], Redis.run

    def counted(redis, script, *args, **options):
        claims.extend([1] * (script is scripts.CLAIM))
        return run(redis, script, *args, **options)

    monkeypatch.setattr(Redis, "run", counted)
    await bed.start(ear.agent, roles=())
    await tell(bed, "ada", *words)
    await bed.start(ear.agent)
    await bed.settle()
    assert ear.heard["ada"] == words
    assert len(claims) < len(words) / 2


async def test_interleaved_floods_with_repeated_ids_are_each_taken_once_and_in_order(bed):
    ear, dice, expected = Listener(max_batch=50), random.Random(3), {"ada": {}, "bob": {}}
    await bed.start(ear.agent, roles=())
    for n in range(600):
        user, id = dice.choices(["ada", "bob"], [4, 1])[0], dice.randint(max(0, n - 60), n)
        expected[user].setdefault(id, f"w{n}")
        await write(bed, user, f"{user}:w{n}", id=id)
    await bed.start(ear.agent)
    await bed.settle()
    assert ear.heard == {user: [*words.values()] for user, words in expected.items()}


async def test_backlog_gives_up_its_slot_and_lets_the_floor_pass(reveil_servers):
    ear, words = Slow(max_batch=1), [f"w{n}" for n in range(150)]
    async with Testbed(reveil_servers, takeover_seconds=1) as bed:
        await bed.start(ear.agent, roles=())
        last = await tell(bed, "ada", *words)
        await bed.start(ear.agent, ["agent"])
        await claimed(bed)
        await bed.stop()
        bed.settings = bed.settings.model_copy(update={"slots": 1})
        await bed.start(ear.agent)
        before = len(ear.heard["ada"])
        await until(lambda: len(ear.heard["ada"]) > before)
        await tell(bed, "bob", "hi")

        async def floor_passed():
            floor = await bed.client.broker.redis.call("HGET", keys_of(bed).shard.state, "floor")
            return int(floor) >= last and ear.heard["bob"]

        await until(floor_passed)
        await finishes(ear, words)


async def test_backlog_goes_on_when_the_stream_has_no_room_for_its_turn(reveil_servers, logs):
    ear, words = Slow(max_batch=1), [f"w{n}" for n in range(150)]
    async with Testbed(reveil_servers, takeover_seconds=1) as bed:
        await bed.start(ear.agent, roles=())
        await tell(bed, "ada", *words)
        info = await stream_call(bed, "STREAM.INFO")
        limit = {"max_bytes": info["state"]["bytes"] + 1}
        await stream_call(bed, "STREAM.UPDATE", info["config"] | limit)
        await bed.start(ear.agent)
        await until(lambda: any(entry["event"] == "inbox.refused" for entry in logs))
        await finishes(ear, words)


async def finishes(ear, words):
    assert len(ear.heard["ada"]) < len(words)
    ear.gate.open.set()
    await until(lambda: len(ear.heard["ada"]) >= len(words), 60)
    assert ear.heard["ada"] == words
