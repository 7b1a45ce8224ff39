"""The servers lose or forget something: no user is stuck, and no event is skipped or repeated."""

import asyncio
import contextlib

import pytest
from damage import (
    Listener,
    back_up,
    floors_reach_the_end,
    own_bed,
    stopped_after,
    stream_call,
    tell,
)
from support import claimed, keys_of, until

from reveil.broker.inboxes import floors, rescue, rewinds
from reveil.broker.servers.nats import Position
from reveil.testing import Testbed


@pytest.fixture
async def bed(reveil_servers):
    async with Testbed(reveil_servers, takeover_seconds=1, stop_seconds=0) as testbed:
        yield testbed


def count(logs, event):
    return sum(entry["event"] == event for entry in logs)


async def expect(bed, ear, **heard):
    await until(lambda: all(len(ear.heard[user]) >= len(words) for user, words in heard.items()))
    await bed.settle()
    assert ear.heard == heard


@pytest.mark.parametrize("refill", [1, 12], ids=["short", "past its old end"])
@pytest.mark.parametrize("running", [True, False], ids=["under workers", "between workers"])
async def test_nats_restored_from_an_older_copy(tmp_path, logs, running, refill):
    ear, new = Listener(), [f"n{n}" for n in range(refill)]
    async with own_bed(tmp_path) as (bed, servers):
        await bed.start(ear.agent)
        await tell(bed, "ada", "kept")
        await tell(bed, "bob", "kept")
        await bed.settle()
        restore = await back_up(servers.nats)
        await tell(bed, "ada", *"abcdef")
        await floors_reach_the_end(bed)
        if not running:
            await bed.stop()
        await restore()
        await tell(bed, "cy", "first")
        await tell(bed, "bob", "next")
        await tell(bed, "ada", *new)
        if not running:
            await bed.start(ear.agent)
        await expect(bed, ear, ada=["kept", *"abcdef", *new], bob=["kept", "next"], cy=["first"])
        await floors_reach_the_end(bed)
        await tell(bed, "ada", "last")
        await until(lambda: "last" in ear.heard["ada"])
    assert ear.heard["ada"] == ["kept", *"abcdef", *new, "last"]
    assert count(logs, "stream.rewound") == 1


async def test_restart_of_either_server_is_no_rewind_and_rescues_nobody(tmp_path, logs):
    ear = Listener()
    async with own_bed(tmp_path) as (bed, servers):
        await bed.start(ear.agent)
        for n, server in enumerate([servers.nats, servers.redis]):
            await tell(bed, "ada", n)
            await floors_reach_the_end(bed)
            await back_up(server)
        await tell(bed, "ada", 2)
        await floors_reach_the_end(bed)
    assert ear.heard == {"ada": ["0", "1", "2"]}
    assert not count(logs, "stream.rewound") + count(logs, "inbox.rescued")


async def test_deleted_stream_with_a_run_under_way(bed):
    ear = Listener()
    await bed.start(ear.agent)
    await bed.start(ear.agent)
    await tell(bed, "ada", *"abcde")
    await floors_reach_the_end(bed)
    await tell(bed, "bob", "hang")
    await ear.gate.reached.wait()
    await bed.stop()
    await stream_call(bed, "STREAM.DELETE")
    await bed.client.broker.set_up(update=False)
    await tell(bed, "ada", "f")
    await tell(bed, "cy", *"abcdefgh")
    ear.gate.open.set()
    await asyncio.gather(*(rewinds.check(bed.client.broker) for _ in range(3)))
    await bed.start(ear.agent)

    # The model call that the stop cut off is made again.
    await expect(bed, ear, ada=[*"abcdef"], bob=["hang", "hang"], cy=[*"abcdefgh"])
    assert len(await bed.runs("bob")) == 1


@pytest.mark.parametrize("what", ["stream", "consumer"])
async def test_workers_alone_make_again_what_was_deleted(bed, what):
    ear = await stopped_after(bed, "ada", *"abc")
    await bed.start(ear.agent, ["agent", "dispatcher"])
    await tell(bed, "ada", "d")
    await bed.settle()
    broker = bed.client.broker
    if what == "stream":
        await stream_call(bed, "STREAM.DELETE")
    else:
        await broker.nats.api(f"CONSUMER.DELETE.{broker.subjects.inbox_stream}.agents")
    await tell(bed, "ada", "e")
    await tell(bed, "bob", "a")
    await expect(bed, ear, ada=[*"abcde"], bob=["a"])


async def test_rewind_that_was_marked_in_only_some_shards_is_completed(bed):
    ear = await stopped_after(bed, "ada", *"abc")
    broker, state = bed.client.broker, keys_of(bed, "bob").shard.state
    await stream_call(bed, "STREAM.DELETE")
    await rewinds.check(broker)
    await broker.redis.call("HSET", state, "floor", 3, "rewound", 0)
    await tell(bed, "bob", *"abcd")
    await bed.start(ear.agent)
    await expect(bed, ear, ada=[*"abc"], bob=[*"abcd"])


@pytest.mark.parametrize("how", ["deleted", "purged"])
async def test_inbox_whose_baton_is_gone_is_woken(bed, logs, how):
    ear = Listener()
    await bed.start(ear.agent)
    baton = await tell(bed, "ada", "hang")
    await ear.gate.reached.wait()
    await tell(bed, "ada", "queued")
    await claimed(bed)
    await bed.stop()
    if how == "deleted":
        await stream_call(bed, "STREAM.MSG.DELETE", {"seq": baton})
    else:
        await stream_call(bed, "STREAM.PURGE", {"seq": baton + 1})
    ear.gate.open.set()
    await bed.start(ear.agent)

    await until(lambda: "queued" in ear.heard["ada"])
    await floors_reach_the_end(bed)
    assert [run.outcome for run in await bed.runs("ada")] == ["message"]
    assert ear.heard["ada"].count("queued") == 1
    assert count(logs, "inbox.rescued") == 1


async def test_deleted_baton_above_a_live_one_is_found_and_the_live_one_kept(bed, logs):
    ear = Listener()
    await bed.start(ear.agent)
    await tell(bed, "bob", "hang")
    await ear.gate.reached.wait()
    baton = await tell(bed, "ada", "hang")
    await until(lambda: ear.heard["ada"])
    await stream_call(bed, "STREAM.MSG.DELETE", {"seq": baton})
    await until(lambda: count(logs, "inbox.rescued"))
    await rescue.drop_baton(bed.client.broker, "bob", Position(1, 1))
    ear.gate.open.set()
    await floors_reach_the_end(bed)

    assert [entry["user"] for entry in logs if entry["event"] == "inbox.rescued"] == ["ada"]
    assert ear.heard["bob"] == ["hang"]
    assert len(await bed.runs()) == 2


async def test_purge_of_one_subject_skips_no_other_users_event(bed):
    ear = await stopped_after(bed, "ada", "a")
    for user in ("ada", "eve", "bob", "ada"):
        await tell(bed, user, "b")
    await stream_call(
        bed, "STREAM.PURGE", {"filter": f"{bed.client.broker.subjects.root}.inbox.eve"}
    )
    await bed.start(ear.agent)
    await expect(bed, ear, ada=["a", "b", "b"], bob=["b"])


@pytest.mark.parametrize("timers", [1, 3])
async def test_redis_forgets_claims_that_nats_saw_acknowledged(tmp_path, logs, timers):
    before, ear = Listener(), Listener()
    async with own_bed(tmp_path) as (bed, servers):
        await bed.start(before.agent)
        await tell(bed, "ada", "kept")
        await floors_reach_the_end(bed)
        restore = await back_up(servers.redis)
        for user in ("ada", "bob", "cy"):
            await tell(bed, user, "forgotten")
        await floors_reach_the_end(bed)
        await bed.stop()
        await restore()

        # Claimed before any comparison, and yet it must not pass the earlier event.
        await bed.start(ear.agent, ["agent", "dispatcher"])
        await tell(bed, "bob", "new")
        await expect(bed, ear, bob=["forgotten", "new"])
        await bed.stop()
        await asyncio.gather(*(floors.raise_floors(bed.client.broker) for _ in range(timers)))
        for _ in range(timers):
            await bed.start(ear.agent)
        await expect(bed, ear, ada=["forgotten"], bob=["forgotten", "new"], cy=["forgotten"])
    assert count(logs, "inbox.rescued") == 2


async def test_comparison_that_is_always_cut_off_still_advances_and_finds_lost_batons(
    tmp_path, monkeypatch
):
    ear = Listener()
    async with own_bed(tmp_path) as (bed, _):
        await bed.start(ear.agent, ["agent", "dispatcher"])
        broker = bed.client.broker
        await tell(bed, "ada", "hang")
        await ear.gate.reached.wait()
        for n in range(8):
            await tell(bed, f"u{n}", "hello")
        await claimed(bed)
        ack = f"$JS.ACK.{broker.subjects.inbox_stream}.{broker.subjects.consumer}.1.1.1.0.0"
        await broker.nats.client.request(ack, b"")  # as a late one of another worker's would
        for shard in broker.keys.shards:
            await broker.redis.call("HSET", shard.state, "server", "an earlier one")

        whole = rescue.announce_again

        async def one_piece(*arguments):
            yield await anext(whole(*arguments))
            raise ConnectionError

        monkeypatch.setattr(rescue, "_EVENTS_IN_PIECE", 2)
        monkeypatch.setattr(rescue, "announce_again", one_piece)
        keys = keys_of(bed)

        async def has_advanced():
            with contextlib.suppress(ConnectionError):
                await floors.raise_floors(broker)
            return int(await broker.redis.call("HGET", keys.shard.state, "floor")) >= 4

        await until(has_advanced)
        assert await broker.redis.call("HGET", keys.inbox, "baton") is None
        assert await broker.redis.call("HGET", keys.shard.state, "server") == b"an earlier one"
        ear.gate.open.set()


async def test_redis_forgets_a_release(tmp_path):
    ear = Listener()
    async with own_bed(tmp_path) as (bed, servers):
        await bed.start(ear.agent)
        await tell(bed, "ada", "hang")
        await ear.gate.reached.wait()
        restore = await back_up(servers.redis)
        ear.gate.open.set()
        await bed.settle()
        await restore()
        await tell(bed, "ada", "next")
        await until(lambda: "next" in ear.heard["ada"])
        await bed.settle()
        assert not await bed.client.broker.redis.call("EXISTS", keys_of(bed).shard.held)
