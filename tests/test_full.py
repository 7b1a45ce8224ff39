"""A full server refuses new work loudly, loses none, and all goes on once there is room."""

import pytest
from damage import Listener, own_bed, stream_call, tell
from support import texts, until

from reveil.config.errors import UnavailableError
from reveil.testing import Testbed


def causes(logs, *events):
    return [entry["cause"] for entry in logs if entry["event"] in events]


async def set_limit(bed, stream, most_bytes):
    nats = bed.client.broker.nats
    config = (await nats.api(f"STREAM.INFO.{stream}"))["config"]
    await nats.api(f"STREAM.UPDATE.{stream}", config | {"max_bytes": most_bytes})


async def fill(bed, stream, subject):
    nats = bed.client.broker.nats
    await nats.publish(subject, b"{}")
    await set_limit(bed, stream, (await nats.state(stream))["bytes"] + 1)


@pytest.fixture
async def bed(reveil_servers):
    async with Testbed(reveil_servers, takeover_seconds=1) as testbed:
        yield testbed


async def test_full_redis_finishes_runs_under_way_and_lets_new_events_wait(tmp_path, logs):
    ear = Listener()
    async with own_bed(tmp_path, slots=10) as (bed, _):
        await bed.start(ear.agent)
        broker = bed.client.broker
        await tell(bed, "ada", "hang")
        await ear.gate.reached.wait()
        await broker.redis.call("CONFIG", "SET", "maxmemory", 1)
        ear.gate.open.set()
        assert await texts(bed) == ["ok"]

        words = [f"w{n}" for n in range(30)]
        await tell(bed, "bob", *words)
        await until(lambda: len(causes(logs, "inbox.refused")) > 60)
        assert "maxmemory" in causes(logs, "inbox.refused")[0]
        assert (await broker.progress()).held <= 10
        assert "bob" not in ear.heard

        await broker.redis.call("CONFIG", "SET", "maxmemory", 0)
        await bed.settle()
        assert ear.heard["bob"] == words
        assert not await bed.dead_letters("bob")


async def test_full_inbox_refuses_publishers_and_keeps_its_events_and_timers(bed, logs):
    ear = Listener()
    await bed.start(ear.agent)
    await tell(bed, "bob", "a")
    await bed.settle()
    await bed.stop()
    await tell(bed, "ada", "a", "b")
    stream = bed.client.broker.subjects.inbox_stream
    await set_limit(bed, stream, (await stream_call(bed, "STREAM.INFO"))["state"]["bytes"] + 1)
    with pytest.raises(UnavailableError, match="maximum bytes"):
        await tell(bed, "ada", "refused")
    await bed.start(ear.agent)
    await bed.settle()

    # The wake that closes a cold session is a timer like any other.
    await bed.set_time((await bed.now()).replace(year=2100))
    await until(lambda: causes(logs, "server.refused"))
    await set_limit(bed, stream, -1)
    await tell(bed, "ada", "c")
    await bed.settle()
    assert ear.heard == {"ada": ["a", "b", "c"], "bob": ["a"]}
    assert not await bed.client.broker.redis.call("KEYS", f"{bed.settings.namespace}:*journal:bob")


async def test_full_outbox_keeps_replies_until_there_is_room(bed, logs):
    ear = Listener()
    await bed.start(ear.agent)
    await tell(bed, "ada", "a")
    await bed.settle()
    nats, stream = bed.client.broker.nats, bed.client.broker.subjects.outbox_stream
    await set_limit(bed, stream, (await nats.state(stream))["bytes"] + 1)
    await tell(bed, "ada", "b")
    await until(lambda: any(entry["event"] == "send.failed" for entry in logs))
    await bed.advance(hours=12)
    await set_limit(bed, stream, -1)
    await bed.advance(hours=1)
    assert await texts(bed) == ["ok", "ok"]
    assert not await bed.dead_letters("ada")


async def test_full_object_store_lets_a_backlog_wait_with_no_strike(bed, logs):
    ear, words = Listener(max_batch=50), [f"w{n}" for n in range(400)]
    await bed.start(ear.agent, roles=())
    names = bed.client.broker.subjects
    await fill(bed, names.kept_stream, names.objects("eve", keep=True))
    await tell(bed, "ada", *words)
    await bed.start(ear.agent)
    await until(lambda: len(causes(logs, "inbox.refused")) > 7)
    assert (await bed.client.send("bob", "hi")).text == "ok"
    await set_limit(bed, names.kept_stream, -1)
    await bed.settle()
    assert ear.heard["ada"] == words
    assert not await bed.dead_letters("ada")
