"""Storage levels off, and nothing unread is removed."""

import pytest
from damage import Listener, floors_reach_the_end, stream_call, tell
from support import claimed, keys_of, until

from reveil.broker.change import Change
from reveil.broker.inboxes import floors, inbox_stream, rescue, retention
from reveil.testing import Testbed


@pytest.fixture
async def bed(reveil_servers):
    settings = {"takeover_seconds": 1, "retention_seconds": 1, "dedup_seconds": 1}
    async with Testbed(reveil_servers, stop_seconds=0, **settings) as testbed:
        yield testbed


async def first(bed):
    return (await inbox_stream.span(bed.client.broker)).first


async def starts_at(bed, sequence):
    async def reached():
        return await first(bed) >= sequence

    await until(reached)
    assert await first(bed) == sequence


async def grow_old(bed):
    """Wait until all that is in the stream is past its retention."""
    broker = bed.client.broker
    now = await broker.now()

    async def passed():
        return await broker.now() > now + 1100

    await until(passed)


async def test_storage_levels_off_though_threads_come_and_go(bed):
    ear = Listener()
    await bed.start(ear.agent)
    await bed.start(ear.agent, ["timer"])
    broker = bed.client.broker
    names = broker.subjects

    async def stored():
        keys = await broker.redis.call("KEYS", f"{bed.settings.namespace}:*")
        keys = [key for key in keys if b":figures:" not in key]  # one a day, for 35 days
        streams = names.inbox_stream, names.outbox_stream, names.archive_stream, names.kept_stream
        states = [(await broker.nats.api(f"STREAM.INFO.{name}"))["state"] for name in streams]
        passing = [key for key in keys if any(kind in key for kind in (b"thread", b" ", b"seen"))]
        return sum(state["messages"] for state in states) + len(passing), set(keys)

    async def level():
        passing, keys = await stored()
        return not passing and {key for key in keys if b":turn:" not in key}

    levels = []
    for wave in range(2):
        for n in range(40):
            await tell(bed, f"u{n % 5}", f"w{wave}n{n}", thread=f"t{wave}-{n}")
        await bed.client.send("ada", "hi")
        assert (await stored())[0] > 80
        await bed.advance(minutes=6)
        levels.append(await until(level))
    assert levels[0] == levels[1]
    assert sum(map(len, ear.heard.values())) == 80


async def test_only_what_is_taken_and_old_is_removed(bed):
    ear = Listener()
    await bed.start(ear.agent)
    await tell(bed, "ada", *"abc")
    await floors_reach_the_end(bed)
    await bed.stop()
    undelivered = await tell(bed, "bob", "waits")
    await grow_old(bed)
    await bed.start(ear.agent, ["timer"])
    await starts_at(bed, undelivered)
    await bed.start(ear.agent)
    await starts_at(bed, undelivered + 1)
    assert ear.heard["bob"] == ["waits"]


async def test_young_events_stay_and_gaps_are_passed(reveil_servers):
    async with Testbed(reveil_servers, takeover_seconds=1) as bed:
        await bed.start(Listener().agent)
        await tell(bed, "ada", *"abcdefghi")
        await floors_reach_the_end(bed)
        broker = bed.client.broker
        await retention.trim(broker)
        assert await first(bed) == 1
        positions = [await inbox_stream.position_at(broker, n) for n in range(1, 10)]
        for gone in (2, 5, 6, 9):
            await stream_call(bed, "STREAM.MSG.DELETE", {"seq": gone})
        whole = inbox_stream.Span(1, 9)
        found = [await inbox_stream.last_until(broker, each.micros, whole) for each in positions]
        assert [each.sequence for each in found] == [1, 1, 3, 4, 4, 4, 7, 8, 8]


async def test_event_that_is_acknowledged_but_unread_stays(bed):
    ear = Listener()
    await bed.start(ear.agent)
    await tell(bed, "bob", "done")
    await floors_reach_the_end(bed)
    await bed.stop()
    await bed.start(ear.agent, ["agent"])
    baton = await tell(bed, "ada", "hang")
    await ear.gate.reached.wait()
    await tell(bed, "ada", "unread")
    await claimed(bed)
    await bed.stop()
    await stream_call(bed, "STREAM.PURGE", {"seq": baton + 1})
    broker = bed.client.broker
    await rescue.check_batons(broker, keys_of(bed).shard, 0)
    # With no timer role the wake stays unpublished, while others' events move the floors on.
    await bed.start(ear.agent, ["agent"])
    last = await tell(bed, "bob", "later")

    async def floor_passed():
        await floors.raise_floors(broker)
        return int(await broker.redis.call("HGET", keys_of(bed).shard.state, "floor")) == last

    await until(floor_passed)
    await grow_old(bed)
    await retention.trim(broker)
    ear.gate.open.set()
    await bed.start(ear.agent)
    await until(lambda: "unread" in ear.heard["ada"])


async def test_many_timers_delete_each_event_once(bed):
    ear = Listener()
    await bed.start(ear.agent)
    broker, deletes = bed.client.broker, []
    subject = f"$JS.API.STREAM.MSG.DELETE.{broker.subjects.inbox_stream}"
    async with broker.nats.hearing(subject, lambda message: deletes.append(message.data)):
        for _ in range(3):
            await bed.start(ear.agent, ["timer"])
        last = await tell(bed, "ada", *range(200))
        await until(lambda: len(set(deletes)) >= last)
    assert len(deletes) == len(set(deletes))


async def test_prefix_that_no_worker_has_run_for_a_month_is_removed(bed):
    await bed.start(Listener().agent, roles=())
    broker = bed.client.broker
    for version, days in (("old", 20), ("recent", 11), ("current", 0)):
        await broker.transact(Change([("HSET", broker.keys.prefixes, version, "{}")]))
        await retention.keep_prefix(broker, version)
        await bed.advance(days=days)
    assert set(await broker.redis.call("HKEYS", broker.keys.prefixes)) == {b"recent", b"current"}
